"""The plan of a new run, made from flags or from Python's objects before anything is written.

Quick to import, so that a mistake in the flags is named before PyTorch loads.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.aids.config import AID_SETS, AidSettings, aids_among, offered_aids
from metarl.algos.presets import PRESETS, AlgorithmSettings, Traits
from metarl.config import flat_keys
from metarl.config.settings import Settings
from metarl.errors import InputError, notices, require_choice
from metarl.registry import algorithm_class, algorithm_name, config_class, is_built_in
from metarl.runs.config import DeviceConfig, SeedConfig, SnapshotConfig, TrainConfig, parse_epoch
from metarl.runs.description import describe, recorded_algorithm, require_buildable
from metarl.runs.directory import find_run, read_config, read_config_file, reading_config, stamped
from metarl.runs.kept_options import added_to, kept_on, settled
from metarl.runs.launch_history import LaunchHistory
from metarl.runs.trust import require_trust
from metarl.sampling.config import SamplerConfig, shards_for
from metarl.system import user_code
from metarl.system.resources import available_cores, limited_to
from metarl.system.watchdog import setting_up
from metarl.tasks.catalog import BENCHMARK_OPTIONS, EXTERNAL, find_benchmark, make_benchmark
from metarl.tasks.options import TaskSamplerOptions, ValidationOptions

if TYPE_CHECKING:
    from metarl.algos.base import Algorithm
    from metarl.evaluation.trained_agent import TrainedAgent
    from metarl.tasks.benchmark import Benchmark
    from metarl.training.fine_tuning import Parent
    from metarl.training.monitor import Monitor
    from metarl.training.presets import Recipe

Flags = dict[str, Any]  # only those that were given, by their names with underscores

RUN_SETTINGS = (
    SeedConfig,
    TrainConfig,
    ValidationOptions,
    TaskSamplerOptions,
    DeviceConfig,
    SamplerConfig,
    SnapshotConfig,
)
# The flags that are text, and no field of a config.
TEXT_FLAGS = ("algorithm", "benchmark", "preset", "aids", "log_dir", "init_from", "from_epoch")
# Another run supplies these, and nobody types them. "repeats" is the path of its config.json,
# and "recorded_parent" that file's entry for its parent.
_FROM_A_RUN = ("benchmark_seed", "repeats", "recorded_parent", *LaunchHistory.names())


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A run that has passed every check that can be made before it starts."""

    algorithm: "Algorithm"  # built, and holding its parent's weights if it has one
    train: TrainConfig
    snapshots: SnapshotConfig
    learners: int
    shards: int
    monitor: "Monitor"
    n_bytes: int  # of memory that it needs
    preset: str | None
    origin: dict[str, Any]  # config.json's entries for its lineage, and for a user's class
    notes: list[str]  # for the log's heading
    history: LaunchHistory = dataclasses.field(default_factory=LaunchHistory)

    @classmethod
    def of(
        cls,
        algorithm: "Algorithm",
        train: TrainConfig,
        snapshots: SnapshotConfig,
        *,
        parent: "Parent | None",
        learners: int,
        shards: int | None,
        workers: int | None,
        timeout: float,
    ) -> "Plan":
        """Plan a run of a built algorithm, with its default count of `shards` if that is None.

        `workers` are the most that it may have on this machine, or None on a cluster.
        """
        from metarl.runs.lineage import with_data
        from metarl.tasks.soundness import require_sound
        from metarl.training.distributed import require_learners_fit
        from metarl.training.fine_tuning import inherit
        from metarl.training.memory import require_memory
        from metarl.training.monitor import Monitor

        with setting_up(timeout), limited_to(train.memory_gb):
            require_learners_fit(algorithm, learners)
            require_sound(algorithm.benchmark)
            origin, notes = inherit(algorithm, parent)
            shards = shards or default_shards(algorithm)
            workers = workers and min(workers, math.ceil(shards / learners))
            n_bytes = require_memory(algorithm, workers, train.memory_gb)
            monitor = Monitor(algorithm, train)
            algorithm.prepare()
            origin = with_data(origin, algorithm)
        return cls(
            algorithm=algorithm,
            train=dataclasses.replace(train, threads=threads_of(train, algorithm.config, learners)),
            snapshots=snapshots,
            learners=learners,
            shards=shards,
            monitor=monitor,
            n_bytes=n_bytes,
            preset=train.preset_name,
            origin=origin,
            notes=notes,
        )

    @classmethod
    def from_flags(
        cls, flags: Flags, benchmark: "Benchmark", sampling: SamplerConfig, *, trusted: bool
    ) -> "Plan":
        """Plan a run of `checked_flags`, on what `benchmark_of` and `sampling_of` make of them."""
        seed, device = _seed(flags), DeviceConfig(**DeviceConfig.among(flags)).device
        with setting_up(sampling.timeout), limited_to(flags.get("memory_gb")):
            kind = algorithm_class(flags["algorithm"])
            require_buildable(kind)
            parent = parent_of(flags, trusted)
            recipe = preset_of(flags, benchmark, parent)
            algorithm = kind(recipe.benchmark, recipe.config, seed=seed, device=device)
        plan = cls.of(
            algorithm,
            recipe.train,
            SnapshotConfig(**SnapshotConfig.among(flags)),
            parent=parent,
            learners=sampling.learners,
            shards=sampling.shards,
            workers=sampling.local_workers() and (sampling.workers or available_cores()),
            timeout=sampling.timeout,
        )
        origin = dict(plan.origin)
        if isinstance(flags["algorithm"], str) and not is_built_in(kind):
            origin["algorithm_subclass"] = flags["algorithm"]  # as typed, so that it imports again
        return dataclasses.replace(
            plan, preset=flags["preset"], origin=origin, history=LaunchHistory.of(flags)
        )

    def settings(self) -> dict[str, Any]:
        """The entries of config.json that the algorithm doesn't supply."""
        return {
            "preset": self.preset,
            "train": dataclasses.asdict(self.train),
            "sampler": {"shards": self.shards, "learners": self.learners},
            "snapshots": dataclasses.asdict(self.snapshots),
            **self.origin,
            **self.history.entries(),
        }

    def config(self) -> dict[str, Any]:
        """The whole config.json of the run."""
        return stamped(describe(self.algorithm) | self.settings())


