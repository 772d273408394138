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
from metarl.learners.config import CriticSettings
from metarl.learners.device import device_of
from metarl.learners.gradient_rules import FamilyOptimiser, Rows, rule_of
from metarl.learners.minibatches import Experience, Situations, shuffled_parts, with_spare
from metarl.learners.optimiser import Gradients, Optimiser, gradient_threads
from metarl.learners.statistics import moments_by_group
from metarl.nets.policy import Policy
from metarl.nets.trunks import TrunkMaker, linear
from metarl.system import distributed

_ROWS_AT_ONCE = 4096  # keeps activations in the cache, and memory level for any batch size


class Critic(ABC):
    @abstractmethod
    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        """The values of the [slot, time] situations, and of those after cuts."""

    def fit(  # noqa: B027
        self, situations: Situations, returns: Tensor, rate: float, rng: np.random.Generator
    ) -> None:
        """Learn from rows of the batch whose values were last asked for."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:  # noqa: B027
        pass


class LinearFeatureBaseline(Critic):
    """Fitted afresh to each family in each batch."""

    def __init__(self, discount: float) -> None:
        self._discount = discount

    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        situations, after_cuts = experience.situations, experience.after_cuts
        returns = discounted_sums(experience.rewards, experience.ends, self._discount)
        values = torch.zeros_like(returns)
        for family in sorted(
            set().union(*distributed.all_gather(situations.families.unique().tolist()))
        ):
            rows = experience.valid & (situations.families == family)
            inputs, steps = situations.inputs[rows], situations.steps[rows]
            values[rows] = linear_baseline(inputs, steps, returns[rows], experience.valid[rows])
        return values, values.new_zeros(len(after_cuts.steps))


class PopArtHeads(nn.Module):
    """One standardised output a family; rescaling keeps predictions (van Hasselt et al. 2016)."""

    mean: Tensor
    square: Tensor
    updates: Tensor

    _SMOOTHING = 0.1
    _MIN_STD = 1e-2

    def __init__(self, features: int, families: int) -> None:
        super().__init__()
        self.output = linear(features, families, gain=0.01)
        self.register_buffer("mean", torch.zeros(families, dtype=torch.float64))
        self.register_buffer("square", torch.ones(families, dtype=torch.float64))
        self.register_buffer("updates", torch.zeros(families))

    def forward(self, features: Tensor, families: Tensor) -> Tensor:
        return self.output(features).gather(-1, families[:, None])[:, 0]

    def scale(self) -> tuple[Tensor, Tensor]:
        std = (self.square - self.mean.square()).clamp(min=self._MIN_STD**2).sqrt()
        return self.mean.float(), std.float()

    @torch.no_grad()
    def rescale(self, returns: Tensor, families: Tensor) -> None:
        old_mean, old_std = self.scale()
        for family, (mean, square) in moments_by_group(returns, families).items():
            self.updates[family] += 1
            share = max(self._SMOOTHING, 1 / self.updates[family].item())
            self.mean[family] += share * (mean - self.mean[family])
            self.square[family] += share * (square - self.square[family])
        mean, std = self.scale()
        # A family's first statistics replace placeholders: there is no prediction to keep.
        learned = self.updates > 1
        self.output.weight[learned] *= (old_std / std)[learned, None]
        self.output.bias[learned] = ((old_std * self.output.bias + old_mean - mean) / std)[learned]


class NeuralCritic(Critic):
    def __init__(
        self,
        config: CriticSettings,
        policy: Policy,
        descent: Callable[[nn.Module, str], Optimiser],
        *,
        sees_states: bool,
        goals: int,
        families: int,
        span: int,
    ) -> None:
        """It reads the policy's inputs. `span` is the most steps that a return covers."""
        self._config, self._span = config, span
        self._sees_states, self._device = sees_states, device_of(policy)
        self.images, trunk = copy.deepcopy(policy.images), TrunkMaker(config)
        self._family_in_inputs = trunk.family_in_inputs
        size = self.images.size_after(policy.input_size)
        self._width = size if trunk.family_in_inputs else size - policy.conditioning.families
        size = self._width + families * trunk.family_in_inputs + 1
        size += goals * config.critic_sees_goal + policy.state_size * sees_states
        self.body, width = trunk(size, families, config.critic_sizes, "relu")
        self.heads = PopArtHeads(width, families)
        self.network = nn.ModuleDict(
            {"images": self.images, "body": self.body, "heads": self.heads}
        ).to(self._device)
        self._one_hots = torch.eye(families, device=self._device)
        self._descent = FamilyOptimiser(
            descent(self.network, "the critic's loss"), rule_of(config, critic=True), families
        )

    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        return self._predict(experience.situations), self._predict(experience.after_cuts)

    def fit(
        self, situations: Situations, returns: Tensor, rate: float, rng: np.random.Generator
    ) -> None:
        config, descent, families = self._config, self._descent, situations.families
        self.heads.rescale(returns, families)
        mean, std = self.heads.scale()
        targets = (returns - mean[families]) / std[families]
        typical_size = max(distributed.total(len(targets)) / config.minibatches, 1)
        weights = torch.full_like(targets, 1 / typical_size)
        every = self._rows(situations) | {"targets": targets, "weights": weights}
        if distributed.count > 1:
            every = {
                name: with_spare(rows, weighs=name != "weights") for name, rows in every.items()
            }

        def some(places: Tensor) -> Rows:
            return {name: tensor.index_select(0, places) for name, tensor in every.items()}

        def terms(rows: Rows) -> dict[str, Tensor]:
            return {"loss": (self._standardised(rows) - rows["targets"]).square()}

        def gradients(places: Tensor) -> Gradients:
            return descent.gradients(terms, some(places))[0]

        def log_likelihoods(places: Tensor) -> Tensor:
            """With the gradient of a draw from a unit Gaussian around each prediction."""
            noise = torch.from_numpy(rng.standard_normal(len(places), np.float32))
            return self._standardised(some(places)) * noise.to(self._device)

        with gradient_threads(self._device, wanted=descent.thread_safe) as lanes:
            split = config.parts_of(typical_size / distributed.count, lanes.count)
            for _ in range(config.passes):
                for parts in shuffled_parts(
                    len(targets), config.minibatches, split, rng, self._device
                ):
                    descent.descent.measure_curvature(functools.partial(log_likelihoods, parts[0]))
                    descent.step(lanes.map(gradients, parts), rate, rng)

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self._descent.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._descent.load_state_dict(state["optimiser"])

    @torch.no_grad()
    def _predict(self, situations: Situations) -> Tensor:
        rows, size = self._rows(situations), self._config.steps_at_once or _ROWS_AT_ONCE
        blocks = zip(*(tensor.split(size) for tensor in rows.values()), strict=True)
        standardised = torch.cat(
            [self._standardised(dict(zip(rows, b, strict=True))) for b in blocks]
        )
        mean, std = (each[rows["families"]] for each in self.heads.scale())
        return (standardised * std + mean).view(situations.families.shape)

    def _standardised(self, rows: Rows) -> Tensor:
        inputs = torch.cat([self.images(rows["inputs"])[:, : self._width], rows["extras"]], dim=-1)
        return self.heads(self.body(inputs, self._one_hots[rows["families"]]), rows["families"])

    def _rows(self, situations: Situations) -> Rows:
        """The "extras" are what the critic sees and the policy doesn't."""
        extras = [self._one_hots[situations.families]] if self._family_in_inputs else []
        extras.append(situations.steps[..., None] / self._span)
        if self._config.critic_sees_goal:
            extras.append(situations.goals)
        if self._sees_states:
            extras.append(situations.states)
        return {
            "inputs": situations.inputs.flatten(0, -2),
            "extras": torch.cat(extras, dim=-1).flatten(0, -2),
            "families": situations.families.ravel(),
        }
