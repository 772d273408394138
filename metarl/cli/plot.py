"""Plot learning curves, adaptation curves, scores, performance profiles or the tasks drawn."""

from collections.abc import Sequence
from typing import Any

from metarl.cli.options import Parser, add_settings, flag, output_path
from metarl.cli.report import add_runs, compared
from metarl.errors import InputError, notices
from metarl.reporting.config import PlotConfig

_WHY_EMPTY = {
    "learning": "these runs have no such curve; garage's logs have no times",
    "adaptation": "adaptation curves come from saved evaluations with adaptation episodes: run "
    "`metarl evaluate RUN --save` first",
    "families": "these runs have no scores by family",
    "tasks": "these runs have one family, and logged no parameters: that needs declared ranges, or "
    "a task sampler that takes feedback",
    "parameters": "scores by parameter come from saved evaluations of tasks that have numbers for "
    "parameters: run `metarl evaluate RUN --save` first",
}


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl plot RUN... [flags]"
    add_runs(parser)
    parser.add_argument("--output", metavar="FILE", help=".png, .svg or .pdf (default: KIND.png)")
    add_settings(parser, "plot", PlotConfig)


def run(arguments: dict[str, Any]) -> None:
    given = PlotConfig.among(arguments)
    config = PlotConfig(**given)
    if config.kind != "learning" and (others := given.keys() - {"kind", "parameter"}):
        raise InputError(f"{flag(min(others))} applies only to learning curves")
    if config.parameter and config.kind not in ("tasks", "parameters"):
        raise InputError("--parameter applies only to --kind tasks and --kind parameters")
    path = output_path(arguments["output"] or f"{config.kind}.png", ".png", ".svg", ".pdf")
    comparison = compared(arguments)

    from metarl.reporting import drawing, plots, task_plots

    rows = {
        "learning": lambda: plots.learning(comparison, config),
        "adaptation": lambda: plots.adaptation(comparison),
        "families": lambda: plots.families(comparison),
        "profiles": lambda: plots.profiles(comparison),
        "tasks": lambda: task_plots.drawn(comparison, config.parameter),
        "parameters": lambda: task_plots.by_parameter(comparison, config.parameter),
    }[config.kind]()
    if not rows:
        raise InputError(_WHY_EMPTY[config.kind])
    path.write_bytes(drawing.render(comparison.methods, [*rows.values()], path.suffix[1:].lower()))
    drawn = {method for row in rows.values() for panel in row for method in panel.series}
    missing = [f"{m} has nothing for this plot" for m in comparison.methods if m not in drawn]
    for warning in [*comparison.warnings(), *missing]:
        notices.warning(warning)
    print(f"Wrote {path}")
