"""The expected figures are those of rliable 1.2.0, whose intervals come from other draws."""

import numpy as np
import pytest
from scipy import stats

from metarl.reporting import statistics

A = (
    np.array(
        [
            [8, 0, 1, 2, 1, 8],
            [9, 6, 0, 1, 3, 4],
            [6, 5, 2, 1, 7, 8],
            [0, 1, 4, 4, 9, 5],
            [4, 4, 7, 6, 1, 8],
        ]
    )
    / 10
)
B = np.array([[6, 8, 7, 2, 2, 5], [5, 6, 7, 2, 8, 0], [0, 8, 8, 2, 1, 2], [0, 8, 5, 5, 2, 4]]) / 10


@pytest.mark.parametrize(
    ("estimator", "value", "interval"),
    [
        (statistics.iqm_difference, -0.025, (-0.2042, 0.15)),
        (statistics.probability_of_improvement, 109 / 240, (0.3375, 0.5667)),
    ],
)
def test_differences_agree_with_rliable(estimator, value, interval):
    found = estimator(A, B)
    assert found.value == pytest.approx(value) and found.interval == pytest.approx(
        interval, abs=0.015
    )


def test_the_iqm_and_the_profile_agree_with_rliable():
    assert statistics.interquartile_mean(A) == pytest.approx(0.4)
    assert statistics.bootstrap_interval(A) == pytest.approx((0.275, 0.5375), abs=0.015)
    shares, *limits = 30 * statistics.profile(A, np.array([0, 0.25, 0.5, 0.8]))
    assert shares == pytest.approx([27, 19, 11, 2])
    np.testing.assert_allclose(limits, [[24, 14, 6, 0], [30, 23, 16, 5]], atol=1)


@pytest.mark.parametrize("seed", range(5))
def test_what_holds_of_any_scores(seed):
    rng = np.random.default_rng(seed)
    first, second = (rng.integers(6, size=(runs, 4)) / 5 for runs in rng.integers(2, 8, size=2))
    welch = stats.ttest_ind(first.mean(axis=1), second.mean(axis=1), equal_var=False)
    assert statistics.mean_difference(first, second).interval == pytest.approx(
        tuple(welch.confidence_interval())
    )
    better = statistics.probability_of_improvement
    assert better(first, second).value + better(second, first).value == pytest.approx(1)
    assert better(first, first).value == 0.5 and better(first + 2, second).value == 1
    for estimator in (better, statistics.iqm_difference):
        assert estimator(first[::-1], second[::-1]) == estimator(first, second)
        assert estimator(first[:1], second).interval is None
    # The area under a profile is the mean score.
    shares = statistics.profile(first, np.arange(5) / 5 + 0.1)[0]
    assert shares.mean() == pytest.approx(first.mean())
