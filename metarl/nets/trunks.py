"""Trunks, which are the body of a policy or a critic, and how a network is told its family."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from metarl.config.parts import TRUNKS
from metarl.errors import InputError


class Trunk(nn.Module, ABC):
    """A network's body: `Trunk(inputs, families, sizes)` gives `sizes[-1]` features."""

    family_in_inputs = False  # whether the inputs, too, are to say which family it is

    @abstractmethod
    def forward(self, inputs: Tensor, family: Tensor) -> Tensor:
        """The features of [..., inputs], given a one-hot [..., families].

        The one-hot is all 1 if the network isn't told its family.
        """


class MLP(Trunk, nn.Sequential):
    family_in_inputs = True

    def __init__(self, inputs: int, families: int, sizes: Sequence[int], activation: str) -> None:
        super().__init__(*hidden_layers(inputs, sizes, activation)[0])

    def forward(self, inputs: Tensor, family: Tensor | None = None) -> Tensor:
        return nn.Sequential.forward(self, inputs)


class TrunkMaker:
    """Makes the trunks that a config names."""

    def __init__(self, config: Any) -> None:
        self._config = config
        self._choice = TRUNKS.chosen(config)
        self.family_in_inputs = getattr(TRUNKS.find(self._choice), "family_in_inputs", False)

    def __call__(
        self, inputs: int, families: int, sizes: Sequence[int], activation: str
    ) -> tuple[Trunk, int]:
        """The trunk, and the width of its output."""
        if not sizes and self._choice != "mlp":
            raise InputError("a trunk needs at least one size in policy_sizes and in critic_sizes")
        shape = {"inputs": inputs, "families": max(families, 1), "sizes": sizes}
        trunk = TRUNKS.make(self._choice, self._config, Trunk, **shape, activation=activation)
        return trunk, (inputs, *sizes)[-1]


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def hidden_layers(inputs: int, sizes: Sequence[int], activation: str) -> tuple[nn.Sequential, int]:
    """The layers, and the width of their output."""
    layers = nn.Sequential()
    for size in sizes:
        layers.extend([linear(inputs, size, gain=1.0), *activation_layers(size, activation)])
        inputs = size
    return layers, inputs


def activation_layers(size: int, activation: str) -> list[nn.Module]:
    if activation == "relu":
        return [nn.LayerNorm(size), nn.ReLU(inplace=True)]
    return [nn.Tanh() if activation == "tanh" else nn.ReLU(inplace=True)]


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
