"""Runs grouped by benchmark and method, with warnings about what makes them hard to compare."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from metarl.reporting.aids import ActiveAids, aids_text, short_names
from metarl.reporting.run import METRICS, UNKNOWN, Run, differ_in_length
from metarl.reporting.statistics import Cell
from metarl.tasks.protocol import SPLITS

_FEW_SETTINGS = 3  # a name shows all the settings that differ, if there are no more
# Patterns for the settings that a choice of aids brings with it, and for each, those aids.
_SET_BY_AIDS = {
    "discount|gae_lambda|slot_steps|trials": ("action_repeat", "episode_length"),
    "task_weights|task_sampler_.*": ("task_sampler",),
    "aux_loss_.*": ("aux_loss",),
}


class Column(NamedTuple):
    """A score on which methods are compared."""

    benchmark: str
    split: str
    metric: str


class Comparison:
    """Runs grouped by benchmark and method, with each method's scores on each split.

    With no `metric`, a benchmark shows success if all its runs have it, or else return.
    """

    def __init__(self, runs: Sequence[Run], metric: str | None = None) -> None:
        self.runs = runs
        self.groups: dict[str, dict[str, list[Run]]] = {}  # by benchmark, then by method
        for benchmark, own in _grouped(runs, lambda run: run.benchmark).items():
            self.groups[benchmark] = _methods(own)
        self.methods = list(dict.fromkeys(m for methods in self.groups.values() for m in methods))
        self.metrics = {name: metric or self._usual_metric(name) for name in self.groups}
        self.cells: dict[Column, dict[str, Cell]] = {}  # then by method
        for benchmark, methods in self.groups.items():
            for column in (Column(benchmark, split, self.metrics[benchmark]) for split in SPLITS):
                for method, group in methods.items():
                    results = (run.result(column.split, column.metric) for run in group)
                    if found := [result for result in results if result]:
                        self.cells.setdefault(column, {})[method] = Cell(found)

    def splits(self, benchmark: str) -> dict[str, dict[str, Cell]]:
        """A benchmark's cells, by split and then by method."""
        return {c.split: cells for c, cells in self.cells.items() if c.benchmark == benchmark}

    def aids(self, benchmark: str, method: str) -> str:
        """The aids of a method's runs, which all have the same, in words."""
        return aids_text(self.groups[benchmark][method][0].aids)

    def warnings(self) -> list[str]:
        """Sentences on whatever could make the comparison unfair."""
        found = []
        for (benchmark, split, _), cells in self.cells.items():
            pairs = [(p, method) for method, cell in cells.items() for p in cell.protocols]
            found += _mixed(f"{benchmark} {split} mixes protocols", pairs)
            found += _mixed(f"{benchmark} {split} mixes sets of families", _own_families(cells))
        for benchmark, methods in self.groups.items():
            versions = [(r.reward_version, m) for m, group in methods.items() for r in group]
            if any(version for version, _ in versions):
                pairs = [(version or "unknown", method) for version, method in versions]
                found += _mixed(f"{benchmark} mixes reward versions", pairs)
            for method, group in methods.items():
                found += _group_warnings(f"{method} on {benchmark}", group, self.metrics[benchmark])
        if unknown := [run.path for run in self.runs if run.benchmark == UNKNOWN]:
            others = f" (and {len(unknown) - 1} more)" if len(unknown) > 1 else ""
            found.append(
                f"{unknown[0]}{others} doesn't say which benchmark it is of; give "
                "--garage-benchmark"
            )
        return found

    def _usual_metric(self, benchmark: str) -> str:
        runs = [run for group in self.groups[benchmark].values() for run in group]
        scored = [run for run in runs if any(map(run.has_score, METRICS))]
        succeed = all(run.has_score("success") for run in scored)
        # Navigation's success is all but unreachable, and its published figures are returns.
        return "success" if succeed and not benchmark.startswith("navigation") else "return"


