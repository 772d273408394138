"""Describing an algorithm in a run directory, and building it again from there."""

import dataclasses
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from metarl.algos.algorithm import Algorithm
from metarl.errors import InputError, require_choice
from metarl.experiment.config import parse_epoch
from metarl.experiment.recipes import ALGORITHMS
from metarl.experiment.run_directory import (
    CONFIG,
    USER_BENCHMARK,
    claim,
    read_config,
    reading_config,
    require_trust,
)
from metarl.experiment.snapshots import Snapshots
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import make_benchmark


def create_run(directory: Path, algorithm: Algorithm, settings: dict[str, Any]) -> None:
    """Built-in parts are stored by name. Only a user's own benchmark is stored as code."""
    benchmark, kind = algorithm.benchmark, type(algorithm)
    protocol = benchmark.protocol_for(by_gradient=algorithm.agent.adapts_by_gradient)
    entry = ALGORITHMS.get(algorithm.name)
    built_in = entry is not None and pkgutil.resolve_name(entry.path) is kind
    config = {
        "seed": int(algorithm.seed),
        "algorithm": {"name": algorithm.name, **dataclasses.asdict(algorithm.config)},
        **({} if built_in else {"algorithm_subclass": kind.__qualname__}),
        "benchmark": benchmark._recipe or {"name": benchmark.name, "user_code": True},
        "protocol": dataclasses.asdict(protocol),
        "environment": benchmark.train.describe(),
        "device": algorithm.device.type,
        **settings,
    }
    claim(directory, config, None if benchmark._recipe else cloudpickle.dumps(benchmark))


def build_algorithm(
    directory: Path, *, trust_code: bool, device: str = "cpu", **benchmark_options: Any
) -> Algorithm:
    """As it was before its first epoch."""
    config = read_config(directory)
    require_trust(directory, config, trust_code)
    with reading_config(directory):
        hyperparameters, seed = dict(config["algorithm"]), config["seed"]
        entry = ALGORITHMS[require_choice("algorithm", hyperparameters.pop("name"), ALGORITHMS)]
        settings = entry.config.from_dict(hyperparameters)
        recipe = config["benchmark"] | {"name": str(config["benchmark"]["name"])}
    return entry.build(_benchmark(directory, recipe, benchmark_options), settings, seed, device)


def load_state(directory: Path, target: Any, state: dict[str, Any]) -> None:
    try:
        target.load_state_dict(state)
    except (KeyError, RuntimeError, ValueError):
        raise InputError(f"the snapshot in {directory} doesn't fit its {CONFIG}") from None


@dataclass(frozen=True)
class SavedRun:
    algorithm: Algorithm  # with a snapshot's weights, and no replay
    shards: int
    epoch: int
    steps: int


def open_run(
    directory: Path,
    *,
    from_epoch: str | int = "last",
    trust_code: bool = False,
    **benchmark_options: Any,
) -> SavedRun:
    which = parse_epoch(from_epoch, "best")
    algorithm = build_algorithm(directory, trust_code=trust_code, **benchmark_options)
    with reading_config(directory):
        shards = read_config(directory)["sampler"]["shards"]
    state = Snapshots(directory).load("last" if which == "best" else which)
    load_state(directory, algorithm, state["algorithm"])
    if which == "best":
        if not state.get("best"):
            raise InputError(f"{directory} has no best policy: no epoch has been scored yet")
        state = state["best"]
        load_state(directory, algorithm.agent, state["agent"])
    return SavedRun(algorithm, shards, state["epoch"], state["steps"])


def _benchmark(directory: Path, recipe: dict[str, Any], options: dict[str, Any]) -> Benchmark:
    inapplicable = sorted(options.keys() - recipe.keys())
    if inapplicable:
        raise InputError(f"the benchmark {recipe['name']} has no {inapplicable[0]} to set")
    if not recipe.get("user_code"):
        return make_benchmark(**recipe | options)
    try:
        return cloudpickle.loads((directory / USER_BENCHMARK).read_bytes())
    except ImportError as error:
        raise InputError(f"this run's benchmark needs {error.name} on the PYTHONPATH") from None
