"""Drawing panels into an image file."""

import io
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from metarl.errors import InputError
from metarl.reporting.colours import Style, styles
from metarl.reporting.controls import TESTS
from metarl.reporting.plots import Panel, band
from metarl.reporting.run import MARKS, METRICS
from metarl.reporting.task_plots import binned

Styles = Mapping[str, Style]

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a $
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "axes.titlesize": "medium",
}
_MOST_ROWS = 20
_TASK_PANELS_ACROSS = 3
_PARAMETER_BINS = 12
_PANEL_WIDTH, _PANEL_HEIGHT, _TALLEST_PANEL = 4.4, 3.2, 25  # inches


def render(methods: Sequence[str], rows: list[list[Panel]], file_format: str) -> bytes:
    """Draw each benchmark's panels in a row, and return the image file's contents."""
    if len(rows) > _MOST_ROWS:
        raise InputError(f"a plot holds at most {_MOST_ROWS} benchmarks, and there are {len(rows)}")
    drawn = [m for m in methods if any(m in panel.series for row in rows for panel in row)]
    looks = styles(methods)
    lines = [line for row in rows for line in _lines(row)]
    columns = max(max(line) for line in lines) + 1
    heights = [max(map(_height, line.values())) for line in lines]
    width = max(_PANEL_WIDTH * columns, 6)
    labels = [textwrap.fill(method, int(11 * width)) for method in drawn]
    across = max(min(int(width / (0.7 + 0.075 * max(map(len, labels)))), len(labels)), 1)
    legend_height = 0.1 + 0.23 * math.ceil(sum(1 + label.count("\n") for label in labels) / across)
    painters = {"family": _draw_families, "score": _draw_profiles, "control": _draw_controls}
    painters |= {"shares": _draw_shares, "quantiles": _draw_quantiles, "parameter": _draw_scatter}
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width, sum(heights) + legend_height), dpi=120, layout="constrained")
        grid = figure.add_gridspec(len(lines), columns, height_ratios=heights)
        for y, line in enumerate(lines):
            for x, panel in line.items():
                axes = figure.add_subplot(grid[y, x], title=_title(panel))
                painters.get(panel.x, _draw_curves)(axes, panel, looks)
        handles = [Line2D([], [], linewidth=3, **_line(looks[method])) for method in drawn]
        figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False)
        figure.savefig(file := io.BytesIO(), format=file_format)
    return file.getvalue()


def _lines(row: list[Panel]) -> list[dict[int, Panel]]:
    """A benchmark's panels by column. Controls stand beside a lone curve, and under several."""
    if row[0].x in ("shares", "quantiles", "parameter"):
        starts = range(0, len(row), _TASK_PANELS_ACROSS)
        return [dict(enumerate(row[at : at + _TASK_PANELS_ACROSS])) for at in starts]
    curves = [panel for panel in row if panel.x != "control"]
    splits = [*dict.fromkeys(panel.split for panel in row)]
    if len(splits) == 1 or len(curves) in (0, len(row)):
        return [dict(enumerate(row))]
    controls = [panel for panel in row if panel.x == "control"]
    return [{splits.index(panel.split): panel for panel in line} for line in (curves, controls)]


def _title(panel: Panel) -> str:
    lines = [panel.title]
    for mark, methods in panel.marked.items():
        whose = "all" if len(methods) == len(panel.series) else ", ".join(methods)
        lines.append(textwrap.shorten(f"{mark} {MARKS[mark]}: {whose}", 130, placeholder=" ..."))
    return "\n".join(textwrap.fill(line, 45) for line in lines)


def _family_names(panel: Panel) -> list[str]:
    return sorted({family for seeds in panel.series.values() for seed in seeds for family in seed})


def _height(panel: Panel) -> float:
    if panel.x == "shares":
        [(families, *_)] = panel.series.values()
        return min(max(1.1 + 0.18 * len(families), _PANEL_HEIGHT), _TALLEST_PANEL)
    if panel.x != "family":
        return _PANEL_HEIGHT
    return min(1.1 + len(_family_names(panel)) * 0.12 * (1 + len(panel.series)), _TALLEST_PANEL)


def _line(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "linestyle": style.line}


def _is_rate(measure: str) -> bool:
    return measure == "success" or measure.endswith(METRICS["success"])


def _limits(panel: Panel) -> tuple[float, float]:
    """How far a band may reach: a rate's whole range, or else the range that some run reached."""
    if _is_rate(panel.measure):
        return 0, 1
    values = np.concatenate([ys for curves in panel.series.values() for _, ys in curves])
    return np.nanmin(values), np.nanmax(values)


def _draw_curves(axes: Axes, panel: Panel, looks: Styles) -> None:
    limits = _limits(panel)
    for method, curves in panel.series.items():
        xs, mean, std = band(curves)
        low, high = np.clip([mean - std, mean + std], *limits)
        colour = looks[method].colour
        axes.plot(xs, mean, marker="o" if len(xs) <= 20 else "", ms=3.5, **_line(looks[method]))
        if len(xs) == 1:
            axes.vlines(xs, low, high, color=colour, alpha=0.4)
        axes.fill_between(xs, low, high, color=colour, alpha=0.18, linewidth=0)
        if (stepped := np.isin(xs, panel.stepped.get(method, ()))).any():
            axes.plot(xs[stepped], mean[stepped], "D", color=colour, markersize=6)
    label = {"steps": "environment steps", "time": "minutes"}.get(panel.x, panel.x)
    axes.set_xlabel(f"{label} (◆ after a gradient step)" if panel.stepped else label)
    if panel.x == "episode":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.set_xlim(0, 1.03 * axes.dataLim.x1)
    if panel.x == "steps":
        _tick_steps(axes)
    _label_axis(axes.yaxis, axes.set_ylim, panel.measure)


