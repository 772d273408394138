"""An environment's own draws of tasks follow the run's seed, and held-out tasks stay so."""

import random

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict

import metarl
from metarl.tasks.soundness import require_sound
from tests.toys import Target

SHARED = np.random.default_rng(3)
SPACE = Box(-1, 1, ())


def drawing(draw, start=lambda: None, **members):
    """An environment that keeps what `start` gives as `own`, and draws each task by `draw`."""

    def __init__(self):
        Target.__init__(self)
        self.own = start()

    def sample_tasks(self, count):
        return [float(draw(self)) for _ in range(count)]

    return type("Mine", (Target,), {"__init__": __init__, "sample_tasks": sample_tasks, **members})


def listing(sample_tasks):
    return type("Mine", (Target,), {"sample_tasks": lambda self, count: sample_tasks(count)})


def seeding_numpy(count):
    np.random.seed(7)
    return np.random.uniform(-1, 1, count)


def targets(sampler, count=6):
    return [float(task.params) for task in sampler.sample(count)]


ENDLESS = {
    "generator": drawing(lambda env: env.own.random(), lambda: np.random.default_rng(7)),
    "legacy": drawing(lambda env: env.own.rand(), lambda: np.random.RandomState(7)),
    "python": drawing(lambda env: env.own[0].random(), lambda: [random.Random(7)]),
    "torch": drawing(
        lambda env: torch.rand(1, generator=env.own), lambda: torch.Generator().manual_seed(7)
    ),
    "global torch": drawing(lambda env: torch.rand(1)),
    "seeded on building": drawing(lambda env: np.random.rand(), lambda: np.random.seed(7)),
    "module's": drawing(lambda env: SHARED.random()),
    "unseeded": drawing(lambda env: np.random.default_rng().random()),
    "space": drawing(lambda env: env.own.sample(), lambda: Box(-1, 1, ())),
    "seeded space": drawing(
        lambda env: env.own.sample()["x"], lambda: Dict(x=Box(0, 1, ()), seed=7)
    ),
    "class's space": drawing(lambda env: env.space.sample(), space=Box(-1, 1, ())),
    "passing space": drawing(lambda env: Box(-1, 1, ()).sample()),
}
FIXED = {
    "seeds each draw": listing(seeding_numpy),
    "grid": listing(lambda count: np.linspace(-1, 1, count)),
    "short list": listing(lambda count: random.Random(7).sample(range(30), count)),
}


@pytest.mark.parametrize("name", [*ENDLESS, *FIXED])
def test_epochs_and_splits_get_other_tasks_and_a_seed_repeats_them(name):
    env = (ENDLESS | FIXED)[name]
    benchmark, twin = (metarl.gymnasium_benchmark(env, seed=1) for _ in range(2))
    first = targets(benchmark.train)
    state, second = benchmark.train.state_dict(), targets(benchmark.train)
    assert targets(twin.train) == first != second
    assert not {*first, *second} & {*targets(benchmark.test), *targets(benchmark.validation)}
    twin.train.load_state_dict(state)
    assert targets(twin.train) == second
    assert (benchmark.train.n_tasks is None) == (name in ENDLESS)


def test_a_fixed_list_is_parted_alike_under_every_seed():
    env = FIXED["short list"]
    one = metarl.gymnasium_benchmark(env, seed=1)
    parts = [set(targets(split, split.n_tasks)) for split in one.splits.values()]
    assert [len(part) for part in parts] == [21, 3, 6] and set().union(*parts) == set(range(30))
    train, test = (metarl.SetTaskSampler(env, seed=seed) for seed in (5, 6))
    by_hand = metarl.Benchmark(name="mine", spec=one.spec, train=train, test=test)
    assert set(targets(by_hand.test)) == parts[2]
    assert set(targets(by_hand.train, 24)) == parts[0] | parts[1]


def test_a_generator_that_follows_the_seed_is_left_alone():
    env = drawing(
        lambda env: env.own.random(), lambda: np.random.default_rng(np.random.randint(99))
    )
    sampler = metarl.SetTaskSampler(env)
    seed = metarl.seeding.draw_seed(metarl.SetTaskSampler(env).rng)
    own = np.random.default_rng(np.random.RandomState(seed % 2**32).randint(99))
    assert targets(sampler) == own.random(6).tolist()


@pytest.mark.parametrize(
    "draw", [lambda rng: SPACE.sample(), lambda rng: np.random.rand(), lambda rng: SHARED.random()]
)
def test_a_function_of_keywords_follows_the_seed_whatever_it_draws_from(draw):
    def split(rng):
        return {"target": draw(rng)}

    one, twin = (metarl.gymnasium_benchmark(Target, train=split, test=split) for _ in range(2))
    first, second, test = (each.sample(3) for each in (one.train, one.train, one.test))
    assert [task.id for task in twin.train.sample(3)] == [task.id for task in first]
    assert len({task.id for task in (*first, *second, *test)}) == 9


def test_a_draw_that_never_changes_is_refused_and_a_small_set_is_named(caplog):
    def built(split):
        return metarl.gymnasium_benchmark(Target, train=split, test=split)

    with pytest.raises(metarl.InputError, match="same tasks to every epoch and to its validation"):
        require_sound(built(lambda rng: {"target": np.random.default_rng(7).random()}))
    require_sound(built(lambda rng: {"target": rng.random()}))
    require_sound(built(lambda rng: {"target": rng.choice([-1, 1])}))
    assert not caplog.messages
    require_sound(built(lambda rng: {"target": rng.integers(3)}))
    assert "train and test tasks overlap: at least 3 of 3" in caplog.text


class Plain:
    """An environment of the retired gym's, whose reward is its task."""

    observation_space = action_space = Box(-1, 1, (1,))
    _max_episode_steps = 4
    goal = 0.0

    def reset(self):
        return np.zeros(1)

    def step(self, action):
        return np.zeros(1), self.goal, False, {}


class Oyster(Plain):
    def __init__(self):
        self.tasks = self.sample_tasks(50)

    def sample_tasks(self, count):
        return [{"goal": goal} for goal in np.random.uniform(-1, 1, count)]

    def get_all_task_idx(self):
        return range(len(self.tasks))

    def reset_task(self, index):
        self.goal = self.tasks[index]["goal"]


class Maml(Plain):
    sample_tasks = Oyster.sample_tasks

    def reset_task(self, task):
        self.goal = task["goal"]


class VariBad(Plain):
    def get_task(self):
        return self.goal

    def reset_task(self, task):
        self.goal = random.uniform(-1, 1) if task is None else task


class DrawsAlways(VariBad):
    def reset_task(self, task=None):
        assert task is None
        super().reset_task(None)


@pytest.mark.parametrize("env", [Oyster, Maml, VariBad, DrawsAlways])
def test_reset_task_gives_each_task_its_own_goal_in_any_slot(env):
    def reward(task):
        made = task.make_env()
        made.get_wrapper_attr("set_task")(task.params)
        made.reset()
        return made.step(np.zeros(1))[1]

    benchmark = metarl.gymnasium_benchmark(env)
    tasks = benchmark.train.sample(20) + benchmark.test.sample(10)
    rewards = [reward(task) for task in tasks]
    assert len(set(rewards)) == 30 and rewards == [reward(task) for task in tasks]
    assert benchmark.spec.max_episode_length == 4
