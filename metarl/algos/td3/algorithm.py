"""TD3 and DDPG, on one task or on many. They differ in their defaults alone."""

from typing import ClassVar

from metarl.algos.base import require_bounded_actions
from metarl.algos.off_policy import OffPolicy
from metarl.algos.td3.agent import NoisyAgent
from metarl.algos.td3.config import DDPGConfig, TD3Config
from metarl.algos.td3.learner import DeterministicActorCritic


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
