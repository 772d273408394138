"""Plots of a comparison: a row of panels for each benchmark."""

import io
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from metarl.errors import InputError, require_choice
from metarl.reporting.comparison import Column, Comparison
from metarl.reporting.config import PlotConfig
from metarl.reporting.run import JSON_KEYS, LIGHT, METRICS, STEPS, TIME, Run
from metarl.reporting.statistics import Cell, profile

Curve = tuple[np.ndarray, np.ndarray]

_POINTS = 400
_PANEL_TITLES = {
    "": "training rollouts",
    "MetaTrain/": "training tasks",
    "Evaluation/": "evaluation",
    "MetaValidation/": "validation tasks",
    "MetaTest/": "held-out tasks",
}
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.titlesize": "medium",
}
# Okabe and Ito's, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINES = ("-", "--", ":", "-.")
_HATCHES = ("", "///", "...", "xxx")
_MOST_ROWS = 20
_PANEL_WIDTH, _PANEL_HEIGHT, _TALLEST_PANEL = 4.4, 3.2, 25  # inches


class Panel(NamedTuple):
    """The data of one pair of axes."""

    title: str
    x: str  # "steps", "time", "episode", "family" or "score"
    measure: str
    # By method: each seed's `Curve` or scores by family, or a profile's levels, shares and limits.
    series: dict[str, list[Any]]
    light: Sequence[str] = ()  # the methods whose scores the full protocol didn't give


Rows = dict[str, list[Panel]]  # by benchmark


def learning(comparison: Comparison, config: PlotConfig) -> Rows:
    """Learning curves: a panel for each logged split, or for the config's column."""
    known = {name for run in comparison.runs for name in run.curves}
    column = config.column and require_choice("column", config.column, known)

    def row(benchmark: str, metric: str) -> list[Panel]:
        usual = {
            f"{prefix}Average/{METRICS[metric]}": title for prefix, title in _PANEL_TITLES.items()
        }
        return [
            Panel(
                f"{benchmark}: {title}",
                config.x,
                column or metric,
                _series(comparison, benchmark, _learning_curve, name, config),
            )
            for name, title in ({column: column} if column else usual).items()
        ]

    return _rows(comparison, row)


def adaptation(comparison: Comparison) -> Rows:
    """Adaptation curves: the score of each adaptation episode in the saved evaluations."""

    def series(column: Column) -> dict[str, list[Any]]:
        return _series(comparison, column.benchmark, _adaptation_curve, column.split, column.metric)

    return _by_split(comparison, "adapting to {} tasks", "episode", series)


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


def render(methods: Sequence[str], rows: list[list[Panel]], file_format: str) -> bytes:
    """Draw the panels, and return the image file's contents.

    A method's place in `methods` fixes its colour, so that it has the same one in every plot.
    """
    if len(rows) > _MOST_ROWS:
        raise InputError(f"a plot holds at most {_MOST_ROWS} benchmarks, and there are {len(rows)}")
    drawn = [m for m in methods if any(m in panel.series for row in rows for panel in row)]
    columns = max(map(len, rows))
    heights = [max(map(_height, row)) for row in rows]
    width = max(_PANEL_WIDTH * columns, 6)
    labels = [textwrap.fill(method, int(11 * width)) for method in drawn]
    across = max(min(int(width / (0.8 + 0.085 * max(map(len, labels)))), len(labels)), 1)
    legend_height = 0.1 + 0.23 * math.ceil(sum(1 + label.count("\n") for label in labels) / across)
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, sum(heights) + legend_height), dpi=120, layout="constrained")
        grid = figure.add_gridspec(len(rows), columns, height_ratios=heights)
        for y, row in enumerate(rows):
            for x, panel in enumerate(row):
                axes = figure.add_subplot(grid[y, x], title=_title(panel))
                draw = {"family": _draw_families, "score": _draw_profiles}.get(
                    panel.x, _draw_curves
                )
                draw(axes, panel, methods)
        handles = [Line2D([], [], linewidth=3, **_line_style(methods.index(m))) for m in drawn]
        figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False)
        figure.savefig(file := io.BytesIO(), format=file_format)
    return file.getvalue()


def _title(panel: Panel) -> str:
    title = textwrap.fill(panel.title, 45)
    if not panel.light:
        return title
    whose = "all" if len(panel.light) == len(panel.series) else ", ".join(panel.light)
    note = textwrap.shorten(f"{LIGHT} not the full protocol: {whose}", 130, placeholder=" ...")
    return f"{title}\n{textwrap.fill(note, 45)}"


def _family_names(panel: Panel) -> list[str]:
    return sorted({family for seeds in panel.series.values() for seed in seeds for family in seed})


def _height(panel: Panel) -> float:
    if panel.x != "family":
        return _PANEL_HEIGHT
    return min(1.1 + len(_family_names(panel)) * 0.12 * (1 + len(panel.series)), _TALLEST_PANEL)


def _line_style(place: int) -> dict[str, Any]:
    turn, colour = divmod(place, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _LINES[turn % len(_LINES)]}


def _draw_curves(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    for method, curves in panel.series.items():
        xs, mean, std = band(curves)
        line = _line_style(methods.index(method))
        axes.plot(xs, mean, marker="o" if len(xs) <= 20 else "", markersize=3.5, **line)
        if len(xs) == 1:
            axes.errorbar(xs, mean, std, color=line["color"], alpha=0.4)
        axes.fill_between(xs, mean - std, mean + std, color=line["color"], alpha=0.18, linewidth=0)
    axes.set_xlabel({"steps": "environment steps", "time": "minutes"}.get(panel.x, panel.x))
    if panel.x == "episode":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.set_xlim(0, 1.03 * axes.dataLim.x1)
    if panel.x == "steps":
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    _label_axis(axes.yaxis, axes.set_ylim, panel.measure)


def _draw_profiles(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    for method, (levels, shares, low, high) in panel.series.items():
        line = _line_style(methods.index(method))
        axes.step(levels, shares, where="post", **line)
        axes.fill_between(levels, low, high, step="post", color=line["color"], alpha=0.18, lw=0)
    axes.set(ylabel="share of scores above", ylim=(-0.02, 1.02))
    _label_axis(axes.xaxis, axes.set_xlim, panel.measure)


def _draw_families(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    """Draw a bar for each method's mean on each family, and a dot for each seed."""
    families = _family_names(panel)
    height = 0.8 / len(panel.series)
    for offset, (method, seeds) in enumerate(panel.series.items()):
        place = methods.index(method)
        colour = _line_style(place)["color"]
        hatch = _HATCHES[place // len(_COLOURS) % len(_HATCHES)]
        for row, family in enumerate(families):
            if scores := [seed[family] for seed in seeds if family in seed]:
                y = row - 0.4 + (offset + 0.5) * height
                axes.barh(y, np.mean(scores), height, color=colour, hatch=hatch, alpha=0.75)
                axes.plot(scores, [y] * len(scores), ".", color="0.15", markersize=4)
    axes.set_yticks(range(len(families)), [textwrap.fill(family, 28) for family in families])
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.grid(visible=False, axis="y")
    _label_axis(axes.xaxis, axes.set_xlim, panel.measure)


def _label_axis(axis: Any, set_limits: Callable[..., object], measure: str) -> None:
    if measure == "success" or measure.endswith(METRICS["success"]):
        axis.set_major_formatter(PercentFormatter(1))
        set_limits(-0.02, 1.02)
    axis.set_label_text(measure.rpartition("/")[2])
