"""The arguments with which `plot` and `report` pick their runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from metarl.cli.flags import Parser
from metarl.errors import InputError, require_choice

if TYPE_CHECKING:
    from metarl.reporting.comparison import Comparison


def add_runs(parser: Parser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="a run, a folder of runs, or another tool's log; LABEL=RUN names its method",
    )
    parser.add_argument(
        "--metric", metavar="success|return", help="(default: success, where there is one)"
    )
    parser.add_argument(
        "--garage-benchmark",
        metavar="NAME",
        help="of garage's and other tools' runs, if their logs don't show it",
    )


def compare(
    runs: Sequence[str], metric: str | None = None, garage_benchmark: str | None = None
) -> "Comparison":
    from metarl.reporting.comparison import Comparison
    from metarl.reporting.reading import read_runs

    metric = metric and require_choice("metric", metric, ("success", "return"))
    comparison = Comparison(read_runs(runs, garage_benchmark), metric)
    if not comparison.cells:
        notes = "".join(f"; {note}" for note in comparison.runs[0].notes)
        raise InputError(f"these runs have logged no {metric or 'success or return'}{notes}")
    return comparison
