"""Drawing panels."""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from metarl.errors import InputError
from metarl.reporting.panels import Panel, band
from metarl.reporting.run import LIGHT, METRICS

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


def rendered(methods: Sequence[str], rows: list[list[Panel]], file_format: str) -> bytes:
    """A method's place in `methods` fixes its colour, so that it keeps it from plot to plot."""
    if len(rows) > _MOST_ROWS:
        raise InputError(f"a plot holds at most {_MOST_ROWS} benchmarks, and there are {len(rows)}")
    drawn = [m for m in methods if any(m in panel.series for row in rows for panel in row)]
    columns, heights = max(map(len, rows)), [max(map(_height, row)) for row in rows]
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
                {"family": _bars, "score": _profiles}.get(panel.x, _lines)(axes, panel, methods)
        handles = [Line2D([], [], linewidth=3, **_line(methods.index(m))) for m in drawn]
        figure.legend(handles, labels, loc="outside lower center", ncols=across, frameon=False)
        figure.savefig(file := io.BytesIO(), format=file_format)
    return file.getvalue()


def _title(panel: Panel) -> str:
    whose = "all" if len(panel.light) == len(panel.series) else ", ".join(panel.light)
    note = textwrap.shorten(f"{LIGHT} not the full protocol: {whose}", 130, placeholder=" ...")
    return "\n".join(textwrap.fill(line, 45) for line in [panel.title, *[note] * bool(panel.light)])


def _families(panel: Panel) -> list[str]:
    return sorted({family for seeds in panel.series.values() for seed in seeds for family in seed})


def _height(panel: Panel) -> float:
    if panel.x != "family":
        return _PANEL_HEIGHT
    return min(1.1 + len(_families(panel)) * 0.12 * (1 + len(panel.series)), _TALLEST_PANEL)


def _line(place: int) -> dict[str, Any]:
    turn, colour = divmod(place, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _LINES[turn % len(_LINES)]}


def _lines(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    for method, curves in panel.series.items():
        (xs, mean, std), line = band(curves), _line(methods.index(method))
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
    _measure(axes.yaxis, axes.set_ylim, panel.measure)


def _profiles(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    for method, (levels, shares, low, high) in panel.series.items():
        line = _line(methods.index(method))
        axes.step(levels, shares, where="post", **line)
        axes.fill_between(levels, low, high, step="post", color=line["color"], alpha=0.18, lw=0)
    axes.set(ylabel="share of scores above", ylim=(-0.02, 1.02))
    _measure(axes.xaxis, axes.set_xlim, panel.measure)


def _bars(axes: Axes, panel: Panel, methods: Sequence[str]) -> None:
    """Bars are means, and dots are seeds."""
    families, height = _families(panel), 0.8 / len(panel.series)
    for offset, (method, seeds) in enumerate(panel.series.items()):
        place = methods.index(method)
        colour, hatch = _line(place)["color"], _HATCHES[place // len(_COLOURS) % len(_HATCHES)]
        for row, family in enumerate(families):
            if scores := [seed[family] for seed in seeds if family in seed]:
                y = row - 0.4 + (offset + 0.5) * height
                axes.barh(y, np.mean(scores), height, color=colour, hatch=hatch, alpha=0.75)
                axes.plot(scores, [y] * len(scores), ".", color="0.15", markersize=4)
    axes.set_yticks(range(len(families)), [textwrap.fill(family, 28) for family in families])
    axes.set_ylim(len(families) - 0.5, -0.5)
    axes.grid(visible=False, axis="y")
    _measure(axes.xaxis, axes.set_xlim, panel.measure)


def _measure(axis: Any, set_limits: Callable[..., object], measure: str) -> None:
    if measure == "success" or measure.endswith(METRICS["success"]):
        axis.set_major_formatter(PercentFormatter(1))
        set_limits(-0.02, 1.02)
    axis.set_label_text(measure.rpartition("/")[2])
