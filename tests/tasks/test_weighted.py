import dataclasses
from collections import Counter

import numpy as np
import pytest

import metarl
from metarl import InputError, TaskResult
from metarl.testing import check_task_sampler
from tests import toys


def source(seed=0):
    return metarl.ConstructEnvsSampler([toys.Counter] * 12, families=list("abc") * 4, seed=seed)


def families(sampler, count):
    return Counter(task.family for task in sampler.sample(count))


@pytest.mark.slow
def test_each_family_gets_its_share_to_within_one_task_and_without_bias():
    rng = np.random.default_rng(0)
    for seed in range(20):
        weights, count = rng.integers(0, 5, 3) + np.eye(3)[0], int(rng.integers(1, 30))
        sampler = metarl.WeightedTaskSampler(
            source(), dict(zip("abc", weights, strict=True)), seed=seed
        )
        draws = np.array(
            [[c[f] for f in "abc"] for c in (families(sampler, count) for _ in range(100))]
        )
        expected = count * weights / weights.sum()
        assert (abs(draws - expected) < 1).all()
        assert draws.mean(axis=0) == pytest.approx(expected, abs=0.2)


def test_weights_leave_evaluation_even():
    sampler = metarl.WeightedTaskSampler(source(), {"A": 0, "b": 9})
    assert sampler.shares == {"a": 0, "b": 0.9, "c": 0.1}
    assert sampler.evaluation_tasks(2, seed=5) == source().evaluation_tasks(2, seed=5)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"aa": 1}, "did you mean 'a'"),
        ({"a": -1}, "0 or more"),
        (dict.fromkeys("abc", 0), "above 0"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(InputError, match=message):
        metarl.WeightedTaskSampler(source(), weights)


def test_learning_progress_by_hand():
    sampler = metarl.LearningProgressSampler(source())
    assert list(sampler.shares.values()) == pytest.approx([1 / 3] * 3)
    for returns in ([0, 100, 50], [30, 100, 40]):
        sampler.update(
            [TaskResult(f, "0", None, r, 1) for f, r in zip("abc", returns, strict=True)]
        )
    # The two means part by 0.15 of each change: 4.5, 0 and 1.5.
    assert list(sampler.shares.values()) == pytest.approx([0.1 + 0.7 * 0.75, 0.1, 0.1 + 0.7 * 0.25])


def test_unsolved_by_hand_with_an_unplayed_family_as_needy_as_the_neediest():
    sampler = metarl.UnsolvedSampler(source(), even_share=0.6)
    sampler.update([TaskResult("a", "0", 1.0, 0, 1), TaskResult("b", "0", 0.5, 0, 1)])
    assert list(sampler.shares.values()) == pytest.approx([0.2, 0.4, 0.4])


@pytest.mark.parametrize("kind", [metarl.LearningProgressSampler, metarl.UnsolvedSampler])
def test_curricula_pass_the_users_check(kind):
    check_task_sampler(lambda seed: kind(source(seed), seed=seed))
    with pytest.raises(InputError, match="only env"):
        kind(metarl.ConstructEnvsSampler([toys.Counter]))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rl2", "maml", "pearl", "ppo", "sac"])
def test_feedback_steers_every_algorithm_and_survives_a_resume(name, tmp_path, read_progress):
    def build():
        benchmark = toys.families_of(
            4, easy=lambda: toys.Counter(succeeds_at=[1]), hard=lambda: toys.Counter()
        )
        steered = metarl.UnsolvedSampler(benchmark.train, even_share=0.4)
        sizes = {"slots_per_family": 5} if name in ("ppo", "sac") else {"trials": 10}
        return toys.smoke(name, dataclasses.replace(benchmark, train=steered), **sizes)

    def train(run, **limits):
        config = metarl.TrainConfig(steps=1300, threads=1, evaluation_goals=0, **limits)
        trainer = metarl.Trainer(metarl.ExperimentContext(tmp_path / run))
        trainer.train(build(), metarl.LocalSampler(shards=1), config)

    train("whole")
    train("broken", minutes=1e-9)
    trainer = metarl.Trainer()
    trainer.restore(tmp_path / "broken", trust_code=True)
    trainer.resume()
    rows = read_progress(tmp_path / "whole")
    assert rows == read_progress(tmp_path / "broken")
    assert int(rows[-1]["hard/NumEpisodes"]) == 4 * int(rows[-1]["easy/NumEpisodes"])


def test_results_are_by_task():
    benchmark = toys.families_of(
        3, a=lambda: toys.Constant(succeeds_at=[2]), b=lambda: toys.Constant(2)
    )
    [result] = toys.train(toys.smoke("rl2", benchmark), 1)
    assert sorted(result.outcomes.by_task()) == [("a", "0", 1.0, 3.0, 4), ("b", "1", 0.0, 2.0, 4)]
