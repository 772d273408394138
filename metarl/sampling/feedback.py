"""What training tells its task sampler after each epoch, and what it logs of the tasks drawn."""

import collections
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.system import distributed
from metarl.tasks.sampler import TaskSampler

Key = tuple[str, str]  # a task's family and id
Sums = dict[Key, dict[str, tuple[float, int]]]  # of each signal, with its count of steps

_QUANTILES = {"Low": 0.1, "Median": 0.5, "High": 0.9}
_MOST_LOGGED = 8  # parameters
# A task may be drawn before the results of the batch ahead of it are in.
_REPORTS_REMEMBERED = 3


class TaskFeedback:
    """Joins an epoch's outcomes to their tasks' parameters and to the learner's signals."""

    def __init__(self, source: TaskSampler) -> None:
        self._source = source
        self.wants_signals = source.takes_feedback and source.reads_signals
        self._follows_tasks = source.takes_feedback or bool(source.parameter_ranges)
        # No snapshot keeps these, since a resume draws the tasks under way again.
        self._tasks: collections.ChainMap[Key, Task] = collections.ChainMap()
        self._fresh: Sums = {}  # this rank's, in this epoch
        self._waiting: Sums = {}  # every rank's, for tasks whose episodes haven't ended

    def expect(self, tasks: Sequence[Task]) -> None:
        """Note tasks that are about to be played."""
        if self._follows_tasks:
            self._tasks.update({(task.family, str(task.id)): task for task in tasks})

    def add_signals(self, batch: EpisodeBatch, signals: Mapping[str, Any]) -> None:
        """Take in [slot, time] values, of which the padding counts for nothing."""
        keys = list(zip(map(str, batch.families), map(str, batch.task_ids), strict=True))
        counts = batch.valid.sum(axis=1).tolist()
        for name, values in signals.items():
            if tuple(np.shape(values)) != batch.valid.shape:
                raise InputError(
                    f"the signal {name} must be [slot, time], here {list(batch.valid.shape)}; "
                    f"it is {list(np.shape(values))}"
                )
            totals = np.where(batch.valid, values, 0).sum(axis=1, dtype=float).tolist()
            for key, total, count in zip(keys, totals, counts, strict=True):
                _add(self._fresh, {key: {name: (total, count)}})

    def report(self, outcomes: Outcomes | None, episodes_at_once: int = 1) -> dict[str, float]:
        """Give the sampler the results of all ranks' `outcomes`, and return columns for the log."""
        touched = self._gather_signals()
        columns: dict[str, float] = {}
        if outcomes and self._follows_tasks:
            keys = list(zip(map(str, outcomes.families), map(str, outcomes.task_ids), strict=True))
            parameters = {key: self._tasks[key].parameters for key in keys if key in self._tasks}
            columns = _quantiles([parameters.get(key, {}) for key in keys])
            if self._source.takes_feedback:
                signals = {key: _means(self._waiting.get(key, {})) for key in keys}
                self._source.update(outcomes.by_task(parameters, signals, episodes_at_once))
            unreported = touched.difference(keys)
            self._waiting = {key: own for key, own in self._waiting.items() if key in unreported}
            self._tasks.maps = [{}, *self._tasks.maps][:_REPORTS_REMEMBERED]
        return columns | own_columns(self._source)

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": {key: dict(own) for key, own in self._waiting.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._waiting = {key: dict(own) for key, own in state["waiting"].items()}

    def _gather_signals(self) -> set[Key]:
        """Add every rank's new signals to those that wait, and return whose they are."""
        fresh, self._fresh = self._fresh, {}
        every = distributed.all_gather(fresh) if self.wants_signals else []
        for sums in every:
            _add(self._waiting, sums)
        return {key for sums in every for key in sums}


def own_columns(source: TaskSampler) -> dict[str, float]:
    """A sampler's own columns, under their names in the log."""
    columns = source.log_columns()
    if not isinstance(columns, Mapping) or not all(
        isinstance(value, numbers.Real) for value in columns.values()
    ):
        raise InputError(f"log_columns must return a dict of numbers, got {columns!r:.80}")
    kept = {name: float(value) for name, value in columns.items() if not math.isnan(value)}
    return {f"TaskSampler/{name}": value for name, value in kept.items()}


def _add(sums: Sums, more: Sums) -> None:
    for key, signals in more.items():
        own = sums.setdefault(key, {})
        for name, (total, count) in signals.items():
            before, counted = own.get(name, (0.0, 0))
            own[name] = before + total, counted + count


def _means(sums: Mapping[str, tuple[float, int]]) -> dict[str, float]:
    return {name: total / count for name, (total, count) in sums.items() if count}


def _quantiles(trials: Sequence[Mapping[str, float]]) -> dict[str, float]:
    columns = {}
    for name in list(dict.fromkeys(name for own in trials for name in own))[:_MOST_LOGGED]:
        values = np.quantile([own[name] for own in trials if name in own], [*_QUANTILES.values()])
        for kind, value in zip(_QUANTILES, values.tolist(), strict=True):
            columns[f"Tasks/{name}/{kind}"] = value
    return columns
