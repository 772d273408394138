"""Value estimates for on-policy learners. Each family's returns keep their own scale."""

import copy
import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.learners.advantages import discounted_sums
from metarl.learners.chunks import shuffled_parts
from metarl.learners.config import CriticSettings
from metarl.learners.descents import descent_for
from metarl.learners.experience import Experience, Situations
from metarl.learners.lanes import open_lanes
from metarl.learners.linear_baseline import linear_baseline
from metarl.learners.optimiser import Gradients
from metarl.nets.images import ImageEncoder
from metarl.nets.mlp import hidden_layers, linear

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
        for family in situations.families.unique():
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
        for family in families.unique():
            own = returns[families == family].double()
            self.updates[family] += 1
            share = max(self._SMOOTHING, 1 / self.updates[family].item())
            self.mean[family] += share * (own.mean() - self.mean[family])
            self.square[family] += share * (own.square().mean() - self.square[family])
        mean, std = self.scale()
        # A family's first statistics replace placeholders: there is no prediction to keep.
        learned = self.updates > 1
        self.output.weight[learned] *= (old_std / std)[learned, None]
        self.output.bias[learned] = ((old_std * self.output.bias + old_mean - mean) / std)[learned]


class NeuralCritic(Critic):
    def __init__(
        self,
        config: CriticSettings,
        *,
        inputs: int,
        images: ImageEncoder,
        states: int,
        goals: int,
        families: int,
        span: int,
        device: torch.device,
    ) -> None:
        """`states` is 0 if it isn't to see them. `span` is the most steps that a return covers.

        It trains a copy of the policy's `images`.
        """
        self._config, self._families, self._span = config, families, span
        self._sees_states = states > 0
        self.images = copy.deepcopy(images)
        size = images.size_after(inputs) + families + 1 + goals * config.critic_sees_goal + states
        self.body, width = hidden_layers(size, config.critic_sizes, "relu")
        self.heads = PopArtHeads(width, families)
        self.network = nn.ModuleDict(
            {"images": self.images, "body": self.body, "heads": self.heads}
        ).to(device)
        self._device = device
        self._optimiser = descent_for(self.network, "the critic's loss", config)

    def values(self, experience: Experience) -> tuple[Tensor, Tensor]:
        return self._predict(experience.situations), self._predict(experience.after_cuts)

    def fit(
        self, situations: Situations, returns: Tensor, rate: float, rng: np.random.Generator
    ) -> None:
        inputs, extras, families = situations.inputs, self._extras(situations), situations.families
        self.heads.rescale(returns, families)
        mean, std = self.heads.scale()
        targets = (returns - mean[families]) / std[families]
        config = self._config
        typical_size = max(len(targets) / config.minibatches, 1)

        def predicted(rows: Tensor) -> Tensor:
            return self._standardised(
                *(x.index_select(0, rows) for x in (inputs, extras, families))
            )

        def gradients(rows: Tensor) -> Gradients:
            loss = nn.functional.mse_loss(predicted(rows), targets[rows], reduction="sum")
            return self._optimiser.gradients(loss / typical_size)

        def log_likelihoods(rows: Tensor) -> Tensor:
            """With the gradient of a draw from a unit Gaussian around each prediction."""
            noise = torch.from_numpy(rng.standard_normal(len(rows), np.float32))
            return predicted(rows) * noise.to(self._device)

        with open_lanes(self._device) as lanes:
            split = config.parts_of(typical_size, lanes.count)
            for _ in range(config.passes):
                for parts in shuffled_parts(
                    len(targets), config.minibatches, split, rng, self._device
                ):
                    self._optimiser.measure_curvature(functools.partial(log_likelihoods, parts[0]))
                    self._optimiser.step(lanes.map(gradients, parts), rate)

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self._optimiser.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])

    @torch.no_grad()
    def _predict(self, situations: Situations) -> Tensor:
        inputs, extras = (x.flatten(0, -2) for x in (situations.inputs, self._extras(situations)))
        families, size = situations.families.ravel(), self._config.steps_at_once or _ROWS_AT_ONCE
        blocks = zip(*(x.split(size) for x in (inputs, extras, families)), strict=True)
        standardised = torch.cat([self._standardised(*block) for block in blocks])
        mean, std = self.heads.scale()
        return (standardised * std[families] + mean[families]).view(situations.families.shape)

    def _standardised(self, inputs: Tensor, extras: Tensor, families: Tensor) -> Tensor:
        return self.heads(self.body(torch.cat([self.images(inputs), extras], dim=-1)), families)

    def _extras(self, situations: Situations) -> Tensor:
        """What the critic sees and the policy doesn't."""
        parts = [
            torch.eye(self._families, device=self._device)[situations.families],
            situations.steps[..., None] / self._span,
        ]
        if self._config.critic_sees_goal:
            parts.append(situations.goals)
        if self._sees_states:
            parts.append(situations.states)
        return torch.cat(parts, dim=-1)
