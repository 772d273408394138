"""DQN, on one task or on many."""

import math

import torch

from metarl.algos.base import require_discrete_actions
from metarl.algos.dqn.config import DQNConfig
from metarl.algos.dqn.learner import QLearner
from metarl.algos.dqn.network import QNetwork
from metarl.algos.multi_task.agent import MultiTaskAgent
from metarl.algos.off_policy import OffPolicy
from metarl.learners.replay import EvenDraws, PrioritisedReplay, Replay


class DQN(OffPolicy[DQNConfig]):
    """Deep Q-learning (Mnih et al. 2015), with double targets, dueling heads and priorities."""

    name = "dqn"
    config_type = DQNConfig
    agent: MultiTaskAgent[QNetwork]
    learner: QLearner

    def make_agent(self) -> MultiTaskAgent[QNetwork]:
        config = self.config
        spec = self.benchmark.spec
        instead = "td3" if spec.action_layout.bounded else "ppo"
        require_discrete_actions(self.name, self.benchmark, instead)
        return MultiTaskAgent(
            self.benchmark,
            config,
            lambda inputs, told: QNetwork(inputs, spec, config, told, dueling=config.dueling),
        )

    def make_learner(self) -> QLearner:
        families = len(self.benchmark.train.families)
        return QLearner(self.agent.policy, self.config, families, self.device)

    def make_replay(self) -> Replay:
        if not (exponent := self.config.priority_exponent):
            return super().make_replay()
        families = len(self.benchmark.train.families)
        capacity = math.ceil(self.config.replay_size / families)
        return PrioritisedReplay(self.benchmark.spec, families, capacity, exponent)

    def set_exploration(self, progress: float) -> None:
        self._epsilon = self.config.epsilon_at(progress)
        self.agent.policy.epsilon.fill_(self._epsilon)

    def gradient_step(self, draws: EvenDraws, progress: float) -> None:
        replay = self.replay
        families = draws.families
        if not isinstance(replay, PrioritisedReplay):
            self.learner.update(self.minibatch(*draws.draw(self.rng)))
            return
        first = self.config.importance_exponent
        correction = first + (1 - first) * min(progress, 1)
        places, weights = replay.draw(families, draws.per_family, correction, self.rng)
        batch = self.minibatch(replay.at(families, places), families)
        errors = self.learner.update(batch, torch.from_numpy(weights.ravel()))
        replay.reprioritise(families, places, errors.numpy().reshape(places.shape))

    def take_statistics(self) -> dict[str, float]:
        return super().take_statistics() | {"Epsilon": self._epsilon}
