"""TD3 (Fujimoto et al. 2018, algorithm 1). With one critic, no delay and no noise, it is DDPG."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from metarl.algos.base import require_bounded_actions
from metarl.algos.multi_task.agent import EpisodicAgent
from metarl.algos.off_policy import OffPolicy
from metarl.algos.td3.config import DDPGConfig, TD3Config, TD3Settings
from metarl.learners.device import CPU
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch
from metarl.nets.feed_forward import DeterministicPolicy, StackedCritics
from metarl.sampling.agent import Memory
from metarl.tasks.benchmark import Benchmark


class NoisyAgent(EpisodicAgent[DeterministicPolicy]):
    """A deterministic policy whose memory, "state", is its exploration noise.

    Gaussian noise fades at once.
    """

    acts_at_random = False  # when it explores, in place of adding noise

    def __init__(self, benchmark: Benchmark, config: TD3Config) -> None:
        spec = benchmark.spec
        super().__init__(
            benchmark, config, lambda inputs, told: DeterministicPolicy(inputs, spec, config, told)
        )
        self._std = config.noise_std
        self._kept = 0.0 if config.noise == "gaussian" else 1 - config.noise_decay

    def _episode_memory(self, trials: int) -> Memory:
        return {"state": np.zeros((trials, self.spec.action_size), np.float32)}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        actions = self.policy(self._told(memory, observations)).numpy()
        if rng is not None and self.acts_at_random:
            actions = rng.uniform(-1, 1, actions.shape).astype(np.float32)
        elif rng is not None:
            fresh = self._std * rng.standard_normal(actions.shape, np.float32)
            memory = memory | {"state": self._kept * memory["state"] + fresh}
            actions = actions + memory["state"]
        return self.policy.choose(actions, rng), {}, memory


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

    def _errors(self, batch: ReplayBatch) -> Tensor:
        next_values = self.targets(batch.next_inputs, self.target_policy(batch.next_inputs)).amin(0)
        targets = batch.targets(next_values, self._config.discount)
        return targets - self.critics(batch.inputs, batch.actions).mean(0)


class TD3(OffPolicy[TD3Config]):
    """A deterministic policy with twin critics and delayed updates (Fujimoto et al. 2018)."""

    name = "td3"
    config_type: ClassVar[type] = TD3Config
    agent: NoisyAgent
    learner: DeterministicActorCritic

    def make_agent(self) -> NoisyAgent:
        require_bounded_actions(self.name, self.benchmark, instead="ppo")
        return NoisyAgent(self.benchmark, self.config)

    def make_learner(self) -> DeterministicActorCritic:
        return DeterministicActorCritic(
            self.agent.policy,
            self.config,
            activation=self.config.activation,
            families=len(self.benchmark.train.families),
            device=self.device,
        )

    def set_exploration(self, progress: float) -> None:
        warming_up = self.collector.steps < self.config.warmup_steps
        self.agent.acts_at_random = self.config.uniform_warmup and warming_up


class DDPG(TD3):
    """TD3 with one critic, no delay and no target noise (Lillicrap et al. 2016)."""

    name = "ddpg"
    config_type = DDPGConfig
