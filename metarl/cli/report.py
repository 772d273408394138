"""Write a page and tables that compare runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.cli.options import Parser
from metarl.errors import InputError, require_choice
from metarl.system.user_code import require_no_link_in_a_run

if TYPE_CHECKING:
    from metarl.reporting.comparison import Comparison


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl report RUN... [flags]"
    add_runs(parser)
    parser.add_argument(
        "--output",
        default="report",
        metavar="DIR",
        help="the folder for report.html and the tables, or the page's own name (default: report)",
    )


def run(arguments: dict[str, Any]) -> None:
    output = Path(arguments["output"]).expanduser()
    if output.suffix.lower() != ".html" and output.is_file():
        raise InputError(f"{output} is a file; --output takes a folder, or a name ending in .html")
    write(compared(arguments), output)


def write(comparison: "Comparison", output: Path) -> None:
    """Write the page and its tables into a folder, or under the page's own name."""
    from metarl.reporting import csv_rows, markup, tables

    named = output.suffix.lower() == ".html"
    page = output if named else output / "report.html"
    stem = f"{page.stem}-table" if named else "table"
    warnings = comparison.warnings()
    texts = {page.name: markup.to_html(comparison)}
    sheets = {}
    kinds = [
        (stem, [tables.score_tables, tables.control_tables], csv_rows.score_rows),
        (f"{stem}-families", [tables.family_tables], csv_rows.family_rows),
        (f"{stem}-pairs", [tables.pair_tables], csv_rows.pair_rows),
    ]
    if any(run.planned for run in comparison.runs):
        kinds.append((f"{stem}-planners", [tables.planner_tables], csv_rows.planner_rows))
    for name, makers, rows in kinds:
        found = [t for each in comparison.groups for make in makers for t in make(comparison, each)]
        texts[f"{name}.md"] = markup.to_markdown(found, warnings)
        texts[f"{name}.tex"] = markup.to_latex(found, warnings)
        sheets[f"{name}.csv"] = rows(comparison)
    if found := [t for each in comparison.groups for t in tables.summary_tables(comparison, each)]:
        texts[f"{stem}-summary.md"] = markup.to_markdown(found, warnings)
        texts[f"{stem}-summary.tex"] = markup.to_latex(found, warnings)
    sheets[f"{stem}-episodes.csv"] = csv_rows.episode_rows(comparison)
    for name in (*texts, *sheets):
        require_no_link_in_a_run(page.with_name(name))
    page.parent.mkdir(parents=True, exist_ok=True)
    # Episodes first, since they are read as they are written and may turn out damaged.
    for name in reversed(sheets):
        csv_rows.write_csv(page.with_name(name), sheets[name])
    for name, text in texts.items():
        page.with_name(name).write_bytes(text.encode(errors="replace"))
    print(f"{texts[f'{stem}.md']}\nWrote {page}, with {stem}*.md, .csv and .tex beside it")


def add_runs(parser: Parser) -> None:
    """Add the arguments with which `plot` and `report` pick their runs."""
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a run, a folder of runs, or another tool's log; LABEL=RUN names its method",
    )
    parser.add_argument(
        "--labels",
        nargs="+",
        default=(),
        metavar="LABEL",
        help="a name for each method, or for each RUN, in the order given",
    )
    parser.add_argument(
        "--metric", metavar="success|return", help="(default: success, where there is one)"
    )
    parser.add_argument(
        "--garage-benchmark",
        metavar="NAME",
        help="of garage's and other tools' runs, if their logs don't show it",
    )


def compared(arguments: dict[str, Any]) -> "Comparison":
    """The comparison that the arguments of `add_runs` ask for."""
    return compare(*(arguments[name] for name in ("runs", "metric", "garage_benchmark", "labels")))


def compare(
    runs: Sequence[str],
    metric: str | None = None,
    garage_benchmark: str | None = None,
    labels: Sequence[str] = (),
) -> "Comparison":
    """Read the runs and group them into methods, or refuse them if they have no scores."""
    from metarl.reporting.comparison import Comparison, labelled
    from metarl.reporting.readers.runs import read_runs

    metric = metric and require_choice("metric", metric, ("success", "return"))
    comparison = Comparison(read_runs(runs, garage_benchmark), metric)
    if not comparison.cells:
        notes = "".join(f"; {note}" for note in comparison.runs[0].notes)
        raise InputError(f"these runs have logged no {metric or 'success or return'}{notes}")
    return Comparison(labelled(comparison, labels), metric) if labels else comparison
