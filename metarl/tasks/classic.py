"""The small benchmarks, whose tasks are drawn afresh without end."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from metarl.config.settings import Settings
from metarl.envs.continuous import (
    HiddenPendulum,
    NavigationSimulator,
    SparseNavigationSimulator,
    SparseReachSimulator,
    navigation_spec,
    sparse_reach_spec,
)
from metarl.envs.discrete import (
    BanditSimulator,
    Catch,
    Room,
    TabularMDPSimulator,
    TMaze,
    bandit_spec,
    draw_tables,
    tabular_mdp_spec,
)
from metarl.envs.spec import EnvSpec
from metarl.envs.task import Task
from metarl.seeding import draw_seed, generator
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.from_gymnasium import gymnasium_benchmark
from metarl.tasks.identity import fingerprint
from metarl.tasks.options import (
    BanditOptions,
    DarkRoomOptions,
    NavigationOptions,
    PendulumOptions,
    SparseNavigationOptions,
    SparseReachOptions,
    TabularMDPOptions,
    TMazeOptions,
)
from metarl.tasks.protocol import FEW_EPISODES, ONE_GRADIENT_STEP, EvaluationProtocol
from metarl.tasks.ranges import Ranges
from metarl.tasks.sampler import TaskSampler

_MOST_GRADIENT_EPISODES = 1000  # which are played side by side

Draw = Callable[[np.random.Generator], Any]  # one task's `params`


@dataclasses.dataclass(frozen=True)
class TwoWays:
    """A `Draw` of one of two tasks, of which an evaluation has equally many."""

    one: Any
    other: Any

    def __call__(self, rng: np.random.Generator) -> Any:
        return self.other if rng.choice(2) else self.one


@dataclasses.dataclass(frozen=True)
class OneOf:
    """A `Draw` from a list."""

    options: Sequence[Any]

    def __call__(self, rng: np.random.Generator) -> Any:
        return self.options[int(rng.integers(len(self.options)))]


class DrawingSampler(TaskSampler):
    _names: tuple[str, ...] = ()

    def __init__(
        self, family: str, make_env: Any, draw: Draw, seed: int, ranges: Ranges | None = None
    ) -> None:
        """With `ranges`, a task's `params` list a value for each of them."""
        super().__init__([family], seed=seed)
        self._make_env = make_env
        self._draw = draw
        self.parameter_ranges = ranges
        self._names = tuple(ranges or ())

    def task_at(self, parameters: Mapping[str, float]) -> Task:
        if not self._names:
            return super().task_at(parameters)
        return self._task([parameters[name] for name in self._names])

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        draw_seed(self.rng)  # part of the stream that gives each seed its tasks
        return [self._task(self._draw(self.rng)) for _ in range(n_tasks)]

    def evaluation_tasks(self, per_family: int, seed: int) -> list[Task]:
        tasks = super().evaluation_tasks(per_family, seed)
        if not isinstance(self._draw, TwoWays):
            return tasks
        # Drawn by chance, more would go one way, and reward a policy that never finds out which.
        ways = [self._task(way) for way in (self._draw.one, self._draw.other)]
        first = ways.index(tasks[0])
        return [ways[(first + index) % 2] for index in range(per_family)]

    @property
    def shared_tasks(self) -> list[Task]:
        """The tasks that every split draws from, if they are a list."""
        return list(map(self._task, self._draw.options)) if isinstance(self._draw, OneOf) else []

    def _task(self, params: Any) -> Task:
        return Task(
            family=self.families[0],
            id=fingerprint(params),
            make_env=self._make_env,
            params=params,
            parameter_names=self._names,
        )


class RoundsSampler(TaskSampler):
    """A sampler that deals a few tasks of one family in rounds, so that each gets many trials."""

    def __init__(self, tasks: Sequence[Task], seed: int) -> None:
        super().__init__([tasks[0].family], seed=seed)
        self._tasks = tasks

    @property
    def n_tasks(self) -> int:
        return len(self._tasks)

    def sample(self, n_tasks: int, with_replacement: bool = False) -> list[Task]:
        order = np.resize(self.rng.permutation(self.n_tasks), n_tasks).tolist()
        return [self._tasks[index] for index in order]

    def goal_counts(self, most: int) -> dict[str, int]:
        return dict.fromkeys(self.families, most)


def drawn_benchmark(
    name: str,
    seed: int,
    spec: EnvSpec,
    make_env: Any,
    draw: Draw,
    *,
    trial_episodes: int | None = None,
    ranges: Ranges | None = None,
    far: Draw | None = None,
) -> Benchmark:
    """A benchmark whose tasks are drawn afresh, without end.

    With `trial_episodes`, the score is the return of a whole trial of that many. An agent that
    adapts by gradient takes a step on that many instead, and is scored on the episodes after it.
    `ranges` bound what `draw` gives, and `far` draws a split that lies outside them.
    """

    def split(kind: str, draw: Draw = draw) -> TaskSampler:
        return DrawingSampler(name, make_env, draw, draw_seed(generator(seed, kind)), ranges)

    other_tests = None
    if far:
        other_tests = {"far": split("far", far)}
        other_tests["far"].parameter_ranges = None

    protocol, gradient_protocol = FEW_EPISODES, ONE_GRADIENT_STEP
    if trial_episodes:
        protocol = gradient_protocol = EvaluationProtocol(
            goals=1000, adaptation_episodes=0, episodes=trial_episodes, whole_trial=True
        )
    if trial_episodes and trial_episodes > 1:  # no gradient step fits inside one episode
        gradient_protocol = dataclasses.replace(
            ONE_GRADIENT_STEP,
            goals=protocol.goals,
            adaptation_episodes=min(trial_episodes, _MOST_GRADIENT_EPISODES),
            sampled_actions=True,  # as in a trial; a greedy choice would hide the step's size
        )
    return Benchmark(
        name=name,
        spec=spec,
        train=split("train"),
        validation=split("validation"),
        test=split("test"),
        other_tests=other_tests,
        protocol=protocol,
        gradient_protocol=gradient_protocol,
    )


