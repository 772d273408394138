"""How PEARL plays its trials."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from metarl.aids.applying import AidedSampler
from metarl.algos.base import Algorithm
from metarl.algos.pearl.config import PEARLConfig
from metarl.algos.pearl.pool import TaskPool
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.collectors import Collector


class Trials(NamedTuple):
    tasks: np.ndarray  # places in the pool
    batches: list[EpisodeBatch]  # the prior's episodes, and then each episode of a posterior


class PosteriorCollector(Collector[Trials]):
    """Plays a trial on some of a pool's tasks: from the prior, then by posterior sampling."""

    def __init__(self, algorithm: Algorithm[PEARLConfig], pool: TaskPool) -> None:
        config = algorithm.config
        super().__init__(algorithm, config.trials)
        self._pool = pool
        self._episodes = [config.prior_episodes] + [1] * config.posterior_episodes

    def _draw(self, sampler: AidedSampler, agent: Agent) -> Callable[[], Trials]:
        chosen = self._pool.draw(self.slots, self._rng)
        # The pool's tasks already have their aids.
        start = sampler.plain.start(agent, [self._pool.tasks[index] for index in chosen], self._rng)

        def play() -> Trials:
            batches = []
            shards = start
            for episodes in self._episodes:
                batch, shards = sampler.play(agent, shards, episodes=episodes, adapt=True)
                batches.append(batch)
            return Trials(chosen, batches)

        return play

    def _received(self, sampler: AidedSampler, agent: Agent, play: Callable[[], Trials]) -> Trials:
        with sampler.timed():
            chosen, batches = play()
        return Trials(chosen, [self._tallied(sampler, agent, batch) for batch in batches])

    def _draws(self) -> dict[str, Any]:
        """No episode is ever under way, so only a waiting batch has a position: its turn."""
        return super()._draws() | {"position": self._pool.trials}

    def _go_to(self, position: int | None) -> None:
        if position is not None:
            self._pool.trials = position
