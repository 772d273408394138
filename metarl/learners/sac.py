"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from metarl.learners.config import SACSettings
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch
from metarl.nets.action_values import StackedCritics
from metarl.nets.bounded import SquashedPolicy


def soft_targets(
    batch: ReplayBatch, next_values: Tensor, next_costs: Tensor, discount: float
) -> Tensor:
    """Equations 3 and 5, from both critics' values and the temperature times the log-density."""
    return batch.targets(next_values.amin(0) - next_costs, discount)


class SoftActorCritic(OffPolicyLearner):
    _saves_count = False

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
        super().__init__(policy, config, families)
        self._policy, self._config = policy, config
        self.critics = StackedCritics(policy, config.critic_sizes, activation).to(self._device)
        self.targets = self._target_of(self.critics, "targets")
        self.log_temperatures = nn.Parameter(
            torch.full((families,), math.log(config.temperature)).to(self._device)
        )
        temperatures = nn.ParameterList([self.log_temperatures])
        self.networks.update({"critics": self.critics, "temperatures": temperatures})
        critic_side = nn.ModuleList([self.critics, *([encoder] if encoder else [])])
        actor_side = nn.ModuleList([policy, *([temperatures] if config.learn_temperature else [])])
        self._critic_adam = self._adam("critic", critic_side)
        self._actor_adam = self._adam("actor", actor_side)

    def update(
        self, batch: ReplayBatch, rng: np.random.Generator, penalty: Tensor | float = 0.0
    ) -> None:
        """One step of everything. `penalty` is added to the critics' loss."""
        config, policy, batch = self._config, self._policy, self._begin_update(batch)
        log_temperatures = self.log_temperatures[batch.families]
        with torch.no_grad():
            temperatures = log_temperatures.exp()
            actions, log_probs = policy.sample(batch.next_inputs, rng)
            next_values = self.targets(batch.next_inputs, actions)
            targets = soft_targets(batch, next_values, temperatures * log_probs, config.discount)
        critic_loss = (self.critics(batch.inputs, batch.actions) - targets).square().mean()
        self._descend(self._critic_adam, critic_loss + penalty)
        self._move_targets(config.target_smoothing)
        self._record(CriticLoss=critic_loss)
        if self.updates % config.policy_delay:
            return

        inputs = batch.inputs.detach()
        actions, log_probs = policy.sample(inputs, rng)
        values = self.critics(inputs, actions).amin(0)
        shortfall = log_probs.detach() + config.target_entropy * policy.action_size
        # Equation 7, and equation 18 in the temperature's logarithm. They share no weights.
        losses = temperatures * log_probs - values - log_temperatures * shortfall
        self._descend(self._actor_adam, losses.mean())
        self._record(QValue=values, Entropy=-log_probs, Temperature=temperatures)
