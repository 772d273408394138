"""Trunks: the body of a policy or a critic. Also the plain layers that networks are made of."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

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
