"""The curricula over single tasks, against worked numbers."""

import copy
from collections import Counter

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import metarl
from metarl import InputError, TaskResult
from metarl.tasks.gaussian_mixture import Mixture, fitted
from metarl.testing import check_task_sampler
from tests import toys


def four():
    return metarl.ConstructEnvsSampler([toys.Counter] * 4, families=list("aabb"))


def plane(seed=0):
    return metarl.make_benchmark("navigation", seed=seed, goal_range=1.0).train


def result(task, rate=None, score=0.0, episodes=1, **signals):
    summary = task.family, task.id, rate, score, episodes
    return TaskResult(*summary, parameters=task.parameters, signals=signals)


def shares(sampler):
    return sampler.replay_weights(sampler.tasks)


def test_level_replay_by_hand():
    sampler = metarl.LevelReplaySampler(four(), temperature=0.5, staleness=0.25)
    assert shares(sampler) == pytest.approx([0.25] * 4)
    errors = [2.0, 5.0, 1.0]
    sampler.update([result(t, value_error=e) for t, e in zip(sampler.tasks, errors, strict=False)])
    sampler.draws, sampler.drawn_at[:3] = 10, [10, 7, 9]
    by_rank = np.array([1 / 4, 1, 1 / 9]) / (49 / 36)
    by_age = np.array([0, 3, 1]) / 4
    # Three of the four have been seen, so three draws in four are replays.
    expected = [*0.75 * (0.75 * by_rank + 0.25 * by_age), 0.25]
    assert shares(sampler) == pytest.approx(expected)
    families = Counter()
    for task, share in zip(sampler.tasks, expected, strict=True):
        families[task.family] += share
    assert sampler.replay_shares() == pytest.approx(families)

    drawn = sampler.sample(4000)
    assert [drawn.count(task) / 4000 for task in sampler.tasks] == pytest.approx(expected, abs=0.03)
    assert sampler.drawn_at[sampler.tasks.index(drawn[-1])] == sampler.draws == 4010


def test_tied_scores_take_their_last_rank():
    sampler = metarl.LevelReplaySampler(four(), staleness=0)
    sampler.update(
        [result(t, td_error=e) for t, e in zip(sampler.tasks, [0, 3, 0, 0], strict=True)]
    )
    assert shares(sampler) == pytest.approx(np.array([1, 4, 1, 1]) / 7)


@pytest.mark.parametrize(
    ("score", "signals", "expected"),
    [
        ("auto", {"value_error": 1, "td_error": 2}, [1, 1]),
        ("auto", {"td_error": 2}, [2, 2]),
        ("positive-advantage", {"value_error": 1, "positive_advantage": 3}, [3, 3]),
        ("auto", {}, [5, 4]),  # first against the epoch's mean, and then against its own last
    ],
)
def test_level_replays_scores(score, signals, expected):
    sampler = metarl.LevelReplaySampler(four(), score=score)
    one, other, *_ = sampler.tasks
    found = []
    for returns in ((10, 0), (6, 0)):
        sampler.update([result(one, score=returns[0], **signals), result(other, **signals)])
        found.append(sampler.scores[0])
    assert found == expected


def test_a_missing_signal_is_named():
    sampler = metarl.LevelReplaySampler(four(), score="value-error")
    with pytest.raises(InputError, match="no signal value_error, only td_error"):
        sampler.update([result(sampler.tasks[0], td_error=1)])
    with pytest.raises(InputError, match="reads_signals = True"):
        TaskResult("a", "0", None, 0, 1).signals["td_error"]


def test_learnability_by_hand():
    sampler = metarl.LearnabilitySampler(four(), top=2, even_share=0.2)
    rates = [1.0, 0.5, 0.0]
    sampler.update([result(t, r, episodes=4) for t, r in zip(sampler.tasks, rates, strict=False)])
    # With an imagined episode at the mean of 0.5, the rates are 0.9, 0.5, 0.1 and, unplayed, 0.5.
    assert sampler.learnability() == pytest.approx([0.09, 0.25, 0.09, 0.25])
    assert shares(sampler) == pytest.approx([0.05, 0.45, 0.05, 0.45])
    sampler.update([result(sampler.tasks[2], 1.0, episodes=2)])
    assert (sampler.successes[2], sampler.episodes[2]) == pytest.approx((2, 4.8))


def test_learnability_says_when_there_is_no_success_to_go_by(caplog):
    sampler = metarl.LearnabilitySampler(four())
    sampler.update([result(task) for task in sampler.tasks])
    assert 'info["success"]' in caplog.text and shares(sampler) == pytest.approx([0.25] * 4)


