import numpy as np
import pytest

from metarl.evaluation.intervals import of_average, of_gain, student, wilson


def test_worked_numbers():
    assert wilson(np.arange(10) < 8) == pytest.approx((0.4902, 0.9433), abs=1e-4)
    assert wilson(np.zeros(40)) == pytest.approx((0, 0.0876), abs=1e-4)
    assert student(np.array([1.0, 2, 3])) == pytest.approx((2 - 2.4841, 2 + 2.4841), abs=1e-4)
    # Two families alike: the margin shrinks by the square root of 2.
    pair = of_average([np.array([1.0, 2, 3]), np.array([11.0, 12, 13])], student)
    assert pair == pytest.approx([7 - 1.7565, 7 + 1.7565], abs=1e-4)
    assert of_average([np.ones(1)], student) is None


@pytest.mark.parametrize("rates", [[0.5], [0.05], [0.1, 0.4, 0.6, 0.9, 0.97]])
def test_an_interval_covers_the_true_rate(rates):
    rng = np.random.default_rng(0)
    drawn = [of_average([rng.random(40) < rate for rate in rates], wilson) for _ in range(1000)]
    assert 0.93 < np.mean([low <= np.mean(rates) <= high for low, high in drawn]) < 0.99


def test_a_gains_interval_against_worked_numbers():
    assert of_gain([np.array([1.0, 2, 3])], in_success=False) == pytest.approx(
        student(np.array([1.0, 2, 3]))
    )
    # A variance of 1/6, and 4 degrees of freedom.
    pair = of_gain([np.array([1.0, 2, 3]), np.array([11.0, 12, 13])], in_success=False)
    assert pair == pytest.approx([7 - 1.1335, 7 + 1.1335], abs=1e-4)
    assert of_gain([np.zeros(40)], in_success=True) == pytest.approx([-0.0482, 0.0482], abs=1e-4)
    assert of_gain([np.zeros(40)], in_success=False) == [0, 0]
    assert of_gain([np.ones(1)], in_success=True) is None


@pytest.mark.slow
@pytest.mark.parametrize(("families", "goals"), [(1, 40), (5, 40), (30, 4)])
def test_a_gains_interval_covers_the_true_gain(families, goals):
    rng = np.random.default_rng(0)
    rises, falls = rng.uniform(0.1, 0.4, (families, 1)), 0.05
    draws = rng.random((1000, families, goals))
    drawn = [of_gain([*(x < rises) - 1.0 * (x > 1 - falls)], in_success=True) for x in draws]
    assert 0.93 < np.mean([low <= rises.mean() - falls <= high for low, high in drawn]) < 0.98
