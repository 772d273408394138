"""From a request to the objects of a run, refusing all that can be refused before it starts."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from metarl.algos.presets import Traits
from metarl.cli.idle_flags import idle_flags
from metarl.cli.request import Request
from metarl.config import flat_keys
from metarl.config.settings import Settings
from metarl.errors import notices
from metarl.registry import algorithm_class, config_class, is_built_in
from metarl.runs.config import DeviceConfig, SeedConfig, SnapshotConfig, TrainConfig
from metarl.runs.description import require_buildable
from metarl.runs.launch_history import LaunchHistory
from metarl.sampling.config import SamplerConfig
from metarl.system.resources import limited_to
from metarl.system.watchdog import setting_up
from metarl.tasks.catalog import EXTERNAL, find_benchmark, make_benchmark
from metarl.tasks.options import TaskSamplerOptions, ValidationOptions

if TYPE_CHECKING:
    from metarl.algos.base import Algorithm
    from metarl.tasks.benchmark import Benchmark


@dataclass(frozen=True)
class PlannedRun:
    algorithm: "Algorithm"
    train: TrainConfig
    facts: dict[str, Any]  # for config.json
    notes: list[str]  # for the log
    n_bytes: int
    idle: dict[str, str]  # why each of the flags that have no effect has none


def benchmark_recipe(request: Request) -> dict[str, Any]:
    """The arguments of `make_benchmark`."""
    name, entry = find_benchmark(request["benchmark"])
    options = entry.options.among(request) | ValidationOptions.among(request)
    return {"name": name, "seed": request.get("benchmark_seed", _seed(request)), **options}


def benchmark_of(request: Request) -> "Benchmark":
    with setting_up(request.get("timeout", SamplerConfig.timeout)):
        made = make_benchmark(**(recipe := benchmark_recipe(request)))
    if request.get("first_spaces_of") != recipe["name"] or (as_then := made._read_as(1)) is made:
        return made
    notices.warning(
        "as in the run that this repeats, %s is read as metarl first read it: actions around 0, "
        "and only lone images; a run without --config reads it by its spaces",
        recipe["name"],
    )
    return as_then


def sampling_of(request: Request, benchmark: Callable[[], "Benchmark"]) -> SamplerConfig:
    entry, sampling = find_benchmark(request["benchmark"])[1], SamplerConfig.among(request)
    one_task = entry.options in (EXTERNAL.options, Settings) and Traits.of(benchmark()).one_task
    in_process = one_task or getattr(
        config_class(request["algorithm"]), "samples_in_process", False
    )
    if in_process and "workers" not in sampling and sampling.get("learners", 1) == 1:
        sampling = {"sampler": "local", "shards": 1} | sampling
    return SamplerConfig.for_shards(sampling.pop("shards", None), **sampling)


def plan(
    request: Request,
    benchmark: "Benchmark",
    sampling: SamplerConfig,
    *,
    trusted: bool,
    given: Collection[str],
) -> PlannedRun:
    """`given` are the settings that the user chose."""
    from metarl.algos.base import require_learners_fit
    from metarl.training.fine_tuning import inherit
    from metarl.training.memory import require_memory
    from metarl.training.monitor import Monitor

    with setting_up(sampling.timeout), limited_to(request.get("memory_gb")):
        algorithm, train, parent = _built(request, benchmark, trusted)
        require_learners_fit(algorithm, sampling.learners)
        facts, notes = inherit(algorithm, parent)
        n_bytes = require_memory(algorithm, sampling.local_workers(), train.memory_gb)
        Monitor(algorithm, train)
        algorithm._prepare()
    facts |= LaunchHistory.among(request)
    if isinstance(request["algorithm"], str) and not is_built_in(type(algorithm)):
        facts["algorithm_subclass"] = request["algorithm"]
    snapshots = SnapshotConfig(**SnapshotConfig.among(request))
    idle = idle_flags(given, train, sampling, snapshots, algorithm=algorithm)
    return PlannedRun(algorithm, train, facts, notes, n_bytes, idle)


def _seed(request: Request) -> int:
    return SeedConfig(**SeedConfig.among(request)).seed


def _built(request: Request, benchmark: Any, trusted: bool) -> tuple[Any, TrainConfig, Any]:
    """The algorithm, how long it trains, and the agent that it starts from, if there is one."""
    from metarl.runs.loading import load
    from metarl.training.presets import preset

    kind, parent = algorithm_class(request["algorithm"]), None
    require_buildable(kind)
    if run := request.get("init_from"):
        parent = load(run, from_epoch=request.get("from_epoch", "last"), trust_code=trusted)
    settings: dict[str, Any] = {}
    for each in (kind.config_type, TrainConfig, TaskSamplerOptions):
        settings |= flat_keys.among(each, request)
    recipe = preset(kind, benchmark, request["preset"], init_from=parent, **settings)
    device = DeviceConfig(**DeviceConfig.among(request)).device
    return (
        kind(recipe.benchmark, recipe.config, seed=_seed(request), device=device),
        recipe.train,
        parent,
    )
