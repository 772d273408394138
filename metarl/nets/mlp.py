"""Feed-forward layers."""

from collections.abc import Sequence

from torch import nn


def linear(inputs: int, outputs: int, gain: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def hidden_layers(inputs: int, sizes: Sequence[int], activation: str) -> tuple[nn.Sequential, int]:
    """The layers, and the width of their output."""
    layers = nn.Sequential()
    for size in sizes:
        layers.append(linear(inputs, size, gain=1.0))
        if activation == "relu":
            layers.extend([nn.LayerNorm(size), nn.ReLU(inplace=True)])
        else:
            layers.append(nn.Tanh() if activation == "tanh" else nn.ReLU(inplace=True))
        inputs = size
    return layers, inputs
