"""Training tasks that are shifted and mirrored."""

import numpy as np

from metarl.envs.gym_slots import simulator_of
from metarl.envs.task import Task
from metarl.tasks.benchmark import Benchmark


def in_disguise(tasks: list[Task], spread: float, rng: np.random.Generator) -> list[Task]:
    """With a spread of 0, the tasks as they are, and nothing is drawn."""
    if not spread:
        return tasks
    return [simulator_of(task).disguised(task, spread, rng) for task in tasks]


def require_disguisable(benchmark: Benchmark, spread: float) -> None:
    if spread:
        in_disguise(benchmark.train.evaluation_tasks(1, seed=0), spread, np.random.default_rng(0))
