"""Markdown tables, and their marked places in the manual."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import ROOT


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        rule = ["---"] * len(self.headers)
        return "".join(line(cells) + "\n" for cells in [self.headers, rule, *self.rows])


def line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def pages() -> list[Path]:
    return sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("benchmarks/*.md")])


def place_of(name: str) -> re.Pattern[str]:
    """A pattern for the text between a table's marker, `<!-- name -->`, and `<!-- end -->`."""
    return re.compile(f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)")


def publish(name: str, table: Table) -> None:
    """Print a table, and write it into each page that has its marker."""
    print(f"\n{name}:\n{table.markdown()}", flush=True)
    for page in pages():
        # Once: after an empty place the pattern would match again, to the next table's end.
        text, count = place_of(name).subn(
            lambda _: table.markdown(), page.read_text("utf-8"), count=1
        )
        if count:
            page.write_text(text, "utf-8")
            print(f"Written into {page.relative_to(ROOT)}", flush=True)
