"""Putting a task sampler in charge of a benchmark's training tasks."""

import copy
from collections.abc import Sequence
from typing import Any

from metarl.config.parts import TASK_SAMPLERS
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.seeding import draw_seed, generator
from metarl.system import user_code
from metarl.tasks.options import TaskSamplerOptions
from metarl.tasks.sampler import TaskResult, TaskSampler, draw_tasks


def with_curriculum(source: TaskSampler, options: TaskSamplerOptions, seed: int) -> TaskSampler:
    choice = options.task_sampler
    lent = copy.deepcopy(source)
    arguments = {"seed": draw_seed(generator(seed, "task sampler")), "families": source.families}
    arguments |= {"weights": options.weights} if options.weights else {}
    made = TASK_SAMPLERS.make(choice, options, TaskSampler, source=lent, **arguments)
    if strays := [family for family in made.families if family not in source.families]:
        raise InputError(
            f"{user_code.name_of(choice)} has the family {strays[0]!r}, which is not among the "
            f"benchmark's training families ({', '.join(source.families)}); other families need a "
            "benchmark of their own"
        )
    return made if choice in TASK_SAMPLERS.built_in else _Steered(made, lent, source)


class _Steered(TaskSampler):
    """A user's task sampler for training, with the benchmark's own tasks for evaluation."""

    def __init__(self, chooser: TaskSampler, lent: TaskSampler, original: TaskSampler) -> None:
        super().__init__(original.families)
        self._chooser = chooser
        self._lent = lent
        self._original = original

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
