"""PEARL's update: SAC's, with the encoder trained through the critics and towards the prior."""

import numpy as np
import torch

from metarl.algos.pearl.agent import PEARLAgent
from metarl.algos.pearl.config import PEARLConfig
from metarl.learners.device import CPU
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.replay import Transitions
from metarl.learners.sac import SoftActorCritic


class PEARLLearner(SoftActorCritic):
    def __init__(
        self, agent: PEARLAgent, config: PEARLConfig, families: int, device: torch.device = CPU
    ) -> None:
        super().__init__(
            agent.policy,
            config,
            activation=config.activation,
            families=families,
            encoder=agent.encoder,
            device=device,
        )
        self._agent = agent
        self._kl_weight = config.kl_weight
        self._goal_weight = config.goal_weight

    def update_tasks(
        self,
        steps: Transitions,
        context: Transitions,
        families: np.ndarray,
        goals: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Take one gradient step on [task, row] steps, with each task's z from its `context`."""
        agent = self._agent
        device = self._device
        belief = self.encoder(agent.context(context).to(device)).times_prior()
        z = belief.sample(agent.noise(len(families), rng).to(device))
        z = z[:, None].expand(*steps.rewards.shape, -1)
        inputs, next_inputs = (
            torch.cat([agent.inputs(observations).to(device), z], dim=-1)
            for observations in (steps.observations, steps.next_observations)
        )
        divergence = belief.divergence_from_prior().mean()
        penalty = self._kl_weight * divergence
        if self._goal_weight:
            surprise = belief.surprise(torch.from_numpy(goals).to(device))
            penalty = penalty + self._goal_weight * surprise.mean()
        batch = ReplayBatch.of(steps, inputs, next_inputs, families, agent.policy)
        self.update(batch, rng, penalty=penalty)
        self._record(PosteriorKL=divergence)
