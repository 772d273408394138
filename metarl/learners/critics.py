"""Value estimates for on-policy learners. Each family's returns keep their own scale."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.learners.advantages import discounted_sums, linear_baseline
from metarl.learners.device import device_of
from metarl.learners.gradient_rules import FamilyOptimiser, Rows, rule_of
from metarl.learners.minibatches import Experience, Situations, shuffled_parts, with_spare
from metarl.learners.optimiser import Optimiser
from metarl.learners.statistics import moments_by_group
from metarl.nets.policy import Policy
from metarl.nets.trunks import TrunkMaker, linear
from metarl.state import Stateful
from metarl.system import distributed

_ROWS_AT_ONCE = 4096  # keeps activations in the cache, and memory level for any batch size


class Critic(Stateful, ABC):
    @abstractmethod
    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        """The values of the [slot, time] situations, and of those after cuts."""

    def fit(
        self, situations: Situations, returns: Tensor, rate: float, rng: np.random.Generator
    ) -> None:
        """Learn from rows of the batch whose values were last asked for."""


class LinearFeatureBaseline(Critic):
    """A linear fit of the returns, made afresh for each family in each batch."""

    def __init__(self, discount: float) -> None:
        self._discount = discount

    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        situations = experience.situations
        after_cuts = experience.after_cuts
        returns = discounted_sums(experience.rewards, experience.ends, self._discount)
        values = torch.zeros_like(returns)
        for family in sorted(
            set().union(*distributed.all_gather(situations.families.unique().tolist()))
        ):
            rows = experience.valid & (situations.families == family)
            inputs = situations.inputs[rows]
            steps = situations.steps[rows]
            values[rows] = linear_baseline(inputs, steps, returns[rows], experience.valid[rows])
        return values, values.new_zeros(len(after_cuts.steps))


class PopArtHeads(nn.Module):
    """One standardised output a family; rescaling keeps predictions (van Hasselt et al. 2016)."""

    mean: Tensor
    square: Tensor
    updates: Tensor

    _SMOOTHING = 0.1

    def __init__(self, features: int, families: int, least_std: float = 1e-2) -> None:
        super().__init__()
        self._least_std = least_std
        self.output = linear(features, families, gain=0.01)
        self.register_buffer("mean", torch.zeros(families, dtype=torch.float64))
        self.register_buffer("square", torch.ones(families, dtype=torch.float64))
        self.register_buffer("updates", torch.zeros(families))

    def forward(self, features: Tensor, families: Tensor) -> Tensor:
        return self.output(features).gather(-1, families[:, None])[:, 0]

    def scale(self) -> tuple[Tensor, Tensor]:
        std = (self.square - self.mean.square()).clamp(min=self._least_std**2).sqrt()
        return self.mean.float(), std.float()

    @torch.no_grad()
    def rescale(self, returns: Tensor, families: Tensor) -> None:
        old_mean, old_std = self.scale()
        counts, means, squares = moments_by_group(returns, families)
        for family in counts.nonzero()[:, 0].tolist():
            self.updates[family] += 1
            share = max(self._SMOOTHING, 1 / self.updates[family].item())
            self.mean[family] += share * (means[family] - self.mean[family])
            self.square[family] += share * (squares[family] - self.square[family])
        mean, std = self.scale()
        # A family's first statistics replace placeholders: there is no prediction to keep.
        learned = self.updates > 1
        self.output.weight[learned] *= (old_std / std)[learned, None]
        self.output.bias[learned] = ((old_std * self.output.bias + old_mean - mean) / std)[learned]


class NeuralCritic(Critic):
    """A network that reads the policy's inputs, and whatever else the run lets it see."""

    saved = ("network", "_optimiser")

    def __init__(
        self,
        config: Any,
        policy: Policy,
        optimiser: Callable[[nn.Module, str], Optimiser],
        *,
        sees_states: bool,
        sees_family: bool,
        goals: int,
        families: int,
        span: int,
    ) -> None:
        """`goals` is the number of inputs that the critic gets from the hidden goal.

        `span` is the most steps that a return covers.
        """
        self._config = config
        self._span = span
        self._sees_states = sees_states
        self._device = device_of(policy)
        self._sees_family = sees_family
        known = families if sees_family else 1
        self.images = copy.deepcopy(policy.images)
        trunk = TrunkMaker(config)
        self._family_in_inputs = trunk.family_in_inputs
        size = self.images.size_after(policy.input_size)
        self._width = size if trunk.family_in_inputs else size - policy.conditioning.families
        size = self._width + known * trunk.family_in_inputs + 1
        size += goals + policy.state_size * sees_states
        self.body, width = trunk(size, known, config.critic_sizes, "relu")
        self.heads = PopArtHeads(width, known, 10 * config.least_scale)
        self.network = nn.ModuleDict(
            {"images": self.images, "body": self.body, "heads": self.heads}
        ).to(self._device)
        self._one_hots = torch.eye(known, device=self._device)
        self._optimiser = FamilyOptimiser(
            optimiser(self.network, "the critic's loss"), rule_of(config, critic=True), families
        )

    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        return self._predict(experience.situations), self._predict(experience.after_cuts)

    def fit(
        self, situations: Situations, returns: Tensor, rate: float, rng: np.random.Generator
    ) -> None:
        config = self._config
        optimiser = self._optimiser
        every = self._rows(situations)
        self.heads.rescale(returns, every["heads"])
        mean, std = (each[every["heads"]] for each in self.heads.scale())
        minibatches = config.critic_minibatches or config.minibatches
        typical_size = max(distributed.total(len(returns)) / minibatches, 1)
        every["targets"] = (returns - mean) / std
        every["weights"] = torch.full_like(returns, 1 / typical_size)
        if distributed.count > 1:
            every = {name: with_spare(x, weighs=name != "weights") for name, x in every.items()}

        def terms(rows: Rows) -> dict[str, Tensor]:
            return {"loss": (self._standardised(rows) - rows["targets"]).square()}

        def log_likelihoods(rows: Rows) -> Tensor:
            """Values with the gradient of a draw from a unit Gaussian around each prediction."""
            noise = torch.from_numpy(rng.standard_normal(len(rows["targets"]), np.float32))
            return self._standardised(rows) * noise.to(self._device)

        sizes = len(returns), minibatches, config.parts_of(typical_size / distributed.count)
        for _ in range(config.passes):
            for places in shuffled_parts(*sizes, rng, self._device):
                parts = [{k: x.index_select(0, at) for k, x in every.items()} for at in places]
                optimiser.optimiser.measure_curvature(functools.partial(log_likelihoods, parts[0]))
                optimiser.minimise(terms, parts, rate, rng)

    @torch.no_grad()
    def _predict(self, situations: Situations) -> Tensor:
        rows = self._rows(situations)
        size = self._config.steps_at_once or _ROWS_AT_ONCE
        blocks = zip(*(tensor.split(size) for tensor in rows.values()), strict=True)
        standardised = torch.cat(
            [self._standardised(dict(zip(rows, b, strict=True))) for b in blocks]
        )
        mean, std = (each[rows["heads"]] for each in self.heads.scale())
        return (standardised * std + mean).view(situations.families.shape)

    def _standardised(self, rows: Rows) -> Tensor:
        inputs = torch.cat([self.images(rows["inputs"])[:, : self._width], rows["extras"]], dim=-1)
        return self.heads(self.body(inputs, self._one_hots[rows["heads"]]), rows["heads"])

    def _rows(self, situations: Situations) -> Rows:
        """Flat rows, whose "extras" are what the critic sees and the policy doesn't."""
        heads = situations.families if self._sees_family else torch.zeros_like(situations.families)
        extras = [self._one_hots[heads]] if self._family_in_inputs else []
        extras += [situations.steps[..., None] / self._span, situations.goals]
        if self._sees_states:
            extras.append(situations.states)
        return {
            "inputs": situations.inputs.flatten(0, -2),
            "extras": torch.cat(extras, dim=-1).flatten(0, -2),
            "heads": heads.ravel(),
            "families": situations.families.ravel(),  # for a gradient rule
        }