def _grouped(runs: Sequence[Run], key: Callable[..., str]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return dict(groups)


def _methods(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Group one benchmark's runs by method. Runs with different aids never share one."""
    names = {}
    for namesakes in _grouped(runs, lambda run: run.label or run.algorithm).values():
        variants: list[ActiveAids] = []
        for run in namesakes:
            if run.aids not in variants:
                variants.append(run.aids)
        words = short_names(variants)
        settings, unshown = _telling_settings([run for run in namesakes if not run.label])
        for run in namesakes:
            name = run.label or _name(run, settings, unshown)
            if len(variants) > 1:
                name += f" ({words[variants.index(run.aids)]})"
            names[run.path] = name
    return _grouped(runs, lambda run: names[run.path])


def _name(run: Run, settings: Sequence[str], unshown: int) -> str:
    words = [f"{name}={setting_text(run.settings.get(name))}" for name in settings]
    if unshown:
        words.append(f"and {unshown} more")
    return " ".join([run.algorithm, *words])


def _telling_settings(runs: Sequence[Run]) -> tuple[list[str], int]:
    """The fewest settings that tell an algorithm's runs apart, and how many more differ."""

    def variants(names: Sequence[str]) -> int:
        return len({repr([run.settings.get(name) for name in names]) for run in runs})

    # A part's settings are recorded only where it is chosen, so absence is a value too.
    names = dict.fromkeys(name for run in runs for name in run.settings)
    varied = [name for name in names if variants([name]) > 1 and not _follows_aids(name, runs)]
    shown: list[str] = []
    for name in varied:
        if len(varied) <= _FEW_SETTINGS or variants([*shown, name]) > variants(shown):
            shown.append(name)
    return shown, len(varied) - len(shown)


def _follows_aids(setting: str, runs: Sequence[Run]) -> bool:
    """Whether a setting comes with some aids, and differs only between runs whose aids do."""
    for pattern, aids in _SET_BY_AIDS.items():
        if re.fullmatch(pattern, setting):
            groups = _grouped(runs, lambda run, aids=aids: repr([*map((run.aids or {}).get, aids)]))
            return all(
                run.settings.get(setting) == group[0].settings.get(setting)
                for group in groups.values()
                for run in group
            )
    return False


def setting_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "none" if value is None else str(value)


def _mixed(problem: str, pairs: Sequence[tuple[str, str]]) -> list[str]:
    """A warning, if the (value, method) pairs have more than one value."""
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for value, method in pairs:
        users[value][method] = None
    listed = "; ".join(f"{value} ({', '.join(methods)})" for value, methods in users.items())
    return [f"{problem}: {listed}"] if len(users) > 1 else []


def _own_families(cells: dict[str, Cell]) -> list[tuple[str, str]]:
    """For each run that logs families, those that not all the others have, and its method."""
    sets = [(set(r.by_family), m) for m, cell in cells.items() for r in cell.results if r.by_family]
    shared = set.intersection(*(own for own, _ in sets)) if sets else set()

    def text(extras: list[str]) -> str:
        if len(extras) > 3:
            return f"with {', '.join(extras[:3])} and more"
        return f"with {', '.join(extras)}" if extras else "without"

    return [(text(sorted(own - shared)), method) for own, method in sets]


def _group_warnings(name: str, runs: Sequence[Run], metric: str) -> Iterator[str]:
    unfinished = [run for run in runs if run.total_steps and run.steps < run.total_steps]
    for run in unfinished:
        yield f"{run.path} is unfinished, at {run.steps:,} of {run.total_steps:,} steps"
    for run in runs:
        yield from run.notes
        if not run.has_score(metric):
            yield f"{run.path} has no {metric} to show"
    if differ_in_length(runs) and not unfinished:
        steps = [run.steps for run in runs]
        yield f"{name} pools runs of {min(steps):,} to {max(steps):,} steps"
    for seed, count in Counter(run.seed for run in runs).items():
        if seed is not None and count > 1:
            yield f"{name} has {count} runs of seed {seed}, which count as independent"
    setups = [(run.algorithm if run.is_ours else None, run.settings) for run in runs]
    if any(setup != setups[0] for setup in setups):
        yield f"{name} pools runs with different settings"
