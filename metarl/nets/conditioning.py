"""Telling a multi-task network which family it is playing."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from metarl.errors import InputError


@dataclass(frozen=True)
class Conditioning:
    """How a network is told its family: by a one-hot in its last `families` inputs, if any."""

    families: int = 0
    embedding_size: int = 0  # learn a vector for each family, in place of its one-hot
    heads: int = 1  # 1, or `families` for a last layer each


UNCONDITIONED = Conditioning()


class FamilyInput(nn.Module):
    """Splits inputs into what a trunk reads, and the family's one-hot."""

    def __init__(self, inputs: int, conditioning: Conditioning, in_inputs: bool = True) -> None:
        super().__init__()
        families = conditioning.families
        size = conditioning.embedding_size
        if size and not in_inputs:
            raise InputError("this trunk takes the family by itself, so task_input must be one-hot")
        self._rest = inputs - families
        self._told = families > 0
        self._in_inputs = in_inputs
        self._picks_head = conditioning.heads > 1
        self.embedding = nn.Parameter(torch.randn(families, size)) if size else None
        self.size = self._rest + (size or families) * in_inputs

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The trunk's inputs, the family's one-hot, and that one-hot again if it picks a head."""
        if not self._told:
            return inputs, inputs.new_ones(*inputs.shape[:-1], 1), None
        family = inputs[..., self._rest :]
        if self.embedding is not None:
            inputs = torch.cat([inputs[..., : self._rest], family @ self.embedding], dim=-1)
        elif not self._in_inputs:
            inputs = inputs[..., : self._rest]
        return inputs, family, family if self._picks_head else None


def own_share(outputs: Tensor, families: Tensor | None) -> Tensor:
    """The outputs of the head that a one-hot picks, from every head's outputs end to end.

    Weights in place of a one-hot mix the heads.
    """
    if families is None:
        return outputs
    return (outputs.unflatten(-1, (families.shape[-1], -1)) * families[..., None]).sum(-2)


class Readout(nn.Linear):
    """A last layer, or one for each family."""

    def __init__(self, features: int, outputs: int, heads: int, gain: float) -> None:
        super().__init__(features, heads * outputs)
        self.heads = heads
        nn.init.orthogonal_(self.weight, gain)
        nn.init.zeros_(self.bias)

    def forward(self, features: Tensor, families: Tensor | None = None) -> Tensor:
        return own_share(super().forward(features), families)
