"""The epoch of the single-task and multi-task algorithms."""

from abc import abstractmethod
from typing import Any, TypeVar

from metarl.algos.base import (
    EpochResult,
    ModularAlgorithm,
    require_batch_fits,
    require_scored_by_episode,
)
from metarl.algos.multi_task.config import MultiTaskSettings
from metarl.learners.relabeller import Relabeller, Trajectories
from metarl.sampling.collectors import Played, StreamCollector
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler

Config = TypeVar("Config", bound=MultiTaskSettings)


class MultiTask(ModularAlgorithm[Config]):
    """Takes a few steps in every slot, learns, and carries on with the same episodes."""

    agent: Any
    relabeller: Relabeller | None = None  # a learned reward, to use in place of the batch's

    def build(self) -> None:
        config = self.config
        families = len(self.benchmark.train.families)
        require_scored_by_episode(self.name, self.benchmark)
        require_batch_fits(
            families=families,
            slots_per_family=config.slots_per_family,
            slot_steps=config.slot_steps,
        )
        slots = families * config.slots_per_family
        self.collector = StreamCollector(self, slots, config.slot_steps)
        super().build()

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Play the epoch's collections, and update after each.

        New tasks are drawn as the slots are due for them.
        """
        self.prepare()
        steps = 0
        batches = []
        outcomes = []
        for left in reversed(range(self.config.collections)):
            self.set_exploration(progress)
            with self.collector.collect(sampler, self.agent, last=left == 0) as played:
                self.update(played, progress)
            steps += played.batch.n_steps
            batches += [played.batch] if self.relabeller else []
            outcomes += [played.outcomes] if played.outcomes else []
        statistics = self.take_statistics()
        if self.relabeller:
            statistics |= self.relabeller.learn(Trajectories.of(batches), self.rng)
        return EpochResult(steps, Outcomes.side_by_side(outcomes) if outcomes else None, statistics)

    def set_exploration(self, progress: float) -> None:
        """Set how the agent explores in the next collection."""

    @abstractmethod
    def update(self, played: Played, progress: float) -> None:
        """Learn from one collection."""

    @abstractmethod
    def take_statistics(self) -> dict[str, float]:
        """Return the learner's figures since the last call."""
