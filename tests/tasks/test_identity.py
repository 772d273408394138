"""Tasks are told apart by their whole content."""

import dataclasses
import functools
from collections import OrderedDict
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import metarl
from metarl.tasks.identity import fingerprint, label
from tests.commands import run_python
from tests.toys import Counter


class Opaque:
    def __init__(self, content):
        self.content = content


class Slotted:
    __slots__ = ("content",)

    def __init__(self, content):
        self.content = content


@dataclasses.dataclass
class Quiet:
    content: object = dataclasses.field(repr=False)


def in_a_long_array(number):
    array = np.zeros(5000)
    array[2500] = number
    return array


def in_a_cycle(number):
    holder = Opaque(number)
    holder.itself = holder
    return holder


HOLDERS = [
    float,
    in_a_long_array,
    in_a_cycle,
    Opaque,
    Slotted,
    Quiet,
    lambda x: np.array([x]),
    lambda x: torch.tensor([x], dtype=torch.float64, requires_grad=True),
    lambda x: {"arm": {"masses": [Opaque(x), "steel"]}},
    lambda x: [[x], [1, 2]],
    lambda x: {x, "a", "b"},
    lambda x: lambda: x,
    lambda x: functools.partial(Counter, length=x),
    lambda x: 2**62 + (x > 0.1),
]


@pytest.mark.parametrize("hold", HOLDERS)
def test_the_least_difference_counts_and_equal_content_is_equal(hold):
    one, same, other = hold(0.1), hold(0.1), hold(0.1 + 1e-15)
    assert fingerprint(one) == fingerprint(same) != fingerprint(other)
    assert label({"x": one}) == label({"x": same}) != label({"x": other})


@pytest.mark.parametrize(
    ("one", "same"),
    [
        (2, np.float32(2)),
        (0.0, -0.0),
        ([[1, 2]], np.array([[1.0, 2.0]])),
        ({"a": 1, "b": 2}, OrderedDict(b=2, a=1)),
    ],
)
def test_a_spelling_is_no_difference(one, same):
    assert label({"x": one}) == label({"x": same})


def test_what_prints_alike_differs():
    values = [1, "1", [1], [[1]], 0.1, np.float32(0.1), None, "None", Opaque(1), Slotted(1)]
    assert len({label({"x": value}) for value in values}) == len(values)


@pytest.mark.slow
def test_a_fingerprint_is_the_same_in_another_process(monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "123")
    code = "from tests.tasks.test_identity import *; print(*(fingerprint(h(0.1)) for h in HOLDERS))"
    there = run_python("-c", code, cwd=Path(__file__).parents[2])
    assert there.split() == [fingerprint(hold(0.1)) for hold in HOLDERS]


def test_splits_are_compared_by_content():
    def build(train, test):
        lists = {"train": [{"table": train}], "test": [{"table": test}]}
        return metarl.gymnasium_benchmark(lambda table: Counter(), **lists)

    apart = build(in_a_long_array(1), in_a_long_array(2))
    assert apart.train.sample(1)[0].id != apart.test.sample(1)[0].id
    with pytest.raises(metarl.InputError, match="is in both train and test"):
        build(Opaque(1), Opaque(1))


@pytest.mark.parametrize(
    "sampler",
    [
        lambda lengths: metarl.ConstructEnvsSampler([lambda n=n: Counter(n) for n in lengths]),
        lambda lengths: metarl.EnvPoolSampler([Counter(n) for n in lengths]),
    ],
)
def test_a_listed_environment_is_known_wherever_it_stands(sampler):
    one, other = (
        {fingerprint(task.make_env): task.make_env().length for task in sampler(lengths).sample(2)}
        for lengths in ([3, 4], [4, 5])
    )
    assert [one[name] for name in one.keys() & other.keys()] == [4]


@pytest.mark.slow
def test_a_pool_keeps_what_was_set_on_a_mujoco_environment():
    pool = [gymnasium.make("InvertedPendulum-v5") for _ in range(3)]
    pool[1].unwrapped.model.opt.gravity[2] = -2
    pool[2].unwrapped.model.body_mass[1] *= 3
    pool[2].unwrapped.frame_skip = 5

    def played(env):
        env.reset(seed=0)
        return [env.step(np.ones(1))[0].tolist() for _ in range(3)]

    tasks = metarl.EnvPoolSampler(pool, families=list("abc")).sample(3)
    copies = [played(task.make_env()) for task in sorted(tasks, key=lambda task: task.family)]
    assert copies == [played(env) for env in pool]
    assert copies[0] != copies[1] != copies[2]
