"""Train an algorithm on a benchmark."""

import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from metarl.cli.flags import Parser, add_settings, fields_of, flag
from metarl.errors import InputError, require_choice
from metarl.experiment.config import DeviceConfig, SeedConfig, SnapshotConfig, TrainConfig
from metarl.experiment.launch import ExperimentContext, new_log_dir
from metarl.experiment.recipes import ALGORITHMS, PRESETS
from metarl.sampling.config import SamplerConfig, make_sampler
from metarl.settings import Settings
from metarl.startup import loading
from metarl.tasks.catalog import BENCHMARKS, GYMNASIUM, find_benchmark, make_benchmark

_RUN_SETTINGS = (SeedConfig, TrainConfig, DeviceConfig, SamplerConfig, SnapshotConfig)
_BENCHMARK_OPTIONS = [entry.options for entry in (*BENCHMARKS.values(), GYMNASIUM)]
_ALGORITHM_CONFIGS = [entry.config for entry in ALGORITHMS.values()]


def add_arguments(parser: Parser, words: Sequence[str]) -> None:
    parser.usage = "metarl train ALGO BENCHMARK [flags]"
    parser.epilog = (
        "`metarl train ALGO --help` adds that algorithm's flags, with its defaults on ML10 or "
        "MT10. A run's config.json has the settings that it used."
    )
    parser.add_argument("algorithm", metavar="ALGO", help="see `metarl list`")
    parser.add_argument("benchmark", metavar="BENCHMARK", help="see `metarl list`")
    parser.add_argument(
        "--preset",
        default="default",
        metavar="|".join(PRESETS),
        help="settings sized for a CPU, the paper's, or tiny ones; other flags override them",
    )
    parser.add_argument(
        "--log-dir", metavar="DIR", help="the run directory (default: a new one in data/local)"
    )
    add_settings(parser, "run", *_RUN_SETTINGS)
    add_settings(parser, "benchmarks", *_BENCHMARK_OPTIONS, show_defaults=False)
    for name in [word.lower() for word in words if word.lower() in ALGORITHMS][:1]:
        add_settings(parser, name, ALGORITHMS[name].config)
    add_settings(parser, None, *_ALGORITHM_CONFIGS)


def run(arguments: dict[str, Any]) -> None:
    algorithm_name = require_choice("algorithm", arguments["algorithm"], ALGORITHMS)
    entry = ALGORITHMS[algorithm_name]
    benchmark_name, benchmark_entry = find_benchmark(arguments["benchmark"])
    preset = require_choice("preset", arguments["preset"], PRESETS)
    _refuse_strays(arguments, _BENCHMARK_OPTIONS, benchmark_entry.options, benchmark_name)
    _refuse_strays(arguments, _ALGORITHM_CONFIGS, entry.config, algorithm_name)
    # Refuse bad values now, before the seconds that imports and workers take.
    for settings in (*_RUN_SETTINGS, benchmark_entry.options, entry.config):
        settings(**fields_of(settings, arguments))
    seed = SeedConfig(**fields_of(SeedConfig, arguments)).seed
    snapshots = fields_of(SnapshotConfig, arguments)
    context = arguments["log_dir"] and ExperimentContext(arguments["log_dir"], **snapshots)
    sampling = fields_of(SamplerConfig, arguments)
    in_process = entry.samples_in_process or benchmark_entry is GYMNASIUM
    if in_process and "workers" not in sampling:
        sampling = {"sampler": "local", "shards": 1} | sampling

    # Workers come first, so that they load their libraries while this process does.
    with make_sampler(SamplerConfig(**sampling)) as sampler:
        with loading():
            from metarl.experiment.memory import require_memory
            from metarl.experiment.trainer import Trainer

            options = fields_of(benchmark_entry.options, arguments)
            benchmark = make_benchmark(benchmark_name, seed=seed, **options)
        values = entry.preset(benchmark, benchmark_entry.kind, preset) | arguments
        config = entry.config(**fields_of(entry.config, values))
        device = DeviceConfig(**fields_of(DeviceConfig, arguments)).device
        algorithm = entry.build(benchmark, config, seed, device)
        train = TrainConfig(**fields_of(TrainConfig, values))
        if not context:
            require_memory(algorithm, sampler, train.memory_gb)  # or leave no folder
            name = re.sub("[:/]", "-", f"{algorithm_name}-{benchmark_name}-seed{seed}")
            context = ExperimentContext(new_log_dir(name), **snapshots)
        Trainer(context).train(algorithm, sampler, train)
    if SnapshotConfig(**snapshots).snapshot_mode != "none":
        print(f"Score it with: metarl evaluate {shlex.quote(str(context.log_dir))}")


def _refuse_strays(
    arguments: dict[str, Any], known: Iterable[type[Settings]], own: type[Settings], owner: str
) -> None:
    for name in (name for settings in known for name in fields_of(settings, arguments)):
        if name not in own.names():
            raise InputError(f"{flag(name)} doesn't apply to {owner}")
