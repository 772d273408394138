"""DQN, on one task or on many."""

from typing import Any

import numpy as np
import torch

from metarl.algos.base import EpochResult, require_discrete_actions
from metarl.algos.dqn.config import DQNConfig
from metarl.algos.dqn.learner import QLearner
from metarl.algos.dqn.network import QNetwork
from metarl.algos.streaming.agent import MultiTaskAgent
from metarl.algos.streaming.off_policy import OffPolicy
from metarl.learners.replay import PrioritisedReplay, Replay
from metarl.sampling.sampler import Sampler


class DQN(OffPolicy[DQNConfig]):
    name = "dqn"
    config_type = DQNConfig
    agent: MultiTaskAgent[QNetwork]
    learner: QLearner

    def build(self) -> None:
        super().build()
        config, spec = self.config, self.benchmark.spec
        instead = "td3" if spec.action_layout.bounded else "ppo"
        require_discrete_actions(self.name, self.benchmark, instead)
        self.agent = MultiTaskAgent(
            self.benchmark,
            config,
            lambda inputs, told: QNetwork(inputs, spec, config, told, dueling=config.dueling),
        )
        self._start_learning()

    def _make_learner(self) -> QLearner:
        return QLearner(self._mirror.of(self.agent.policy), self.config, self._families)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        epsilon = self.config.epsilon_at(progress)
        self.agent.policy.epsilon.fill_(epsilon)
        result = super().train_epoch(sampler, progress)
        return result._replace(statistics=result.statistics | {"Epsilon": epsilon})

    def state_dict(self) -> dict[str, Any]:
        if isinstance(self._replay, PrioritisedReplay):
            return super().state_dict() | self._replay.state_dict()
        return super().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if isinstance(self._replay, PrioritisedReplay):
            self._replay.load_state_dict(state)

    def _make_replay(self, capacity: int) -> Replay:
        if exponent := self.config.priority_exponent:
            return PrioritisedReplay(self.benchmark.spec, self._families, capacity, exponent)
        return super()._make_replay(capacity)

    def _update(self, families: np.ndarray, share: int, progress: float) -> None:
        replay, first = self._replay, self.config.importance_exponent
        if not isinstance(replay, PrioritisedReplay):
            self.learner.update(self._sample(families, share))
            return
        correction = first + (1 - first) * min(progress, 1)
        places, weights = replay.draw(families, share, correction, self.rng)
        batch = self._as_batch(replay.at(families, places), families)
        errors = self.learner.update(batch, torch.from_numpy(weights.ravel()))
        replay.reprioritise(families, places, errors.cpu().numpy().reshape(places.shape))
