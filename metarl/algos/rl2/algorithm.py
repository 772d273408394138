"""RL2 (Duan et al. 2016; Wang et al. 2016), with PPO or TRPO inside."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from torch import Tensor

from metarl.algos.base import EpochResult, require_batch_fits, require_vectors
from metarl.algos.disguising import in_disguise, require_disguisable
from metarl.algos.memory import Footprint
from metarl.algos.overlap import Overlap
from metarl.algos.policy_gradient import PolicyGradient
from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.rl2.config import RL2Config, RL2Settings, RL2TRPOConfig
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.critics import Critic, LinearFeatureBaseline
from metarl.learners.minibatches import Experience, PolicyUpdate
from metarl.learners.trpo import TRPOUpdate
from metarl.nets.offsets import offsets
from metarl.nets.policy import Policy
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import draw_tasks


class RL2(PolicyGradient):
    """Trains a recurrent policy on whole trials, so that its memory learns to adapt."""

    name = "rl2"
    config_type: ClassVar[type] = RL2Config
    config: RL2Settings
    agent: RL2Agent

    def build(self) -> None:
        config, spec = self.config, self.benchmark.spec
        require_batch_fits(
            trials=config.trials,
            episodes_per_trial=config.episodes_per_trial,
            horizon=config.episode_actions(spec),
        )
        require_disguisable(self.benchmark, config.disguise)
        self.agent = self._make_agent()
        self._overlap = Overlap(self) if config.overlap else None
        self._start_learning()

    def _make_agent(self) -> RL2Agent:
        return RL2Agent(self.benchmark.spec, self.config)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        statistics: dict[str, float] = {}

        def learn(batch: EpisodeBatch) -> None:
            with self._mirror.learning():
                statistics.update(self._learn(batch, progress))
            feedback = batch.agent_infos["feedback"]
            self.agent.update_normaliser(batch.observations[batch.valid], feedback[batch.valid])

        if self._overlap:
            batch = self._overlap.step(sampler, learn)
        else:
            learn(batch := self._order(sampler, self.agent)())
        return EpochResult.of(batch, statistics)

    def _order(self, sampler: Sampler, agent: Agent) -> Callable[[], EpisodeBatch]:
        config = self.config
        tasks = draw_tasks(self.benchmark.train, config.trials)
        shards = sampler.start(agent, in_disguise(tasks, config.disguise, self.rng), self.rng)
        return lambda: sampler.collect(
            agent, shards, episodes=config.episodes_per_trial, episode_length=config.episode_length
        )[0]

    def _most_learners(self) -> int:
        return self.config.trials if isinstance(self.config, RL2Config) else 0

    def _learn(self, batch: EpisodeBatch, progress: float) -> dict[str, float]:
        return self.learner.update(self._experience(batch), progress, self.rng)

    def footprint(self) -> Footprint:
        config, agent = self.config, self.agent
        stored = agent.input_size - agent.spec.observation_size
        stored += agent.input_size * bool(agent.spec.image)  # joined to feedback, pixels are floats
        steps = config.episodes_per_trial * config.episode_actions(agent.spec)
        return self._footprint(config.trials, steps, stored)

    def _make_learner(self) -> ActorCritic:
        learner = super()._make_learner()
        # Chunks whose length divides an episode's would stop every gradient at its end.
        learner.staggers_chunks = self.config.credit_across_episodes
        return learner

    def _critic(self, policy: Policy) -> Critic:
        if self.config.critic == "neural":
            return super()._critic(policy)
        require_vectors("the linear critic", self.benchmark)
        return LinearFeatureBaseline(self.config.discount)

    def _return_span(self) -> int:
        episodes = self.config.episodes_per_trial if self.config.credit_across_episodes else 1
        return episodes * super()._return_span()

    def _experience(self, batch: EpisodeBatch) -> Experience:
        ends, steps = batch.done, batch.episode_steps
        if self.config.credit_across_episodes:
            time = np.arange(batch.valid.shape[1])
            ends = time == batch.valid.sum(axis=1, keepdims=True) - 1
            steps = np.tile(time, (len(ends), 1))
        never = np.zeros_like(ends)
        return self._assemble(batch, ends=ends, steps=steps, resets=never, first_memory={})

    def _inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        return self.agent.inputs(batch.observations, batch.agent_infos["feedback"])

    def _inputs_after(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        feedback = self.agent.observe(
            {"feedback": batch.agent_infos["feedback"][steps]},
            batch.observations[steps],
            batch.actions[steps],
            batch.rewards[steps],
            done=np.zeros(steps.sum(), bool),
        )["feedback"]
        return self.agent.inputs(batch.next_observations[steps], feedback)

    def _critic_goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """A goal in space comes with its offsets, as the policy's positions do."""
        if not self.config.offsets or goals.shape[-1] != 3:
            return goals
        # Halved, to about the spread of the standardised inputs beside them.
        return np.concatenate(
            [goals, offsets([*self.agent.positions(observations), goals]) / 2], -1
        )


class RL2TRPO(RL2):
    name = "rl2-trpo"
    config_type = RL2TRPOConfig
    config: RL2TRPOConfig

    def _policy_update(self, policy: Policy) -> PolicyUpdate:
        return TRPOUpdate(policy, self.config)
