"""The task sampler interface, and sampling from a fixed list."""

import copy
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.seeding import generator
from metarl.system.watchdog import watched

# Families name columns of progress.csv, beside these groups.
_RESERVED_NAMES = (
    "Average",
    "Evaluation",
    "Learner",
    "MetaTest",
    "MetaTrain",
    "MetaValidation",
    "Time",
)
_MOST_DRAWS = 200
_MOST_COUNTED = 10_000


class _Summary(NamedTuple):
    family: str
    task_id: str
    success_rate: float | None  # None where the environment reports no success
    average_return: float
    episodes: int


class _Signals(dict[str, float]):
    def __missing__(self, name: str) -> float:
        if self:
            raise InputError(f"this learner has no signal {name}, only {', '.join(self)}")
        raise InputError(
            f"there is no signal {name}: the learner reports none, or the task sampler doesn't "
            "set reads_signals = True"
        )


class TaskResult(_Summary):
    """How one task's training episodes went in an epoch. As a tuple, it is the first five."""

    parameters: Mapping[str, float]
    """The task's `parameters`."""
    returns: np.ndarray
    """Each episode's return, as [trial, episode]."""
    successes: np.ndarray | None
    """Likewise, whether each succeeded."""
    gain: float | None
    """The return after adapting less that before, or None if a trial has one episode."""
    signals: Mapping[str, float]
    """The learner's own figures, as means over the task's steps."""

    def __new__(
        cls,
        family: str,
        task_id: str,
        success_rate: float | None,
        average_return: float,
        episodes: int,
        *,
        parameters: Mapping[str, float] | None = None,
        returns: np.ndarray | None = None,
        successes: np.ndarray | None = None,
        gain: float | None = None,
        signals: Mapping[str, float] | None = None,
    ) -> Self:
        self = super().__new__(cls, family, task_id, success_rate, average_return, episodes)
        self.parameters, self.signals = parameters or {}, _Signals(signals or {})
        self.returns = np.full((1, episodes), average_return) if returns is None else returns
        self.successes, self.gain = successes, gain
        return self

    def _replace(self, /, **changes: Any) -> Self:
        return type(self)(**self._asdict() | vars(self) | changes)


