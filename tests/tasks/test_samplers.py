import dataclasses
import functools
import pickle
import random
from collections import Counter as Tally

import numpy as np
import pytest
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from metarl import (
    ConstructEnvsSampler,
    EnvPoolSampler,
    InputError,
    MetaWorldTaskSampler,
    SetTaskSampler,
    make_benchmark,
    metaworld_tasks,
)
from tests.toys import Counter, HiddenSide


@pytest.fixture(scope="module")
def ml10_tasks():
    return metaworld_tasks("ml10", seed=0)


def names(tasks):
    return [str(task) for task in tasks]


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 1, 7, 10, 23, 499, 500])
def test_metaworld_samples_are_distinct_and_even_over_families(ml10_tasks, count):
    sampler = MetaWorldTaskSampler(ml10_tasks, "train", seed=count)
    tasks = sampler.sample(count)
    tally = Tally(task.family for task in tasks)
    shares = [tally[family] for family in sampler.families]
    assert len(set(names(tasks))) == count
    assert len(shares) == 10 and max(shares) - min(shares) <= 1


def test_more_tasks_than_there_are_need_replacement(ml10_tasks):
    sampler = MetaWorldTaskSampler(ml10_tasks, "test")
    with pytest.raises(InputError, match="251 different tasks from 250"):
        sampler.sample(251)
    assert len(sampler.sample(600, with_replacement=True)) == 600


def test_a_metaworld_task_is_a_small_value(ml10_tasks):
    [task] = MetaWorldTaskSampler(ml10_tasks).sample(1)
    assert pickle.loads(pickle.dumps(task)) == task
    assert len(pickle.dumps(task)) < 1000


SAMPLERS = {
    "set_task": lambda seed: SetTaskSampler(HiddenSide, seed=seed),
    "construct": lambda seed: ConstructEnvsSampler([Counter] * 30, seed=seed),
    "pool": lambda seed: EnvPoolSampler([Counter()] * 30, seed=seed),
    "bandit": lambda seed: make_benchmark("bandit", seed=seed).train,
    "metaworld": lambda seed: make_benchmark("ml1:reach-v3", seed=seed).train,
}


@pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)
def test_a_sampler_depends_on_its_seed_and_state_alone(make):
    def draw(sampler):
        return [(task.id, task.params) for task in sampler.sample(20)]

    sampler, twin, other = make(1), make(1), make(2)
    np.random.seed(0)
    globals_before = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    first = draw(sampler)
    after = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    assert after == globals_before
    np.random.seed(1)
    held_out = names(twin.evaluation_tasks(5, seed=0))
    assert draw(twin) == first != draw(other)
    assert names(twin.evaluation_tasks(5, seed=0)) == held_out != names(twin.evaluation_tasks(5, 1))

    state, second = sampler.state_dict(), draw(sampler)
    sampler.load_state_dict(state)
    assert draw(sampler) == second != first


def test_a_pool_hands_out_copies_and_grows():
    envs = [Counter(length=3), Counter(length=4)]
    sampler = EnvPoolSampler(envs, families=["three", "four"])
    sampler.grow_pool(5)
    tasks = sampler.sample(5)
    assert sampler.n_tasks == len({task.id for task in tasks}) == 5
    assert sorted(task.make_env().length for task in tasks) == [3, 3, 3, 4, 4]
    assert all(task.make_env() not in envs for task in tasks)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ConstructEnvsSampler([]), "at least one task"),
        (lambda: ConstructEnvsSampler([Counter()]), "a function that builds"),
        (lambda: ConstructEnvsSampler([Counter], families=["a", "b"]), "2 family names for 1"),
        (lambda: ConstructEnvsSampler([Counter], families=["Average"]), "the log uses"),
        (lambda: SetTaskSampler(functools.partial(Counter)), "no sample_tasks method"),
        (lambda: EnvPoolSampler([ALL_V3_ENVIRONMENTS["reach-v3"]()]), "MetaWorldTaskSampler"),
        (lambda: make_benchmark("bandit", arm=3), "did you mean 'arms'"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ml1:push-v3", "ml10", "ml25", "ml45"])
def test_ml_benchmarks_hide_goals_and_never_test_on_a_training_one(name):
    benchmark = make_benchmark(name, seed=0)
    train, test = (
        {task.params for task in split.sample(split.n_tasks)}
        for split in (benchmark.train, benchmark.test)
    )
    assert train and test and not train & test
    assert all(goal.hidden for goal in train | test)
    assert dataclasses.astuple(benchmark.protocol) == (40, 10, 1, 3, False, False)


def test_mt_benchmarks_show_goals_and_have_one_split():
    benchmark = make_benchmark("MT10")
    assert benchmark.test is None
    assert not any(task.params.hidden for task in benchmark.train.sample(500))
    assert dataclasses.astuple(benchmark.protocol) == (50, 0, 1, 1, False, False)