def test_a_mixtures_likelihood_is_scipys():
    covariances = np.array([[[1, 0.5], [0.5, 2]], [[0.3, 0], [0, 0.1]]])
    mixture = Mixture(np.array([0.25, 0.75]), np.array([[0, 0], [1, -1]]), covariances)
    points = np.random.default_rng(0).normal(size=(5, 2))
    parts = zip(*mixture, strict=True)
    joint = np.array([w * multivariate_normal(mean, cov).pdf(points) for w, mean, cov in parts])
    memberships, likelihood = mixture.memberships(points)
    assert memberships == pytest.approx(joint / joint.sum(0))
    assert likelihood == pytest.approx(np.log(joint.sum(0)).sum())
    assert mixture.aic(points) == pytest.approx(2 * 11 - 2 * likelihood)


def test_a_mixture_finds_two_clusters_and_takes_identical_points():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(0.2, 0.05, (300, 2)), rng.normal(0.8, 0.05, (100, 2))])
    weights, means, covariances = fitted(points, 2, rng)
    order = weights.argsort()
    assert weights[order] == pytest.approx([0.25, 0.75], abs=0.01)
    assert means[order].ravel() == pytest.approx([0.8, 0.8, 0.2, 0.2], abs=0.02)
    assert covariances[:, 0, 0] == pytest.approx(0.05**2 + 1e-3, abs=1e-3)
    assert fitted(np.ones((20, 2)), 5, rng).means == pytest.approx(np.ones((1, 2)))


def test_alp_is_the_change_from_the_nearest_task_of_an_earlier_epoch():
    sampler = metarl.ALPGMMSampler(plane())

    def play(*points):
        sampler.update([result(sampler.task_at({"x": x, "y": 0}), score=r) for x, r in points])

    play((-1, 10), (1, 20))
    play((-0.5, 7), (-0.4, 12), (0.2, 25))
    assert sampler.progress.tolist() == [3, 2, 5]
    assert sampler.log_columns() == {"Components": 0, "ALP": pytest.approx(10 / 3)}


def test_alp_gmm_draws_where_returns_change_and_stays_in_range():
    sampler = metarl.ALPGMMSampler(plane(), window=200)
    for epoch in range(2):
        tasks = sampler.sample(200)
        sampler.update([result(t, score=epoch * (t.parameters["x"] > 0.6)) for t in tasks])
    xs, ys = np.transpose([task.params for task in sampler.sample(500)])
    assert np.abs([xs, ys]).max() <= 1
    assert 0.7 < (xs > 0.5).mean() < 0.92  # 80%, and a quarter of the even 20%
    changing, still = sampler.replay_weights([sampler.task_at({"x": x, "y": 0}) for x in (0.8, -1)])
    assert changing > 5 * still > 0


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (metarl.LevelReplaySampler, {"pool": 50}),
        (metarl.LearnabilitySampler, {"pool": 50}),
        (metarl.ALPGMMSampler, {"window": 10}),
    ],
)
def test_they_pass_the_users_check_and_leave_evaluation_alone(kind, settings):
    check_task_sampler(lambda seed: kind(plane(seed), seed=seed, **settings))
    sampler = kind(plane(), **settings)
    sampler.update([result(task, 1.0) for task in sampler.sample(20)])
    assert sampler.evaluation_tasks(5, 3) == plane().evaluation_tasks(5, 3)


class Skewed(metarl.PoolCurriculum):
    def chances(self):
        return np.arange(len(self.tasks)) - 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: metarl.ALPGMMSampler(four()), "needs the ranges"),
        (lambda: metarl.LevelReplaySampler(four(), score="value"), "did you mean 'value-error'"),
        (lambda: metarl.LevelReplaySampler(four(), staleness=2), "at most 1"),
        (lambda: metarl.LearnabilitySampler(four(), pool=0), "at least 1"),
        (lambda: Skewed(four()).sample(1), "Skewed.chances must give 4 finite weights"),
        (lambda: metarl.Ranges(), "at least one"),
        (lambda: metarl.Ranges(g=(3, 2)), "range of g"),
        (lambda: metarl.Ranges(g=(0, np.inf)), "range of g"),
        (lambda: metarl.Ranges(g=2), "range of g"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("params", "names", "expected"),
    [
        ([1, 2.5], ("x", "y"), {"x": 1, "y": 2.5}),
        (np.array([1, 2]), (), {"params[0]": 1, "params[1]": 2}),
        (3, (), {"params": 3}),
        (
            {"goal": (1, 2), "g": np.float32(3), "c": "red"},
            (),
            {"goal[0]": 1, "goal[1]": 2, "g": 3},
        ),
        (np.zeros(100), (), {}),
        (object(), (), {}),
    ],
)
def test_a_tasks_parameters_are_its_numbers(params, names, expected):
    task = metarl.Task(family="f", id="0", make_env=dict, params=params, parameter_names=names)
    assert task.parameters == expected


def test_a_result_unpacks_as_five_and_keeps_the_rest_when_copied():
    original = TaskResult("f", "0", None, 2.0, 1, gain=3.0, signals={"td_error": 4.0})
    for each in (copy.deepcopy(original), original._replace(episodes=1)):
        assert (*each, each.gain, each.signals) == ("f", "0", None, 2, 1, 3, {"td_error": 4})