class TaskSampler(ABC):
    """A source of tasks. Subclasses define `sample`, and draw from `self.rng` alone."""

    reads_signals: bool = False
    """Whether `update` needs the learner's signals, which are worked out only then."""
    parameter_ranges: Mapping[str, tuple[float, float]] | None = None
    """The lowest and highest value of each parameter, for a sampler that has `task_at`."""

    def __init__(self, families: Sequence[str], *, seed: int = 0) -> None:
        if isinstance(families, str) or not families:
            raise InputError(f"families must be a list of at least one name, got {families!r}")
        for family in families:
            if family in _RESERVED_NAMES:
                raise InputError(f"a family can't be called {family!r}: the log uses that name")
        self.families = tuple(dict.fromkeys(families))
        self.rng = generator(seed, "tasks")
        self._seed = seed

    @abstractmethod
    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]: ...

    @property
    def n_tasks(self) -> int | None:
        """How many different tasks there are; None if there is no end to them."""
        return None

    def update(self, results: Sequence[TaskResult]) -> None:  # noqa: B027
        """Take an epoch's results: one for every task that finished an episode in it."""

    @property
    def takes_feedback(self) -> bool:
        return type(self).update is not TaskSampler.update

    @property
    def steers_tasks(self) -> bool:
        """Whether feedback changes which of a family's tasks it draws."""
        return self.takes_feedback

    def task_at(self, parameters: Mapping[str, float]) -> Task:
        """The task that has these values of the `parameter_ranges`."""
        raise InputError(f"{type(self).__name__} has no task_at, to make a task of its parameters")

    def log_columns(self) -> dict[str, float]:
        """Figures to log after each epoch, under TaskSampler/."""
        return {}

    def replay_shares(self) -> Mapping[str, float] | None:
        """Each family's weight in an off-policy learner's replay, or None for equal ones."""
        return None

    def replay_weights(self, tasks: Sequence[Task]) -> np.ndarray | None:
        """Each task's weight, for a learner that keeps a replay for each of these."""
        if (shares := self.replay_shares()) is None:
            return None
        counts = Counter(task.family for task in tasks)
        return np.array([shares.get(task.family, 0) / counts[task.family] for task in tasks])

    def goal_counts(self, most: int) -> dict[str, int]:
        """How many tasks of each family an evaluation of up to `most` goals has."""
        if self.n_tasks is None or self.n_tasks > _MOST_COUNTED:
            return dict.fromkeys(self.families, most)
        counts = Counter(task.family for task in draw_tasks(copy.deepcopy(self), self.n_tasks))
        return {family: min(most, counts[family]) for family in self.families}

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        """The tasks that an evaluation with `seed` runs on: all of a family that has too few.

        This sampler is left as it was.
        """
        fork = copy.deepcopy(self)
        fork.rng = generator(self._seed, "evaluation", seed)
        count = per_family * len(self.families)
        if len(set(self.goal_counts(per_family).values())) > 1:
            every = fork.sample(self.n_tasks or 0)
            own = ([task for task in every if task.family == family] for family in self.families)
            return [task for tasks in own for task in tasks[:per_family]]
        tasks = fork.sample(count)
        if Counter(task.family for task in tasks) == dict.fromkeys(self.families, per_family):
            return tasks
        # It favours some families, so draw on until each has its number of different tasks.
        piles: dict[str, dict[str, Task]] = {family: {} for family in self.families}
        for _ in range(_MOST_DRAWS):
            for task in tasks:
                piles.setdefault(task.family, {}).setdefault(task.id, task)
            if min(map(len, piles.values())) >= per_family:
                break
            tasks = fork.sample(count)
        return [task for pile in piles.values() for task in list(pile.values())[:per_family]]

    def family_indices(self, families: Iterable[str]) -> list[int]:
        indices = {family: index for index, family in enumerate(self.families)}
        try:
            return [indices[family] for family in families]
        except KeyError as error:
            raise InputError(
                f"{type(self).__name__} gave a task of family '{error.args[0]}', but declares "
                f"only {', '.join(self.families)}"
            ) from None

    def describe(self) -> dict[str, str]:
        """Facts about the tasks that a run's log and results should record."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """What a snapshot keeps: numbers, strings, arrays, and lists and dicts of them."""
        return {"rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]


class ListSampler(TaskSampler):
    """A sampler over a fixed list of tasks, which gives families equal shares."""

    def __init__(self, tasks: Sequence[Task], *, seed: int) -> None:
        if not tasks:
            raise InputError(f"{type(self).__name__} needs at least one task")
        super().__init__([task.family for task in tasks], seed=seed)
        self._by_family: dict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            self._by_family[task.family].append(task)

    @property
    def n_tasks(self) -> int:
        return sum(map(len, self._by_family.values()))

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        if n_tasks < 0:
            raise InputError(f"can't sample {n_tasks} tasks")
        if n_tasks > self.n_tasks and not with_replacement:
            raise InputError(
                f"can't sample {n_tasks} different tasks from {self.n_tasks}; "
                "ask for fewer, or pass with_replacement=True"
            )
        # One order for every round, so that any run of consecutive tasks is an even mix.
        order = self.rng.permutation(len(self.families))
        piles = [list(self._by_family[self.families[index]]) for index in order]
        tasks: list[Task] = []
        while len(tasks) < n_tasks:
            for pile in [pile for pile in piles if pile][: n_tasks - len(tasks)]:
                pick = int(self.rng.integers(len(pile)))
                tasks.append(pile[pick] if with_replacement else pile.pop(pick))
        return tasks

    def goal_counts(self, most: int) -> dict[str, int]:
        return {family: min(most, len(tasks)) for family, tasks in self._by_family.items()}

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        family = max(self.families, key=lambda family: len(self._by_family[family]))
        if per_family > (most := len(self._by_family[family])):
            raise InputError(
                f"goals must be at most {most}, all that {family} has; got {per_family}"
            )
        return super().evaluation_tasks(per_family, seed)


def draw_tasks(source: TaskSampler, count: int) -> list[Task]:
    """Draw `count` tasks, all different unless the sampler has too few, and check them."""
    repeating = (source.n_tasks or count) < count
    with watched("drawing tasks"):  # which may build an environment
        tasks = source.sample(count, with_replacement=True) if repeating else source.sample(count)
    if not isinstance(tasks, Sequence) or not all(isinstance(task, Task) for task in tasks):
        raise InputError(f"{type(source).__name__}.sample must return a list of metarl.Task")
    if len(tasks) != count:
        raise InputError(f"{type(source).__name__}.sample({count}) gave {len(tasks)} tasks")
    return list(tasks)


def as_chances(weights: Any, count: int, origin: str) -> np.ndarray:
    """Scale `count` weights to sum to 1, or make them equal if all are 0."""
    values = np.asarray(weights, float)
    if values.shape != (count,) or not np.isfinite(values).all() or (values < 0).any():
        shown = np.array2string(values, threshold=8)
        raise InputError(f"{origin} must give {count} finite weights, none below 0; got {shown}")
    return values / values.sum() if values.any() else np.full(count, 1 / count)


class Drawn:
    """Tasks that outlast an epoch. A snapshot keeps the state that they were drawn from."""

    def __init__(self, source: TaskSampler, draw: Callable[[], list[Task]]) -> None:
        self._source = source
        self._draw = draw
        self.origin: dict[str, Any] | None = None
        self.tasks: list[Task] = []

    def draw(self) -> None:
        self.origin = copy.deepcopy(self._source.state_dict())
        self.tasks = self._draw()

    def draw_again(self, origin: dict[str, Any] | None) -> None:
        """Draw the tasks that came from the state `origin`, and leave the sampler as it was."""
        if origin is None:
            self.origin = None
            self.tasks = []
            return
        now = copy.deepcopy(self._source.state_dict())
        self._source.load_state_dict(copy.deepcopy(origin))
        self.draw()
        self._source.load_state_dict(now)
