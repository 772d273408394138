"""TD3 (Fujimoto et al. 2018, algorithm 1). With one critic, no delay and no noise, it is DDPG."""

import numpy as np
import torch
from torch import Tensor

from metarl.algos.td3.config import TD3Settings
from metarl.learners.device import CPU
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch
from metarl.nets.action_values import StackedCritics
from metarl.nets.bounded import DeterministicPolicy

_MOST_NOISE = 0.5  # on a target's unit action


def smoothed(actions: Tensor, noise: Tensor, clip: float) -> Tensor:
    """Unit actions with clipped noise, for target policy smoothing (equation 14)."""
    return (actions + noise.clamp(-clip, clip)).clamp(-1, 1)


class DeterministicActorCritic(OffPolicyLearner):
    def __init__(
        self,
        policy: DeterministicPolicy,
        config: TD3Settings,
        *,
        activation: str,
        families: int,
        device: torch.device = CPU,
    ) -> None:
        super().__init__(policy, config, families, device)
        self._config = config
        policy = self._policy
        critics = StackedCritics(policy, config.critic_sizes, activation, config.critics)
        self.critics = self.networks["critics"] = critics.to(self._device)
        self.targets = self._target_of(self.critics, "targets")
        self.target_policy = self._target_of(policy, "target_policy")
        self._critic_adam = self._adam("critic", self.critics)
        self._actor_adam = self._adam("actor", policy)

    def update(self, batch: ReplayBatch, rng: np.random.Generator) -> None:
        config = self._config
        batch = self._begin_update(batch)
        with torch.no_grad():
            actions = self.target_policy(batch.next_inputs)
            if config.target_noise:
                noise = config.target_noise * rng.standard_normal(actions.shape, np.float32)
                actions = smoothed(actions, torch.from_numpy(noise).to(self._device), _MOST_NOISE)
            next_values = self.targets(batch.next_inputs, actions).amin(0)
            targets = batch.targets(next_values, config.discount)
        critic_loss = (self.critics(batch.inputs, batch.actions) - targets).square().mean()
        self._minimise(self._critic_adam, critic_loss)
        self._record(CriticLoss=critic_loss)
        if self.updates % config.policy_delay:
            return

        values = self.critics(batch.inputs, self._policy(batch.inputs), first_only=True)
        self._minimise(self._actor_adam, -values.mean())
        self._move_targets(config.target_smoothing)
        self._record(QValue=values)
