"""PEARL (Rakelly et al. 2019, algorithm 1)."""

import math

import numpy as np
import torch

from metarl.algos.base import (
    EpochResult,
    ModularAlgorithm,
    adaptation_statistics,
    require_batch_fits,
    require_bounded_actions,
    require_vectors,
)
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.pearl.agent import PEARLAgent, evidence_in
from metarl.algos.pearl.collector import PosteriorCollector
from metarl.algos.pearl.config import PEARLConfig
from metarl.algos.pearl.learner import PEARLLearner
from metarl.algos.pearl.pool import TaskPool, chances_among
from metarl.errors import InputError
from metarl.learners.off_policy import runs_of
from metarl.learners.replay import Replay, Transitions
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler


class PEARL(ModularAlgorithm[PEARLConfig]):
    """Trains SAC beside an encoder that infers the task from a few transitions."""

    name = "pearl"
    config_type = PEARLConfig
    uses_aids = ("goal_weight",)
    agent: PEARLAgent
    learner: PEARLLearner

    def build(self) -> None:
        config = self.config
        spec = self.benchmark.spec
        if not spec.discrete:
            require_bounded_actions(self.name, self.benchmark, instead="rl2")
        protocol = self.benchmark.protocol
        if protocol.whole_trial and protocol.episodes == 1:
            raise InputError(
                f"{self.benchmark.name} scores a trial of one episode, and {self.name} adapts only "
                "between episodes; try rl2"
            )
        require_vectors(self.name, self.benchmark)
        require_batch_fits(
            trials=config.trials,
            episodes=config.prior_episodes + config.posterior_episodes,
            horizon=self.aids.episode_actions,
        )
        require_batch_fits(meta_batch=config.meta_batch, context_size=config.context_size)
        if config.goal_weight and not spec.goal_size:
            raise InputError("goal_weight needs a benchmark whose spec has a goal_size")
        self.pool = TaskPool(self.benchmark, self.aids, config.tasks)
        self.turnover = self.pool.turnover  # an attribute, so that snapshots keep it
        self.collector = PosteriorCollector(self, self.pool)
        tasks = self.pool.size
        kept = config.context_episodes * self.aids.episode_actions
        self.replay = Replay(spec, tasks, math.ceil(config.replay_size / tasks))
        self.contexts = Replay(spec, tasks, kept)
        self.replays = {"replay": self.replay, "contexts": self.contexts}
        super().build()

    def make_agent(self) -> PEARLAgent:
        return PEARLAgent(self.benchmark.spec, self.config)

    def make_learner(self) -> PEARLLearner:
        families = len(self.benchmark.train.families)
        return PEARLLearner(self.agent, self.config, families, self.device)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Draw tasks from the pool, collect a trial on each, and update from replay."""
        with self.collector.collect(sampler, self.agent) as (chosen, batches):
            self.remember(chosen, batches)
            if self.wants_signals:
                self._report_errors(chosen, batches)
            statistics = self.update(progress)
        outcomes = [Outcomes.of(batch) for batch in batches]
        if self.config.posterior_episodes:
            statistics |= adaptation_statistics(outcomes[0], outcomes[-1])
        steps = sum(batch.n_steps for batch in batches)
        return EpochResult(steps, Outcomes.in_sequence(outcomes), statistics)

    def remember(self, chosen: np.ndarray, batches: list[EpisodeBatch]) -> None:
        """Add trials on the `chosen` tasks to their replays, and to the running statistics."""
        if self.turnover:
            self.turnover.arrive(chosen, batches[0], self.replays)
        self.pool.goals[chosen] = batches[0].env_infos["goal"][:, 0]
        for batch in batches:
            self.replay.add(chosen, batch)
            if self.config.posterior_context or batch is batches[0]:
                self.contexts.add_steps(chosen, evidence_in(batch), batch.valid)
            self.agent.update_normalisers(batch)
            self.learner.reward_scales.update(
                self.pool.families[chosen], batch.rewards, batch.valid
            )

    def update(self, progress: float) -> dict[str, float]:
        config = self.config
        rng = self.rng
        # A damaged replay file may have taken all of a task's steps from either.
        played = np.intersect1d(self.replay.filled_rings, self.contexts.filled_rings)
        per_task = math.ceil(config.batch_size / config.meta_batch)
        goals = self.pool.standard_goals(played)
        rows = config.meta_batch * (per_task + config.context_size)
        chances = chances_among(self.pool.weights(), played)
        with self.learner.updating(progress):
            for updates in runs_of(config.updates, rows * self.agent.spec.observation_size):
                tasks = rng.choice(played, updates * config.meta_batch, p=chances)
                # Drawn apart, so that z has to describe the task and not these very steps.
                steps = self._sample("replay", tasks, per_task, rng)
                context = self._sample("contexts", tasks, config.context_size, rng)
                self.learner.update_tasks(
                    steps, context, self.pool.families[tasks], goals[tasks], rng
                )
        return self.learner.take_statistics()

    def _sample(
        self, name: str, tasks: np.ndarray, count: int, rng: np.random.Generator
    ) -> Transitions:
        if self.turnover and name in self.turnover.since:
            return self.replays[name].sample_since(tasks, count, self.turnover.since[name], rng)
        return self.replays[name].sample(tasks, count, rng)

    def _report_errors(self, chosen: np.ndarray, batches: list[EpisodeBatch]) -> None:
        rng = np.random.default_rng(0)  # not the run's, which signals must leave alone
        context = self._sample("contexts", chosen, self.config.context_size, rng)
        for batch in batches:
            steps = self.replay.as_stored(Transitions.of(batch))
            errors = self.learner.task_errors(steps, context, self.pool.families[chosen])
            self.report_signals(batch, td_error=errors)

    def footprint(self) -> Footprint:
        config = self.config
        agent = self.agent
        episodes = config.trials * (config.prior_episodes + config.posterior_episodes)
        networks = torch.nn.ModuleList([agent.policy, self.learner.critics])
        update = update_bytes(networks, config.batch_size)
        update += update_bytes(agent.encoder, config.meta_batch * config.context_size)
        batch = batch_bytes(agent.spec, episodes * self.aids.episode_actions)
        return Footprint(config.trials, batch, update)
