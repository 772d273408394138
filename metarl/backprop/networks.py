"""Forward and backward passes through MLPs, written out. They use the modules' own weights.

"Slopes" are a loss's gradients with respect to activations. Call these with autograd off.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.nets.feed_forward import SquashedPolicy, StackedCritics
from metarl.nets.trunks import MLP, Readout

Found = dict[Tensor, Tensor]  # each weight's gradient

_aten = torch.ops.aten


class Layer(Protocol):
    def forward(self, inputs: Tensor) -> tuple[Tensor, Any]:
        """The outputs, and what `backward` needs."""

    def backward(self, kept: Any, slopes: Tensor, found: Found | None) -> Tensor:
        """The inputs' slopes from the outputs', which it may overwrite. It adds to `found`."""


class Dense:
    """An `nn.Linear`, on [row, input]."""

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        self.weight = weight
        self.bias = bias

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return functional.linear(inputs, self.weight, self.bias), inputs

    def backward(self, kept: Tensor, slopes: Tensor, found: Found | None) -> Tensor:
        if found is not None:
            found |= self.gradients(kept, slopes)
        return self.input_slopes(slopes)

    def gradients(self, inputs: Tensor, slopes: Tensor) -> Found:
        return {self.weight: slopes.T.mm(inputs), self.bias: slopes.sum(0)}

    def input_slopes(self, slopes: Tensor) -> Tensor:
        return slopes.mm(self.weight)


class StackedDense(Dense):
    """A layer of every critic at once, on [critic, row, input]."""

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return torch.baddbmm(self.bias, inputs, self.weight), inputs

    def gradients(self, inputs: Tensor, slopes: Tensor) -> Found:
        return {self.weight: inputs.mT.bmm(slopes), self.bias: slopes.sum(1, keepdim=True)}

    def input_slopes(self, slopes: Tensor) -> Tensor:
        return slopes.bmm(self.weight.mT)


class StackedValue(StackedDense):
    """The critics' last layer. With one output, a matrix product is slower than a sum."""

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return (inputs * self.weight.mT).sum(2, keepdim=True).add_(self.bias), inputs

    def gradients(self, inputs: Tensor, slopes: Tensor) -> Found:
        weight = (inputs * slopes).sum(1).unsqueeze(2)
        return {self.weight: weight, self.bias: slopes.sum(1, keepdim=True)}

    def input_slopes(self, slopes: Tensor) -> Tensor:
        return slopes * self.weight.mT


class LayerNorm:
    def __init__(self, gain: Tensor, shift: Tensor, eps: float = 1e-5) -> None:
        self._affine = gain, shift
        self._shape = tuple(gain.shape)
        self._eps = eps
        self._learned = isinstance(gain, nn.Parameter)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Any]:
        outputs, *moments = torch.native_layer_norm(inputs, self._shape, *self._affine, self._eps)
        return outputs, (inputs, moments)

    def backward(self, kept: Any, slopes: Tensor, found: Found | None) -> Tensor:
        inputs, moments = kept
        learns = self._learned and found is not None
        affine = self._affine if self._learned else (None, None)
        slopes, *gradients = _aten.native_layer_norm_backward.default(
            slopes, inputs, self._shape, *moments, *affine, (True, learns, learns)
        )
        if learns and found is not None:
            found |= zip(self._affine, gradients, strict=True)
        return slopes


class ReLU:
    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs.relu_(), inputs

    def backward(self, kept: Tensor, slopes: Tensor, found: Found | None) -> Tensor:
        return _aten.threshold_backward.grad_input(slopes, kept, 0, grad_input=slopes)


class Tanh:
    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return inputs.tanh_(), inputs

    def backward(self, kept: Tensor, slopes: Tensor, found: Found | None) -> Tensor:
        return _aten.tanh_backward.grad_input(slopes, kept, grad_input=slopes)


class Network:
    """A dense layer, and the layers after it."""

    def __init__(self, first: Dense, rest: Sequence[Layer]) -> None:
        self.first = first
        self._rest = rest

    def __call__(self, inputs: Tensor, kept: list[Any] | None = None) -> Tensor:
        """The outputs. What `backward` needs goes into `kept`."""
        for layer in (self.first, *self._rest):
            inputs, needed = layer.forward(inputs)
            if kept is not None:
                kept.append(needed)
        return inputs

    def backward(self, kept: list[Any], slopes: Tensor, found: Found | None = None) -> Tensor:
        """The slopes of the first layer's outputs. The weights' gradients go into `found`."""
        for layer in reversed(self._rest):
            slopes = layer.backward(kept.pop(), slopes, found)
        if found is not None:
            found |= self.first.gradients(kept.pop(), slopes)
        return slopes


def network_of(body: Any, last: Any) -> Network | None:
    """An MLP and its last layer, or None if they aren't as metarl builds them."""
    if not is_plain(body, MLP, nn.Sequential):
        return None
    layers: list[Layer] = []
    for module in (*body, last):
        affine = getattr(module, "bias", None) is not None
        if is_plain(module, nn.Linear, Readout) and affine:
            layers.append(Dense(module.weight, module.bias))
        elif is_plain(module, nn.LayerNorm) and affine:
            layers.append(LayerNorm(module.weight, module.bias, module.eps))
        elif is_plain(module, nn.ReLU, nn.Tanh):
            layers.append(ReLU() if isinstance(module, nn.ReLU) else Tanh())
        else:
            return None
    return Network(layers[0], layers[1:]) if isinstance(layers[0], Dense) else None


def policy_network(policy: Any) -> Network | None:
    """A policy that is one MLP, with no convolution, embedding or head for each family."""
    if not (is_plain(policy, SquashedPolicy) and _reads_plain_inputs(policy)):
        return None
    return network_of(policy.body, policy.readout) if policy.readout.heads == 1 else None


def critics_network(critics: Any) -> Network | None:
    """Stacked critics that are one MLP each, from [critic, row, input] to [critic, row, 1]."""
    if not (is_plain(critics, StackedCritics) and _reads_plain_inputs(critics)):
        return None
    *hidden, last = zip(critics.weights, critics.biases, strict=True)
    if not hidden or last[0].shape[-1] > 1:
        return None
    layers: list[Layer] = []
    for weight, bias in hidden:
        layers.append(StackedDense(weight, bias))
        if critics.activation == "relu":
            # PyTorch's kernel is twice as quick with a gain and a shift as without.
            ones = torch.ones(bias.shape[-1], device=bias.device)
            layers.append(LayerNorm(ones, torch.zeros_like(ones)))
        layers.append(Tanh() if critics.activation == "tanh" else ReLU())
    return Network(StackedDense(*hidden[0]), [*layers[1:], StackedValue(*last)])


def _reads_plain_inputs(network: Any) -> bool:
    return not [*network.images.parameters(), *network.family_input.parameters()]


def is_plain(module: nn.Module, *kinds: type) -> bool:
    """A subclass or a hook may compute anything."""
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module) in kinds and not hooked
