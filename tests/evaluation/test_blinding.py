"""What a scored agent is handed."""

import dataclasses

import numpy as np
import pytest

from metarl import (
    Agent,
    Benchmark,
    ConstructEnvsSampler,
    EvaluationProtocol,
    InputError,
    LocalSampler,
    MetaEvaluator,
)
from metarl.evaluation.trained_agent import TrainedAgent
from tests.toys import Counter, counter_spec


class Telling(Counter):
    def step(self, action):
        *step, info = super().step(action)
        return *step, info | {"goal": np.array([0.5]), "distance": 1.0}


class Spy(Agent):
    def __init__(self, spec):
        super().__init__(spec)
        self.names, self.ids, self.infos = set(), set(), set()

    def initial_state(self, families):
        self.names |= set(families)
        return {}

    def act(self, memory, observations, rng):
        return np.zeros((len(observations), 1)), {}, memory

    def adapt(self, memory, batch):
        self.names |= set(batch.families)
        self.ids |= set(batch.task_ids)
        self.infos |= set(batch.env_infos)
        return memory


def benchmark(*held_out):
    tasks = ConstructEnvsSampler([Telling] * 4, families=list("aabb"))
    return Benchmark(
        name="toy",
        spec=dataclasses.replace(counter_spec(2), goal_size=1, info_keys=("distance", "success")),
        train=tasks,
        protocol=EvaluationProtocol(goals=2, adaptation_episodes=2),
        **dict.fromkeys(held_out, tasks),
    )


@pytest.mark.parametrize("held_out", ["test", "validation"])
@pytest.mark.parametrize("on_training_tasks", [False, True])
def test_an_agent_learns_nothing_of_which_task_it_is_scored_on(held_out, on_training_tasks):
    tasks = benchmark(held_out)
    spy = Spy(tasks.spec)
    evaluator = MetaEvaluator(tasks, split="train" if on_training_tasks else held_out)
    evaluator.n_episodes(spy)
    result = evaluator.evaluate(spy, LocalSampler(shards=2))
    loaded = TrainedAgent(spy, tasks)
    loaded.adapt(loaded.task("a"))
    loaded.reset("b")
    assert (spy.names, spy.ids, spy.infos) == ({""}, {""}, set())
    assert set(result.outcomes.families) == {"a", "b"}


def test_a_multi_task_benchmark_hides_only_the_goal():
    spy = Spy(benchmark().spec)
    MetaEvaluator(benchmark()).evaluate(spy, LocalSampler(shards=2))
    assert spy.names == {"a", "b"} and spy.infos == {"success", "info/success", "distance"}


def test_an_agent_that_must_be_told_its_family_is_refused_where_there_are_test_tasks():
    spy = Spy(benchmark().spec)
    spy.told_family = True
    with pytest.raises(InputError, match="told its family, which toy doesn't allow"):
        MetaEvaluator(benchmark("test")).evaluate(spy, LocalSampler())
    assert not spy.names
