"""Every listed task is scored, however few another split or family has."""

import dataclasses
import functools

import pytest

import metarl
from metarl.evaluation.trained_agent import TrainedAgent
from tests.toys import Constant, Target, counter_spec, smoke


def scored(benchmark, **options):
    agent = smoke("rl2", benchmark).agent
    return metarl.MetaEvaluator(benchmark, **options).evaluate(agent, metarl.LocalSampler(shards=1))


@pytest.mark.parametrize("curriculum", [False, True])
def test_unequal_families_are_scored_whole_and_count_the_same(curriculum):
    makers = [functools.partial(Constant, steps) for steps in (1, 2, 3, 4, 5)]
    tasks = metarl.ConstructEnvsSampler(makers, families=list("abbbb"))
    if curriculum:
        tasks = metarl.WeightedTaskSampler(tasks, {"a": 3})
    result = scored(metarl.Benchmark(name="listed", spec=counter_spec(5), train=tasks))
    assert sorted(result.scored.returns[:, 0]) == [1, 2, 3, 4, 5]
    assert result.to_dict()["average_return"] == (1 + 3.5) / 2


def test_no_splits_length_caps_anothers():
    tasks = [{"target": place / 10} for place in range(9)]
    splits = {"train": tasks[:2], "validation": tasks[2:3], "test": tasks[3:]}
    benchmark = metarl.gymnasium_benchmark(Target, horizon=2, **splits)
    changed = dataclasses.replace(benchmark.protocol, episodes=1)
    for split, own in splits.items():
        for protocol in (None, changed):
            result = scored(benchmark, split=split, protocol=protocol)
            assert len(set(result.scored.task_ids)) == result.protocol.goals == len(own)


def test_a_trained_agent_finds_a_task_in_a_shorter_split():
    train = metarl.ConstructEnvsSampler([Constant], families=["a"])
    test = metarl.ConstructEnvsSampler([Constant] * 3, families=["b"] * 3)
    benchmark = metarl.Benchmark(name="listed", spec=counter_spec(2), train=train, test=test)
    assert TrainedAgent(smoke("rl2", benchmark).agent, benchmark).task("a") == train.sample(1)[0]
