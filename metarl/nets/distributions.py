"""Action distributions, as functions of a [..., parameter] tensor that a batch can store."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.envs.boundary.actions import ActionLayout, Units
from metarl.envs.boundary.entries import Groups
from metarl.nets.trunks import Readout, own_share

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
# A small last layer starts every policy out near uniform, or near the zero action.
OUTPUT_GAIN = 0.01
FORBIDDEN = -1e9  # finite, so that a probability of 0 times its logarithm is 0


def masked(scores: Tensor, mask: Tensor) -> Tensor:
    """The scores with those of forbidden actions set very low.

    A mask that allows nothing, as at the end of a game, forbids nothing.
    """
    forbidden = mask == 0
    return scores.masked_fill(forbidden & ~forbidden.all(-1, keepdim=True), FORBIDDEN)


def gaussian_kl(old_mean: Tensor, old_log_std: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """KL(old, new) between diagonal Gaussians, summed over the last dimension."""
    shift = (mean - old_mean) * (-log_std).exp()
    shrinkage = old_log_std - log_std
    return (0.5 * (shift.square() + (2 * shrinkage).expm1()) - shrinkage).sum(-1)


class ActionHead(nn.Module, ABC):
    """A policy's last layer, from features and one-hot families to a distribution's parameters."""

    @abstractmethod
    def choose(self, parameters: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Sample actions, or choose the deterministic ones if there is no `rng`."""

    @abstractmethod
    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self, parameters: Tensor) -> Tensor: ...

    @abstractmethod
    def divergence(self, old: Tensor, new: Tensor) -> Tensor:
        """The KL divergence of `new` from `old`: KL(old, new)."""

    @abstractmethod
    def overshoot(self, parameters: Tensor) -> Tensor:
        """The squared distance by which the deterministic action lies past its bounds."""

    def restricted(self, parameters: Tensor, mask: Tensor) -> Tensor:
        """The distribution over only those options that an action mask allows."""
        raise NotImplementedError


