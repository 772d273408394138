"""Curricula: task samplers that choose how often each family or task is trained on."""

import copy
import functools
import math
import numbers
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from metarl.config.parts import TASK_SAMPLERS
from metarl.envs.task import Task
from metarl.errors import InputError, require_choice
from metarl.seeding import draw_seed, generator
from metarl.system import user_code
from metarl.tasks.curriculum_settings import PoolSettings
from metarl.tasks.options import TaskSamplerOptions
from metarl.tasks.sampler import TaskResult, TaskSampler, as_chances, draw_tasks

_MOST_DRAWS = 1000


class Curriculum(TaskSampler):
    """A sampler that chooses among the tasks of a `source`, and leaves evaluations to that."""

    saved: ClassVar[tuple[str, ...]] = ()
    """The attributes that snapshots keep."""

    def __init__(self, source: TaskSampler, *, seed: int = 0) -> None:
        super().__init__(source.families, seed=seed)
        self._source = source
        self.parameter_ranges = source.parameter_ranges

    @functools.cached_property
    def source(self) -> TaskSampler:
        return self._source

    def task_at(self, parameters: Mapping[str, float]) -> Task:
        return self._source.task_at(parameters)

    def goal_counts(self, most: int) -> dict[str, int]:
        return self._source.goal_counts(most)

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        return self._source.evaluation_tasks(per_family, seed)

    def describe(self) -> dict[str, str]:
        return self._source.describe()

    def state_dict(self) -> dict[str, Any]:
        own = {name: copy.deepcopy(getattr(self, name)) for name in self._saved_names()}
        return super().state_dict() | {"source": self._source.state_dict()} | own

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._source.load_state_dict(state["source"])
        for name in self._saved_names():
            setattr(self, name, copy.deepcopy(state[name]))

    def _saved_names(self) -> list[str]:
        return [name for kind in type(self).__mro__ for name in vars(kind).get("saved", ())]


class PoolCurriculum(Curriculum):
    """A curriculum over `tasks`: all of the source's, or as many as `pool`, drawn once."""

    def __init__(
        self, source: TaskSampler, *, pool: int = PoolSettings.pool, seed: int = 0
    ) -> None:
        super().__init__(source, seed=seed)
        most = PoolSettings(pool=pool).pool
        drawn = draw_tasks(copy.deepcopy(source), min(source.n_tasks or most, most))
        self.tasks = list({(task.family, str(task.id)): task for task in drawn}.values())
        self.places = {(task.family, str(task.id)): at for at, task in enumerate(self.tasks)}

    @abstractmethod
    def chances(self) -> np.ndarray:
        """A weight for each of `tasks`, in proportion to which it is drawn and replayed."""

    def placed(self, results: Sequence[TaskResult]) -> Iterator[tuple[int, TaskResult]]:
        """Each result after its task's place in `tasks`. One whose id an aid changed has none."""
        for result in results:
            if (place := self.places.get((result.family, result.task_id))) is not None:
                yield place, result

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        places = self.rng.choice(len(self.tasks), n_tasks, p=self._chances())
        return [self.tasks[place] for place in places]

    def replay_shares(self) -> dict[str, float]:
        families = self.family_indices(task.family for task in self.tasks)
        shares = np.bincount(families, self._chances(), len(self.families))
        return dict(zip(self.families, shares.tolist(), strict=True))

    def replay_weights(self, tasks: Sequence[Task]) -> np.ndarray:
        chances, usual = self._chances(), 1 / len(self.tasks)
        places = (self.places.get((task.family, str(task.id))) for task in tasks)
        return np.array([usual if place is None else chances[place] for place in places])

    def log_columns(self) -> dict[str, float]:
        """How many equally likely tasks would be as varied as its draws."""
        return {"EffectiveTasks": 1 / np.square(self._chances()).sum()}

    def _chances(self) -> np.ndarray:
        return as_chances(self.chances(), len(self.tasks), f"{type(self).__name__}.chances")


class _ByFamily(Curriculum):
    """A sampler of another's tasks, in shares by family that a subclass sets."""

    def __init__(self, source: TaskSampler, seed: int) -> None:
        super().__init__(source, seed=seed)
        if len(self.families) < 2:
            raise InputError(
                f"{type(self).__name__} chooses among families, but there is only "
                f"{self.families[0]}"
            )

    @abstractmethod
    def _weights(self) -> np.ndarray: ...

    @property
    def shares(self) -> dict[str, float]:
        """The part of the next sample that each family can expect."""
        weights = self._weights()
        return dict(zip(self.families, (weights / weights.sum()).tolist(), strict=True))

    @property
    def steers_tasks(self) -> bool:
        return False

    def replay_shares(self) -> dict[str, float] | None:
        return self.shares

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        """Draw each family's share of tasks, to within one. Tasks repeat once they run out."""
        # Evenly spaced points with one random offset: unbiased, without independent draws' noise.
        edges = np.cumsum(list(self.shares.values()))
        points = (np.arange(n_tasks) + self.rng.random()) / max(n_tasks, 1) * edges[-1]
        counts = np.bincount(edges.searchsorted(points, "right"), minlength=len(edges))
        wanted = dict(zip(self.families, counts.tolist(), strict=True))
        piles = self._piles(wanted)
        # Each family is spread along the list, so that every shard gets the same mix.
        placed = [
            ((i + 0.5) / n, piles[family][i]) for family, n in wanted.items() for i in range(n)
        ]
        return [task for _, task in sorted(placed, key=lambda pair: pair[0])]

    def _piles(self, wanted: dict[str, int]) -> dict[str, list[Task]]:
        piles: dict[str, list[Task]] = defaultdict(list)
        for _ in range(_MOST_DRAWS):
            missing = {family: count - len(piles[family]) for family, count in wanted.items()}
            if max(missing.values()) <= 0:
                return piles
            for task in draw_tasks(self._source, max(missing.values()) * len(wanted)):
                piles[task.family].append(task)
        absent = max(missing, key=lambda family: missing[family])
        raise InputError(f"{type(self._source).__name__} gives too few tasks of {absent}")


