"""A benchmark of two tasks is scored on as many of one as of the other."""

from collections import Counter

import pytest

from metarl import make_benchmark


@pytest.mark.parametrize(
    ("name", "options"),
    [("cheetah-dir", {}), ("ant-dir", {"forward_backward": True}), ("t-maze", {})],
)
def test_half_of_the_tasks_go_each_way(name, options):
    for split in make_benchmark(name, **options).splits.values():
        for seed, goals in enumerate((40, 2, 5)):
            tasks = split.evaluation_tasks(goals, seed)
            counts = Counter((task.id, str(task.params)) for task in tasks)
            assert sorted(counts.values()) == [goals // 2, goals - goals // 2]
