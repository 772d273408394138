"""Runs grouped by benchmark and method, with warnings about what makes them hard to compare."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from metarl.errors import InputError
from metarl.reporting.aids import aids_text
from metarl.reporting.names import by_method, grouped
from metarl.reporting.run import METRICS, UNKNOWN, Run, differ_in_length, steps_text
from metarl.reporting.statistics import Cell
from metarl.tasks.protocol import SPLITS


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
        for benchmark, own in grouped(runs, lambda run: run.benchmark).items():
            self.groups[benchmark] = by_method(own)
        self.methods = list(dict.fromkeys(m for methods in self.groups.values() for m in methods))
        self.metrics = {name: metric or self._usual_metric(name) for name in self.groups}
        self.cells: dict[Column, dict[str, Cell]] = {}  # then by method
        for benchmark, methods in self.groups.items():
            own_splits = {split for own in methods.values() for run in own for split in run.splits}
            for split in (*SPLITS, *sorted(own_splits.difference(SPLITS))):
                column = Column(benchmark, split, self.metrics[benchmark])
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

    def differences(self, benchmark: str, splits: Mapping[str, Mapping[str, Cell]]) -> list[str]:
        """Sentences on how the rows of a table differ in aids, budget or protocol."""
        found = []
        if any(len({self.aids(benchmark, m) for m in cells}) > 1 for cells in splits.values()):
            found.append("these methods differ in their aids")
        results = [[r for cell in own.values() for r in cell.results] for own in splits.values()]
        uneven = (own for own in results if own and differ_in_length(own))
        if steps := [result.steps for own in uneven for result in own]:
            found.append(f"these scores differ in budget, from {steps_text(*steps)} steps")
        for split, cells in splits.items():
            found += _mixed_protocols(f"{benchmark} {split}", cells)
        return found + self._mixed_rewards(benchmark)

    def warnings(self) -> list[str]:
        """Sentences on whatever else than aids and budgets could make the comparison unfair."""
        found = []
        for (benchmark, split, _), cells in self.cells.items():
            found += _mixed_protocols(f"{benchmark} {split}", cells)
        for benchmark, methods in self.groups.items():
            found += self._mixed_rewards(benchmark)
            for method, group in methods.items():
                found += _group_warnings(f"{method} on {benchmark}", group, self.metrics[benchmark])
        if unknown := [run.path for run in self.runs if run.benchmark == UNKNOWN]:
            others = f" (and {len(unknown) - 1} more)" if len(unknown) > 1 else ""
            found.append(
                f"{unknown[0]}{others} doesn't say which benchmark it is of; give "
                "--garage-benchmark"
            )
        return found

    def _mixed_rewards(self, benchmark: str) -> list[str]:
        versions = [(r.reward_version, m) for m, own in self.groups[benchmark].items() for r in own]
        pairs = [(version or "unknown", method) for version, method in versions]
        return _mixed(f"{benchmark} mixes reward versions", pairs)

    def _usual_metric(self, benchmark: str) -> str:
        runs = [run for group in self.groups[benchmark].values() for run in group]
        scored = [run for run in runs if any(map(run.has_score, METRICS))]
        succeed = all(run.has_score("success") for run in scored)
        # Navigation's success is all but unreachable, and its published figures are returns.
        return "success" if succeed and not benchmark.startswith("navigation") else "return"


def labelled(comparison: Comparison, labels: Sequence[str]) -> list[Run]:
    """The runs under the user's labels: one for each method, or else one for each argument."""
    methods = {
        run.path: method
        for own in comparison.groups.values()
        for method, runs in own.items()
        for run in runs
    }
    runs = comparison.runs
    order = [*dict.fromkeys(methods[run.path] for run in runs)]
    arguments = {(run.argument, methods[run.path]) for run in runs}
    if not all(label.strip() for label in labels):
        raise InputError("--labels has an empty label")
    if len(labels) == len(order):
        places = [order.index(methods[run.path]) for run in runs]
    elif sorted(place for place, _ in arguments) == [*range(len(labels))]:
        places = [run.argument for run in runs]
    else:
        raise InputError(
            f"--labels takes one label for each method, in this order: {', '.join(order)}; got "
            f"{len(labels)}"
        )
    return [dataclasses.replace(r, label=labels[at]) for r, at in zip(runs, places, strict=True)]


def _mixed(problem: str, pairs: Sequence[tuple[str, str]]) -> list[str]:
    """A warning, if the (value, method) pairs have more than one value."""
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for value, method in pairs:
        users[value][method] = None
    listed = "; ".join(f"{value} ({', '.join(methods)})" for value, methods in users.items())
    return [f"{problem}: {listed}"] if len(users) > 1 else []


def _mixed_protocols(name: str, cells: Mapping[str, Cell]) -> list[str]:
    pairs = [(protocol, method) for method, cell in cells.items() for protocol in cell.protocols]
    return [
        *_mixed(f"{name} mixes protocols", pairs),
        *_mixed(f"{name} mixes sets of families", _own_families(cells)),
    ]


def _own_families(cells: Mapping[str, Cell]) -> list[tuple[str, str]]:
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
