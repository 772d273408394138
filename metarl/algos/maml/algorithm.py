"""MAML (Finn et al. 2017), with TRPO or PPO outside."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from metarl.algos.base import (
    EpochResult,
    adaptation_statistics,
    require_batch_fits,
    require_vectors,
)
from metarl.algos.maml.agent import MAMLAgent
from metarl.algos.maml.config import MAMLConfig, MAMLPPOConfig
from metarl.algos.maml.meta_gradient import MetaLearner
from metarl.algos.maml.rounds import Round
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.on_policy import OnPolicy
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.learners.minibatches import Experience, PolicyUpdate
from metarl.learners.ppo import PPOUpdate
from metarl.learners.relabeller import Trajectories
from metarl.learners.trpo import TRPOUpdate
from metarl.learners.vime import VIME
from metarl.nets.policy import Policy
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import draw_tasks


class MAML(OnPolicy):
    """Trains weights from which a few gradient steps solve a new task."""

    name = "maml"
    config_type: ClassVar[type] = MAMLConfig
    refuses_aids: ClassVar[Mapping[str, str]] = {
        "reward_features": "it adapts by its gradient steps alone, so its policy sees no reward",
        "goal_weight": "it has no task encoder",
    }
    agent: MAMLAgent
    learner: Any  # a MetaLearner
    relabeller: VIME | None = None

    def make_agent(self) -> MAMLAgent:
        config = self.config
        spec = self.benchmark.spec
        protocol = self.benchmark.protocol_for(by_gradient=True)
        if protocol.whole_trial:
            raise InputError(
                f"{self.benchmark.name} scores what an agent learns during a trial, with no batch "
                f"of episodes for a gradient step, which {self.name} can't do; try rl2"
            )
        episodes = config.inner_steps * config.episodes_per_step
        if config.adapt_as_trained and episodes > protocol.unscored_episodes:
            raise InputError(
                f"--adapt-as-trained needs inner_steps {config.inner_steps} x episodes_per_step "
                f"{config.episodes_per_step} episodes, and {self.benchmark.name}'s protocol allows "
                f"{protocol.unscored_episodes}; take fewer, or pass --no-adapt-as-trained"
            )
        require_vectors(self.name, self.benchmark)
        require_batch_fits(
            trials=config.trials,
            episodes_per_step=config.episodes_per_step,
            horizon=self.aids.episode_actions,
            rounds=config.inner_steps + 1,
        )
        agent = MAMLAgent(spec, config)
        if config.vime != "off":
            self.relabeller = VIME(spec, config, config.discount)
            self.replays["dynamics"] = self.relabeller.replay
            agent.curiosity = self.relabeller.curiosity
        return agent

    def make_learner(self) -> Any:
        agent, makers = self.agent, (self.make_policy_update, self.make_critic)
        return MetaLearner(agent.policy, agent.inner_rule, *makers, self.config, self.device)

    def make_policy_update(self, policy: Policy) -> PolicyUpdate:
        return TRPOUpdate(policy, self.config)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Draw tasks, collect before and after adapting to each, and update the first weights."""
        tasks = draw_tasks(self.benchmark.train, self.config.trials)
        batches = self.collect(self.aids.around(sampler), tasks)
        statistics = self.update(batches, progress)
        outcomes = [Outcomes.of(batch, self.config.episodes_per_step) for batch in batches]
        statistics |= adaptation_statistics(outcomes[0], outcomes[-1])
        statistics |= _gains(outcomes[0], outcomes[-1])
        steps = sum(batch.n_steps for batch in batches)
        return EpochResult(steps, Outcomes.in_sequence(outcomes), statistics)

    def collect(self, sampler: Any, tasks: list[Task]) -> list[EpisodeBatch]:
        """Play a batch before each inner step, and one after the last."""
        config = self.config
        batches = []
        shards = sampler.start(self.agent, tasks, self.rng)
        for step in range(config.inner_steps + 1):
            batch, shards = sampler.collect(
                self.agent, shards, width=config.episodes_per_step, adapt=step < config.inner_steps
            )
            batches.append(batch)
        return batches

    def update(self, batches: list[EpisodeBatch], progress: float) -> dict[str, float]:
        outer: Sequence[Tensor | None] = [None] * len(batches)
        statistics = {}
        if self.learner.critic:
            estimates = self.learner.criticise(self.experience(batches), progress, self.rng)
            outer = estimates.advantages.cpu().chunk(len(batches))
            statistics["ExplainedVariance"] = estimates.explained_variance
        elif self.wants_signals:
            for batch in batches:
                inputs = self.agent.inputs(batch.observations)
                played = Round(batch, inputs, self.config.trials, self.config)
                self.report_signals(batch, **played.signals())
        rounds = [
            self.agent.as_sampled(batch, self.config.trials, advantages)
            for batch, advantages in zip(batches, outer, strict=True)
        ]
        statistics |= self.learner.update(rounds, progress, self.rng)
        # Only now may anything change that those steps depended on.
        for batch in batches:
            self.agent.update_normaliser(batch.observations[batch.valid])
        if self.relabeller:
            statistics |= self.relabeller.learn(Trajectories.of(batches), self.rng)
        return statistics

    def experience(self, batches: list[EpisodeBatch]) -> Experience:
        """All rounds as a neural critic takes them. Steps count on from round to round."""
        batch = EpisodeBatch.concatenate(batches)
        batch = dataclasses.replace(batch, rewards=self.agent.with_curiosity(batch, batch.rewards))
        rounds = np.arange(len(batches)).repeat(len(batches[0].valid))[:, None]
        steps = rounds * self.aids.episode_actions + batch.episode_steps
        return self.experience_of(
            batch, ends=batch.done, steps=steps, resets=batch.episode_starts, first_memory={}
        )

    @property
    def episodes_between_adaptations(self) -> int:
        return self.config.episodes_per_step

    @property
    def return_span(self) -> int:
        return (self.config.inner_steps + 1) * self.aids.episode_actions

    def policy_inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        return self.agent.inputs(batch.observations)

    def next_inputs(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        return self.agent.inputs(batch.next_observations[steps])

    def critic_goals(self, observations: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return self.aids.goal_features(observations, goals)

    def footprint(self) -> Footprint:
        config = self.config
        rounds = self.config.inner_steps + 1
        slots = config.trials * config.episodes_per_step
        steps = slots * self.aids.episode_actions
        # An inner step keeps its backward pass.
        rows = 2 * rounds * self.learner.policy_update.rows_at_once(steps)
        update = update_bytes(self.agent, rows, copies=config.trials)
        return Footprint(slots, batch_bytes(self.agent.spec, rounds * steps), update)


class MAMLPPO(MAML):
    """MAML with PPO's update in place of TRPO's."""

    name = "maml-ppo"
    config_type = MAMLPPOConfig

    def make_policy_update(self, policy: Policy) -> PolicyUpdate:
        return PPOUpdate(policy, self.config)


def _gains(first: Outcomes, last: Outcomes) -> dict[str, float]:
    before, after = (each.average(whole_trial=False) for each in (first, last))
    gains = {"ReturnGain": after.average_return - before.average_return}
    if before.success_rate is not None and after.success_rate is not None:
        gains["SuccessGain"] = after.success_rate - before.success_rate
    return gains