def _tick_steps(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _draw_shares(axes: Axes, panel: Panel, looks: Styles) -> None:
    [(families, edges, shares)] = panel.series.values()
    mesh = axes.pcolormesh(edges, np.arange(len(families) + 1) - 0.5, shares, vmin=0, cmap="Blues")
    axes.figure.colorbar(mesh, ax=axes, format=PercentFormatter(1), label="of episodes")
    axes.set_yticks(range(len(families)), families, fontsize="small")
    axes.set(xlabel="environment steps", ylim=(len(families) - 0.5, -0.5))
    axes.grid(visible=False)
    _tick_steps(axes)


def _draw_quantiles(axes: Axes, panel: Panel, looks: Styles) -> None:
    for method, (steps, low, median, high) in panel.series.items():
        marker = "o" if len(steps) <= 20 else ""
        axes.plot(steps, median, marker=marker, ms=3.5, **_line(looks[method]))
        axes.fill_between(steps, low, high, color=looks[method].colour, alpha=0.18, linewidth=0)
    axes.set(xlabel="environment steps", ylabel="median, and 10% to 90%")
    axes.set_xlim(0, 1.03 * axes.dataLim.x1)
    _tick_steps(axes)


def _draw_scatter(axes: Axes, panel: Panel, looks: Styles) -> None:
    """Draw a dot for each task, and a line through their means in bins of the parameter."""
    for method, [(values, scores)] in panel.series.items():
        faint = min(0.4, 8 / math.sqrt(len(values)))
        colour = looks[method].colour
        axes.plot(values, scores, "o", color=colour, alpha=faint, ms=3, mew=0, rasterized=True)
        axes.plot(
            *binned(values, scores, _PARAMETER_BINS), marker="o", ms=3.5, **_line(looks[method])
        )
    if panel.shaded:
        axes.axvspan(*panel.shaded, color="0.9", zorder=0)
    axes.set_xlabel(f"{panel.parameter} (shaded: as trained)" if panel.shaded else panel.parameter)
    _label_axis(axes.yaxis, axes.set_ylim, panel.measure)


def _draw_controls(axes: Axes, panel: Panel, looks: Styles) -> None:
    """Draw each way of scoring as a line from the unadapted score to the score, over its seeds."""
    tests = [test for test in TESTS if any(test in own for [own] in panel.series.values())]
    width = min(0.8 / len(panel.series), 0.2)
    for index, (method, [own]) in enumerate(panel.series.items()):
        colour = looks[method].colour
        for test, (before, seeds) in own.items():
            x = tests.index(test) + (index - (len(panel.series) - 1) / 2) * width
            mean = np.mean(seeds)
            axes.plot([x, x], [before, mean], linewidth=1.2, **_line(looks[method]))
            axes.plot(x, before, "o", color=colour, markerfacecolor="white", markersize=6)
            axes.plot(x, mean, "o", color=colour, markersize=6)
            if len(seeds) > 1:
                axes.plot([x] * len(seeds), seeds, "_", color=colour, markersize=7, alpha=0.6)
    axes.set_xticks(range(len(tests)), tests)
    axes.set(xlim=(-0.5, len(tests) - 0.5), xlabel="○ unadapted   ● score   \N{EN DASH} a seed")
    axes.grid(visible=False, axis="x")
    _label_axis(axes.yaxis, axes.set_ylim, panel.measure)


def _draw_profiles(axes: Axes, panel: Panel, looks: Styles) -> None:
    for method, (levels, shares, low, high) in panel.series.items():
        axes.step(levels, shares, where="post", **_line(looks[method]))
        colour = looks[method].colour
        axes.fill_between(levels, low, high, step="post", color=colour, alpha=0.18, lw=0)
    axes.set(ylabel="share of scores above", ylim=(-0.02, 1.02))
    _label_axis(axes.xaxis, axes.set_xlim, panel.measure)


def _draw_families(axes: Axes, panel: Panel, looks: Styles) -> None:
    """Draw a bar for each method's mean on each family, and a dot for each seed."""
    families = _family_names(panel)
    height = 0.8 / len(panel.series)
    for offset, (method, seeds) in enumerate(panel.series.items()):
        colour, _, hatch = looks[method]
        for row, family in enumerate(families):
            if scores := [seed[family] for seed in seeds if family in seed]:
                y = row - 0.4 + (offset + 0.5) * height
                axes.barh(y, np.mean(scores), height, color=colour, hatch=hatch)
                axes.plot(scores, [y] * len(scores), "o", color="white", mec="0.15", mew=0.6, ms=3)
    axes.set_yticks(range(len(families)), [textwrap.fill(family, 28) for family in families])
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.grid(visible=False, axis="y")
    _label_axis(axes.xaxis, axes.set_xlim, panel.measure)


def _label_axis(axis: Any, set_limits: Callable[..., object], measure: str) -> None:
    if _is_rate(measure):
        axis.set_major_formatter(PercentFormatter(1))
        set_limits(-0.02, 1.02)
    axis.set_label_text(measure.rpartition("/")[2])
