"""What a run and all its ancestors trained on, and which held-out tasks are among those.

A run that has a parent, a data set or a user's benchmark lists it in config.json, under
"training_tasks". Any other run trained on a built-in benchmark alone, which can be built again.
"""

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metarl.algos.base import Algorithm
from metarl.envs.task import Simulator, Task
from metarl.errors import InputError
from metarl.offline.dataset import Dataset
from metarl.runs.directory import find_run, read_config, reading_config
from metarl.runs.migrations.ancestors import ancestors_of
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import EXTERNAL, find_benchmark, make_benchmark, names_a_module
from metarl.tasks.identity import fingerprint
from metarl.tasks.listing import MOST_LISTED, listed_tasks
from metarl.tasks.options import ValidationOptions

# By family, the digests of its tasks. There are none where tasks are drawn without end.
Trained = dict[str, set[str]]

_RECORD = "training_tasks"
_DATA = "training_data"


def overlap(
    directory: Path,
    benchmark: Benchmark,
    split: str,
    families: Sequence[str],
    task_ids: Sequence[str],
    *,
    own: Benchmark | None = None,
) -> dict[str, Any] | None:
    """What the run or an ancestor trained on among scored tasks, each given by its family and id.

    `own` is the run's own benchmark, if that is built already. No user's code is run to build it.
    """
    if split == "train":
        return None
    config = read_config(directory)
    if (
        own is None
        and json.loads(json.dumps(benchmark._recipe, default=str)) == config["benchmark"]
    ):
        own = benchmark
    return _overlap(trained_on(directory, own, config), benchmark, split, families, task_ids)


def trained_on(directory: Path, own: Benchmark | None, config: Mapping[str, Any]) -> Trained:
    """The training tasks of the run that has this config.json, and of all its ancestors."""
    with reading_config(directory):
        if _RECORD in config:
            return _recorded(config)
        first = _training_tasks(own) if own else _rebuilt(config["benchmark"])
        return _joined(first, *map(_of_ancestor, ancestors_of(directory, config, _found)))


def lineage_entries(benchmark: Benchmark, seed: int, earlier: Trained | None) -> dict[str, Any]:
    """The entries of config.json for a run on `benchmark`, whose ancestors had `earlier`."""
    if earlier is None and _is_built_in(benchmark._recipe or {"user_code": True}):
        return {}
    trained = _joined(_training_tasks(benchmark), earlier or {})
    marks = {}
    for name, split in benchmark.splits.items():
        if name == "train" or trained.keys().isdisjoint(split.families):
            continue
        goals = benchmark.protocol_for(by_gradient=False, split=name).goals
        tasks = listed_tasks(split) or split.evaluation_tasks(goals, seed)
        families, ids = [task.family for task in tasks], [task.id for task in tasks]
        if found := _overlap(trained, benchmark, name, families, ids):
            marks[name] = found
    return ({"overlap": marks} if marks else {}) | as_record(trained)


def as_record(trained: Trained) -> dict[str, Any]:
    return {_RECORD: {family: " ".join(sorted(digests)) for family, digests in trained.items()}}


def with_data(entries: Mapping[str, Any], algorithm: Algorithm) -> dict[str, Any]:
    """A new run's entries, with any data set that it has prepared, its tasks and its source's."""
    dataset, benchmark = _dataset_of(algorithm), algorithm.benchmark
    if dataset is None:
        return dict(entries)
    own: Trained = {family: set() for family, _ in dataset.tasks if family}
    if benchmark.train.n_tasks and len(dataset.tasks) <= MOST_LISTED:  # or none will come again
        for family, task_id in dataset.tasks:
            own.get(family, set()).add(_digest(task_id))
    earlier = (_recorded(each) for each in (entries, dataset.origin) if _RECORD in each)
    lineage = lineage_entries(benchmark, algorithm.seed, _joined(own, *earlier))
    return {**entries, **lineage, _DATA: dataset.record()}


def require_same_data(directory: Path, config: Mapping[str, Any], algorithm: Algorithm) -> None:
    dataset = _dataset_of(algorithm)
    if dataset and _DATA in config and config[_DATA]["checksum"] != dataset.record()["checksum"]:
        raise InputError(
            f"{dataset.name} holds other steps than {directory} has trained on. Put the first "
            "data set back, or start a new run with --init-from"
        )


def resumed_entries(
    directory: Path, config: Mapping[str, Any], benchmark: Benchmark
) -> dict[str, Any]:
    """The same for a run that trains on, since a user's benchmark may have other tasks by now."""
    has_history = {"parent", _RECORD} & config.keys()
    earlier = trained_on(directory, benchmark, config) if has_history else None
    return lineage_entries(benchmark, config["seed"], earlier)


