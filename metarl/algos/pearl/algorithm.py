"""PEARL (Rakelly et al. 2019, algorithm 1)."""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.algos.base import (
    Algorithm,
    EpochResult,
    adaptation_statistics,
    require_batch_fits,
    require_bounded_actions,
    require_vectors,
)
from metarl.algos.disguising import in_disguise, require_disguisable
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.pearl.agent import PEARLAgent
from metarl.algos.pearl.config import PEARLConfig
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.replay import Replay
from metarl.learners.sac import SoftActorCritic
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import Drawn, draw_tasks

_MIN_GOAL_SPREAD = 1e-2


class PEARL(Algorithm[PEARLConfig]):
    """Trains SAC beside an encoder that infers the task from a few transitions."""

    name = "pearl"
    config_type = PEARLConfig
    agent: PEARLAgent
    learner: SoftActorCritic

    def build(self) -> None:
        config, spec, source = self.config, self.benchmark.spec, self.benchmark.train
        require_bounded_actions(self.name, self.benchmark, instead="rl2")
        require_vectors(self.name, self.benchmark)
        require_batch_fits(
            trials=config.trials,
            episodes=config.prior_episodes + config.posterior_episodes,
            horizon=config.episode_actions(spec),
        )
        require_batch_fits(meta_batch=config.meta_batch, context_size=config.context_size)
        if config.goal_weight and not spec.goal_size:
            raise InputError("goal_weight needs a benchmark whose spec has a goal_size")
        require_disguisable(self.benchmark, config.disguise)
        different = config.tasks if config.disguise else source.n_tasks or config.tasks
        count = min(config.tasks, different)
        self._pool = Drawn(source, functools.partial(self._draw_pool, count))
        self._goals = np.zeros((count, spec.goal_size), np.float32)
        self._trials_played = 0
        self._replay = Replay(spec, count, math.ceil(config.replay_size / count))
        self.agent = PEARLAgent(spec, config)
        kept = config.context_episodes * config.episode_actions(spec)
        self._contexts = Replay(spec, count, kept, self.agent.reward_shape)
        self.replays = {"replay": self._replay, "contexts": self._contexts}
        self._start_learning()

    def _make_learner(self) -> SoftActorCritic:
        self._encoder = self._mirror.of(self.agent.encoder)
        return SoftActorCritic(
            self._mirror.of(self.agent.policy),
            self.config,
            activation=self.config.activation,
            families=len(self.benchmark.train.families),
            encoder=self._encoder,
        )

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        if not self._pool.tasks:  # not before, or building it again would move the sampler on
            self._pool.draw()
        families = np.array(self.benchmark.train.family_indices(t.family for t in self._pool.tasks))
        batches = self._collect(sampler, families)
        self.learner.learning_rate = self.config.learning_rate_at(progress)
        goals = self._standard_goals()
        with self._mirror.learning():
            divergences = [self._update(families, goals) for _ in range(self.config.updates)]

        outcomes = [Outcomes.of(batch) for batch in batches]
        statistics = self.learner.take_statistics() | {"PosteriorKL": float(np.mean(divergences))}
        if self.config.posterior_episodes:
            statistics |= adaptation_statistics(outcomes[0], outcomes[-1])
        steps = sum(batch.n_steps for batch in batches)
        return EpochResult(steps, Outcomes.in_sequence(outcomes), statistics)

    def footprint(self) -> Footprint:
        config, spec = self.config, self.agent.spec
        episodes = config.trials * (config.prior_episodes + config.posterior_episodes)
        networks = torch.nn.ModuleList([self.agent.policy, self.learner.critics])
        update = update_bytes(networks, config.batch_size)
        update += update_bytes(self._encoder, config.meta_batch * config.context_size)
        return Footprint(
            config.trials, batch_bytes(spec, episodes * config.episode_actions(spec)), update
        )

    def state_dict(self) -> dict[str, Any]:
        own = {"pool": self._pool.origin, "trials": self._trials_played}
        goals = {"goals": self._goals.copy()} if self.config.goal_weight else {}
        return super().state_dict() | own | goals

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._pool.draw_again(state["pool"])
        self._trials_played = state["trials"]
        if self.config.goal_weight:
            self._goals = state["goals"].copy()

    def _draw_pool(self, count: int) -> list[Task]:
        source = self.benchmark.train
        return in_disguise(draw_tasks(source, count), self.config.disguise, source.rng)

    def _standard_goals(self) -> Tensor | None:
        """With the prior's mean and spread, over the tasks played so far."""
        if not self.config.goal_weight:
            return None
        played = self._goals[self._replay.filled_rings]
        spread = played.std(0).clip(min=_MIN_GOAL_SPREAD)
        return torch.from_numpy((self._goals - played.mean(0)) / spread).to(self.device)

    def _next_tasks(self) -> np.ndarray:
        """Places in the pool: in turn, or the nearest to what a curriculum asks for."""
        source, pool, trials = self.benchmark.train, self._pool.tasks, self.config.trials
        chosen = (self._trials_played + np.arange(trials)) % len(pool)
        self._trials_played += trials
        for trial, task in enumerate(draw_tasks(source, trials) if source.takes_feedback else []):
            kin = [index for index, known in enumerate(pool) if known.family == task.family]
            if fitting := [index for index in kin if pool[index].id == task.id] or kin:
                chosen[trial] = self.rng.choice(fitting)
        return chosen

    def _collect(self, sampler: Sampler, families: np.ndarray) -> list[EpisodeBatch]:
        """A trial on each of the next few tasks: from the prior, then by posterior sampling."""
        config, agent, batches = self.config, self.agent, list[EpisodeBatch]()
        chosen = self._next_tasks()
        shards = sampler.start(agent, [self._pool.tasks[index] for index in chosen], self.rng)
        for episodes in [config.prior_episodes] + [1] * config.posterior_episodes:
            batch, shards = sampler.collect(
                agent, shards, episodes=episodes, episode_length=config.episode_length, adapt=True
            )
            self._replay.add(chosen, batch.with_success_bonus(config.success_bonus))
            if config.posterior_context or not batches:
                self._contexts.add_steps(chosen, agent.evidence(batch), batch.valid)
            batches.append(batch)
        if config.goal_weight:
            self._goals[chosen] = batches[0].env_infos["goal"][:, 0]
        # Only now, so that a trial's evidence is all weighed on one scale.
        for batch in batches:
            agent.update_normalisers(batch)
            rewards = batch.with_success_bonus(config.success_bonus).rewards
            self.learner.reward_scales.update(families[chosen], rewards, batch.valid)
        return batches

    def _update(self, families: np.ndarray, goals: Tensor | None) -> float:
        """One gradient step on a batch of tasks. Returns their mean divergence from the prior."""
        config, agent, rng = self.config, self.agent, self.rng
        tasks = rng.choice(self._replay.filled_rings, config.meta_batch)
        # Drawn apart from the context, so that z has to describe the task and not these steps.
        steps = self._replay.sample(tasks, math.ceil(config.batch_size / len(tasks)), rng)
        context = agent.context(self._contexts.sample(tasks, config.context_size, rng))
        belief = self._encoder(context.to(self.device)).times_prior()
        z = belief.sample(agent.noise(len(tasks), rng).to(self.device))
        z = z[:, None].expand(*steps.rewards.shape, -1)
        inputs, next_inputs = (
            torch.cat([agent.inputs(observations).to(self.device), z], dim=-1)
            for observations in (steps.observations, steps.next_observations)
        )
        divergence = belief.divergence_from_prior().mean()
        batch = ReplayBatch.of(steps, inputs, next_inputs, families[tasks], agent.policy)
        penalty = config.kl_weight * divergence
        if goals is not None:
            penalty = penalty + config.goal_weight * belief.surprise(goals[tasks]).mean()
        self.learner.update(batch, rng, penalty=penalty)
        return divergence.item()
