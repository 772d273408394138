"""VariBAD (Zintgraf et al. 2020, arXiv 1910.08348), on RL2's trials."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.algos.base import require_vectors
from metarl.algos.memory import Footprint
from metarl.algos.rl2.algorithm import RL2
from metarl.algos.varibad.agent import VariBADAgent
from metarl.algos.varibad.belief import BeliefLearner
from metarl.algos.varibad.config import VariBADConfig
from metarl.learners.actor_critic import ActorCritic
from metarl.sampling.batch import EpisodeBatch


class VariBAD(RL2):
    """PPO takes the beliefs as it takes observations, so its gradient never reaches the encoder."""

    name = "varibad"
    config_type = VariBADConfig
    config: Any
    agent: VariBADAgent

    def _make_agent(self) -> VariBADAgent:
        require_vectors(self.name, self.benchmark)
        return VariBADAgent(self.benchmark.spec, self.config)

    def _make_learner(self) -> ActorCritic:
        encoder = self._mirror.of(self.agent.encoder)
        self._beliefs = BeliefLearner(encoder, self.agent.input_size, self.config)
        return super()._make_learner()

    def footprint(self) -> Footprint:
        config, footprint = self.config, super().footprint()
        steps = config.episodes_per_trial * config.episode_actions(self.agent.spec)
        beliefs = self._beliefs.bytes_needed(config.trials, steps)
        return footprint._replace(update_bytes=max(footprint.update_bytes, beliefs))

    def _learn(self, batch: EpisodeBatch, progress: float) -> dict[str, float]:
        agent, feedback = self.agent, batch.agent_infos["feedback"]
        return super()._learn(batch, progress) | self._beliefs.update(
            agent.inputs(batch.observations, feedback),
            self._arrivals(batch),
            torch.from_numpy(batch.rewards).float(),
            torch.from_numpy(batch.valid),
            self.config.learning_rate_at(progress),
            self.rng,
        )

    def _arrivals(self, batch: EpisodeBatch) -> Tensor:
        """The inputs after each step, with its action and no trace of any reward."""
        every, agent = np.ones_like(batch.valid), self.agent
        blank, zeros = np.zeros_like(batch.agent_infos["feedback"][every]), np.zeros(every.size)
        step = batch.observations[every], batch.actions[every], zeros, zeros
        feedback = agent.observe({"feedback": blank}, *step)["feedback"]
        return agent.inputs(batch.next_observations[every], feedback).unflatten(0, every.shape)

    def _inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        beliefs = torch.from_numpy(batch.agent_infos["belief"])
        return torch.cat([super()._inputs(batch, families), beliefs], dim=-1)

    def _inputs_after(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        """The belief is a step old. Only the critic reads it, where play was cut short."""
        beliefs = torch.from_numpy(batch.agent_infos["belief"][steps])
        return torch.cat([super()._inputs_after(batch, steps, families), beliefs], dim=-1)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"beliefs": self._beliefs.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._beliefs.load_state_dict(state["beliefs"])
