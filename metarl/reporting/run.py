"""What plots and tables know of a run, whichever tool made it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metarl.reporting.readers.logs import STEPS, TIME

LIGHT = "†"  # marks a figure that the full protocol didn't give
UNKNOWN = "unknown"  # the benchmark of a log that doesn't say
METRICS = {"success": "SuccessRate", "return": "AverageReturn"}
JSON_KEYS = {"success": "success_rate", "return": "average_return"}
# Where each split's figures are logged, in order of preference. The last is training rollouts.
_PREFIXES = {
    "train": ("MetaTrain/", "Evaluation/", ""),
    "validation": ("MetaValidation/",),
    "test": ("MetaTest/",),
}
_NOT_FAMILIES = ("Average", "Evaluation", "MetaTest", "MetaTrain", "MetaValidation")
_SIZES = ("goals", "adaptation_episodes", "adaptation_steps", "episodes")


class Result(NamedTuple):
    """A run's last word on one split."""

    average: float
    by_family: dict[str, float]
    protocol: str
    light: bool  # from the log, or under less than the run's own protocol


@dataclass(frozen=True, kw_only=True)
class Run:
    path: Path
    algorithm: str
    benchmark: str
    curves: dict[str, np.ndarray]
    log_protocol: str  # of the evaluations in its log
    rollout_protocol: str = "the last epoch's own rollouts"
    benchmark_details: str = ""  # what its short name leaves out
    label: str | None = None  # the user's name for its method
    seed: int | None = None
    reward_version: str | None = None
    total_steps: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    evaluations: dict[str, dict[str, Any]] = field(default_factory=dict)  # as JSON, by split
    planned: tuple[dict[str, Any], ...] = ()  # likewise, of each planner at each snapshot
    full_protocol: dict[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def is_ours(self) -> bool:
        """Whether it has a config.json of metarl's."""
        return bool(self.full_protocol)

    @property
    def steps(self) -> int:
        return int(self.curves[STEPS][-1])

    @property
    def minutes(self) -> float | None:
        return np.nanmax(self.curves[TIME]) / 60 if self.has(TIME) else None

    def has(self, column: str) -> bool:
        return column in self.curves and bool(np.isfinite(self.curves[column]).any())

    def has_score(self, metric: str) -> bool:
        return any(self.result(split, metric) for split in _PREFIXES)

    def light(self, split: str) -> bool:
        """Whether its saved evaluation falls short of the run's own protocol."""
        used = self.evaluations[split]["protocol"]
        return any(used.get(name, 1) < self.full_protocol.get(name, 0) for name in _SIZES)

    def prefix(self, split: str, metric: str) -> str | None:
        """Of the columns that say most about the split."""
        logged = (p for p in _PREFIXES[split] if self.has(f"{p}Average/{METRICS[metric]}"))
        return next(logged, None)

    def result(self, split: str, metric: str) -> Result | None:
        """The saved evaluation, or else the last that the log has."""
        if (saved := self.evaluations.get(split)) is not None:
            key = JSON_KEYS[metric]
            scores = {name: own[key] for name, own in saved["per_task"].items()}
            by_family = {name: score for name, score in scores.items() if score is not None}
            protocol, light = protocol_text(saved["protocol"]), self.light(split)
            return None if saved[key] is None else Result(saved[key], by_family, protocol, light)
        if (prefix := self.prefix(split, metric)) is None:
            return None
        suffix = f"/{METRICS[metric]}"
        row = np.isfinite(self.curves[f"{prefix}Average{suffix}"]).nonzero()[0][-1]
        last = {  # a family that the row's epoch didn't draw keeps the score that it had
            name.removeprefix(prefix).removesuffix(suffix): float(known[-1])
            for name, values in self.curves.items()
            if name.startswith(prefix) and name.endswith(suffix)
            if len(known := values[: row + 1][np.isfinite(values[: row + 1])])
        }
        by_family = {n: score for n, score in last.items() if n.split("/")[0] not in _NOT_FAMILIES}
        protocol = self.log_protocol if prefix else self.rollout_protocol
        return Result(last["Average"], by_family, protocol, light=True)


def goals_text(goals: int) -> str:
    return f"{goals} goal{'s' * (goals != 1)} a family"


def protocol_text(protocol: dict[str, Any]) -> str:
    goals, episodes = goals_text(protocol["goals"]), protocol["episodes"]
    if protocol["whole_trial"]:
        return f"{goals}, whole trials of {episodes} episodes"
    rounds = protocol.get("adaptation_steps", 1)
    adapting = f"{rounds} rounds of " * (rounds != 1) + str(protocol["adaptation_episodes"])
    sampled = " with sampled actions" * protocol.get("sampled_actions", False)
    return f"{goals}, {adapting} adaptation and {episodes} scored episodes{sampled}"
