"""Trunks in which each family takes its own mixture of what all of them share."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.errors import InputError
from metarl.nets.trunks import Trunk, activation_layers, hidden_layers, linear, own_share


class SoftModules(Trunk):
    """Soft modularisation (Yang et al. 2020, section 4.1). All sizes but the last embed states."""

    def __init__(
        self,
        inputs: int,
        families: int,
        sizes: Sequence[int],
        activation: str,
        *,
        layers: int,
        modules: int,
    ) -> None:
        super().__init__()
        self._modules_a_layer = modules
        size = sizes[-1]
        self.state, width = hidden_layers(inputs, sizes[:-1] or sizes, activation)
        self.family = nn.Parameter(torch.randn(families, width))
        self.routers = nn.ModuleList(linear(width, modules**2, 1.0) for _ in range(layers - 1))
        self.lifts = nn.ModuleList(linear(modules**2, width, 1.0) for _ in range(layers - 2))
        self.layers: Any = nn.ModuleList(
            nn.ModuleList(hidden_layers(fan_in, [size], activation)[0] for _ in range(modules))
            for fan_in in (width, *[size] * (layers - 1))
        )

    def forward(self, inputs: Tensor, family: Tensor) -> Tensor:
        state = self.state(inputs)
        outputs = torch.stack([module(state) for module in self.layers[0]], dim=-2)
        routes = self._routes(state * (family @ self.family))
        for layer, route in zip(self.layers[1:], routes, strict=True):
            mixed = (route[..., None] * outputs[..., None, :, :]).sum(-2).unbind(-2)
            outputs = torch.stack([m(x) for m, x in zip(layer, mixed, strict=True)], dim=-2)
        return outputs.sum(-2)

    def _routes(self, situation: Tensor) -> Iterator[Tensor]:
        """The [..., to, from] routing weights of each pair of layers, given the earlier ones."""
        logits = None
        for index, router in enumerate(self.routers):
            seen = self.lifts[index - 1](logits) * situation if index else situation
            logits = router(seen.relu())
            yield logits.unflatten(-1, (self._modules_a_layer, -1)).softmax(-1)


class PaCo(Trunk):
    """PaCo (Sun et al. 2022): a family's weights are its own linear combination of a few sets."""

    def __init__(
        self, inputs: int, families: int, sizes: Sequence[int], activation: str, *, sets: int
    ) -> None:
        super().__init__()
        # Of unit length, so that a combination has the scale of one set.
        self.mixtures = nn.Parameter(functional.normalize(torch.rand(families, sets)))
        self.layers = nn.ModuleList()
        self.activations = nn.ModuleList()
        for fan_in, size in itertools.pairwise((inputs, *sizes)):
            layer = linear(fan_in, sets * size, gain=1.0)
            for own in layer.weight.data.split(size):
                nn.init.orthogonal_(own)
            self.layers.append(layer)
            self.activations.append(nn.Sequential(*activation_layers(size, activation)))

    def forward(self, inputs: Tensor, family: Tensor) -> Tensor:
        mixture = family @ self.mixtures
        for layer, activation in zip(self.layers, self.activations, strict=True):
            # A layer is linear in its weights, so mixing the sets' outputs mixes the sets.
            inputs = activation(own_share(layer(inputs), mixture))
        return inputs


class MOORE(Trunk):
    """MOORE (Hendawy et al. 2024): a family mixes the experts' orthonormalised outputs."""

    def __init__(
        self, inputs: int, families: int, sizes: Sequence[int], activation: str, *, experts: int
    ) -> None:
        super().__init__()
        if experts > sizes[-1]:
            raise InputError(f"{experts} experts can't be orthogonal in a layer of {sizes[-1]}")
        self.experts = nn.ModuleList()
        for _ in range(experts):
            body, width = hidden_layers(inputs, sizes[:-1], activation)
            self.experts.append(body.append(linear(width, sizes[-1], gain=1.0)))
        self.mixtures = nn.Parameter(functional.normalize(torch.rand(families, experts)))
        # A unit vector's entries shrink with its width, and the next layer expects them not to.
        self._gain = math.sqrt(sizes[-1])

    def forward(self, inputs: Tensor, family: Tensor) -> Tensor:
        basis = orthonormal([expert(inputs) for expert in self.experts])
        return torch.tanh(self._gain * own_share(torch.cat(basis, dim=-1), family @ self.mixtures))


def orthonormal(vectors: Sequence[Tensor]) -> list[Tensor]:
    """Gram-Schmidt on [..., size] vectors."""
    basis: list[Tensor] = []
    for vector in vectors:
        for unit in basis:
            vector = vector - (vector * unit).sum(-1, keepdim=True) * unit
        basis.append(vector * (vector.square().sum(-1, keepdim=True) + 1e-6).rsqrt())
    return basis
