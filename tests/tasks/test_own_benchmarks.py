import dataclasses
import functools
import threading

import akro
import gymnasium
import numpy as np
import pytest

import metarl
from metarl import InputError, Task
from metarl.testing import check_benchmark, check_task_sampler
from tests import toys


class Targets(metarl.TaskSampler):
    def __init__(self, seed=0):
        super().__init__(["target"], seed=seed)

    def sample(self, n_tasks, with_replacement=False):
        return [self.task(self.draw()) for _ in range(n_tasks)]

    def draw(self):
        return self.rng.uniform(-1, 1)

    def task(self, target):
        return Task(family="target", id=str(target), make_env=toys.Target, params=target)


def targets(seed=0, **changes):
    spec = metarl.EnvSpec(toys.Target.observation_space, toys.Target.action_space, 5)
    benchmark = metarl.Benchmark(name="t", spec=spec, train=Targets(seed), test=Targets(seed + 9))
    return dataclasses.replace(benchmark, **changes)


def changed(**methods):
    return type("Mine", (Targets,), methods)


def with_task(**fields):
    return changed(task=lambda self, x: dataclasses.replace(Targets.task(self, x), **fields))


def widen(self, results):
    self.reach += 1


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (changed(draw=lambda self: np.random.uniform()), "same seed gave other tasks"),
        (
            changed(__init__=lambda self, seed: Targets.__init__(self)),
            "seeds 0 and 1 gave the same",
        ),
        (changed(__init__=lambda self, seed: None), "must call super"),
        (with_task(params=threading.Lock()), "is unpicklable"),
        (with_task(id="0"), "different tasks have the same id"),
        (with_task(family="other"), "declares only target"),
        (changed(sample=lambda self, n_tasks: [0.5] * n_tasks), "list of metarl.Task"),
        (changed(sample=lambda self, n_tasks: [self.task(0)]), r"sample\(20\) gave 1 tasks"),
        (changed(n_tasks=30, draw=lambda self: 0.5), "repeats a task"),
        (changed(state_dict=lambda self: {"seen": {1}}), "seen is a set"),
        (
            changed(reach=1, update=widen, draw=lambda self: self.rng.uniform(0, self.reach)),
            "a resumed run would differ",
        ),
    ],
)
def test_a_samplers_mistake_is_named(kind, message):
    with pytest.raises(InputError, match=message):
        check_task_sampler(kind)


class Restless(toys.Target):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.random.random(1), {}


class Wide(toys.Target):
    def step(self, action):
        return np.zeros(3), *super().step(action)[1:]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"test": Targets(0)}, "train and test overlap: 500 of 500"),
        ({"test": with_task(make_env=Restless)()}, "test: target task .* ignores its seed"),
        ({"train": with_task(make_env=toys.HiddenSide)()}, "train: .* but the benchmark declares"),
        ({"test": with_task(make_env=Wide)()}, "the observation has 3 values"),
    ],
)
def test_a_benchmarks_mistake_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        check_benchmark(targets(**changes))


@pytest.mark.slow
def test_sound_benchmarks_pass_and_are_left_as_they_were():
    check_benchmark(targets)
    for name in ("bandit", "navigation", "cheetah-vel", "ml1:reach-v3", "Pendulum-v1"):
        check_benchmark(functools.partial(metarl.make_benchmark, name))
    benchmark = targets()
    check_benchmark(benchmark)
    assert benchmark.train.sample(3) == targets().train.sample(3)


@pytest.mark.slow
def test_a_task_parameter_makes_a_benchmark():
    def build(seed):
        return metarl.gymnasium_benchmark(
            "Pendulum-v1",
            train=lambda rng: {"g": rng.uniform(2, 9)},
            test=[{"g": 10}, {"g": 12}],
            seed=seed,
        )

    check_benchmark(build)
    benchmark = build(0)
    gravity = [task.make_env().unwrapped.g for task in benchmark.train.sample(5)]
    assert len(set(gravity)) == 5 and max(gravity) < 9
    assert {task.make_env().unwrapped.g for task in benchmark.test.sample(2)} == {10, 12}
    assert benchmark.spec.max_episode_length == 200
    goals = [
        benchmark.protocol_for(by_gradient=False, split=s).goals for s in ("train", "test", None)
    ]
    assert goals == [40, 2, 2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"train": [{"g": 1}, {"g": 2}], "test": [{"g": 2}]}, "g=2 is in both"),
        ({"train": [{"gravity": 1}]}, "unexpected keyword argument 'gravity'"),
        ({"train": [9.8]}, "a dict of the environment's keywords"),
        ({"test": [{"g": 2}]}, "need train tasks"),
    ],
)
def test_a_bad_split_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        metarl.gymnasium_benchmark("Pendulum-v1", **arguments)


class GarageStyle:
    """akro's spaces, tasks from the global generator, and the old step of four values."""

    observation_space = akro.Box(0, 1, (1,))
    action_space = akro.Box(-2, 2, (1,))
    max_episode_length = 3

    def sample_tasks(self, num_tasks):
        return [{"goal": goal} for goal in np.random.uniform(-1, 1, num_tasks)]

    def set_task(self, task):
        self._task = task

    def reset(self):
        return np.zeros(1)

    def step(self, action):
        return np.ones(1), self._task["goal"], False, {}


@pytest.mark.slow
def test_a_garage_style_environment_works_as_it_is():
    check_benchmark(functools.partial(metarl.gymnasium_benchmark, GarageStyle))
    benchmark = metarl.gymnasium_benchmark(GarageStyle)
    assert isinstance(benchmark.spec.action_space, gymnasium.spaces.Box)
    goals = [task.params["goal"] for task in benchmark.test.evaluation_tasks(40, seed=0)]
    result = toys.score(toys.smoke("rl2", benchmark))
    assert result["average_return"] == pytest.approx(3 * np.mean(goals))


@pytest.mark.slow
def test_a_split_of_metaworld_families():
    def build(seed):
        families = {"train_families": ["Reach-v3", "push-v3"], "test_families": ["reach-v3"]}
        return metarl.make_benchmark("metaworld", seed=seed, **families)

    check_benchmark(build)
    benchmark = build(0)
    assert (benchmark.train.families, benchmark.test.families) == (
        ("reach-v3", "push-v3"),
        ("reach-v3",),
    )
    assert all(task.params.hidden for task in benchmark.train.sample(100))
    multi_task = metarl.make_benchmark("metaworld", train_families=["push-v3"])
    assert multi_task.test is None and not multi_task.train.sample(1)[0].params.hidden
