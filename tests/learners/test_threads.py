import threading

import numpy as np
import pytest

from metarl import LocalSampler
from metarl.learners.threads import side_by_side, spare_threads
from tests.toys import smoke, toy_for
from tests.training.interrupting import plain


def test_work_runs_at_once_and_comes_back_in_order():
    both = threading.Barrier(2, timeout=60)
    with spare_threads(1):
        assert side_by_side([lambda: (both.wait(), "a")[1], lambda: (both.wait(), "b")[1]]) == [
            "a",
            "b",
        ]


def test_work_within_work_needs_no_further_thread():
    def pair():
        return side_by_side([lambda: 1, lambda: 2])

    with spare_threads(1):
        assert side_by_side([pair] * 3) == [[1, 2]] * 3


def test_an_error_on_a_spare_thread_reaches_the_caller():
    with spare_threads(1), pytest.raises(ZeroDivisionError):
        side_by_side([lambda: 1, lambda: 1 / 0])


@pytest.mark.parametrize("name", ["rl2", "ppo", "acktr"])
def test_their_number_changes_no_result(name):
    def trained(count):
        parts = {} if name == "acktr" else {"steps_at_once": 10}
        algorithm = smoke(name, toy_for(name), **parts)
        with spare_threads(count):
            for _ in range(2):
                algorithm.run_epoch(LocalSampler(shards=1), 0)
        return plain(algorithm.state_dict())

    np.testing.assert_equal(trained(3), trained(0))
