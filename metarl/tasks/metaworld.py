"""The Meta-World benchmarks."""

import dataclasses
import functools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from metaworld.env_dict import ML45_V3

from metarl.envs.metaworld.goals import Goal, MetaWorldTasks, _draw, metaworld_tasks
from metarl.envs.metaworld.simulator import MetaWorldSimulator, metaworld_spec
from metarl.envs.metaworld.suites import GOALS_PER_FAMILY, MAX_SEED
from metarl.envs.task import Task
from metarl.errors import InputError, require_choice
from metarl.seeding import generator
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.options import MetaWorldOptions, MetaWorldSplitOptions
from metarl.tasks.protocol import EvaluationProtocol
from metarl.tasks.sampler import ListSampler, TaskSampler

_MULTI_TASK_PROTOCOL = EvaluationProtocol(goals=GOALS_PER_FAMILY, adaptation_episodes=0, episodes=1)


class MetaWorldTaskSampler(ListSampler):
    """The "train" or "test" tasks of `metaworld_tasks(...)` or of a `metaworld.Benchmark`.

    Families get equal shares of every sample, to within one task.
    """

    def __init__(
        self,
        benchmark: Any,
        kind: str = "train",
        *,
        seed: int = 0,
        engine: str = "fast",
        reward_version: str = "v2",
    ) -> None:
        kind = require_choice("kind of task", kind, ("train", "test"))
        official_tasks = getattr(benchmark, f"{kind}_tasks")
        if not official_tasks:
            raise InputError(f"this Meta-World benchmark has no {kind} tasks")
        options = MetaWorldOptions(engine=engine, reward_version=reward_version)
        self._simulator = MetaWorldSimulator(options.engine, options.reward_version)
        super().__init__([self._task(Goal.from_official(t)) for t in official_tasks], seed=seed)

    def describe(self) -> dict[str, str]:
        return self._simulator.describe()

    def _task(self, goal: Goal) -> Task:
        # Made from the goal itself, so that it means the same task under every seed and split.
        checksum = zlib.crc32(np.array(goal.vector).tobytes())
        return Task(family=goal.family, id=f"{checksum:08x}", make_env=self._simulator, params=goal)


class _Validation(TaskSampler):
    """The validation split, whose goals take seconds to draw, and so are drawn on first use."""

    def __init__(self, families: Sequence[str], seed: int, options: MetaWorldOptions) -> None:
        super().__init__(families, seed=seed)
        self._options = options

    @functools.cached_property
    def _tasks(self) -> MetaWorldTaskSampler:
        # Far from the run's seed, because one seed's ML1 goals are its neighbour's test goals.
        seed = int(generator(self._seed, "validation").integers(MAX_SEED))
        tasks = MetaWorldTasks(_draw(list(self.families), seed, hidden=True), [])
        sampler = MetaWorldTaskSampler(tasks, seed=self._seed, **vars(self._options))
        sampler.rng = self.rng
        return sampler

    @property
    def n_tasks(self) -> int:
        return GOALS_PER_FAMILY * len(self.families)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        return self._tasks.sample(n_tasks, with_replacement)

    def goal_counts(self, most: int) -> dict[str, int]:
        return dict.fromkeys(self.families, min(most, GOALS_PER_FAMILY))

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        return self._tasks.evaluation_tasks(per_family, seed)


def build(name: str, seed: int, options: MetaWorldOptions) -> Benchmark:
    benchmark = _benchmark(name, seed, options, metaworld_tasks(name, seed))
    if benchmark.test is None:
        return benchmark
    families = benchmark.train.families
    if len(families) > 1:  # ML45's test families stay out too, so that no test task is ever seen
        taken = {*families, *benchmark.test.families}
        families = tuple(family for family in ML45_V3["train"] if family not in taken)
    validation = _Validation(families, seed, options) if families else None
    return dataclasses.replace(benchmark, validation=validation)


def build_split(name: str, seed: int, options: MetaWorldSplitOptions) -> Benchmark:
    """A user's own split. A family has the goals of its ML1 or MT1, so it may be in both parts."""
    if not options.train_families:
        raise InputError(f"{name} needs train_families, as in --train-families reach-v3 push-v3")
    suite = "ml1" if options.test_families else "mt1"

    def tasks(families: tuple[str, ...], kind: str) -> list[Any]:
        names = dict.fromkeys(f"{suite}:{family.lower()}" for family in families)
        return [task for each in names for task in getattr(metaworld_tasks(each, seed), kind)]

    train = tasks(options.train_families, "train_tasks")
    test = tasks(options.test_families, "test_tasks")
    return _benchmark(name, seed, options, MetaWorldTasks(train, test))


def _benchmark(name: str, seed: int, options: MetaWorldOptions, tasks: MetaWorldTasks) -> Benchmark:
    def split(kind: str) -> MetaWorldTaskSampler:
        return MetaWorldTaskSampler(
            tasks, kind, seed=seed, engine=options.engine, reward_version=options.reward_version
        )

    return Benchmark(
        name=name,
        spec=metaworld_spec(goal_visible=not tasks.test_tasks),
        train=split("train"),
        test=split("test") if tasks.test_tasks else None,
        protocol=EvaluationProtocol() if tasks.test_tasks else _MULTI_TASK_PROTOCOL,
    )
