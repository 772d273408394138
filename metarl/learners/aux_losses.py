"""Auxiliary losses, which make a policy's features say more than how to act."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from metarl.config.parts import AUX_LOSSES
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.learners.minibatches import Minibatch
from metarl.nets.policy import Policy
from metarl.nets.trunks import hidden_layers, linear
from metarl.system import user_code
from metarl.tasks.benchmark import Benchmark

NEEDS = ("rewards", "next_inputs", "goals", "families")
_HIDDEN = (64,)


class AuxLoss(nn.Module, ABC):
    """A further loss on a policy's features.

    It is built as `AuxLoss(features)`. Its weights live in the learner, and not in the agent."""

    needs: tuple[str, ...] = ()  # of NEEDS: what `part` holds beside "inputs" and "actions"

    @abstractmethod
    def forward(self, features: Tensor, part: Minibatch) -> dict[str, Tensor]:
        """Return named [time, chunk] losses, each of which is minimised and logged."""


class RewardPrediction(AuxLoss):
    """Predicts each reward, on a logarithmic scale so that one weight suits any rewards."""

    needs = ("rewards",)

    def __init__(self, features: int, spec: EnvSpec, *, reward_weight: float) -> None:
        super().__init__()
        self._weight = reward_weight
        self._choices = spec.action_size * spec.discrete
        self._units = spec.action_layout.units
        self.predictor = _predictor(features + spec.action_size, 1)

    def forward(self, features: Tensor, part: Minibatch) -> dict[str, Tensor]:
        actions = self._units.to_unit(part["actions"])
        if self._choices:
            actions = actions[..., None] == torch.arange(self._choices, device=actions.device)
        predicted = self.predictor(torch.cat([features, actions.to(features)], dim=-1))[..., 0]
        return {"RewardLoss": self._weight * (predicted - part["rewards"].asinh()).square()}


class GoalPrediction(AuxLoss):
    """Predicts the hidden goal.

    The loss is the distance, whose square would fade at small scales.
    """

    needs = ("goals",)

    def __init__(self, features: int, spec: EnvSpec, *, goal_weight: float) -> None:
        super().__init__()
        self._weight = goal_weight
        self.predictor = _predictor(features, spec.goal_size or 1)

    def forward(self, features: Tensor, part: Minibatch) -> dict[str, Tensor]:
        misses = self.predictor(features) - part["goals"]
        return {"GoalLoss": self._weight * torch.linalg.vector_norm(misses, dim=-1)}


def aux_losses_of(config: Any, policy: Policy, spec: EnvSpec, families: int) -> list[AuxLoss]:
    sizes = {"features": policy.feature_size, "inputs": policy.input_size, "families": families}
    choices = dict.fromkeys(config.aux_loss)
    losses = [AUX_LOSSES.make(choice, config, AuxLoss, **sizes, spec=spec) for choice in choices]
    for choice, loss in zip(choices, losses, strict=True):
        name = user_code.name_of(choice)
        if isinstance(loss.needs, str) or not set(loss.needs) <= set(NEEDS):
            raise InputError(f"{name}.needs must be a tuple of some of {NEEDS}, got {loss.needs!r}")
        if "goals" in loss.needs and not spec.goal_size:
            raise InputError(f"the aux_loss {name} needs a benchmark whose spec has a goal_size")
    return losses


def privileged_among(config: Any, losses: Sequence[AuxLoss], benchmark: Benchmark) -> list[str]:
    """The names of the config's losses that read what the benchmark hides from a policy."""
    hidden = {"goals", "families"} if benchmark.holds_out_tasks else {"goals"}
    chosen = zip(dict.fromkeys(config.aux_loss), losses, strict=True)
    return [user_code.name_of(choice) for choice, loss in chosen if hidden & set(loss.needs)]


def _predictor(inputs: int, outputs: int) -> nn.Module:
    layers, width = hidden_layers(inputs, _HIDDEN, "relu")
    return layers.append(linear(width, outputs, gain=0.1))
