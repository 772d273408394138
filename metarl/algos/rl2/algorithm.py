"""RL2 (Duan et al. 2016; Wang et al. 2016), with PPO or TRPO inside."""

import dataclasses
from typing import ClassVar

import numpy as np
from torch import Tensor

from metarl.algos.base import EpochResult, require_batch_fits, require_vectors
from metarl.algos.memory import Footprint
from metarl.algos.on_policy import OnPolicy
from metarl.algos.rl2.agent import RL2Agent
from metarl.algos.rl2.config import RL2Config, RL2TRPOConfig
from metarl.learners.critics import Critic, LinearFeatureBaseline
from metarl.learners.minibatches import Experience, PolicyUpdate
from metarl.learners.trpo import TRPOUpdate
from metarl.nets.policy import Policy
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.collectors import TrialCollector
from metarl.sampling.sampler import Sampler

_OUT_OF_SIGHT = 0.1  # the discount over an episode, below which later ones hardly count


class RL2(OnPolicy):
    """Trains a recurrent policy on whole trials, so that its memory learns to adapt."""

    name = "rl2"
    config_type: ClassVar[type] = RL2Config
    data_parallel = True

    def build(self) -> None:
        trials = self.config.trials
        episodes = self.config.episodes_per_trial
        require_batch_fits(
            trials=trials, episodes_per_trial=episodes, horizon=self.aids.episode_actions
        )
        self.collector = TrialCollector(self, trials, episodes)
        super().build()

    def make_agent(self) -> Agent:
        return RL2Agent(self.benchmark.spec, self.config)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Draw tasks, collect a trial on each, and update the policy."""
        with self.collector.collect(sampler, self.actor) as played:
            batch = played.batch
            statistics = self.update(batch, progress)
            feedback = batch.agent_infos["feedback"]
            self.actor.update_normaliser(batch.observations[batch.valid], feedback[batch.valid])
        return EpochResult.of(batch, statistics)

    def update(self, batch: EpisodeBatch, progress: float) -> dict[str, float]:
        return self.learner.update(self.experience(batch), progress, self.rng)

    def experience(self, batch: EpisodeBatch) -> Experience:
        """A batch as the learner takes it: memory, and by default returns, span a whole trial."""
        ends = batch.done
        steps = batch.episode_steps
        if self.credits_across_episodes:
            time = np.arange(batch.valid.shape[1])
            ends = time == batch.valid.sum(axis=1, keepdims=True) - 1
            if self._counts_trial_steps:
                steps = np.tile(time, (len(ends), 1))
        never = np.zeros_like(ends)
        batch = dataclasses.replace(batch, rewards=self.actor.learner_rewards(batch))
        return self.experience_of(batch, ends=ends, steps=steps, resets=never, first_memory={})

    @property
    def credits_across_episodes(self) -> bool:
        return self.config.credit_across_episodes

    @property
    def _counts_trial_steps(self) -> bool:
        """Whether the critic is told the time since the trial began, and not the episode.

        Values jump at each reset. A network that has to find those in the trial's time misses
        them, and its errors there drown the advantages of the families that are hard to start on.
        So it gets that time only where the episodes still to come matter to a return.
        """
        config = self.config
        return self.credits_across_episodes and (
            config.discount**self.aids.episode_actions > _OUT_OF_SIGHT
            or self.benchmark.protocol.whole_trial
            or getattr(config, "critic", None) == "linear"
        )

    @property
    def return_span(self) -> int:
        episodes = self.config.episodes_per_trial if self._counts_trial_steps else 1
        return episodes * super().return_span

    def policy_inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        return self.actor.inputs(batch.observations, batch.agent_infos["feedback"])

    def next_inputs(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        memory = self.actor.observe(
            {name: batch.agent_infos[name][steps] for name in self.actor.observed_memory},
            batch.observations[steps],
            batch.actions[steps],
            batch.raw_rewards[steps],
            done=np.zeros(steps.sum(), bool),
        )
        return self.actor.inputs(batch.next_observations[steps], memory["feedback"])

    def make_critic(self, policy: Policy) -> Critic:
        if self.config.critic == "neural":
            return super().make_critic(policy)
        require_vectors("the linear critic", self.benchmark)
        return LinearFeatureBaseline(self.config.discount)

    def critic_goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return self.aids.goal_features(observations, goals)

    def footprint(self) -> Footprint:
        config = self.config
        actor = self.actor
        stored = actor.input_size - actor.spec.observation_size
        if actor.spec.image:  # joined to the feedback, its pixels are floats
            stored += actor.input_size
        steps = config.episodes_per_trial * self.aids.episode_actions
        return self.footprint_of(config.trials, steps, stored)


class RL2TRPO(RL2):
    """RL2 with TRPO's update in place of PPO's."""

    name = "rl2-trpo"
    config_type = RL2TRPOConfig
    data_parallel = False

    def make_policy_update(self, policy: Policy) -> PolicyUpdate:
        return TRPOUpdate(policy, self.config)
