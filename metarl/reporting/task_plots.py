"""Plots of single tasks: which were drawn in training, and scores against their parameters."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from metarl.errors import require_choice
from metarl.reporting.comparison import Comparison
from metarl.reporting.plots import Panel, Rows, band
from metarl.reporting.run import STEPS, Run
from metarl.runs.episode_rows import PARAMETER, episodes_path, read_episodes

_MOST_PARAMETERS = 6  # unless they are asked for
_SHARE_BINS = 40
_QUANTILES = ("Low", "Median", "High")


def drawn(comparison: Comparison, asked: Sequence[str] = ()) -> Rows:
    """What training drew over time: each family's share, and each parameter's spread."""
    names = _chosen([name for run in comparison.runs for name in _logged_parameters(run)], asked)
    rows = {}
    for benchmark, methods in comparison.groups.items():
        panels = [
            Panel(f"{benchmark}: families drawn by {method}", "shares", "share", {method: shares})
            for method, runs in methods.items()
            if (shares := _family_shares(runs))
        ]
        for name in names:
            series = {m: own for m, runs in methods.items() if (own := _quantiles(runs, name))}
            if series:
                panels.append(Panel(f"{benchmark}: {name} as drawn", "quantiles", name, series))
        if panels:
            rows[benchmark] = panels
    return rows


def by_parameter(comparison: Comparison, asked: Sequence[str] = ()) -> Rows:
    """Each task's score against a parameter, in all the saved evaluations of every seed."""
    scored = {
        run.path: _scored_tasks(run, comparison.metrics[run.benchmark]) for run in comparison.runs
    }
    names = _chosen([name for own in scored.values() for name in own], asked)
    rows: Rows = {}
    for benchmark, methods in comparison.groups.items():
        runs = [run for own in methods.values() for run in own]
        for name in names:
            found = {
                method: [scored[run.path][name] for run in own if name in scored[run.path]]
                for method, own in methods.items()
            }
            if series := {method: [np.hstack(own)] for method, own in found.items() if own}:
                title, metric = f"{benchmark}: score by {name}", comparison.metrics[benchmark]
                shaded = _training_range(runs, name)
                panel = Panel(title, "parameter", metric, series, parameter=name, shaded=shaded)
                rows.setdefault(benchmark, []).append(panel)
    return rows


def binned(values: np.ndarray, scores: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean value and score in equal bins that aren't empty, or at each of a few values."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) > bins:
        places = np.linspace(distinct[0], distinct[-1], bins + 1)[1:-1].searchsorted(values)
    counts = np.bincount(places)
    xs, ys = (np.bincount(places, each)[counts > 0] for each in (values, scores))
    return xs / counts[counts > 0], ys / counts[counts > 0]


def _chosen(names: Sequence[str], asked: Sequence[str]) -> list[str]:
    known = list(dict.fromkeys(names))
    if not asked or not known:
        return known[:_MOST_PARAMETERS]
    return [require_choice("parameter", name, known) for name in asked]


def _logged_parameters(run: Run) -> list[str]:
    found = (re.fullmatch(r"Tasks/(.+)/Median", column) for column in run.curves)
    return [each[1] for each in found if each]


def _quantiles(runs: Sequence[Run], name: str) -> list[np.ndarray]:
    """Steps, and a parameter's low, median and high values there, as means over seeds."""
    columns = [f"Tasks/{name}/{kind}" for kind in _QUANTILES]
    if not (runs := [run for run in runs if all(map(run.has, columns))]):
        return []

    def curve(run: Run, column: str) -> tuple[np.ndarray, np.ndarray]:
        known = np.isfinite(run.curves[columns[0]])
        return run.curves[STEPS][known], run.curves[column][known]

    bands = [band([curve(run, column) for run in runs]) for column in columns]
    return [bands[0][0], *(mean for _, mean, _ in bands)]


def _family_shares(runs: Sequence[Run]) -> list[Any]:
    """The families, the edges of spans of steps, and the [family, span] shares of episodes."""
    found = (re.fullmatch(r"(.+)/NumEpisodes", column) for run in runs for column in run.curves)
    families = sorted(
        {each[1] for each in found if each and all(run.is_family(each[1]) for run in runs)}
    )
    if len(families) < 2:
        return []
    bins = min(_SHARE_BINS, *(len(run.curves[STEPS]) for run in runs))
    edges = np.linspace(0, max(run.steps for run in runs), bins + 1)
    counts = np.zeros((len(families), bins))
    for run in runs:
        spans = edges[1:-1].searchsorted(run.curves[STEPS] - 0.5)
        for row, family in zip(counts, families, strict=True):
            if (episodes := run.curves.get(f"{family}/NumEpisodes")) is not None:
                row += np.bincount(spans, np.nan_to_num(episodes), bins)
    totals = counts.sum(axis=0)
    return [families, edges, counts / np.where(totals > 0, totals, np.nan)]


def _scored_tasks(run: Run, metric: str) -> dict[str, np.ndarray]:
    """For each parameter, a row of its value in each scored trial, and a row of their scores."""
    found: dict[str, list[np.ndarray]] = {}
    for split, saved in run.evaluations.items():
        if not (sheet := read_episodes(episodes_path(run.path, split))):
            continue
        columns = [name for name in sheet.cells if name.startswith(PARAMETER)]
        needed = ["trial", metric, *columns]
        numbers = {name: np.array(own) for name, own in sheet.numbers(needed).items()}
        scored = np.array(sheet.cells["phase"]) == "scored"
        _, firsts, trials = np.unique(numbers["trial"][scored], True, True)
        scores: np.ndarray = np.bincount(trials, numbers[metric][scored])
        if metric == "success" or not saved["protocol"]["whole_trial"]:
            scores = scores / np.bincount(trials)
        for column in columns:
            pairs = np.array([numbers[column][scored][firsts], scores])
            if (known := np.isfinite(pairs).all(axis=0)).any():
                found.setdefault(column.removeprefix(PARAMETER), []).append(pairs[:, known])
    return {name: np.hstack(pairs) for name, pairs in found.items()}


def _training_range(runs: Sequence[Run], name: str) -> tuple[float, float] | None:
    saved = (each.get("training_ranges", {}) for run in runs for each in run.evaluations.values())
    ends = [end for ranges in saved for end in ranges.get(name, ())]
    return (min(ends), max(ends)) if ends else None
