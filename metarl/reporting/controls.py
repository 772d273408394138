"""The controls of saved evaluations, beside the official protocol and pooled over seeds."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from metarl.reporting.run import JSON_KEYS, Run
from metarl.reporting.statistics import MeanStd

# Where a saved evaluation has each figure, by the name of its column in a CSV file.
FIGURES = {
    "official": (),
    "official_before": ("before_adaptation",),
    "official_gain": ("gain",),
    "replay_control": ("replay_control",),
    "replay_control_gain": ("replay_control", "gain"),
    "agent_lead": ("replay_control", "agent_lead"),
    "new_goal": ("new_goal",),
    "new_goal_before": ("new_goal", "before_adaptation"),
    "new_goal_gain": ("new_goal", "gain"),
}
# For each way of scoring: its unadapted score, its score, and the gain from one to the other.
TESTS = {
    "official": ("official_before", "official", "official_gain"),
    "replay": ("official_before", "replay_control", "replay_control_gain"),
    "new goal": ("new_goal_before", "new_goal", "new_goal_gain"),
}
CONTROLS = ("replay_control", "new_goal")


class Pooled(NamedTuple):
    """A figure over the seeds that have it."""

    seeds: list[float]
    interval: Sequence[float] | None  # 95% over goals, if there is only one seed

    @property
    def score(self) -> MeanStd:
        return MeanStd.of(self.seeds)


def with_controls(runs: Sequence[Run], split: str) -> list[Run]:
    """The runs whose saved evaluation has a control. Only theirs is a fair official score."""
    return [run for run in runs if any(map(run.evaluations.get(split, {}).get, CONTROLS))]


def pooled(
    runs: Sequence[Run], split: str, metric: str, family: str | None = None
) -> dict[str, Pooled]:
    """Those of `FIGURES` that a method's runs have, on a whole split or on one family."""
    key, found = JSON_KEYS[metric], {}
    saved = [run.evaluations[split] for run in with_controls(runs, split)]
    for name, place in FIGURES.items():
        place = (*place, "per_task", family) if family else place
        seeds = [own for each in saved if (own := figures_at(each, place)).get(key) is not None]
        if seeds:
            interval = seeds[0].get(f"{metric}_interval") if len(seeds) == 1 else None
            found[name] = Pooled([own[key] for own in seeds], interval)
    return found


def figures_at(saved: dict[str, Any], place: Sequence[str]) -> dict[str, Any]:
    return functools.reduce(lambda part, key: part.get(key) or {}, place, saved)
