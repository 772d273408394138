"""The tables of what Scout gains on new goals, and of what it needs for that."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.results import cells
from benchmarks.results.cells import Row
from benchmarks.tables import Table
from metarl.evaluation.intervals import student

# A line's split, and which of its families in alphabetical order.
_FAMILIES = {
    "validation": ("validation", slice(None)),
    "its tuned half": ("validation", slice(0, None, 2)),
    "its other half": ("validation", slice(1, None, 2)),
    "test": ("test", slice(None)),
}
_ABLATIONS = {
    "evaluation-validation": "nothing",
    "check-no-carrying": "the trail stays where it was",
    "check-no-views": "every attempt has the plain view",
    "check-retries": "it remembers nothing, and only tries views",
    "check-misled": "it adapts on another family",
    "check-without-rewards": "rewards are 0",
}


def scores(rows: Sequence[Row]) -> Table:
    [row], lines = rows, []
    for title, (split, families) in _FAMILIES.items():
        seeds = [_stages(each, families) for each in row.evaluations(f"evaluation-{split}")]
        official, replay, before, after = np.array(seeds).T
        same_goal = f"{official.mean():.1f}", _over_seeds(official - replay)
        new_goals = f"{before.mean():.1f}", f"{after.mean():.1f}", _over_seeds(after - before)
        lines.append([title, *same_goal, *new_goals])
    headers = ["Families", "Official score", "Lead over replay"]
    return Table([*headers, "New goals, before", "After", "Gain"], lines)


def ablations(rows: Sequence[Row]) -> Table:
    [row], lines = rows, []
    for name, title in _ABLATIONS.items():
        moved = row.results[0].evaluation(name)["new_goal"]
        rates = (
            f"{100 * each['success_rate']:.1f}" for each in (moved["before_adaptation"], moved)
        )
        lines.append([title, *rates, cells.points(moved["gain"])])
    return Table(["What is changed", "New goals, before", "After", "Gain"], lines)


def _stages(evaluation: Mapping[str, Any], families: slice) -> list[float]:
    """Some families' success in %: official, under replay, and on new goals before and after."""
    moved, names = evaluation["new_goal"], sorted(evaluation["per_task"])[families]
    return [
        100 * statistics.mean(stage["per_task"][name]["success_rate"] for name in names)
        for stage in (evaluation, evaluation["replay_control"], moved["before_adaptation"], moved)
    ]


def _over_seeds(differences: np.ndarray) -> str:
    low, high = student(differences)
    each = ", ".join(f"{value:+z.0f}" for value in differences)
    return f"**{differences.mean():+z.1f}** [{low:+z.0f}, {high:+z.0f}] ({each})"
