import numpy as np
import pytest

from metarl.evaluation.intervals import of_average, student, wilson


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