def bandit(name: str, seed: int, options: BanditOptions) -> Benchmark:
    return drawn_benchmark(
        name,
        seed,
        bandit_spec(options.arms),
        BanditSimulator(),
        lambda rng: rng.random(options.arms).tolist(),
        trial_episodes=options.pulls,
    )


def tabular_mdp(name: str, seed: int, options: TabularMDPOptions) -> Benchmark:
    return drawn_benchmark(
        name,
        seed,
        tabular_mdp_spec(options.states, options.actions, options.horizon),
        TabularMDPSimulator(),
        functools.partial(draw_tables, options.states, options.actions),
        trial_episodes=options.episodes,
    )


def gridworld(name: str, seed: int, options: Settings) -> Benchmark:
    """The gridworld of Zintgraf et al. 2020 (arXiv 1910.08348), section 5.1."""
    room = Room(side=5, start=(0, 0), horizon=15, miss=-0.1)
    return _in_room(name, seed, room, episodes=4, nearest=2)


def dark_room(name: str, seed: int, options: DarkRoomOptions) -> Benchmark:
    """The dark room of Laskin et al. 2022 (arXiv 2210.14215)."""
    room = Room(side=9, start=(4, 4), horizon=20, miss=0.0)
    benchmark = _in_room(name, seed, room, episodes=20, nearest=0)
    if not options.hold_out:
        return benchmark
    assert isinstance(benchmark.train, DrawingSampler)
    tasks = benchmark.train.shared_tasks
    # The parts don't depend on the seed, so that no run or data set has what another holds out.
    order = generator(0, "held out").permutation(len(tasks))
    parts = np.split(order, np.cumsum([len(tasks) // 10, len(tasks) // 20]))
    splits: dict[str, Any] = {
        kind: RoundsSampler([tasks[index] for index in part], draw_seed(generator(seed, kind)))
        for kind, part in zip(("test", "validation", "train"), parts, strict=True)
    }
    return dataclasses.replace(benchmark, **splits)


def _in_room(name: str, seed: int, room: Room, *, episodes: int, nearest: int) -> Benchmark:
    """A room's benchmark, with goals at least `nearest` cells from the start on some axis."""
    cells = itertools.product(range(room.side), repeat=2)
    goals = [cell for cell in cells if np.abs(np.subtract(cell, room.start)).max() >= nearest]
    return drawn_benchmark(name, seed, room.spec, room, OneOf(goals), trial_episodes=episodes)


def t_maze(name: str, seed: int, options: TMazeOptions) -> Benchmark:
    maze = TMaze(options.corridor)
    return drawn_benchmark(name, seed, maze.spec, maze, TwoWays(1, -1), trial_episodes=1)


def navigation(name: str, seed: int, options: NavigationOptions) -> Benchmark:
    return drawn_benchmark(
        name,
        seed,
        navigation_spec(options.horizon),
        NavigationSimulator(),
        lambda rng: rng.uniform(-options.goal_range, options.goal_range, 2).tolist(),
        ranges=_square(options.goal_range),
    )


def sparse_reach(name: str, seed: int, options: SparseReachOptions) -> Benchmark:
    """A test of curricula: most goals are out of reach, and chance finds only the nearest."""
    benchmark = drawn_benchmark(
        name,
        seed,
        sparse_reach_spec(options.horizon),
        SparseReachSimulator(),
        lambda rng: rng.uniform(-options.goal_range, options.goal_range, 2).tolist(),
        ranges=_square(options.goal_range),
    )
    # The goal is in sight, so there is nothing to adapt to.
    protocol = EvaluationProtocol(goals=2000, adaptation_episodes=0, episodes=1)
    return dataclasses.replace(benchmark, protocol=protocol)


def _square(half_side: float) -> Ranges:
    return Ranges(x=(-half_side, half_side), y=(-half_side, half_side))


def sparse_navigation(name: str, seed: int, options: SparseNavigationOptions) -> Benchmark:
    def on_a_half_circle(rng: np.random.Generator) -> list[float]:
        angle = rng.uniform(0, np.pi)
        return (options.goal_distance * np.array([np.cos(angle), np.sin(angle)])).tolist()

    simulator = SparseNavigationSimulator(options.goal_radius)
    return drawn_benchmark(
        name, seed, navigation_spec(options.horizon), simulator, on_a_half_circle
    )


def draw_pendulum(rng: np.random.Generator) -> list[float]:
    return [*rng.uniform(0.75, 1.25, 2).tolist(), float(rng.choice((1, -1)))]


def pendulum_dynamics(name: str, seed: int, options: PendulumOptions) -> Benchmark:
    env = HiddenPendulum()
    spec = EnvSpec(env.observation_space, env.action_space, options.horizon, goal_size=3)
    return drawn_benchmark(name, seed, spec, HiddenPendulum, draw_pendulum)


def catch(name: str, seed: int, options: Settings) -> Benchmark:
    return gymnasium_benchmark(Catch, name=name, seed=seed)
