"""What `train` and `sweep` are asked for: flags over a config file, checked before any work."""

from typing import Any

from metarl.algos.presets import PRESETS
from metarl.cli.flags import flag
from metarl.cli.recorded_run import parent_request
from metarl.config import flat_keys
from metarl.errors import InputError, require_choice
from metarl.registry import algorithm_name, config_class
from metarl.runs.config import (
    DeviceConfig,
    SeedConfig,
    SnapshotConfig,
    TrainConfig,
    parse_epoch,
)
from metarl.runs.launch_history import LaunchHistory
from metarl.sampling.config import SamplerConfig
from metarl.system import user_code
from metarl.tasks.catalog import BENCHMARK_OPTIONS, find_benchmark
from metarl.tasks.options import TaskSamplerOptions, ValidationOptions

Request = dict[str, Any]  # by the names of the flags; only what was given

RUN_SETTINGS = (
    SeedConfig,
    TrainConfig,
    ValidationOptions,
    TaskSamplerOptions,
    DeviceConfig,
    SamplerConfig,
    SnapshotConfig,
)
WORDS = ("algorithm", "benchmark", "preset", "log_dir", "init_from", "from_epoch")
_RECORDED_ONLY = ("benchmark_seed", "first_spaces_of", *LaunchHistory.names())  # which no flag sets


def with_parent(request: Request, trusted: bool) -> Request:
    """On its parent's benchmark it keeps that one's tasks, so held-out ones stay held out."""
    if not request.get("init_from"):
        return request
    parent = parent_request(request["init_from"], trusted)
    same = "benchmark" not in request or find_benchmark(request["benchmark"])[0] == parent.get(
        "benchmark"
    )
    return (parent if same else {"algorithm": parent["algorithm"]}) | request


def checked(request: Request) -> Request:
    """With names in metarl's spelling. Nothing heavy is imported, so a mistake is named at once."""
    for name, metavar in (("algorithm", "ALGO"), ("benchmark", "BENCHMARK")):
        if not request.get(name):
            raise InputError(f"required: {metavar}, as an argument or as {name} in a --config file")
    if "from_epoch" in request and not request.get("init_from"):
        raise InputError("--from-epoch needs --init-from")
    parse_epoch(request.get("from_epoch", "last"), "best")
    algorithm = request["algorithm"]
    algorithm = algorithm_name(algorithm) if isinstance(algorithm, str) else algorithm
    (benchmark, entry), kind = find_benchmark(request["benchmark"]), config_class(algorithm)
    preset = require_choice("preset", request.get("preset") or "default", PRESETS)
    own, owner = flat_keys.own_settings(kind), user_code.name_of(algorithm)
    for name in sorted(own.keys() & entry.options.names()):
        raise InputError(f"{owner} has a setting {name}, which {benchmark} has too; rename it")

    known = flat_keys.own_settings(*RUN_SETTINGS, entry.options) | own
    parts = [
        part for each in (kind, TaskSamplerOptions) for part in flat_keys.parts_named(each, request)
    ]
    known = flat_keys.part_settings(parts) | known
    for name in (name for name in request if name not in {*known, *WORDS, *_RECORDED_ONLY}):
        seam = flat_keys.seam_of(kind, name) or flat_keys.seam_of(TaskSamplerOptions, name)
        if seam and seam.name in request:
            raise flat_keys.stray_setting(name, parts)
        if not seam:
            other = benchmark if name in flat_keys.own_settings(*BENCHMARK_OPTIONS) else owner
            raise InputError(f"{flag(name)} doesn't apply to {other}")
    values = {name: known[name].checked(request[name]) for name in request if name in known}
    flat_keys.from_flat(TaskSamplerOptions, flat_keys.among(TaskSamplerOptions, values))
    return request | values | {"algorithm": algorithm, "benchmark": benchmark, "preset": preset}
