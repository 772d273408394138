"""Putting a task sampler in charge of a benchmark's training tasks."""

import copy
from collections.abc import Sequence
from typing import Any

from metarl import user_code
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.seeding import draw_seed, generator
from metarl.tasks.options import TaskSamplerOptions
from metarl.tasks.sampler import TaskResult, TaskSampler, draw_tasks
from metarl.tasks.weighted import LearningProgressSampler, UnsolvedSampler, WeightedTaskSampler

_CURRICULA = {"learning-progress": LearningProgressSampler, "unsolved": UnsolvedSampler}


def steered(source: TaskSampler, options: TaskSamplerOptions, seed: int) -> TaskSampler:
    name, seed = options.task_sampler, draw_seed(generator(seed, "task sampler"))
    if name == "weighted":
        return WeightedTaskSampler(source, options.weights, seed=seed)
    if name in _CURRICULA:
        return _CURRICULA[name](source, seed=seed)

    found, lent = user_code.load_object(str(name)), copy.deepcopy(source)
    offered = {"seed": seed, "families": source.families}
    made = user_code.call(found, lent, offered=offered) if callable(found) else copy.deepcopy(found)
    if not isinstance(made, TaskSampler):
        raise InputError(f"{name} must give a metarl.TaskSampler, not a {type(made).__name__}")
    if strays := [family for family in made.families if family not in source.families]:
        raise InputError(
            f"{name} has the family {strays[0]!r}, which is not among the benchmark's training "
            f"families ({', '.join(source.families)}); other families need a benchmark of their own"
        )
    return _Steered(made, lent, source)


class _Steered(TaskSampler):
    """Trains on a user's choice of tasks, and leaves evaluations as the benchmark has them."""

    def __init__(self, chooser: TaskSampler, lent: TaskSampler, original: TaskSampler) -> None:
        super().__init__(original.families)
        self._chooser, self._lent, self._original = chooser, lent, original

    @property
    def n_tasks(self) -> int | None:
        return None  # or an algorithm with a slot for every task would ask only once

    @property
    def takes_feedback(self) -> bool:
        return self._chooser.takes_feedback

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        return draw_tasks(self._chooser, n_tasks)

    def update(self, results: Sequence[TaskResult]) -> None:
        self._chooser.update(results)

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        return self._original.evaluation_tasks(per_family, seed)

    def describe(self) -> dict[str, str]:
        return self._original.describe()

    def state_dict(self) -> dict[str, Any]:
        return {"chooser": self._chooser.state_dict(), "source": self._lent.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._chooser.load_state_dict(state["chooser"])
        self._lent.load_state_dict(state["source"])
