"""Aids that change the scenes and the starting states that a learner meets."""

import numpy as np

from metarl.aids.base import Aid
from metarl.envs.gym_slots import simulator_of
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.tasks.benchmark import Benchmark


class Disguise(Aid):
    """Shifts every scene by about `distance` metres, and mirrors half of them."""

    def __init__(self, benchmark: Benchmark, distance: float) -> None:
        self._distance = distance
        # A simulator that can't do it says so now.
        self.tasks(benchmark.train.evaluation_tasks(1, seed=0), np.random.default_rng(0))

    def tasks(self, tasks: list[Task], rng: np.random.Generator) -> list[Task]:
        return [simulator_of(task).disguised(task, self._distance, rng) for task in tasks]


class RandomStarts(Aid):
    """Holds one random action for 0 to `most_steps` steps before each episode.

    Noise that is drawn afresh at each step cancels out before it carries a hand round an obstacle.
    """

    def __init__(self, benchmark: Benchmark, most_steps: int) -> None:
        spec = benchmark.spec
        if not spec.action_layout.bounded:
            raise InputError(
                "random_start_steps needs continuous actions with finite bounds, but "
                f"{benchmark.name} has {spec.action_space}"
            )
        if most_steps >= spec.max_episode_length:
            raise InputError(
                f"random_start_steps is {most_steps}, but an episode has only "
                f"{spec.max_episode_length} steps"
            )
        self._low, self._high = spec.action_layout.low, spec.action_layout.high
        self._most_steps = most_steps

    def explore(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        actions = rng.uniform(self._low, self._high, (count, len(self._low))).astype(np.float32)
        return actions, rng.integers(self._most_steps + 1, size=count)
