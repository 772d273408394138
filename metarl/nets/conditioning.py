"""Telling a multi-task network which family it is playing."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Conditioning:
    """A network's inputs end with a one-hot of `families` columns. The default has none."""

    families: int = 0
    embedding_size: int = 0  # learn a vector for each family, in place of its one-hot
    heads: int = 1  # 1, or `families` for a last layer each


UNCONDITIONED = Conditioning()


class FamilyInput(nn.Module):
    """Splits inputs into what the first layer reads, and the one-hot that picks a head."""

    def __init__(self, inputs: int, conditioning: Conditioning) -> None:
        super().__init__()
        families, size = conditioning.families, conditioning.embedding_size
        self._rest, self._picks_head = inputs - families, conditioning.heads > 1
        self.embedding = nn.Parameter(torch.randn(families, size)) if size else None
        self.size = self._rest + (size or families)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        picker = inputs[..., self._rest :] if self._picks_head else None
        if self.embedding is not None:
            embedded = inputs[..., self._rest :] @ self.embedding
            inputs = torch.cat([inputs[..., : self._rest], embedded], dim=-1)
        return inputs, picker


def own_share(outputs: Tensor, families: Tensor | None) -> Tensor:
    """From every head's outputs end to end, those of the head that the one-hot picks."""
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