class WeightedTaskSampler(_ByFamily):
    """A sampler that gives families shares in proportion to `weights`, which default to 1."""

    def __init__(self, source: TaskSampler, weights: Mapping[str, float], *, seed: int = 0) -> None:
        super().__init__(source, seed)
        by_family = dict.fromkeys(self.families, 1.0)
        for family, weight in weights.items():
            if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
                raise InputError(f"the weight of {family} must be 0 or more, got {weight!r}")
            by_family[require_choice("training family", family, self.families)] = float(weight)
        if not any(by_family.values()):
            raise InputError("at least one family needs a weight above 0")
        self._fixed = np.array(list(by_family.values()))

    def _weights(self) -> np.ndarray:
        return self._fixed


class _Curriculum(_ByFamily):
    """A sampler whose shares follow a quick and a slow running mean of each family's score."""

    _SMOOTHING = np.array([[0.2], [0.05]])

    def __init__(self, source: TaskSampler, *, even_share: float = 0.3, seed: int = 0) -> None:
        super().__init__(source, seed)
        if not 0 < even_share <= 1:
            raise InputError(f"even_share must be above 0 and at most 1, got {even_share}")
        self._even_share = even_share
        self._means = np.full((2, len(self.families)), np.nan)  # NaN until a family is played

    @abstractmethod
    def _score(self, result: TaskResult) -> float: ...

    @abstractmethod
    def _need(self, quick: np.ndarray, slow: np.ndarray) -> np.ndarray: ...

    def update(self, results: Sequence[TaskResult]) -> None:
        for index, family in enumerate(self.families):
            if scores := [self._score(result) for result in results if result.family == family]:
                score = np.mean(scores)
                means = self._means[:, [index]]
                moved = means + self._SMOOTHING * (score - means)
                self._means[:, [index]] = np.where(np.isnan(means), score, moved)

    def _weights(self) -> np.ndarray:
        need = self._need(*self._means)
        need = np.nan_to_num(need, nan=np.nanmax(need, initial=0))
        even = np.full(len(need), 1 / len(need))
        earned = need / need.sum() if need.sum() else even
        return self._even_share * even + (1 - self._even_share) * earned

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"means": self._means.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._means = state["means"].copy()


class LearningProgressSampler(_Curriculum):
    """A curriculum that favours families whose return changes fastest (Matiisen et al. 2017)."""

    def _score(self, result: TaskResult) -> float:
        return result.average_return

    def _need(self, quick: np.ndarray, slow: np.ndarray) -> np.ndarray:
        return np.abs(quick - slow)


class UnsolvedSampler(_Curriculum):
    """A curriculum that favours families in proportion to their recent rate of failure."""

    def _score(self, result: TaskResult) -> float:
        return result.success_rate or 0.0

    def _need(self, quick: np.ndarray, slow: np.ndarray) -> np.ndarray:
        return 1 - quick

    def replay_shares(self) -> None:
        """Replay stays even, as it was when the presets that use this sampler were tuned."""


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
    return made if choice in TASK_SAMPLERS.built_in else _UserCurriculum(made, lent, source)


class _UserCurriculum(TaskSampler):
    """A user's task sampler for training, with the benchmark's own tasks for evaluation."""

    def __init__(self, chooser: TaskSampler, lent: TaskSampler, original: TaskSampler) -> None:
        super().__init__(original.families)
        self._chooser = chooser
        self._lent = lent
        self.rng = lent.rng  # aids draw from it, so it has to be one that a snapshot keeps
        self._original = original
        self.reads_signals = chooser.reads_signals
        self.parameter_ranges = original.parameter_ranges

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

    @property
    def steers_tasks(self) -> bool:
        return self._chooser.steers_tasks

    def task_at(self, parameters: Mapping[str, float]) -> Task:
        return self._original.task_at(parameters)

    def log_columns(self) -> dict[str, float]:
        return self._chooser.log_columns()

    def replay_shares(self) -> Mapping[str, float] | None:
        return self._chooser.replay_shares()

    def replay_weights(self, tasks: Sequence[Task]) -> np.ndarray | None:
        return self._chooser.replay_weights(tasks)

    def goal_counts(self, most: int) -> dict[str, int]:
        return self._original.goal_counts(most)

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        return self._original.evaluation_tasks(per_family, seed)

    def describe(self) -> dict[str, str]:
        return self._original.describe()

    def state_dict(self) -> dict[str, Any]:
        return {"chooser": self._chooser.state_dict(), "source": self._lent.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._chooser.load_state_dict(state["chooser"])
        self._lent.load_state_dict(state["source"])
