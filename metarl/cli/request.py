"""What `train` and `sweep` are asked for: flags over a config file, checked before any work."""

import argparse
import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from metarl.cli.flags import Parser, add_settings, flag
from metarl.errors import InputError, require_choice
from metarl.experiment.config import DeviceConfig, SeedConfig, SnapshotConfig, TrainConfig
from metarl.experiment.recipes import ALGORITHMS, PRESETS
from metarl.sampling.config import SamplerConfig
from metarl.settings import Settings
from metarl.tasks.catalog import BENCHMARK_OPTIONS, find_benchmark
from metarl.tasks.options import TaskSamplerOptions

Request = dict[str, Any]  # by the names of the flags; only what was given

_RUN_SETTINGS = (
    SeedConfig,
    TrainConfig,
    TaskSamplerOptions,
    DeviceConfig,
    SamplerConfig,
    SnapshotConfig,
)
_ALGORITHM_CONFIGS = [entry.config for entry in ALGORITHMS.values()]

# The type of everything that a request may hold.
TYPES: dict[str, Any] = {"algorithm": str, "benchmark": str, "preset": str, "log_dir": str} | {
    field.name: field.type
    for settings in (*_ALGORITHM_CONFIGS, *BENCHMARK_OPTIONS, *_RUN_SETTINGS)
    for field in dataclasses.fields(settings)
}


def add_request(parser: Parser, words: Sequence[str], *, log_dir_help: str) -> None:
    parser.epilog = (
        f"`{parser.prog} ALGO --help` adds that algorithm's flags, with the defaults that presets "
        "start from. A run's config.json has the settings that it used."
    )
    for name, metavar in (("algorithm", "ALGO"), ("benchmark", "BENCHMARK")):
        parser.add_argument(name, nargs="?", metavar=metavar, help="see `metarl list`")
    parser.add_argument(
        "--config", metavar="FILE", help="settings in YAML or JSON, such as a run's config.json"
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="let a run's config.json import what it names"
    )
    parser.add_argument(
        "--preset",
        default=argparse.SUPPRESS,
        metavar="|".join(PRESETS),
        help="settings sized for a CPU, the paper's, or tiny ones; other flags override them",
    )
    parser.add_argument("--log-dir", default=argparse.SUPPRESS, metavar="DIR", help=log_dir_help)
    add_settings(parser, "run", *_RUN_SETTINGS)
    add_settings(parser, "benchmarks", *BENCHMARK_OPTIONS, show_defaults=False)
    for name in [word.lower() for word in words if word.lower() in ALGORITHMS][:1]:
        add_settings(parser, name, ALGORITHMS[name].config)
    add_settings(parser, None, *_ALGORITHM_CONFIGS)


def checked(request: Request) -> Request:
    """With names as metarl spells them. It takes no imports, so a mistake is named at once."""
    for name, metavar in (("algorithm", "ALGO"), ("benchmark", "BENCHMARK")):
        if not request.get(name):
            raise InputError(f"required: {metavar}, as an argument or as {name} in a --config file")
    algorithm = require_choice("algorithm", request["algorithm"], ALGORITHMS)
    benchmark, entry = find_benchmark(request["benchmark"])
    preset = require_choice("preset", request.get("preset") or "default", PRESETS)
    _refuse_strays(request, BENCHMARK_OPTIONS, entry.options, benchmark)
    _refuse_strays(request, _ALGORITHM_CONFIGS, ALGORITHMS[algorithm].config, algorithm)
    result = request | {"algorithm": algorithm, "benchmark": benchmark, "preset": preset}
    for settings in (*_RUN_SETTINGS, entry.options, ALGORITHMS[algorithm].config):
        result |= settings.checked_among(request)
    return result


def _refuse_strays(
    request: Request, known: Iterable[type[Settings]], own: type[Settings], owner: str
) -> None:
    for name in (name for settings in known for name in settings.among(request)):
        if name not in own.names():
            raise InputError(f"{flag(name)} doesn't apply to {owner}")