def overlap_warnings(config: Mapping[str, Any]) -> list[str]:
    """A line for each held-out split that a config.json marks."""
    marks = config.get("overlap", {})
    return [f"warning: {overlap_text(found, split)}" for split, found in marks.items()]


def overlap_text(found: Mapping[str, Any], split: str) -> str:
    parts = [f"the {split} families {', '.join(found['families'])}"] if found["families"] else []
    if found["tasks"]:
        parts.append(f"{found['tasks']:,} of the {found['of']:,} {split} tasks")
    return f"this run or an ancestor trained on {' and '.join(parts)}"


def _dataset_of(algorithm: Algorithm) -> Dataset | None:
    found = getattr(algorithm, "dataset", None)
    return found if isinstance(found, Dataset) else None


def _overlap(
    trained: Trained, benchmark: Benchmark, split: str, families: Sequence[str], ids: Sequence[str]
) -> dict[str, Any] | None:
    seen = sorted(trained.keys() & set(families) - set(benchmark.train.families))
    count = 0
    if any(trained.get(family) for family in families):
        digests = _held_out_digests(benchmark, split)
        digests |= {(task.family, task.id): set() for task in _shared(benchmark)}
        for family, name in zip(families, ids, strict=True):
            own = digests.get((family, name), {_digest(name)})
            count += not own.isdisjoint(trained.get(family, ()))
    return {"families": seen, "tasks": count, "of": len(ids)} if seen or count else None


def _held_out_digests(benchmark: Benchmark, split: str) -> dict[tuple[str, str], set[str]]:
    """The digests by which each listed task of a split is known, by its family and id."""
    tasks = listed_tasks(benchmark.splits[split])
    training = {(task.family, task.id): task for task in listed_tasks(benchmark.train)}
    # An id that two different tasks share is only a place in a list, and so are the others.
    by_place = any(
        _content(twin) != _content(task)
        for task in tasks
        if (twin := training.get((task.family, task.id)))
    )
    return {(t.family, t.id): {_content(t)} if by_place else _digests(t) for t in tasks}


def _training_tasks(benchmark: Benchmark) -> Trained:
    trained: Trained = {family: set() for family in benchmark.train.families}
    for task in listed_tasks(benchmark.train) or _shared(benchmark):
        trained.setdefault(task.family, set()).update(_digests(task))
    return trained


def _shared(benchmark: Benchmark) -> list[Task]:
    """The few tasks that all of a built-in benchmark's splits are meant to draw from."""
    return getattr(benchmark.test, "shared_tasks", [])


def _digests(task: Task) -> set[str]:
    """A task is known by its id, and a user's also by what it is made of."""
    by_id = {_digest(task.id)}
    if isinstance(task.make_env, Simulator):
        return by_id
    is_a_place = task.params is None and task.id.isdigit()  # in a list of environments
    return {_content(task)} if is_a_place else by_id | {_content(task)}


def _content(task: Task) -> str:
    return fingerprint((task.make_env, task.params))


def _digest(task_id: str) -> str:
    return hashlib.blake2b(str(task_id).encode(), digest_size=6).hexdigest()


def _is_built_in(recipe: Mapping[str, Any]) -> bool:
    return not recipe.get("user_code") and not names_a_module(recipe["name"])


def _rebuilt(recipe: Mapping[str, Any]) -> Trained:
    """The training tasks of a recorded benchmark, as far as they follow without a user's code."""
    if not _is_built_in(recipe):
        return {}
    name, entry = find_benchmark(recipe["name"])
    if entry is EXTERNAL:  # one task, whose wrappers are code
        return {name: set()}
    options = entry.options.among(recipe) | ValidationOptions.among(recipe)
    trained = _training_tasks(make_benchmark(name, seed=recipe.get("seed", 0), **options))
    return trained if "seed" in recipe else {family: set() for family in trained}


def _found(run: str) -> tuple[Path, dict[str, Any]] | None:
    with contextlib.suppress(InputError, OSError):
        return find_run(run), read_config(find_run(run))
    return None


def _of_ancestor(config: Mapping[str, Any]) -> Trained:
    return _recorded(config) if _RECORD in config else _rebuilt(config["benchmark"])


def _recorded(config: Mapping[str, Any]) -> Trained:
    return {family: set(digests.split()) for family, digests in config[_RECORD].items()}


def _joined(*parts: Trained) -> Trained:
    whole: Trained = {}
    for part in parts:
        for family, digests in part.items():
            whole.setdefault(family, set()).update(digests)
    return whole
