"""Plots of a comparison: a row of panels for each benchmark."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl.errors import require_choice
from metarl.reporting.comparison import Column, Comparison
from metarl.reporting.config import PlotConfig
from metarl.reporting.controls import TESTS, pooled
from metarl.reporting.run import JSON_KEYS, MARKS, METRICS, OVERLAP, STEPS, TIME, Run
from metarl.reporting.statistics import Cell, profile
from metarl.tasks.protocol import log_prefix

Curve = tuple[np.ndarray, np.ndarray]

_POINTS = 400
_PANEL_TITLES = {
    "": "training rollouts",
    "MetaTrain/": "training tasks",
    "Evaluation/": "evaluation",
}


class Panel(NamedTuple):
    """The data of one pair of axes."""

    title: str
    # "steps", "time", "episode", "control", "family", "score", "shares", "quantiles" or "parameter"
    x: str
    measure: str
    # By method: each seed's `Curve` or scores by family, a profile's levels, shares and limits, or
    # one mapping from each way of scoring to the unadapted mean and the seeds' scores.
    series: dict[str, list[Any]]
    marked: Mapping[str, Sequence[str]] = {}  # the methods that have each of `MARKS`
    split: str = ""
    stepped: Mapping[str, Sequence[int]] = {}  # by method, the episodes after a gradient step
    parameter: str = ""
    shaded: tuple[float, float] | None = None  # its range in training


Rows = dict[str, list[Panel]]  # by benchmark


def learning(comparison: Comparison, config: PlotConfig) -> Rows:
    """Learning curves: a panel for each logged split, or for the config's column."""
    known = {name for run in comparison.runs for name in run.curves}
    column = config.column and require_choice("column", config.column, known)
    splits = dict.fromkeys(split for run in comparison.runs for split in run.splits)
    held_out = {log_prefix(split): split for split in splits if split != "train"}
    titles = _PANEL_TITLES | {prefix: f"{split} tasks" for prefix, split in held_out.items()}

    def panel(benchmark: str, name: str, title: str, measure: str) -> Panel:
        series = _series(comparison, benchmark, _learning_curve, name, config)
        split = held_out.get(f"{name.partition('/')[0]}/", "")
        runs = comparison.groups[benchmark]
        seen = [m for m in series if any(run.overlaps.get(split) for run in runs[m])]
        return Panel(
            f"{benchmark}: {title}", config.x, measure, series, {OVERLAP: seen} if seen else {}
        )

    def row(benchmark: str, metric: str) -> list[Panel]:
        if column:
            return [panel(benchmark, column, column, column)]
        return [
            panel(benchmark, f"{prefix}Average/{METRICS[metric]}", title, metric)
            for prefix, title in titles.items()
        ]

    return _rows(comparison, row)


def adaptation(comparison: Comparison) -> Rows:
    """The saved evaluations: the score of each adaptation episode, and then the controls."""

    def curves(column: Column) -> dict[str, list[Any]]:
        return _series(comparison, column.benchmark, _adaptation_curve, column.split, column.metric)

    def controls(column: Column) -> dict[str, list[Any]]:
        methods = comparison.groups[column.benchmark].items()
        return {m: [own] for m, runs in methods if (own := _controls(runs, column))}

    def with_steps(benchmark: str, panel: Panel) -> Panel:
        runs = comparison.groups[benchmark]
        found = {m: own for m in panel.series if (own := _after_steps(runs[m], panel.split))}
        return panel._replace(stepped=found)

    first = _by_split(comparison, "adapting to {} tasks", "episode", curves)
    second = _by_split(comparison, "controls on {} tasks", "control", controls)
    return _rows(
        comparison,
        lambda name, _: [
            *(with_steps(name, p) for p in first.get(name, ())),
            *second.get(name, ()),
        ],
    )


def families(comparison: Comparison) -> Rows:
    """Final scores by family, with a panel for each split."""

    def series(column: Column) -> dict[str, list[Any]]:
        cells = comparison.cells[column].items()
        found = {m: [r.by_family for r in cell.results if r.by_family] for m, cell in cells}
        return {method: seeds for method, seeds in found.items() if seeds}

    return _by_split(comparison, "{} families", "family", series)


def profiles(comparison: Comparison) -> Rows:
    """Performance profiles, with a panel for each split."""

    def series(column: Column) -> dict[str, list[Any]]:
        cells = comparison.cells[column]
        levels = _levels(cells.values(), column.metric)
        return {method: [levels, *profile(cell.scores, levels)] for method, cell in cells.items()}

    return _by_split(comparison, "profile on {} tasks", "score", series)


