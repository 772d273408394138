"""A report as Markdown, LaTeX and HTML. Names are escaped in each."""

import base64
import math
import re
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from tabulate import tabulate

import metarl
from metarl.reporting import drawing, plots, tables
from metarl.reporting.comparison import Comparison
from metarl.reporting.config import PlotConfig
from metarl.reporting.names import setting_text
from metarl.reporting.run import CUT, LIGHT, MARKS, OVERLAP
from metarl.reporting.tables import Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in '[]*"'},  # or they join the \\ before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    LIGHT: r"$\dagger$",
    OVERLAP: r"$\ddagger$",
    CUT: r"\S{}",
}
_LATEX_FIGURES = {sign: _LATEX[sign] for sign in ("±", *MARKS)} | {"-": "$-$"}
# The most lines that a page holds at each size, beside a caption. More are set in \scriptsize.
_LATEX_SIZES = {r"\small": 40, r"\footnotesize": 48}
_LINE_WIDTH = 80  # characters, roughly

_BANDS = "Lines are means over seeds, and bands one standard deviation."
_LOGGED = f"From the logs, whose evaluations use a reduced protocol. {_BANDS}"
_ADAPTING = f"Episodes with sampled actions, and any controls. {_BANDS}"
_PROFILE = "The share of all seeds' scores on all families above each level, with a 95% band."


def to_markdown(tables: Sequence[Table], warnings: Sequence[str] = ()) -> str:
    """A section for each table. Notes are printed once, but aids and warnings every time."""
    parts: list[str] = []
    said: set[str] = set()
    for table in tables:
        rows = [[*map(_markdown, row[: table.names]), *row[table.names :]] for row in table.rows]
        header = [*map(_markdown, table.header)]
        laid_out = tabulate(rows, header, "pipe", disable_numparse=True, colalign=_sides(table))
        parts += [f"## {_markdown(table.title)}", laid_out]
        parts += [f"**Warning:** {_markdown(warning)}" for warning in table.warnings]
        if new := [note for note in table.notes if note not in said]:
            parts.append("\n".join(map(_markdown, new)))
        said.update(new)
        aids = (f"{', '.join(methods)}: {own}" for own, methods in table.aids.items())
        parts.append("\n".join(f"- Aids of {_markdown(line)}" for line in aids))
    parts += [f"Warning: {_markdown(warning)}" for warning in _others(warnings, tables)]
    return "".join(f"{part}\n\n" for part in parts).removesuffix("\n")


def to_latex(tables: Sequence[Table], warnings: Sequence[str] = ()) -> str:
    """A LaTeX float for each table, which needs no package."""
    lines = [f"% Warning: {_one_line(warning)}" for warning in _others(warnings, tables)]
    for table in tables:
        notes = [rf"\textbf{{Warning:}} {_latex(warning)}.\par" for warning in table.warnings]
        notes += [
            rf"Aids of \emph{{{_latex(', '.join(methods))}}}: {_latex(aids)}.\par"
            for aids, methods in table.aids.items()
        ]
        height = len(table.rows) + sum(math.ceil(len(note) / _LINE_WIDTH) for note in notes)
        size = next((s for s, most in _LATEX_SIZES.items() if height <= most), r"\scriptsize")
        lines += [
            rf"\begin{{table}}[htbp]\centering{size}",
            rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}\smallskip",
            rf"\begin{{tabular}}{{{''.join(side[0] for side in _sides(table))}}}\hline",
            " & ".join(map(_latex, table.header)) + r" \\ \hline",
        ]
        for section in table.sections:
            lines += [_latex_row(row, table.names) for row in section] + [r"\hline"]
        lines += [r"\end{tabular}", r"\par\smallskip\raggedright", *notes, r"\end{table}", ""]
    return "\n".join(lines)


def _others(warnings: Sequence[str], tables: Sequence[Table]) -> list[str]:
    shown = {warning for table in tables for warning in table.warnings}
    return [warning for warning in warnings if warning not in shown]


def _sides(table: Table) -> list[str]:
    return ["left"] * table.names + ["right"] * (len(table.header) - table.names)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and settings' names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(str.maketrans(_LATEX))


def _latex_row(row: Sequence[str], names: int) -> str:
    figures = (cell.translate(str.maketrans(_LATEX_FIGURES)) for cell in row[names:])
    return " & ".join([*map(_latex, row[:names]), *figures]) + r" \\"


def to_html(comparison: Comparison) -> str:
    """The whole report as one page, which loads nothing and runs nothing."""
    compared = {c.benchmark for c, cells in comparison.cells.items() if len(cells) > 1}
    profiles = {name: row for name, row in plots.profiles(comparison).items() if name in compared}
    figures = [
        ("Learning, by steps", _LOGGED, plots.learning(comparison, PlotConfig(x="steps"))),
        ("Learning, by time", _LOGGED, plots.learning(comparison, PlotConfig(x="time"))),
        ("Adaptation", _ADAPTING, plots.adaptation(comparison)),
        ("Performance profiles", _PROFILE, profiles),
        ("Families", "Bars are means, and dots are seeds.", plots.families(comparison)),
    ]

    def image(row: list[plots.Panel]) -> dict[str, str]:
        svg = base64.b64encode(drawing.render(comparison.methods, [row], "svg")).decode()
        return {"svg": svg, "description": "; ".join(panel.title for panel in row)}

    def section(benchmark: str) -> dict[str, Any]:
        return {
            "scores": tables.score_tables(comparison, benchmark),
            "controls": tables.control_tables(comparison, benchmark),
            "pairs": tables.pair_tables(comparison, benchmark),
            "planners": tables.planner_tables(comparison, benchmark),
            "families": tables.family_tables(comparison, benchmark),
            "plots": [
                (title, caption, image(rows[benchmark]))
                for title, caption, rows in figures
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
