"""Building an algorithm again from its run directory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metarl.aids.choosing import configured
from metarl.aids.config import AidSettings, aids_among
from metarl.algos.base import Algorithm
from metarl.algos.pets.config import PlannerSettings
from metarl.config import flat_keys
from metarl.errors import InputError, MetaRLError
from metarl.evaluation.trained_agent import TrainedAgent
from metarl.evaluation.transfer import as_policy_reads, transferred
from metarl.registry import algorithm_class, config_class
from metarl.runs.config import parse_epoch
from metarl.runs.description import label_of, load_code, recorded_algorithm, require_buildable
from metarl.runs.directory import (
    CONFIG,
    USER_BENCHMARK,
    find_run,
    read_config,
    reading_config,
)
from metarl.runs.kept_options import added_to, kept_on, settled
from metarl.runs.migrations import migrate
from metarl.runs.recorded_spaces import as_trained_on
from metarl.runs.snapshots import Snapshots
from metarl.runs.storage import is_out_of_memory
from metarl.runs.trust import require_trust
from metarl.sampling.agent import Agent
from metarl.system import user_code
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import find_benchmark, make_benchmark
from metarl.tasks.soundness import require_reachable_horizon


def build_algorithm(
    directory: Path,
    *,
    trust_code: bool,
    device: str = "cpu",
    engine: str | None = None,
    planning: Mapping[str, Any] | None = None,
) -> Algorithm:
    """Build a run's algorithm as it was at first. `planning` replaces some planner settings."""
    config = read_config(directory)
    require_trust(directory, config, trust_code)
    with user_code.distrusting(None if trust_code else directory):
        algorithm, settings = recorded_algorithm(directory, config)
        kind, config_type = algorithm_class(algorithm), config_class(algorithm)
        require_buildable(kind)
        if planning and not issubclass(config_type, PlannerSettings):
            raise InputError(
                f"{label_of(config)} doesn't plan, so it has no {min(planning)} to set"
            )
        with reading_config(directory):
            seed = config["seed"]
            recipe = config["benchmark"] | {"name": str(config["benchmark"]["name"])}
            aids = aids_among(config_type, settings)
            # Checked here, so that a bad value is blamed on the file.
            flat_keys.from_flat(AidSettings, aids)
            flat_keys.from_flat(config_type, {k: settings[k] for k in settings if k not in aids})
        benchmark = migrate(directory).benchmark(config, _benchmark(directory, recipe, engine))
        benchmark = as_trained_on(directory, config, benchmark)
        benchmark, own = configured(config_type, benchmark, {**settings, **(planning or {})})
        return kind(benchmark, own, seed=seed, device=device)


def load_state(directory: Path, target: Any, state: dict[str, Any]) -> None:
    try:
        target.load_state_dict(state)
    except (KeyError, RuntimeError, ValueError, MemoryError) as error:
        if is_out_of_memory(error):
            raise MetaRLError(f"there isn't enough memory to load {directory}'s snapshot") from None
        raise InputError(f"the snapshot in {directory} doesn't fit its {CONFIG}") from None


@dataclass(frozen=True)
class SavedRun:
    directory: Path
    label: str
    algorithm: Algorithm  # with a snapshot's weights, and no replay
    shards: int
    epoch: int
    steps: int
    benchmark: Benchmark  # the run's own without its aids, unless another was asked for
    agent: Agent  # fit to play it
    transferred: bool  # whether that is another benchmark than the run's own
    config: dict[str, Any]  # its config.json, as it was when these weights were read


def open_run(
    directory: Path,
    *,
    from_epoch: str | int = "last",
    trust_code: bool = False,
    benchmark: str | None = None,
    planning: Mapping[str, Any] | None = None,
    **options: Any,
) -> SavedRun:
    """Open a run's policy. `options` are those of `benchmark`, or changes to the run's own."""
    which = parse_epoch(from_epoch, "best")
    algorithm = build_algorithm(
        directory, trust_code=trust_code, engine=options.get("engine"), planning=planning
    )
    with reading_config(directory):
        config = read_config(directory)
        shards, label = config["sampler"]["shards"], label_of(config)
    target = _target(algorithm, benchmark, options)
    state = Snapshots(directory, algorithm=algorithm).load_policy(which)
    load_state(directory, algorithm.agent, state["agent"])
    agent = algorithm.agent
    if target is None:
        target = algorithm.benchmark.plain
    else:
        agent = transferred(agent, algorithm.benchmark, target)
    return SavedRun(
        directory,
        label,
        algorithm,
        shards,
        state["epoch"],
        state["steps"],
        target,
        agent,
        agent is not algorithm.agent,
        config,
    )


class LoadedAgent(TrainedAgent):
    def __init__(self, saved: SavedRun, seed: int | None = None) -> None:
        super().__init__(
            saved.agent, saved.benchmark, saved.algorithm.seed if seed is None else seed
        )
        self._saved = saved


def load(
    run: str | Path,
    *,
    from_epoch: str | int = "last",
    trust_code: bool = False,
    benchmark: str | None = None,
    seed: int | None = None,
) -> TrainedAgent:
    """A run's agent, ready to adapt to a task. `seed` picks its tasks and seeds its actions."""
    saved = open_run(
        find_run(run), from_epoch=from_epoch, trust_code=trust_code, benchmark=benchmark
    )
    return LoadedAgent(saved, seed)


def _benchmark(directory: Path, recipe: dict[str, Any], engine: str | None) -> Benchmark:
    if not recipe.get("user_code"):
        if engine and "engine" in recipe:
            recipe = recipe | {"engine": engine}
        return make_benchmark(**recipe)
    return load_code(directory, USER_BENCHMARK)


def _target(algorithm: Algorithm, name: str | None, options: dict[str, Any]) -> Benchmark | None:
    """Any other benchmark that is asked for. It has the run's seed, so held-out goals stay so."""
    own = algorithm.benchmark
    recipe = own._recipe or {}
    if not name and not recipe:  # a script built it, so it has no options
        _require_options(own.name, options, known=[])
        return None
    name, entry = find_benchmark(name or recipe["name"])
    _require_options(name, options, entry.options.names())
    same = name == recipe.get("name")
    kept = kept_on(name, recipe)
    if not same:  # it is scored at its own horizon
        kept.pop("horizon", None)
    options = settled(added_to(kept, options))
    if same and entry.options.checked_among(options) == entry.options.checked_among(kept):
        return None
    seed = recipe["seed"] if recipe else algorithm.seed
    target = make_benchmark(name, seed=seed, **options)
    require_reachable_horizon(target)
    return as_policy_reads(own, target)


def _require_options(benchmark: str, options: dict[str, Any], known: list[str]) -> None:
    for option in options:
        if option not in known:
            raise InputError(f"the benchmark {benchmark} has no {option} to set")
