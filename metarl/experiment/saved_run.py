"""Describing an algorithm in a run directory, and building it again from there."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from metarl.algos.algorithm import Algorithm
from metarl.errors import InputError, require_choice
from metarl.experiment.recipes import ALGORITHMS
from metarl.experiment.run_directory import CONFIG, USER_BENCHMARK, claim, read_config
from metarl.experiment.snapshots import load_last_snapshot
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import make_benchmark


def create_run(directory: Path, algorithm: Algorithm, settings: dict[str, Any]) -> None:
    """Built-in parts are stored by name. Only a user's own benchmark is stored as code."""
    benchmark = algorithm.benchmark
    pickled = None if benchmark._recipe else cloudpickle.dumps(benchmark)
    config = {
        "seed": int(algorithm.seed),
        "algorithm": {"name": algorithm.name, **dataclasses.asdict(algorithm.config)},
        "benchmark": benchmark._recipe or {"name": benchmark.name, "user_code": True},
        "protocol": dataclasses.asdict(
            benchmark.protocol_for(by_gradient=algorithm.agent.adapts_by_gradient)
        ),
        "environment": benchmark.train.describe(),
        **settings,
    }
    claim(directory, config)
    if pickled:
        (directory / USER_BENCHMARK).write_bytes(pickled)


@dataclass(frozen=True)
class SavedRun:
    algorithm: Algorithm  # in the state of the last snapshot
    shards: int
    epoch: int
    steps: int


def open_run(directory: Path, *, trust_code: bool = False, **benchmark_options: Any) -> SavedRun:
    config = read_config(directory)
    snapshot = load_last_snapshot(directory)
    try:
        hyperparameters, seed = dict(config["algorithm"]), config["seed"]
        entry = ALGORITHMS[require_choice("algorithm", hyperparameters.pop("name"), ALGORITHMS)]
        recipe, shards = config["benchmark"], config["sampler"]["shards"]
        recipe["name"] = str(recipe["name"])
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{directory / CONFIG} is incomplete or damaged: {error}") from None
    benchmark = _benchmark(directory, recipe, trust_code, benchmark_options)
    algorithm = entry.build(benchmark, entry.config.from_dict(hyperparameters), seed)
    try:
        algorithm.load_state_dict(snapshot["algorithm"])
    except (KeyError, RuntimeError):
        raise InputError(f"the last snapshot in {directory} doesn't fit its {CONFIG}") from None
    return SavedRun(algorithm, shards, snapshot["epoch"], snapshot["steps"])


def _benchmark(
    directory: Path, recipe: dict[str, Any], trust_code: bool, options: dict[str, Any]
) -> Benchmark:
    inapplicable = sorted(options.keys() - recipe.keys())
    if inapplicable:
        raise InputError(f"the benchmark {recipe['name']} has no {inapplicable[0]} to set")
    if not recipe.get("user_code"):
        return make_benchmark(**recipe | options)
    if not trust_code:
        raise InputError(
            f"{directory} stores its benchmark as Python code, which opening it would run; "
            "pass --trust-code if you trust its author"
        )
    try:
        return cloudpickle.loads((directory / USER_BENCHMARK).read_bytes())
    except ImportError as error:
        raise InputError(f"this run's benchmark needs {error.name} on the PYTHONPATH") from None
