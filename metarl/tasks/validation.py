"""Setting families aside, to choose settings on."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from metarl.envs.task import Task
from metarl.errors import InputError, require_choice
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.sampler import ListSampler, TaskResult, TaskSampler, draw_tasks

_MOST_DRAWS = 1000


def with_validation_families(benchmark: Benchmark, names: Sequence[str]) -> Benchmark:
    """The benchmark with these families as its validation split.

    They may be validation families, or training ones, which are then not trained on.
    """
    train = benchmark.train
    spare = benchmark.validation
    known = [family for split in benchmark.splits.values() for family in split.families]
    chosen = list(dict.fromkeys(require_choice("family", name, known) for name in names))
    tests = [benchmark.test, *(benchmark.other_tests or {}).values()]
    tested = [family for split in tests if split for family in split.families]
    for family in chosen:
        if family in tested and family not in train.families:
            raise InputError(
                f"{family} is one of {benchmark.name}'s test families, so it can't validate"
            )
    kept = [family for family in train.families if family not in chosen]
    if not kept:
        raise InputError(f"validation_families would leave {benchmark.name} no family to train on")
    sources = [train, spare] if spare and set(chosen) - set(train.families) else [train]
    return dataclasses.replace(
        benchmark, train=_only(kept, [train]), validation=_only(chosen, sources)
    )


def _only(families: Sequence[str], sources: Sequence[TaskSampler]) -> TaskSampler:
    """A sampler of these families alone, each from the first source that has it."""
    if not all(source.n_tasks and not source.takes_feedback for source in sources):
        return _Filtered(families, sources)
    every = [draw_tasks(copy.deepcopy(source), source.n_tasks or 0) for source in sources]
    by_family = [[t for t in every[_first_with(f, sources)] if t.family == f] for f in families]
    return ListSampler([task for own in by_family for task in own], seed=sources[0]._seed)


def _first_with(family: str, sources: Sequence[TaskSampler]) -> int:
    return next(index for index, source in enumerate(sources) if family in source.families)


class _Filtered(TaskSampler):
    """A sampler that draws from its sources, and drops the tasks of other families."""

    def __init__(self, families: Sequence[str], sources: Sequence[TaskSampler]) -> None:
        super().__init__(families, seed=sources[0]._seed)
        self._sources = copy.deepcopy(sources)
        self.rng = self._sources[0].rng  # aids draw from it, and a snapshot keeps only the sources
        self.reads_signals = sources[0].reads_signals

    @property
    def takes_feedback(self) -> bool:
        return self._sources[0].takes_feedback

    def update(self, results: Sequence[TaskResult]) -> None:
        self._sources[0].update(results)

    @property
    def steers_tasks(self) -> bool:
        return self._sources[0].steers_tasks

    def log_columns(self) -> dict[str, float]:
        return self._sources[0].log_columns()

    def replay_shares(self) -> Mapping[str, float] | None:
        return self._sources[0].replay_shares()

    def replay_weights(self, tasks: Sequence[Task]) -> np.ndarray | None:
        return self._sources[0].replay_weights(tasks)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        tasks: list[Task] = []
        for _ in range(_MOST_DRAWS):
            if len(tasks) >= n_tasks:
                return tasks[:n_tasks]
            tasks += self._own(draw_tasks(s, n_tasks + len(s.families)) for s in self._sources)
        raise InputError(f"there are too few tasks of {', '.join(self.families)}")

    def goal_counts(self, most: int) -> dict[str, int]:
        counts = [source.goal_counts(most) for source in self._sources]
        return {f: counts[_first_with(f, self._sources)][f] for f in self.families}

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        return self._own(
            source.evaluation_tasks(max(source.goal_counts(per_family).values()), seed)
            for source in self._sources
        )

    def state_dict(self) -> dict[str, Any]:
        return {"sources": [source.state_dict() for source in self._sources]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for source, own in zip(self._sources, state["sources"], strict=True):
            source.load_state_dict(own)

    def _own(self, by_source: Iterable[list[Task]]) -> list[Task]:
        return [
            task
            for index, tasks in enumerate(by_source)
            for task in tasks
            if task.family in self.families and _first_with(task.family, self._sources) == index
        ]
