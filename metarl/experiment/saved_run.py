"""Describing an algorithm in a run directory, and building it again from there."""

import dataclasses
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from metarl.algos.algorithm import Algorithm
from metarl.errors import InputError, require_choice
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.evaluation.transfer import transferred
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
from metarl.sampling.agent import Agent
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import find_benchmark, make_benchmark
from metarl.tasks.options import MetaWorldOptions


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
    directory: Path, *, trust_code: bool, device: str = "cpu", engine: str | None = None
) -> Algorithm:
    """As it was before its first epoch."""
    config = read_config(directory)
    require_trust(directory, config, trust_code)
    with reading_config(directory):
        hyperparameters, seed = dict(config["algorithm"]), config["seed"]
        name = hyperparameters.pop("name")
    if name not in ALGORITHMS and (kind := config.get("algorithm_subclass")):
        raise InputError(
            f"{directory} was trained by an algorithm of its own; open it from Python with "
            f"Trainer().restore(run, algorithm={kind}(...))"
        )
    with reading_config(directory):
        entry = ALGORITHMS[require_choice("algorithm", name, ALGORITHMS)]
        settings = entry.config.from_dict(hyperparameters)
        recipe = config["benchmark"] | {"name": str(config["benchmark"]["name"])}
    return entry.build(_benchmark(directory, recipe, engine), settings, seed, device)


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
    benchmark: Benchmark  # the algorithm's, unless another was asked for
    agent: Agent  # fit to play it


def open_run(
    directory: Path,
    *,
    from_epoch: str | int = "last",
    trust_code: bool = False,
    benchmark: str | None = None,
    **options: Any,
) -> SavedRun:
    """`options` are those of `benchmark`, or changes to the run's own."""
    which = parse_epoch(from_epoch, "best")
    algorithm = build_algorithm(directory, trust_code=trust_code, engine=options.get("engine"))
    with reading_config(directory):
        shards = read_config(directory)["sampler"]["shards"]
    target = _target(algorithm, benchmark, options)
    state = Snapshots(directory).load_policy(which)
    load_state(directory, algorithm.agent, state["agent"])
    agent = algorithm.agent
    if target is not algorithm.benchmark:
        agent = transferred(agent, algorithm.benchmark, target)
    return SavedRun(algorithm, shards, state["epoch"], state["steps"], target, agent)


def load(
    run: str | Path,
    *,
    from_epoch: str | int = "last",
    trust_code: bool = False,
    benchmark: str | None = None,
    seed: int | None = None,
) -> TrainedAgent:
    """A run's agent, ready to adapt to a task. `seed` picks its tasks and seeds its actions."""
    directory = Path(run).expanduser()
    saved = open_run(directory, from_epoch=from_epoch, trust_code=trust_code, benchmark=benchmark)
    return TrainedAgent(
        saved.agent, saved.benchmark, saved.algorithm.seed if seed is None else seed
    )


def _benchmark(directory: Path, recipe: dict[str, Any], engine: str | None) -> Benchmark:
    if not recipe.get("user_code"):
        if engine and "engine" in recipe:
            recipe = recipe | {"engine": engine}
        return make_benchmark(**recipe)
    try:
        return cloudpickle.loads((directory / USER_BENCHMARK).read_bytes())
    except ImportError as error:
        raise InputError(f"this run's benchmark needs {error.name} on the PYTHONPATH") from None


def _target(algorithm: Algorithm, name: str | None, options: dict[str, Any]) -> Benchmark:
    """Built from the run's seed, so that its held-out goals stay held out."""
    own = algorithm.benchmark
    recipe = own._recipe or {}
    if not name and not recipe:  # a script built it, so it has no options
        _require_options(own.name, options, known=[])
        return own
    name, entry = find_benchmark(name or recipe["name"])
    _require_options(name, options, entry.options.names())
    same = name == recipe.get("name")
    if same and all(recipe[option] == value for option, value in options.items()):
        return own
    kept = {key: recipe[key] for key in recipe if same or key in MetaWorldOptions.names()}
    seed = recipe.get("seed", algorithm.seed)
    return make_benchmark(name, seed=seed, **entry.options.among(kept) | options)


def _require_options(benchmark: str, options: dict[str, Any], known: list[str]) -> None:
    for option in options:
        if option not in known:
            raise InputError(f"the benchmark {benchmark} has no {option} to set")
