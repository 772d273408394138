"""PEARL's context encoder, and beliefs about a task as products of Gaussians."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from metarl.nets.trunks import hidden_layers, linear

_MIN_VARIANCE = 1e-4  # of one factor


class Belief(NamedTuple):
    """Diagonal Gaussians in natural parameters, [task, latent], so that a product is a sum."""

    precision: Tensor
    weighted_mean: Tensor  # the mean times the precision

    @classmethod
    def prior(cls, tasks: int, size: int) -> "Belief":
        return cls(torch.ones(tasks, size), torch.zeros(tasks, size))

    @property
    def mean(self) -> Tensor:
        return self.weighted_mean / self.precision

    def times(self, other: "Belief") -> "Belief":
        return Belief(self.precision + other.precision, self.weighted_mean + other.weighted_mean)

    def times_prior(self) -> "Belief":
        return Belief(1 + self.precision, self.weighted_mean)

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + noise * self.precision.rsqrt()

    def surprise(self, values: Tensor) -> Tensor:
        """The negative log-density, up to a constant, of [task, n] values as z's first entries."""
        size = min(values.shape[-1], self.mean.shape[-1])
        precision = self.precision[:, :size]
        misses = self.mean[:, :size] - values[:, :size]
        return 0.5 * (precision * misses.square() - precision.log()).sum(-1)

    def divergence_from_prior(self) -> Tensor:
        terms = 1 / self.precision + self.mean.square() - 1 + self.precision.log()
        return 0.5 * terms.sum(-1)


class ContextEncoder(nn.Module):
    """Turns each transition into a Gaussian factor (Rakelly et al. 2019, equation 2)."""

    def __init__(
        self, inputs: int, sizes: Sequence[int], latent_size: int, activation: str
    ) -> None:
        super().__init__()
        self.body, width = hidden_layers(inputs, sizes, activation)
        self.factors = linear(width, 2 * latent_size, gain=1.0)

    def forward(self, context: Tensor, valid: Tensor | None = None) -> Belief:
        """The product of each task's factors, from [task, transition, input]."""
        means, raw_variances = self.factors(self.body(context)).chunk(2, dim=-1)
        precisions = 1 / (nn.functional.softplus(raw_variances) + _MIN_VARIANCE)
        if valid is not None:
            precisions = precisions * valid[..., None]
        return Belief(precisions.sum(1), (means * precisions).sum(1))
