"""The flags with which `evaluate`, `video` and `export` pick a snapshot and a benchmark."""

from typing import TYPE_CHECKING, Any

from metarl.algos.pets.config import PlannerSettings
from metarl.cli.flags import Parser, add_settings
from metarl.cli.idle_flags import idle_flags, warn_of
from metarl.runs.config import parse_epoch
from metarl.runs.directory import find_run, read_config
from metarl.runs.trust import require_trust
from metarl.sampling.config import SamplerConfig
from metarl.system.watchdog import setting_up
from metarl.tasks.catalog import BENCHMARK_OPTIONS, find_benchmark

if TYPE_CHECKING:
    from metarl.runs.loading import SavedRun


def add_benchmark(parser: Parser) -> None:
    parser.add_argument(
        "--benchmark", metavar="NAME", help="another one with the same spaces (default: the run's)"
    )
    add_settings(parser, "benchmark (default: the run's)", *BENCHMARK_OPTIONS, show_defaults=False)


def add_planner(parser: Parser) -> None:
    add_settings(parser, "planner (default: the run's)", PlannerSettings, show_defaults=False)


def open_policy(arguments: dict[str, Any]) -> "SavedRun":
    """Bad values are refused before the seconds that imports take."""
    directory = find_run(arguments["run"])
    options: dict[str, Any] = {}
    for settings in BENCHMARK_OPTIONS:
        options |= settings.checked_among(arguments)
    planning = PlannerSettings.checked_among(arguments)
    parse_epoch(arguments["from_epoch"], "best")
    require_trust(directory, read_config(directory), arguments["trust_code"])
    name = arguments.get("benchmark") and find_benchmark(arguments["benchmark"])[0]

    from metarl.runs.loading import open_run

    with setting_up(arguments.get("timeout", SamplerConfig.timeout)):
        saved = open_run(
            directory,
            from_epoch=arguments["from_epoch"],
            trust_code=arguments["trust_code"],
            benchmark=name,
            planning=planning,
            **options,
        )
    warn_of(idle_flags(planning, saved.algorithm.config))
    return saved
