"""Tables as Markdown and LaTeX. Names stay text in each."""

import re
from collections.abc import Sequence

from tabulate import tabulate

from metarl.reporting.run import LIGHT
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
}
_LATEX_FIGURES = {"±": _LATEX["±"], LIGHT: _LATEX[LIGHT], "-": "$-$"}
_MOST_ROWS_AT_SMALL = 40  # what a page holds


def to_markdown(tables: Sequence[Table], warnings: Sequence[str] = ()) -> str:
    parts, said = [], set()
    for table in tables:
        rows = [[*map(_markdown, row[: table.names]), *row[table.names :]] for row in table.rows]
        header = [*map(_markdown, table.header)]
        laid_out = tabulate(rows, header, "pipe", disable_numparse=True, colalign=_sides(table))
        parts += [f"## {_markdown(table.title)}", laid_out]
        if new := [note for note in table.notes if note not in said]:
            parts.append("\n".join(map(_markdown, new)))
        said.update(new)
    parts += [f"Warning: {_markdown(warning)}" for warning in warnings]
    return "".join(f"{part}\n\n" for part in parts).removesuffix("\n")


def to_latex(tables: Sequence[Table], warnings: Sequence[str] = ()) -> str:
    """A float for each, which needs no package."""
    lines = [f"% Warning: {_one_line(warning)}" for warning in warnings]
    for table in tables:
        size = r"\small" if len(table.rows) <= _MOST_ROWS_AT_SMALL else r"\footnotesize"
        lines += [
            rf"\begin{{table}}[htbp]\centering{size}",
            rf"\caption{{{_latex(' '.join([f'{table.title}.', *table.notes]))}}}\smallskip",
            rf"\begin{{tabular}}{{{''.join(side[0] for side in _sides(table))}}}\hline",
            " & ".join(map(_latex, table.header)) + r" \\ \hline",
        ]
        for section in table.sections:
            lines += [_latex_row(row, table.names) for row in section] + [r"\hline"]
        lines += [r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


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