def checked_flags(flags: Flags, *, trusted: bool) -> Flags:
    """Check the flags, add those that a parent supplies, and spell names as metarl does."""
    flags = _with_parent(flags, trusted)
    for name, metavar in (("algorithm", "ALGO"), ("benchmark", "BENCHMARK")):
        if not flags.get(name):
            raise InputError(f"required: {metavar}, as an argument or as {name} in a --config file")
    if "from_epoch" in flags and not flags.get("init_from"):
        raise InputError("--from-epoch needs --init-from")
    parse_epoch(flags.get("from_epoch", "last"), "best")
    algorithm = flags["algorithm"]
    if isinstance(algorithm, str):
        algorithm = algorithm_name(algorithm)
    benchmark = find_benchmark(flags["benchmark"])[0]
    preset = flags.get("preset", "default")
    if preset is not None:  # it is None when this repeats a run that had no preset
        preset = require_choice("preset", preset, PRESETS)
    names = {"algorithm": algorithm, "benchmark": benchmark, "preset": preset}
    if "aids" in flags:
        names["aids"] = require_choice("set of aids", flags["aids"], AID_SETS)
    return flags | _checked_settings(flags, algorithm, benchmark) | names


def _checked_settings(flags: Flags, algorithm: Any, benchmark: str) -> Flags:
    kind, owner = config_class(algorithm), user_code.name_of(algorithm)
    own, options = flat_keys.own_settings(kind), find_benchmark(benchmark)[1].options
    if clashes := own.keys() & options.names():
        raise InputError(
            f"{owner} has a setting {min(clashes)}, which {benchmark} has too; rename it"
        )
    kinds = (kind, TaskSamplerOptions)
    parts = [part for each in kinds for part in flat_keys.parts_named(each, flags)]
    parts += flat_keys.parts_named(AidSettings, aids_among(kind, flags))
    known = flat_keys.part_settings(parts) | flat_keys.own_settings(*RUN_SETTINGS, options)
    known |= offered_aids(kind) | own
    for name in flags:
        if name in known or name in TEXT_FLAGS or name in _FROM_A_RUN:
            continue
        seams = (flat_keys.seam_of(each, name) for each in (*kinds, AidSettings))
        seam = next(filter(None, seams), None)
        if not seam:
            other = benchmark if name in flat_keys.own_settings(*BENCHMARK_OPTIONS) else owner
            raise InputError(f"--{name.replace('_', '-')} doesn't apply to {other}")
        if seam.name in flags:  # or else the preset may yet choose the part that has it
            raise flat_keys.stray_setting(name, parts)
    values = {name: known[name].checked(flags[name]) for name in flags if name in known}
    flat_keys.from_flat(TaskSamplerOptions, flat_keys.among(TaskSamplerOptions, settled(values)))
    return values


