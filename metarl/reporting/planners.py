"""Saved models' scores under each planner, at each snapshot."""

from collections import defaultdict

from metarl.reporting.comparison import Comparison
from metarl.reporting.run import JSON_KEYS, protocol_text
from metarl.reporting.scores import Spread

Row = tuple[str, str, str, str]  # a split, a method, a planner and a protocol


def planner_scores(comparison: Comparison, benchmark: str) -> dict[Row, dict[int, Spread]]:
    """Over seeds, by the steps that the model had learned from."""
    key = JSON_KEYS[comparison.metrics[benchmark]]
    scores: dict[Row, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for method, runs in comparison.groups[benchmark].items():
        for saved in (each for run in runs for each in run.planned if each[key] is not None):
            facts = saved["protocol"]
            row = facts["split"], method, facts["planner"], protocol_text(facts)
            scores[row][int(facts["steps"])].append(saved[key])
    return {
        row: {steps: Spread.of(scores[row][steps]) for steps in sorted(scores[row])}
        for row in sorted(scores)
    }
