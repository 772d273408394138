"""The epoch of the single-task and multi-task algorithms."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from metarl.algos.base import Algorithm, EpochResult, require_batch_fits, require_scored_by_episode
from metarl.algos.overlap import Overlap
from metarl.algos.streaming.agent import MultiTaskAgent
from metarl.algos.streaming.config import MultiTaskSettings
from metarl.algos.streaming.play import OngoingPlay, Played
from metarl.learners.relabeller import Trajectories
from metarl.learners.replay import Transitions
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler

Config = TypeVar("Config", bound=MultiTaskSettings)


class Streaming(Algorithm[Config]):
    """Takes a few steps in every slot, learns, and carries on with the same episodes."""

    agent: MultiTaskAgent[Any]

    def build(self) -> None:
        config, self._families = self.config, len(self.benchmark.train.families)
        require_scored_by_episode(self.name, self.benchmark)
        require_batch_fits(
            families=self._families,
            slots_per_family=config.slots_per_family,
            slot_steps=config.slot_steps,
        )
        self._slots = self._families * config.slots_per_family
        self._play = OngoingPlay(self.benchmark.train, self._slots, config.episode_length)
        self._overlap = Overlap(self) if config.overlap else None

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        self._prepare()
        steps, batches, outcomes = 0, [], []

        def learn(played: Played) -> None:
            self._first_memory = played.first_memory
            self._learn(played.batch, progress)

        for left in reversed(range(self.config.collections)):
            if self._overlap:
                played = self._overlap.step(sampler, learn, last=not left)
            else:
                learn(played := self._order(sampler, self.agent)())
            steps += played.batch.n_steps
            batches += [played.batch] if self._relabeller else []
            outcomes += [played.outcomes] if played.outcomes else []
        statistics = self._take_statistics()
        if self._relabeller:
            statistics |= self._relabeller.learn(Trajectories.of(batches), self.rng)
        return EpochResult(steps, Outcomes.side_by_side(outcomes) if outcomes else None, statistics)

    def _order(self, sampler: Sampler, agent: Agent) -> Callable[[], Played]:
        self._play.prepare(sampler, agent, self.rng)
        return lambda: self._play.collect(sampler, agent, self.config.slot_steps)

    def _collecting_state(self) -> dict[str, Any]:
        return super()._collecting_state() | {"stream": self._play.state_dict()}

    def _load_collecting_state(self, state: dict[str, Any]) -> None:
        super()._load_collecting_state(state)
        if "stream" in state:
            self._play.load_state_dict(state["stream"])

    @abstractmethod
    def _learn(self, batch: EpisodeBatch, progress: float) -> None: ...

    @abstractmethod
    def _take_statistics(self) -> dict[str, float]: ...

    def _families_of(self, batch: EpisodeBatch) -> np.ndarray:
        return np.array(self.benchmark.train.family_indices(batch.families))

    def _relabelled(self, batch: EpisodeBatch) -> EpisodeBatch:
        if not self._relabeller:
            return batch
        return dataclasses.replace(batch, rewards=self._relabeller.rewards(Transitions.of(batch)))