def band(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x values that all the curves cover, and their mean and standard deviation at each."""
    xs = np.unique(np.concatenate([own for own, _ in curves]))
    first, last = max(own[0] for own, _ in curves), min(own[-1] for own, _ in curves)
    # Seeds with one point each, at nearly the same place, still belong together.
    xs = xs[(xs >= first) & (xs <= last)] if first <= last else np.array([(first + last) / 2])
    xs = xs if len(xs) <= _POINTS else np.linspace(xs[0], xs[-1], _POINTS)
    ys = np.array([np.interp(xs, *curve) for curve in curves])
    return xs, ys.mean(axis=0), ys.std(axis=0, ddof=1) if len(ys) > 1 else np.zeros(len(xs))


def _levels(cells: Iterable[Cell], metric: str) -> np.ndarray:
    """A profile's thresholds: every distinct score, or an even grid if there are too many."""
    scores = np.unique(np.concatenate([cell.scores.ravel() for cell in cells]))
    margin = 0.05 * (np.ptp(scores) or 1)
    low, high = (0, 1) if metric == "success" else (scores[0] - margin, scores[-1] + margin)
    few = len(scores) <= _POINTS
    return np.union1d(scores, (low, high)) if few else np.linspace(low, high, _POINTS)


def _by_split(
    comparison: Comparison, title: str, x: str, series: Callable[[Column], dict[str, list[Any]]]
) -> Rows:
    def row(benchmark: str, metric: str) -> list[Panel]:
        found = []
        for split, cells in comparison.splits(benchmark).items():
            own = series(Column(benchmark, split, metric))
            marked = {mark: [m for m in own if mark in cells[m].marks] for mark in MARKS}
            marked = {mark: methods for mark, methods in marked.items() if methods}
            found.append(
                Panel(f"{benchmark}: {title.format(split)}", x, metric, own, marked, split)
            )
        return found

    return _rows(comparison, row)


def _rows(comparison: Comparison, row: Callable[[str, str], list[Panel]]) -> Rows:
    rows = {name: [p for p in row(name, m) if p.series] for name, m in comparison.metrics.items()}
    return {benchmark: panels for benchmark, panels in rows.items() if panels}


def _series(
    comparison: Comparison, benchmark: str, read: Callable[..., Any], *arguments: Any
) -> dict[str, list[Any]]:
    found = {
        method: [own for run in runs if (own := read(run, *arguments))]
        for method, runs in comparison.groups[benchmark].items()
    }
    return {method: seeds for method, seeds in found.items() if seeds}


def _learning_curve(run: Run, column: str, config: PlotConfig) -> Curve | None:
    along = STEPS if config.x == "steps" else TIME
    if not run.has(column) or not run.has(along):
        return None
    steps = run.curves[STEPS]
    places = steps if along == STEPS else run.curves[TIME] / 60
    known = np.isfinite(run.curves[column])
    placed = np.isfinite(places)
    # Stable-Baselines3 logs an evaluation in a row of its own, with no time.
    places = np.where(placed, places, np.interp(steps, steps[placed], places[placed]))
    xs, ys = places[known], run.curves[column][known]
    window = min(config.smooth or (len(ys) // 25 if len(ys) > 50 else 1), len(ys))
    # Trailing, so that no point borrows from the future.
    sums = np.convolve(ys, np.ones(window))[: len(ys)]
    return xs, sums / np.arange(1, len(ys) + 1).clip(max=window)


def _adaptation_curve(run: Run, split: str, metric: str) -> Curve | None:
    episodes = run.evaluations.get(split, {}).get("adaptation_curve", [])
    values = np.array([episode[JSON_KEYS[metric]] for episode in episodes], float)
    return (np.arange(len(values)) + 1.0, values) if np.isfinite(values).any() else None


def _after_steps(runs: Sequence[Run], split: str) -> list[int]:
    """The episodes that every run with a curve played straight after a gradient step."""
    curves = [
        run.evaluations[split]["adaptation_curve"] for run in runs if split in run.evaluations
    ]
    steps = [[episode.get("gradient_steps", 0) for episode in curve] for curve in curves if curve]
    return sorted(set.intersection(*({*np.diff(own).nonzero()[0] + 2} for own in steps)))


def _controls(runs: Sequence[Run], column: Column) -> dict[str, tuple[float, list[float]]]:
    figures = pooled(runs, column.split, column.metric)
    return {
        test: (figures[before].score.mean, figures[after].seeds)
        for test, (before, after, _) in TESTS.items()
        if before in figures and after in figures
    }
