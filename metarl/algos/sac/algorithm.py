"""SAC, on one task or on many."""

from typing import ClassVar

import numpy as np

from metarl.algos.base import require_bounded_actions
from metarl.algos.sac.config import SACConfig, SACMultiTaskSettings
from metarl.algos.streaming.agent import MultiTaskAgent
from metarl.algos.streaming.off_policy import OffPolicy
from metarl.errors import InputError
from metarl.learners.sac import SoftActorCritic
from metarl.nets.bounded import SquashedPolicy
from metarl.system import distributed


class SAC(OffPolicy[SACMultiTaskSettings]):
    """Each family has its own temperature."""

    name = "sac"
    config_type: ClassVar[type] = SACConfig
    agent: MultiTaskAgent[SquashedPolicy]
    learner: SoftActorCritic

    def build(self) -> None:
        super().build()
        config, benchmark, spec = self.config, self.benchmark, self.benchmark.spec
        require_bounded_actions(self.name, benchmark, instead="ppo")
        self.agent = MultiTaskAgent(
            benchmark, config, lambda inputs, told: SquashedPolicy(inputs, spec, config, told)
        )
        self._start_learning()

    def _make_learner(self) -> SoftActorCritic:
        return SoftActorCritic(
            self._mirror.of(self.agent.policy),
            self.config,
            activation=self.config.activation,
            families=self._families,
        )

    def _update(self, families: np.ndarray, share: int, progress: float) -> None:
        if distributed.count == 1:
            self.learner.update(self._sample(families, share), self.rng)
        else:
            batch, own = self._sample_own(families, share)
            self.learner.update(batch, self.rng, share=own)

    def _most_learners(self) -> int:
        if self._underway:
            raise InputError("hindsight runs on one learner, so --learners needs --hindsight none")
        return 0 if self._relabeller else self._slots