class GaussianHead(ActionHead):
    """A diagonal Gaussian: means, then log standard deviations that ignore the state.

    These parameters are in `units`, and so are densities. Actions and bounds are the agent's own.
    """

    low: Tensor
    high: Tensor

    def __init__(
        self,
        features: int,
        low: np.ndarray,
        high: np.ndarray,
        std: float,
        heads: int = 1,
        units: Units | None = None,
    ) -> None:
        super().__init__()
        self.units = units or Units(np.zeros(low.size), np.ones(low.size))
        low, high = self.units.to_unit(low), self.units.to_unit(high)
        self.mean = Readout(features, low.size, heads, OUTPUT_GAIN)
        self.log_std = nn.Parameter(torch.full((heads * low.size,), math.log(std)))
        # Means a little outside the bounds are useful: they make a clipped action certain.
        slack = 0.1 * (high - low)
        for name, bound in (("low", low - slack), ("high", high + slack)):
            self.register_buffer(name, torch.tensor(bound.ravel()).float(), persistent=False)

    def forward(self, features: Tensor, families: Tensor | None = None) -> Tensor:
        mean = self.mean(features, families)
        return torch.cat([mean, own_share(self.log_std, families).expand_as(mean)], dim=-1)

    def choose(self, parameters: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        size = parameters.shape[-1] // 2
        mean, log_std = parameters[..., :size], parameters[..., size:]
        if rng is not None:
            mean = mean + np.exp(log_std) * rng.standard_normal(mean.shape, np.float32)
        return self.units.from_unit(mean)

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        mean, log_std = parameters.chunk(2, dim=-1)
        standardised = (self.units.to_unit(actions) - mean) * (-log_std).exp()
        return -(0.5 * standardised.square() + log_std + HALF_LOG_TWO_PI).sum(-1)

    def entropy(self, parameters: Tensor) -> Tensor:
        return (parameters.chunk(2, dim=-1)[1] + (0.5 + HALF_LOG_TWO_PI)).sum(-1)

    def divergence(self, old: Tensor, new: Tensor) -> Tensor:
        return gaussian_kl(*old.chunk(2, dim=-1), *new.chunk(2, dim=-1))

    def overshoot(self, parameters: Tensor) -> Tensor:
        mean = parameters.chunk(2, dim=-1)[0]
        return (mean - mean.detach().clamp(self.low, self.high)).square().sum(-1)


class BoundedGaussianHead(GaussianHead):
    """The Gaussian of garage's Meta-World launchers, which can't stop exploring."""

    _LOG_STD_RANGE = math.log(0.5), math.log(1.5)

    def __init__(self, features: int, *arguments: Any) -> None:
        super().__init__(features, *arguments)
        size = len(self.low)
        self.log_std_change = Readout(features, size, len(self.log_std) // size, OUTPUT_GAIN)

    def forward(self, features: Tensor, families: Tensor | None = None) -> Tensor:
        mean, log_std = super().forward(features, families).chunk(2, dim=-1)
        log_std = log_std + self.log_std_change(features, families)
        return torch.cat([mean.tanh(), log_std.clamp(*self._LOG_STD_RANGE)], dim=-1)


class CategoricalHead(ActionHead):
    """A categorical distribution, whose parameters are log-probabilities."""

    def __init__(self, features: int, choices: int, heads: int = 1) -> None:
        super().__init__()
        self.logits = Readout(features, choices, heads, OUTPUT_GAIN)

    def forward(self, features: Tensor, families: Tensor | None = None) -> Tensor:
        return self.logits(features, families).log_softmax(-1)

    def choose(self, parameters: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        noise = 0 if rng is None else rng.gumbel(size=parameters.shape)
        return (parameters + noise).argmax(-1)

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        return parameters.gather(-1, actions[..., None])[..., 0]

    def entropy(self, parameters: Tensor) -> Tensor:
        return -(parameters.exp() * parameters).sum(-1)

    def divergence(self, old: Tensor, new: Tensor) -> Tensor:
        return (old.exp() * (old - new)).sum(-1)

    def overshoot(self, parameters: Tensor) -> Tensor:
        return parameters.new_zeros(parameters.shape[:-1])

    def restricted(self, parameters: Tensor, mask: Tensor) -> Tensor:
        return masked(parameters, mask).log_softmax(-1)


class ChoicesHead(CategoricalHead):
    """Independent choices. Their log-probabilities lie end to end, as an action's one-hots do."""

    columns: Tensor
    padding: Tensor
    real: Tensor

    def __init__(self, features: int, groups: Groups, heads: int = 1) -> None:
        super().__init__(features, len(groups.real), heads)
        self._groups = groups
        for name in ("columns", "padding", "real"):
            self.register_buffer(name, torch.tensor(getattr(groups, name)), persistent=False)

    def forward(self, features: Tensor, families: Tensor | None = None) -> Tensor:
        return self._normalised(self.logits(features, families)[..., self.columns])

    def choose(self, parameters: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        noise = 0 if rng is None else rng.gumbel(size=parameters.shape)
        return self._groups.one_hots(self._groups.best(parameters + noise))

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        return (parameters * actions).sum(-1)

    def restricted(self, parameters: Tensor, mask: Tensor) -> Tensor:
        return self._normalised(masked(parameters[..., self.columns], mask[..., self.columns]))

    def _normalised(self, table: Tensor) -> Tensor:
        """Log-probabilities end to end, from a [..., choice, option] table of logits."""
        table = table.masked_fill(self.padding, FORBIDDEN).log_softmax(-1)
        return table.flatten(-2)[..., self.real]


class MixedHead(ActionHead):
    """Numbers and choices, drawn independently. Parameters are the Gaussian's, then the others."""

    def __init__(self, numbers: GaussianHead, choices: ChoicesHead) -> None:
        super().__init__()
        self.numbers = numbers
        self.choices = choices
        self._count = len(numbers.low)

    def forward(self, features: Tensor, families: Tensor | None = None) -> Tensor:
        return torch.cat([self.numbers(features, families), self.choices(features, families)], -1)

    def choose(self, parameters: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return np.concatenate([head.choose(own, rng) for head, own in self._parts(parameters)], -1)

    def log_prob(self, parameters: Tensor, actions: Tensor) -> Tensor:
        (numbers, gaussian), (choices, rest) = self._parts(parameters)
        first, last = actions[..., : self._count], actions[..., self._count :]
        return numbers.log_prob(gaussian, first) + choices.log_prob(rest, last)

    def entropy(self, parameters: Tensor) -> Tensor:
        return torch.add(*(head.entropy(own) for head, own in self._parts(parameters)))

    def divergence(self, old: Tensor, new: Tensor) -> Tensor:
        pairs = zip(self._parts(old), self._parts(new), strict=True)
        return torch.add(*(head.divergence(then, now) for (head, then), (_, now) in pairs))

    def overshoot(self, parameters: Tensor) -> Tensor:
        return self.numbers.overshoot(parameters[..., : 2 * self._count])

    def _parts(self, parameters: Any) -> list[tuple[ActionHead, Any]]:
        split = 2 * self._count
        return [(self.numbers, parameters[..., :split]), (self.choices, parameters[..., split:])]


def action_head(
    features: int, layout: ActionLayout, std: float, heads: int, *, bounded: bool = False
) -> ActionHead:
    if layout.discrete:
        return CategoricalHead(features, layout.size, heads)
    if not layout.numbers:
        return ChoicesHead(features, layout.groups, heads)
    low, high = layout.low[: layout.numbers], layout.high[: layout.numbers]
    gaussian = BoundedGaussianHead if bounded else GaussianHead
    numbers = gaussian(features, low, high, std, heads, layout.number_units)
    if not layout.choices:
        return numbers
    return MixedHead(numbers, ChoicesHead(features, layout.groups, heads))
