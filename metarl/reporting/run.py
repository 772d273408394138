"""What plots and tables know of a run, whichever tool made it."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metarl.reporting.aids import ActiveAids
from metarl.tasks.protocol import SPLITS, log_prefix

STEPS = "TotalEnvSteps"
TIME = "Time/Total"
LIGHT, OVERLAP, CUT = "†‡§"
MARKS = {  # of a figure that isn't what it seems
    LIGHT: "not the full protocol",
    OVERLAP: "not wholly held out",
    CUT: "cut by a guessed time limit",
}
UNKNOWN = "unknown"  # the benchmark of a log that doesn't say
METRICS = {"success": "SuccessRate", "return": "AverageReturn"}
JSON_KEYS = {"success": "success_rate", "return": "average_return"}
# Where the training split's figures are logged, in order of preference. The last is rollouts.
_TRAIN_PREFIXES = ("MetaTrain/", "Evaluation/", "")
_NOT_FAMILIES = ("Average/", "Evaluation/", "TaskSampler/")
PROTOCOL_SIZES = ("goals", "adaptation_episodes", "adaptation_steps", "episodes")
_LEAST_SHARE = 0.9  # of the longest run's steps; seeds differ a little, as their episodes do


class Result(NamedTuple):
    """A run's final score on one split."""

    average: float
    by_family: dict[str, float]
    protocol: str
    light: bool  # whether it is from the log or a reduced protocol
    steps: int = 0  # of training, before it
    overlap: str = ""  # the scored families or tasks that the run or an ancestor trained on
    cut: int = 0  # scored episodes that a guessed time limit cut short

    @property
    def marks(self) -> str:
        return LIGHT * self.light + OVERLAP * bool(self.overlap) + CUT * bool(self.cut)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One seed of a method: its log, its settings and its saved evaluations."""

    path: Path
    algorithm: str
    benchmark: str
    curves: dict[str, np.ndarray]
    log_protocol: str  # describes the evaluations in the log
    rollout_protocol: str = "the last epoch's own rollouts"
    benchmark_details: str = ""  # what the benchmark's short name leaves out
    label: str | None = None  # the user's name for its method
    home: tuple[str, ...] = ()  # of another tool's run: the folders above the one that names it
    argument: int = 0  # the place of the command's argument that named it
    seed: int | None = None
    reward_version: str | None = None
    total_steps: int | None = None
    aids: ActiveAids = None
    settings: dict[str, Any] = field(default_factory=dict)  # all but the aids
    evaluations: dict[str, dict[str, Any]] = field(default_factory=dict)  # as JSON, by split
    planned: tuple[dict[str, Any], ...] = ()  # evaluations of each planner at each snapshot
    full_protocol: dict[str, Any] = field(default_factory=dict)
    task_facts: dict[str, Any] = field(default_factory=dict)  # that its config records
    overlaps: dict[str, str] = field(default_factory=dict)  # as its config records them, by split
    notes: tuple[str, ...] = ()

    @property
    def is_ours(self) -> bool:
        """Whether the run has a config.json of metarl's."""
        return bool(self.full_protocol)

    @property
    def steps(self) -> int:
        return int(self.curves[STEPS][-1])

    @property
    def minutes(self) -> float | None:
        return np.nanmax(self.curves[TIME]) / 60 if self.has(TIME) else None

    @functools.cached_property
    def splits(self) -> list[str]:
        """The usual splits, and then any others that it has logged or saved."""
        logged = (re.match(r"Meta([A-Z][a-z0-9_-]*)/Average/", column) for column in self.curves)
        own = {*(each[1].lower() for each in logged if each), *self.evaluations}
        return [*SPLITS, *sorted(own.difference(SPLITS))]

    def is_family(self, name: str) -> bool:
        """Whether the start of a column's name is a family's, and not that of a group."""
        return not f"{name}/".startswith((*_NOT_FAMILIES, *map(log_prefix, self.splits)))

    def has(self, column: str) -> bool:
        return column in self.curves and bool(np.isfinite(self.curves[column]).any())

    def has_score(self, metric: str) -> bool:
        return any(self.result(split, metric) for split in self.splits)

    def is_reduced(self, protocol: dict[str, Any]) -> bool:
        """Whether a saved evaluation's protocol is less than the full one."""
        full = self.full_protocol
        full = full | {"goals": protocol.get("all_goals", full["goals"])}
        return any(protocol[name] < full[name] for name in PROTOCOL_SIZES)

    def prefix(self, split: str, metric: str) -> str | None:
        """The prefix of the log's best columns for the split: an evaluation's, if there is one."""
        prefixes = _TRAIN_PREFIXES if split == "train" else (log_prefix(split),)
        logged = (p for p in prefixes if self.has(f"{p}Average/{METRICS[metric]}"))
        return next(logged, None)

    def result(self, split: str, metric: str) -> Result | None:
        """The split's score in the saved evaluation, or else its last score in the log."""
        if (saved := self.evaluations.get(split)) is not None:
            return self.saved_result(saved, split, metric)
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
        by_family = {name: score for name, score in last.items() if self.is_family(name)}
        protocol = self.log_protocol if prefix else self.rollout_protocol
        steps, overlap = int(self.curves[STEPS][row]), self.overlaps.get(split, "")
        return Result(last["Average"], by_family, protocol, True, steps, overlap)

    def saved_result(self, saved: dict[str, Any], split: str, metric: str) -> Result | None:
        key, used = JSON_KEYS[metric], saved["protocol"]
        if saved[key] is None:
            return None
        return Result(
            saved[key],
            {name: own[key] for name, own in saved["per_task"].items() if own[key] is not None},
            protocol_text(used),
            self.is_reduced(used),
            int(used["steps"]),
            overlap_text(saved["overlap"]) if "overlap" in saved else self.overlaps.get(split, ""),
            saved.get("cut_by_guessed_horizon") or 0,
        )

    def facts_of_tasks(self) -> dict[Any, Any]:
        """What is known of the tasks beyond the benchmark's name, such as each split's families."""
        facts: dict[Any, Any] = dict(self.task_facts)
        if self.reward_version:
            facts["rewards"] = self.reward_version
        for split in self.splits:
            metric = "return" if self.result(split, "return") else "success"
            saved, result = self.evaluations.get(split), self.result(split, metric)
            # A short run's rollouts may not have drawn every family.
            whole = saved or self.prefix(split, metric) or not self.is_ours
            if result and result.by_family and whole:
                facts[split, "families"] = set(result.by_family)
            if saved and (horizon := saved["protocol"].get("horizon")):
                facts[split, "horizon"] = horizon
        return facts


