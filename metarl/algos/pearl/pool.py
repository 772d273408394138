"""PEARL's training tasks, which are drawn once because each has its own replay."""

import functools

import numpy as np

from metarl.aids.applying import Aids
from metarl.envs.task import Task
from metarl.state import Stateful
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.sampler import Drawn, draw_tasks

_MIN_GOAL_STD = 1e-2


class TaskPool(Stateful):
    """A fixed pool of up to `most` training tasks.

    A snapshot keeps what they were drawn from, and a resume draws them again.
    """

    saved = ("_origin", "trials", "goals")

    def __init__(self, benchmark: Benchmark, aids: Aids, most: int) -> None:
        self._source = benchmark.train
        self._aids = aids
        different = most if aids.with_hook("tasks") else self._source.n_tasks or most
        self.size = min(most, different)
        self.goals = np.zeros((self.size, benchmark.spec.goal_size), np.float32)
        self._drawn = Drawn(self._source, self._new_tasks)
        self.trials = 0

    @property
    def tasks(self) -> list[Task]:
        return self._drawn.tasks

    @functools.cached_property
    def families(self) -> np.ndarray:
        """The index of each task's family."""
        return np.array(self._source.family_indices(task.family for task in self.tasks))

    def draw(self, trials: int, rng: np.random.Generator) -> np.ndarray:
        """Return places in the pool: in turn, or the nearest to what a curriculum asks for."""
        if not self.tasks:  # not before, or building the algorithm would move the sampler on
            self._drawn.draw()
        source = self._source
        pool = self.tasks
        chosen = (self.trials + np.arange(trials)) % len(pool)
        self.trials += trials
        for trial, task in enumerate(draw_tasks(source, trials) if source.takes_feedback else []):
            kin = [index for index, known in enumerate(pool) if known.family == task.family]
            if fitting := [index for index in kin if pool[index].id == task.id] or kin:
                chosen[trial] = rng.choice(fitting)
        return chosen

    def standard_goals(self, played: np.ndarray) -> np.ndarray:
        """Every task's goal, with the prior's mean and variance over the tasks `played` so far."""
        known = self.goals[played]
        return (self.goals - known.mean(0)) / known.std(0).clip(min=_MIN_GOAL_STD)

    @property
    def _origin(self) -> dict[str, object] | None:
        return self._drawn.origin

    @_origin.setter
    def _origin(self, origin: dict[str, object] | None) -> None:
        self._drawn.draw_again(origin)
        vars(self).pop("families", None)

    def _new_tasks(self) -> list[Task]:
        return self._aids.tasks(draw_tasks(self._source, self.size), self._source.rng)
