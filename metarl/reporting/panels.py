"""What each plot shows: a row of panels for each benchmark."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl.errors import require_choice
from metarl.reporting.comparison import Column, Comparison
from metarl.reporting.config import PlotConfig
from metarl.reporting.curves import STEPS, TIME
from metarl.reporting.run import JSON_KEYS, METRICS, Run
from metarl.reporting.scores import Cell
from metarl.reporting.statistics import profile

Curve = tuple[np.ndarray, np.ndarray]

_POINTS = 400
_LOGGED = {
    "": "training rollouts",
    "MetaTrain/": "training tasks",
    "Evaluation/": "evaluation",
    "MetaValidation/": "validation tasks",
    "MetaTest/": "held-out tasks",
}


class Panel(NamedTuple):
    title: str
    x: str  # "steps", "time", "episode", "family" or "score"
    measure: str
    # By method: each seed's `Curve` or scores by family, or a profile's places, line and limits.
    series: dict[str, list[Any]]
    light: Sequence[str] = ()  # the methods whose scores the full protocol didn't give


Rows = dict[str, list[Panel]]  # by benchmark


def learning(comparison: Comparison, config: PlotConfig) -> Rows:
    known = {name for run in comparison.runs for name in run.curves}
    column = config.column and require_choice("column", config.column, known)

    def row(benchmark: str, metric: str) -> list[Panel]:
        usual = {f"{prefix}Average/{METRICS[metric]}": title for prefix, title in _LOGGED.items()}
        return [
            Panel(
                f"{benchmark}: {title}",
                config.x,
                column or metric,
                _series(comparison, benchmark, _logged, name, config),
            )
            for name, title in ({column: column} if column else usual).items()
        ]

    return _rows(comparison, row)


def adaptation(comparison: Comparison) -> Rows:
    def series(column: Column) -> dict[str, list[Any]]:
        return _series(comparison, column.benchmark, _adapting, column.split, column.metric)

    return _by_split(comparison, "adapting to {} tasks", "episode", series)


def families(comparison: Comparison) -> Rows:
    def series(column: Column) -> dict[str, list[Any]]:
        cells = comparison.cells[column].items()
        found = {m: [r.by_family for r in cell.results if r.by_family] for m, cell in cells}
        return {method: seeds for method, seeds in found.items() if seeds}

    return _by_split(comparison, "{} families", "family", series)


def profiles(comparison: Comparison) -> Rows:
    def series(column: Column) -> dict[str, list[Any]]:
        cells = comparison.cells[column]
        levels = _levels(cells.values(), column.metric)
        return {method: [levels, *profile(cell.scores, levels)] for method, cell in cells.items()}

    return _by_split(comparison, "profile on {} tasks", "score", series)


def band(curves: Sequence[Curve]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Places, and the mean and standard deviation over seeds there, as far as all of them go."""
    xs = np.unique(np.concatenate([own for own, _ in curves]))
    first, last = max(own[0] for own, _ in curves), min(own[-1] for own, _ in curves)
    # Seeds with one point each, at nearly the same place, still belong together.
    xs = xs[(xs >= first) & (xs <= last)] if first <= last else np.array([(first + last) / 2])
    xs = xs if len(xs) <= _POINTS else np.linspace(xs[0], xs[-1], _POINTS)
    ys = np.array([np.interp(xs, *curve) for curve in curves])
    return xs, ys.mean(axis=0), ys.std(axis=0, ddof=1) if len(ys) > 1 else np.zeros(len(xs))


def _levels(cells: Iterable[Cell], metric: str) -> np.ndarray:
    """From end to end, with every score at which a profile steps, if they are few enough."""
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
            light = [method for method in own if cells[method].light]
            found.append(Panel(f"{benchmark}: {title.format(split)}", x, metric, own, light))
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


def _logged(run: Run, column: str, config: PlotConfig) -> Curve | None:
    along, unit = (STEPS, 1) if config.x == "steps" else (TIME, 60)
    if not run.has(column) or not run.has(along):
        return None
    steps, places = run.curves[STEPS], run.curves[along]
    known, placed = np.isfinite(run.curves[column]), np.isfinite(places)
    # Stable-Baselines3 logs an evaluation in a row of its own, with no time.
    places = np.where(placed, places, np.interp(steps, steps[placed], places[placed]))
    xs, ys = places[known] / unit, run.curves[column][known]
    window = min(config.smooth or (len(ys) // 25 if len(ys) > 50 else 1), len(ys))
    # Trailing, so that no point borrows from the future.
    sums = np.convolve(ys, np.ones(window))[: len(ys)]
    return xs, sums / np.arange(1, len(ys) + 1).clip(max=window)


def _adapting(run: Run, split: str, metric: str) -> Curve | None:
    episodes = run.evaluations.get(split, {}).get("adaptation_curve", [])
    values = np.array([episode[JSON_KEYS[metric]] for episode in episodes], float)
    return (np.arange(len(values)) + 1.0, values) if np.isfinite(values).any() else None