def differ_in_length(runs: Sequence[Run] | Sequence[Result]) -> bool:
    """Whether the steps differ by more than those of one method's seeds would."""
    return min(run.steps for run in runs) < _LEAST_SHARE * max(run.steps for run in runs)


def steps_text(*counts: int) -> str:
    """A number of steps in brief, or the range of several: "400k to 1M"."""

    def short(steps: int) -> str:
        rounded = float(f"{steps:.3g}")
        unit, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
        return f"{rounded / unit:g}{suffix}"

    return " to ".join(dict.fromkeys(map(short, (min(counts), max(counts)))))


def overlap_text(overlap: dict[str, Any] | None) -> str:
    if not overlap:
        return ""
    families = [f"the family {name}" for name in overlap["families"]]
    if len(families) > 1:
        families = [f"the families {', '.join(overlap['families'])}"]
    tasks = [f"{overlap['tasks']:,} of {overlap['of']:,} tasks"] if overlap["tasks"] else []
    return " and ".join(families + tasks)


def goals_text(goals: int) -> str:
    return "1 goal a family" if goals == 1 else f"{goals} goals a family"


def protocol_text(protocol: dict[str, Any]) -> str:
    """A saved evaluation's protocol, in words."""
    goals = goals_text(protocol["goals"])
    episodes = protocol["episodes"]
    if protocol["whole_trial"]:
        return f"{goals}, whole trials of {episodes} episodes"
    rounds = protocol["adaptation_steps"]
    adapting = str(protocol["adaptation_episodes"])
    if rounds != 1:
        adapting = f"{rounds} rounds of {adapting}"
    sampled = " with sampled actions" if protocol["sampled_actions"] else ""
    return f"{goals}, {adapting} adaptation and {episodes} scored episodes{sampled}"
