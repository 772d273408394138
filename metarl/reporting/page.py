"""The report as one HTML page, which loads nothing and runs nothing."""

import base64
from importlib import resources
from typing import Any

import jinja2

import metarl
from metarl.reporting import panels, tables
from metarl.reporting.comparison import Comparison, setting_text
from metarl.reporting.config import PlotConfig
from metarl.reporting.plots import rendered

_BANDS = "Lines are means over seeds, and bands one standard deviation."
_LOGGED = f"From the logs, whose evaluations are light. {_BANDS}"
_PROFILE = "The share of all seeds' scores on all families above each level, with a 95% band."


def to_html(comparison: Comparison) -> str:
    compared = {c.benchmark for c, cells in comparison.cells.items() if len(cells) > 1}
    profiles = {name: row for name, row in panels.profiles(comparison).items() if name in compared}
    plots = [
        ("Learning, by steps", _LOGGED, panels.learning(comparison, PlotConfig(x="steps"))),
        ("Learning, by time", _LOGGED, panels.learning(comparison, PlotConfig(x="time"))),
        ("Adaptation", f"Episodes with sampled actions. {_BANDS}", panels.adaptation(comparison)),
        ("Performance profiles", _PROFILE, profiles),
        ("Families", "Bars are means, and dots are seeds.", panels.families(comparison)),
    ]

    def image(row: list[panels.Panel]) -> dict[str, str]:
        svg = base64.b64encode(rendered(comparison.methods, [row], "svg")).decode()
        return {"svg": svg, "description": "; ".join(panel.title for panel in row)}

    def section(benchmark: str) -> dict[str, Any]:
        return {
            "scores": tables.score_tables(comparison, benchmark),
            "pairs": tables.pair_tables(comparison, benchmark),
            "planners": tables.planner_tables(comparison, benchmark),
            "families": tables.family_tables(comparison, benchmark),
            "plots": [
                (title, caption, image(rows[benchmark]))
                for title, caption, rows in plots
                if benchmark in rows
            ],
        }

    source = resources.files("metarl.reporting").joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    return template.render(
        comparison=comparison,
        sections={benchmark: section(benchmark) for benchmark in comparison.groups},
        setting_text=setting_text,
        version=metarl.__version__,
    )
