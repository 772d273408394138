"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl.learners.config import SACSettings
from metarl.learners.device import device_of, moved
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.replay import Transitions
from metarl.nets.soft import SquashedPolicy, TwinCritics

_MIN_REWARD_SIZE = 1e-2
_STATISTICS = ("CriticLoss", "QValue", "Entropy", "Temperature")


class SoftBatch(NamedTuple):
    """Tensors of [row, ...]."""

    inputs: Tensor  # the critics' loss flows back through these to an encoder, if there is one
    actions: Tensor  # from -1 to 1
    rewards: Tensor  # raw
    next_inputs: Tensor
    terminated: Tensor
    families: Tensor

    @classmethod
    def of(
        cls,
        steps: Transitions,
        inputs: Tensor,
        next_inputs: Tensor,
        families: np.ndarray,
        policy: SquashedPolicy,
    ) -> "SoftBatch":
        """From [ring, row, ...], and each ring's family."""
        return cls(
            inputs.flatten(0, 1),
            policy.unit_actions(steps.actions).flatten(0, 1),
            torch.from_numpy(steps.rewards.ravel()),
            next_inputs.flatten(0, 1),
            torch.from_numpy(steps.terminated.ravel()),
            torch.from_numpy(families.repeat(inputs.shape[1])),
        )


def soft_targets(
    rewards: Tensor, terminated: Tensor, next_values: Tensor, next_costs: Tensor, discount: float
) -> Tensor:
    """Equations 3 and 5, from both critics' values and the temperature times the log-density."""
    return rewards + discount * (1 - terminated) * (next_values.amin(0) - next_costs)


class RewardScales(nn.Module):
    """The root mean square of each family's rewards so far."""

    count: Tensor
    squares: Tensor

    def __init__(self, families: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(families, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(families, dtype=torch.float64))

    def forward(self, families: Tensor) -> Tensor:
        return (self.squares / self.count).sqrt().clamp(min=_MIN_REWARD_SIZE).float()[families]

    def update(self, families: np.ndarray, rewards: np.ndarray, valid: np.ndarray) -> None:
        """From [slot] families and [slot, time] rewards."""
        np.add.at(self.count.numpy(), families, valid.sum(1))
        np.add.at(self.squares.numpy(), families, np.square(rewards).sum(1))


class SoftActorCritic:
    def __init__(
        self,
        policy: SquashedPolicy,
        config: SACSettings,
        *,
        activation: str,
        families: int,
        encoder: nn.Module | None = None,
    ) -> None:
        """An `encoder` that makes part of the inputs is trained with the critics."""
        self._policy, self._config, self._device = policy, config, device_of(policy)
        self.critics = TwinCritics(policy, config.critic_sizes, activation).to(self._device)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self._followed = [list[Tensor](net.parameters()) for net in (self.targets, self.critics)]
        self.reward_scales = RewardScales(families)  # on the CPU, where rewards arrive
        self.log_temperatures = nn.Parameter(
            torch.full((families,), math.log(config.temperature)).to(self._device)
        )
        temperatures = nn.ParameterList([self.log_temperatures])
        critic_side = nn.ModuleList([self.critics, *([encoder] if encoder else [])])
        actor_side = nn.ModuleList([policy, *([temperatures] if config.learn_temperature else [])])
        self._critic_adam = ClippedAdam(critic_side, "the critics' loss", None, eps=1e-8)
        self._actor_adam = ClippedAdam(actor_side, "the policy's loss", None, eps=1e-8)
        self._own = nn.ModuleDict(
            {
                "critics": self.critics,
                "targets": self.targets,
                "reward_scales": self.reward_scales,
                "temperatures": temperatures,
            }
        )
        self._records: list[Tensor] = []

    def update(
        self, batch: SoftBatch, rng: np.random.Generator, penalty: Tensor | float = 0.0
    ) -> None:
        """One step of everything. `penalty` is added to the critics' loss."""
        config, policy = self._config, self._policy
        rewards = config.reward_scale * batch.rewards
        if config.normalise_rewards:
            rewards /= self.reward_scales(batch.families)
        batch = SoftBatch(**moved(batch._asdict() | {"rewards": rewards}, self._device))
        log_temperatures = self.log_temperatures[batch.families]
        with torch.no_grad():
            temperatures = log_temperatures.exp()
            actions, log_probs = policy.sample(batch.next_inputs, rng)
            next_values = self.targets(batch.next_inputs, actions)
            targets = soft_targets(
                batch.rewards,
                batch.terminated,
                next_values,
                temperatures * log_probs,
                config.discount,
            )
        critic_loss = (self.critics(batch.inputs, batch.actions) - targets).square().mean()
        self._descend(self._critic_adam, critic_loss + penalty)

        inputs = batch.inputs.detach()
        actions, log_probs = policy.sample(inputs, rng)
        values = self.critics(inputs, actions).amin(0)
        shortfall = log_probs.detach() + config.target_entropy * policy.action_size
        # Equation 7, and equation 18 in the temperature's logarithm. They share no weights.
        losses = temperatures * log_probs - values - log_temperatures * shortfall
        self._descend(self._actor_adam, losses.mean())

        with torch.no_grad():
            torch._foreach_lerp_(self._followed[0], self._followed[1], config.target_smoothing)
            figures = [critic_loss, values.mean(), -log_probs.mean(), temperatures.mean()]
            self._records.append(torch.stack(figures))

    def take_statistics(self) -> dict[str, float]:
        """Means over the updates since the last call."""
        records, self._records = self._records, []
        means = torch.stack(records).mean(0).tolist() if records else []
        return dict(zip(_STATISTICS, means, strict=False))

    def _descend(self, adam: ClippedAdam, loss: Tensor) -> None:
        adam.step([adam.gradients(loss)], self._config.learning_rate)

    def state_dict(self) -> dict[str, Any]:
        return {
            "networks": self._own.state_dict(),
            "critic_optimiser": self._critic_adam.state_dict(),
            "actor_optimiser": self._actor_adam.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._own.load_state_dict(state["networks"])
        self._critic_adam.load_state_dict(state["critic_optimiser"])
        self._actor_adam.load_state_dict(state["actor_optimiser"])
