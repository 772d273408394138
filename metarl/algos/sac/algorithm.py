"""SAC, on one task or on many."""

from typing import ClassVar

from metarl.algos.base import require_bounded_actions
from metarl.algos.multi_task.agent import MultiTaskAgent
from metarl.algos.off_policy import OffPolicy
from metarl.algos.sac.config import SACConfig, SACMultiTaskSettings
from metarl.learners.sac import SoftActorCritic
from metarl.nets.feed_forward import SquashedPolicy


class SAC(OffPolicy[SACMultiTaskSettings]):
    """Soft actor-critic (Haarnoja et al. 2018), with a temperature for each family."""

    name = "sac"
    config_type: ClassVar[type] = SACConfig
    data_parallel = True
    agent: MultiTaskAgent[SquashedPolicy]
    learner: SoftActorCritic

    def make_agent(self) -> MultiTaskAgent[SquashedPolicy]:
        config = self.config
        benchmark = self.benchmark
        spec = self.benchmark.spec
        require_bounded_actions(self.name, benchmark, instead="ppo")
        return MultiTaskAgent(
            benchmark, config, lambda inputs, told: SquashedPolicy(inputs, spec, config, told)
        )

    def make_learner(self) -> SoftActorCritic:
        return SoftActorCritic(
            self.agent.policy,
            self.config,
            activation=self.config.activation,
            families=len(self.benchmark.train.families),
            device=self.device,
        )
