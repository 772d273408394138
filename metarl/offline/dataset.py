"""A Minari data set as trials on tasks, read from disk a window at a time."""

import hashlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError, notices
from metarl.evaluation.minari_files import find_minari_data, reading_minari
from metarl.offline.config import TASK_KEY
from metarl.offline.held_out import require_training_tasks
from metarl.offline.values import read_actions, read_observations, with_tuples
from metarl.offline.writer import FINALS, ORIGIN
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.identity import fingerprint

_EPISODES_AT_ONCE = 100
_BY_STEP = ("infos", "observations")  # the keys under these have a value for each step


class Steps(NamedTuple):
    """Steps of a data set, as the agent would have seen and played them."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    done: np.ndarray  # also at a time limit
    labels: np.ndarray  # what `label_key` holds, or else the actions again
    valid: np.ndarray  # False outside a trial


class Dataset:
    """A local Minari data set, whose episodes are grouped into trials by their task.

    Episodes whose metadata has no "trial" make one trial for each task, in their order. The steps
    are copied to a temporary file, and memory holds only an index. Held-out tasks are refused,
    unless it isn't for `training`.
    """

    def __init__(
        self,
        name: str | Path,
        benchmark: Benchmark,
        *,
        task_key: str = TASK_KEY,
        label_key: str | None = None,
        training: bool = True,
    ) -> None:
        self.name = str(name)
        self._spec = benchmark.spec
        self._row = _row_type(benchmark.spec.environment)
        folder = find_minari_data(Path(name).expanduser())
        if folder is None:
            raise InputError(f"there is no Minari data set in {name}; `metarl collect` writes one")
        with reading_minari(folder, self._spec.environment) as data:
            self.origin: dict[str, Any] = dict(data.storage.metadata.get(ORIGIN, {}))
            self.tasks, owners = self._index(data.storage, task_key, benchmark)
            if training:
                require_training_tasks(self.name, self.origin, self.tasks, benchmark)
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
            self._copy(data.storage, owners, label_key)
        source = self.origin.get("benchmark", {}).get("name", benchmark.name)
        if source != benchmark.name:
            notices.warning("warning: %s was collected on %s", name, source)

    @property
    def n_steps(self) -> int:
        return int(self._lengths.sum())

    @property
    def longest_trial(self) -> int:
        return int(self._lengths.max())

    def record(self) -> dict[str, Any]:
        """What a run's config.json says of it."""
        sizes = {"tasks": len(self.tasks), "trials": len(self._lengths), "steps": self.n_steps}
        origin = {key: self.origin.get(key) for key in ("benchmark", "source", "settings")}
        return {"name": self.name, **sizes, "checksum": self._checksum, **origin}

    def windows(
        self, tasks: Iterable[int] | np.ndarray, length: int, rng: np.random.Generator
    ) -> Steps:
        """Up to `length` consecutive steps of some trial of each task, as [window, 1 + length].

        `tasks` are places in `self.tasks`. A window begins with the step before its own, which
        isn't valid at the start of a trial.
        """
        tasks = np.fromiter(tasks, int)
        trials = rng.integers(self._first_trials[tasks], self._first_trials[tasks + 1])
        lengths = self._lengths[trials]
        last = (lengths - length).clip(min=0)
        # Or else few windows would hold a trial's first steps and its last.
        starts = rng.integers(-(length // 2), last + length // 2 + 1).clip(0, last)
        rows = np.zeros((len(trials), 1 + length), self._row)
        counts = 1 + lengths.clip(max=length)
        for window, place, count in zip(rows, self._places[trials] + starts, counts, strict=True):
            self._read(place, window[:count])
        return self._steps(rows)

    def first_trial(self, task: int) -> Steps:
        trial = self._first_trials[task]
        rows = np.zeros(self._lengths[trial], self._row)
        self._read(self._places[trial] + 1, rows)
        return self._steps(rows)

    def _read(self, place: int, rows: np.ndarray) -> None:
        self._file.seek(int(place) * self._row.itemsize)
        self._file.readinto(rows.view(np.uint8).data)

    def _steps(self, rows: np.ndarray) -> Steps:
        steps = Steps(*(np.ascontiguousarray(rows[name]) for name in Steps._fields))
        seen = self._spec.features.at_start
        return steps._replace(
            observations=seen(steps.observations), next_observations=seen(steps.next_observations)
        )

    def _index(
        self, storage: Any, key: str, benchmark: Benchmark
    ) -> tuple[list[tuple[str, str]], np.ndarray]:
        """Each task's family and id, and a sorted row of (task, trial, index) for each episode."""
        every = range(storage.total_episodes)
        by_step = key.partition("/")[0] in _BY_STEP
        episodes = _in_parts(storage.get_episodes, every) if by_step else (None for _ in every)
        families = {family for split in benchmark.splits.values() for family in split.families}
        unnamed = "" if len(families) > 1 else min(families)
        places: dict[tuple[str, str], int] = {}
        owners = np.zeros((len(every), 3), np.int64)
        count = 0
        pairs = zip(_in_parts(storage.get_episode_metadata, every), episodes, strict=True)
        for index, (metadata, episode) in enumerate(pairs):
            if metadata.get("total_steps") == 0:
                continue
            value = self._at(episode or metadata, key, "task_key", index)
            name = _task_id(value, first=by_step)
            task = str(metadata.get("family", name if name in families else unnamed)), name
            owners[count] = places.setdefault(task, len(places)), metadata.get("trial", 0), index
            count += 1
        if not count:
            raise InputError(f"{self.name} has no episode")
        return list(places), owners[np.lexsort(owners[:count].T[::-1])]

    def _copy(self, storage: Any, owners: np.ndarray, label_key: str | None) -> None:
        """Write the trials end to end, each after a blank row, and index them."""
        begins: Any = np.diff(owners[:, :2], axis=0, prepend=-1).any(axis=1)
        lengths = np.zeros(len(owners), np.int64)
        blank = np.zeros(1, self._row)
        blank["done"] = True
        checksum = hashlib.blake2b(digest_size=8)
        for place, episode in enumerate(_in_parts(storage.get_episodes, owners[:, 2])):
            rows = self._rows(episode | {"infos": with_tuples(episode["infos"])}, label_key)
            lengths[place] = len(rows)
            contents = blank[: int(begins[place])].tobytes() + rows.tobytes()
            self._file.write(contents)
            checksum.update(contents)
        self._checksum = checksum.hexdigest()
        self._lengths = np.add.reduceat(lengths, np.flatnonzero(begins))
        self._places = np.cumsum(self._lengths + 1) - (self._lengths + 1)
        self._first_trials = np.searchsorted(owners[begins, 0], np.arange(len(self.tasks) + 1))

    def _rows(self, episode: Mapping[str, Any], label_key: str | None) -> np.ndarray:
        spec, index = self._spec.environment, episode["id"]
        labels = label_key and self._at(episode, label_key, "label_key", index)
        finals = (episode.get("infos") or {}).get(FINALS) if self.origin else None
        try:
            seen = read_observations(spec, episode["observations"])
            actions = read_actions(spec, episode["actions"])
            labels = read_actions(spec, labels)[: len(actions)] if label_key else actions
            finals = seen[-1:] if finals is None else read_observations(spec, finals)
        except InputError as error:
            raise InputError(f"{self.name} doesn't fit the benchmark: {error}") from None
        rewards = episode["rewards"]
        if not len(seen) - 1 == len(actions) == len(labels) == len(rewards):
            raise InputError(f"the arrays of {self.name}'s episode {index} differ in length")
        rows = np.zeros(len(actions), self._row)
        rows["observations"], rows["next_observations"] = seen[:-1], seen[1:]
        rows["actions"], rows["labels"], rows["rewards"] = actions, labels, rewards
        rows["terminated"] = episode["terminations"]
        rows["done"] = rows["terminated"] | episode["truncations"].astype(bool)
        rows["done"][-1] = rows["valid"] = True
        rows["next_observations"][np.flatnonzero(rows["done"])[-len(finals) :]] = finals
        for name in ("observations", "next_observations", "actions", "rewards", "labels"):
            if not np.isfinite(rows[name]).all():
                raise InputError(f"the {name} of {self.name}'s episode {index} aren't all finite")
        return rows

    def _at(self, values: Any, key: str, setting: str, episode: int) -> Any:
        """The value that a key such as "infos/goal" leads to."""
        for part in key.split("/"):
            if not isinstance(values, Mapping) or part not in values:
                known = ", ".join(sorted(values)) if isinstance(values, Mapping) else ""
                beside = f", only {known} there" if known else ""
                raise InputError(
                    f"{self.name}'s episode {episode} has no {key}{beside}; "
                    f"--{setting.replace('_', '-')} says where to look"
                )
            values = values[part]
        return values


def _in_parts(read: Callable[[list[int]], Iterable[Any]], episodes: Any) -> Iterator[Any]:
    """Read a few episodes at a time, since HDF5 holds some 60 kB for each until its file closes."""
    for start in range(0, len(episodes), _EPISODES_AT_ONCE):
        yield from read(list(map(int, episodes[start : start + _EPISODES_AT_ONCE])))


def _task_id(value: Any, *, first: bool) -> str:
    """A name as it is, and any other value hashed as the built-in benchmarks hash their tasks."""
    value = _first(value) if first else value
    if isinstance(value, bytes):
        return value.decode()
    return str(value) if isinstance(value, str) else fingerprint(value)


def _first(batch: Any) -> Any:
    if isinstance(batch, Mapping):
        return {key: _first(part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(map(_first, batch))
    return batch[0] if np.ndim(batch) else batch


def _row_type(spec: EnvSpec) -> np.dtype:
    observation = spec.observation_dtype, (spec.observation_size,)
    action = (np.int64, ()) if spec.discrete else (np.float32, (spec.action_size,))
    flag = np.bool_, ()
    kinds = observation, action, (np.float32, ()), observation, flag, flag, action, flag
    return np.dtype([(name, *kind) for name, kind in zip(Steps._fields, kinds, strict=True)])