def _with_parent(flags: Flags, trusted: bool) -> Flags:
    """A run has its parent's seed for its tasks, so that held-out ones stay held out."""
    if not flags.get("init_from"):
        return flags
    parent = parent_flags(flags["init_from"], trusted)
    name = find_benchmark(flags["benchmark"])[0] if "benchmark" in flags else None
    if name and "benchmark" in parent and name != parent["benchmark"]:
        seed = parent["benchmark_seed"]
        kept = kept_on(name, parent | {"name": parent["benchmark"], "seed": seed})
        parent = {"algorithm": parent["algorithm"], "benchmark_seed": seed, **kept}
    return added_to(parent, flags)


def parent_flags(run: str, trusted: bool) -> Flags:
    """The flags that name a run's algorithm, and its benchmark unless a script built that."""
    directory = find_run(run)
    config = read_config(directory)
    require_trust(directory, config, trusted)
    algorithm, benchmark = recorded_algorithm(directory, config)[0], config["benchmark"]
    if benchmark.get("user_code"):
        return {"algorithm": algorithm}
    options = flat_keys.own_settings(*BENCHMARK_OPTIONS, ValidationOptions)
    with reading_config(directory):
        return {
            "algorithm": algorithm,
            "benchmark": benchmark["name"],
            "benchmark_seed": benchmark["seed"],
            **{name: benchmark[name] for name in options if name in benchmark},
        }


def parent_of(flags: Flags, trusted: bool) -> "TrainedAgent | None":
    """The agent that `--init-from` names, if it is given."""
    from metarl.runs.loading import load
    from metarl.training.fine_tuning import open_parent, require_same_parent

    if not flags.get("init_from"):
        return None
    parent = load(
        flags["init_from"], from_epoch=flags.get("from_epoch", "last"), trust_code=trusted
    )
    require_same_parent(flags.get("recorded_parent", {}), open_parent(parent))
    return parent


def preset_of(flags: Flags, benchmark: "Benchmark", parent: "Parent | None") -> "Recipe":
    """What `metarl.preset` makes of the flags."""
    from metarl.training.presets import preset

    settings: dict[str, Any] = {}
    for kind in (config_class(flags["algorithm"]), AidSettings, TrainConfig, TaskSamplerOptions):
        settings |= flat_keys.among(kind, settled(flags))
    name = flags["preset"] or "default"
    aids = flags.get("aids")
    return preset(flags["algorithm"], benchmark, name, aids=aids, init_from=parent, **settings)


