"""An environment's own time limit is found, lifted for a longer horizon, and kept for each task."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

import metarl
from metarl.envs.gym_slots import GymSlots
from metarl.tasks.soundness import require_reachable_horizon
from tests.toys import Counter


class Declares(Counter):
    def __init__(self, limit=7):
        super().__init__()
        self.max_episode_length = limit


class Enforces(Counter):
    def __init__(self, limit=7):
        super().__init__()
        self.max_episode_steps = limit

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.steps >= self.max_episode_steps, info


class SetsItsLimit(Declares):
    def sample_tasks(self, count):
        return self.np_random.integers(3, 12, count)

    def set_task(self, limit):
        self.max_episode_length = limit


def wrapped(limit=7):
    return TimeLimit(Counter(), limit)


def steps_played(benchmark, task):
    slots, rng, playing = GymSlots(benchmark.spec), np.random.default_rng(0), np.ones(1, bool)
    slots.set_tasks([task])
    slots.reset(playing, rng)
    steps = 1
    while not slots.step(np.zeros((1, benchmark.spec.action_size)), playing, rng).truncated[0]:
        steps += 1
    return steps


@pytest.mark.parametrize(("horizon", "steps"), [(None, 7), (5, 5), (12, 12)])
@pytest.mark.parametrize(
    "env",
    [
        Declares,
        Enforces,
        wrapped,
        lambda: TimeLimit(wrapped(), 9),
        lambda: gymnasium.make("Pendulum-v1", max_episode_steps=7),
    ],
)
def test_a_limit_is_found_and_a_horizon_replaces_it(env, horizon, steps):
    benchmark = metarl.gymnasium_benchmark(env, horizon=horizon)
    require_reachable_horizon(benchmark)
    assert benchmark.spec.max_episode_length == steps
    assert steps_played(benchmark, benchmark.train.sample(1)[0]) == steps


def test_a_horizon_that_cannot_be_reached_is_refused():
    class Deck(Declares):
        def step(self, action):
            return *super().step(action)[:3], self.steps >= 7, {}

    with pytest.raises(metarl.InputError, match="after 7 steps, so a horizon of 8 can't"):
        require_reachable_horizon(metarl.gymnasium_benchmark(Deck, horizon=8))


@pytest.mark.parametrize(("horizon", "steps"), [(None, [3, 9, 20]), (10, [3, 9, 10])])
@pytest.mark.parametrize(
    ("env", "key"),
    [
        (Declares, "limit"),
        (Enforces, "limit"),
        (wrapped, "limit"),
        ("Pendulum-v1", "max_episode_steps"),
    ],
)
def test_each_listed_task_is_played_to_its_own_limit(env, key, horizon, steps):
    splits = {"train": [{key: 3}, {key: 9}], "test": [{key: 20}]}
    benchmark = metarl.gymnasium_benchmark(env, horizon=horizon, **splits)
    tasks = benchmark.train.sample(2) + benchmark.test.sample(1)
    assert sorted(steps_played(benchmark, task) for task in tasks) == steps
    assert benchmark.spec.max_episode_length == max(steps)


def test_each_drawn_task_is_played_to_its_own_limit():
    by_keywords = metarl.gymnasium_benchmark(
        Declares, train=lambda rng: {"limit": rng.integers(3, 99)}
    )
    for task in by_keywords.train.sample(5):
        assert task.id == f"limit={steps_played(by_keywords, task)}"
    by_set_task = metarl.gymnasium_benchmark(SetsItsLimit)
    for task in by_set_task.test.sample(5):
        assert steps_played(by_set_task, task) == task.params


def test_a_wrapper_tightens_a_registered_limit():
    tighter = functools.partial(TimeLimit, max_episode_steps=7)
    assert (
        metarl.gymnasium_benchmark("Pendulum-v1", wrappers=[tighter]).spec.max_episode_length == 7
    )
