"""PEARL's training tasks, which last for many epochs because each has its own replay."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from metarl.aids.applying import Aids
from metarl.envs.task import Task
from metarl.learners.replay import Replay
from metarl.sampling.batch import EpisodeBatch
from metarl.seeding import generator
from metarl.state import Stateful
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.sampler import Drawn, TaskSampler, as_chances, draw_tasks

_MIN_GOAL_STD = 1e-2
_PARTS = 4  # so a task stays for about this many trials


class TaskPool(Stateful):
    """A pool of up to `most` training tasks. It is fixed, unless a curriculum steers single tasks.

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
        changes = self._source.steers_tasks and self.size != self._source.n_tasks
        self.turnover = Turnover(self._source, aids, self.size) if changes else None

    @property
    def tasks(self) -> list[Task]:
        return self.turnover.over(self._drawn.tasks) if self.turnover else self._drawn.tasks

    @property
    def families(self) -> np.ndarray:
        """The index of the family of each replay's task."""
        if not self.turnover:
            return self._first_families
        return np.where(self.turnover.families < 0, self._first_families, self.turnover.families)

    def draw(self, trials: int, rng: np.random.Generator) -> np.ndarray:
        """Return places in the pool: in turn, or the nearest to what a curriculum asks for."""
        if not self._drawn.tasks:  # not before, or building the algorithm would move the sampler on
            self._drawn.draw()
        # By the count of trials alone, so that a resume can make the same draw again.
        rounds, into_round = divmod(self.trials, max(self.size, trials))
        if self.turnover and rounds and into_round < trials:
            self.turnover.renew(rounds)
        source = self._source
        pool = self.tasks
        chosen = (self.trials + np.arange(trials)) % len(pool)
        self.trials += trials
        weights = self.weights() if source.steers_tasks else None
        for trial, task in enumerate(draw_tasks(source, trials) if source.takes_feedback else []):
            kin = [index for index, known in enumerate(pool) if known.family == task.family]
            if fitting := [index for index in kin if pool[index].id == task.id] or kin:
                chosen[trial] = rng.choice(fitting, p=chances_among(weights, fitting))
        self._aids.feedback.expect([pool[index] for index in chosen])
        return chosen

    def weights(self) -> np.ndarray | None:
        """The task sampler's weight for each task, if it has any."""
        weights = self._source.replay_weights(self.tasks)
        return None if weights is None else as_chances(weights, self.size, "replay_weights")

    def standard_goals(self, played: np.ndarray) -> np.ndarray:
        """Every task's goal, with the prior's mean and variance over the tasks `played` so far."""
        known = self.goals[played]
        return (self.goals - known.mean(0)) / known.std(0).clip(min=_MIN_GOAL_STD)

    @functools.cached_property
    def _first_families(self) -> np.ndarray:
        return np.array(self._source.family_indices(task.family for task in self._drawn.tasks))

    @property
    def _origin(self) -> dict[str, object] | None:
        return self._drawn.origin

    @_origin.setter
    def _origin(self, origin: dict[str, object] | None) -> None:
        self._drawn.draw_again(origin)
        vars(self).pop("_first_families", None)

    def _new_tasks(self) -> list[Task]:
        return self._aids.tasks(draw_tasks(self._source, self.size), self._source.rng)


class Turnover(Stateful):
    """The changes to a pool, of which one part is drawn anew after each round of trials.

    A place's replay goes on serving its old task until the new one's first trial is in. From then
    on, only the transitions `since` count.
    """

    saved = ("rounds", "_origins", "owners", "families", "since")

    def __init__(self, source: TaskSampler, aids: Aids, size: int) -> None:
        self._source, self._aids = source, aids
        self._places = np.array_split(np.arange(size), min(_PARTS, size))
        parts = range(len(self._places))
        self._parts = [Drawn(source, functools.partial(self._new_tasks, part)) for part in parts]
        self.rounds = np.zeros(len(parts), int)  # after which each part was drawn
        self.owners = [""] * size  # the task whose transitions each replay has
        self.families = np.full(size, -1)
        self.since: dict[str, np.ndarray] = {}  # by replay, each ring's count when its task came

    def renew(self, rounds: int) -> None:
        part = (rounds - 1) % len(self._parts)
        self.rounds[part] = rounds
        self._parts[part].draw()

    def over(self, first_tasks: list[Task]) -> list[Task]:
        """The pool as it is now."""
        tasks = list(first_tasks)
        for places, part in zip(self._places, self._parts, strict=True):
            if part.tasks:
                tasks[places[0] : places[-1] + 1] = part.tasks
        return tasks

    def arrive(
        self, places: np.ndarray, batch: EpisodeBatch, replays: Mapping[str, Replay]
    ) -> None:
        """Note whose trials these are, before they are added to the `replays`."""
        self.families[places] = self._source.family_indices(batch.families)
        self.since = self.since or {name: np.zeros_like(self.families) for name in replays}
        for place, family, task_id in zip(places, batch.families, batch.task_ids, strict=True):
            owner = f"{family} task {task_id}"
            if self.owners[place] not in ("", owner):
                for name, replay in replays.items():
                    self.since[name][place] = replay.added[place]
            self.owners[place] = owner

    @property
    def _origins(self) -> list[Any]:
        return [part.origin for part in self._parts]

    @_origins.setter
    def _origins(self, origins: list[Any]) -> None:
        for part, origin in zip(self._parts, origins, strict=True):
            part.draw_again(origin)

    def _new_tasks(self, part: int) -> list[Task]:
        tasks = draw_tasks(self._source, len(self._places[part]))
        return self._aids.tasks(tasks, generator(int(self.rounds[part]), "pool"))


def chances_among(weights: np.ndarray | None, places: Any) -> np.ndarray | None:
    """The chance of each of some places, or None for equal ones."""
    return None if weights is None else as_chances(weights[places], len(places), "replay_weights")