def adjusted_to_aids(flags: Flags, before: AidSettings, *, trusted: bool) -> Flags:
    """How settings that suited the aids `before`, such as the discount, follow the flags' aids."""
    flags = checked_flags(flags, trusted=trusted)
    kind = config_class(flags["algorithm"])
    if not issubclass(kind, AlgorithmSettings):
        return {}
    recipe = preset_of(flags, benchmark_of(flags), parent_of(flags, trusted))
    return kind.adjusted(flat_keys.among(kind, flags), before, recipe.config, recipe.benchmark)


def benchmark_arguments(flags: Flags) -> dict[str, Any]:
    """The arguments of `make_benchmark` among the flags."""
    name, entry = find_benchmark(flags["benchmark"])
    options = entry.options.among(settled(flags)) | ValidationOptions.among(flags)
    return {"name": name, "seed": flags.get("benchmark_seed", _seed(flags)), **options}


def benchmark_of(flags: Flags) -> "Benchmark":
    """Build the benchmark. A repeat of a run reads its spaces as that run did."""
    with setting_up(flags.get("timeout", SamplerConfig.timeout)):
        benchmark = make_benchmark(**benchmark_arguments(flags))
        return _as_recorded(flags["repeats"], benchmark) if "repeats" in flags else benchmark


def _as_recorded(path: Path, benchmark: "Benchmark") -> "Benchmark":
    """The benchmark with the spaces that a config.json records, if it is still the same one."""
    from metarl.runs.migrations import migrate
    from metarl.runs.recorded_spaces import as_trained_on

    config = read_config_file(path)
    with reading_config(path.parent):
        horizon = migrate(path.parent).spaces(config, benchmark)[0]["reading"]["horizon"]
        # Where the file's own options set the horizon, another one means that they were edited.
        by_options = config["benchmark"].get("horizon", True) is not None
    if by_options and horizon != benchmark.spec.max_episode_length:
        return benchmark
    try:
        as_recorded = as_trained_on(path.parent, config, benchmark)
    except InputError:  # the spaces have changed, which a new run has no reason to refuse
        return benchmark
    if as_recorded is not benchmark:
        notices.warning(
            "%s is read with the spaces that %s records; a run without --config reads its own",
            benchmark.name,
            path,
        )
    return as_recorded


def sampling_of(flags: Flags, benchmark: Callable[[], "Benchmark"]) -> SamplerConfig:
    """Where rollouts run. The benchmark is built only if the answer may depend on it."""
    options, given = find_benchmark(flags["benchmark"])[1].options, SamplerConfig.among(flags)
    one_task = options in (EXTERNAL.options, Settings) and Traits.of(benchmark()).one_task
    short = getattr(config_class(flags["algorithm"]), "samples_in_process", False)
    in_process = one_task or (short and not _overlaps(flags, benchmark))
    if in_process and given.get("learners", 1) == 1:
        given = {"shards": 1} | ({} if "workers" in given else {"sampler": "local"}) | given
    return SamplerConfig.for_shards(given.pop("shards", None), **given)


def _overlaps(flags: Flags, benchmark: Callable[[], "Benchmark"]) -> bool:
    """Whether a run samples while it learns. Only the preset is read, which needs no PyTorch."""
    kind = config_class(flags["algorithm"])
    if not hasattr(kind, "overlap"):
        return False
    if "overlap" in flags:
        return bool(flags["overlap"])
    return kind.preset_for(benchmark(), flags["preset"] or "default").get("overlap", kind.overlap)


def default_shards(algorithm: "Algorithm") -> int:
    return shards_for(algorithm.footprint().slots, algorithm.benchmark._simulator().slots_a_shard)


def threads_of(train: TrainConfig, config: Any, learners: int) -> int:
    """PyTorch's threads for each operation. Rounding follows them, so they ignore the machine."""
    shares_cores = learners > 1 or getattr(config, "overlap", False)
    return train.threads or (1 if shares_cores else getattr(config, "default_threads", 2))


def _seed(flags: Flags) -> int:
    return SeedConfig(**SeedConfig.among(flags)).seed
