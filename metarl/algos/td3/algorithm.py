"""TD3 and DDPG, on one task or on many. They differ in their defaults alone."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from metarl.algos.base import require_bounded_actions
from metarl.algos.streaming.off_policy import OffPolicy
from metarl.algos.streaming.play import Played
from metarl.algos.td3.agent import NoisyAgent
from metarl.algos.td3.config import DDPGConfig, TD3Config
from metarl.algos.td3.learner import DeterministicActorCritic
from metarl.sampling.sampler import Sampler


class TD3(OffPolicy[TD3Config]):
    name = "td3"
    config_type: ClassVar[type] = TD3Config
    agent: NoisyAgent
    learner: DeterministicActorCritic

    def build(self) -> None:
        super().build()
        require_bounded_actions(self.name, self.benchmark, instead="ppo")
        self.agent = NoisyAgent(self.benchmark, self.config)
        self._start_learning()

    def _make_learner(self) -> DeterministicActorCritic:
        return DeterministicActorCritic(
            self._mirror.of(self.agent.policy),
            self.config,
            activation=self.config.activation,
            families=self._families,
        )

    def _order(self, sampler: Sampler, agent: Any) -> Callable[[], Played]:
        config = self.config
        agent.acts_at_random = config.uniform_warmup and self._steps < config.warmup_steps
        return super()._order(sampler, agent)

    def _update(self, families: np.ndarray, share: int, progress: float) -> None:
        self.learner.update(self._sample(families, share), self.rng)


class DDPG(TD3):
    name = "ddpg"
    config_type = DDPGConfig
