"""The refusal to train on data of held-out tasks."""

from collections.abc import Mapping, Sequence
from typing import Any

from metarl.errors import InputError
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.listing import listed_tasks


def require_training_tasks(
    name: str, origin: Mapping[str, Any], tasks: Sequence[tuple[str, str]], benchmark: Benchmark
) -> None:
    """Refuse data that says it is held out, or that has a family or a task which is.

    `tasks` are families and ids. A family is empty where the data doesn't say.
    """
    if (collected := origin.get("settings", {}).get("split", "train")) != "train":
        raise InputError(f"{name} was collected on {collected} tasks, so nothing may train on it")
    families = {family for family, _ in tasks}
    training = {(task.family, task.id) for task in listed_tasks(benchmark.train)}
    for kind, split in benchmark.splits.items():
        if kind == "train" or families.isdisjoint([*split.families, ""]):
            continue
        if new := families & set(split.families) - set(benchmark.train.families):
            found = f"the {kind} family {min(new)}"
        else:
            held_out = {(task.family, task.id) for task in listed_tasks(split)} - training
            held_out |= {("", task_id) for _, task_id in held_out}
            if not (count := len(held_out.intersection(tasks))):
                continue
            found = f"{count:,} of the {kind} tasks"
        raise InputError(f"{name} has {found} of {benchmark.name}, so this run may not train on it")
