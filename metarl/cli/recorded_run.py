"""A run's config.json as a request: to repeat the run, or to fine-tune it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metarl.config import flat_keys
from metarl.config.parts import SEAM_FLAGS
from metarl.errors import InputError
from metarl.registry import config_class
from metarl.runs.config import SnapshotConfig, TrainConfig
from metarl.runs.description import recorded_algorithm
from metarl.runs.directory import find_run, read_config, reading_config
from metarl.runs.launch_history import LaunchHistory
from metarl.runs.trust import require_trust, stored_code
from metarl.tasks.catalog import BENCHMARK_OPTIONS
from metarl.tasks.options import TaskSamplerOptions, ValidationOptions


def recorded(path: Path, config: dict[str, Any]) -> dict[str, Any]:
    """Each section gives only settings of its own kind."""
    with reading_config(path.parent):
        scripted = stored_code(config) or ":" not in config.get("algorithm_subclass", ":")
    if scripted:
        raise InputError(f"{path} is of a run that a script built; run that script to repeat it")
    algorithm, settings = recorded_algorithm(path.parent, config)
    with reading_config(path.parent):
        benchmark = config["benchmark"]
        options = [
            flat_keys.among(kind, benchmark)
            for kind in (*BENCHMARK_OPTIONS, ValidationOptions, TaskSamplerOptions)
        ]
        parent = config.get("parent")
        return {
            **{name: value for name, value in settings.items() if name in SEAM_FLAGS},
            "algorithm": algorithm,
            "benchmark": benchmark["name"],
            "seed": config["seed"],
            "device": config.get("device", "cpu"),
            "task_sampler": None,
            "shards": config["sampler"]["shards"],
            **({"learners": count} if (count := config["sampler"].get("learners")) else {}),
            **TrainConfig.among(config["train"]),
            **SnapshotConfig.among(config["snapshots"]),
            **{name: value for own in options for name, value in own.items()},
            **({"init_from": parent["run"], "from_epoch": str(parent["epoch"])} if parent else {}),
        }


def repeated(
    path: Path, config: dict[str, Any], raw: Mapping[str, Any], typed: Mapping[str, Any]
) -> dict[str, Any]:
    """All that made a run what it was, so that no preset has a say."""
    algorithm, settings = recorded_algorithm(path.parent, config)
    # A user's class that another was typed over is never imported.
    kind = config_class(typed.get("algorithm", algorithm) if ":" in algorithm else algorithm)
    with reading_config(path.parent):
        values = flat_keys.to_flat(flat_keys.from_flat(kind, settings)) | dict(raw)
        repeat = (
            LaunchHistory.of(config)
            .to_repeat(TrainConfig.from_dict(config["train"]).steps)
            .entries()
        )
    if "task_sampler" in typed or "task_weights" in typed:
        steering = flat_keys.among(TaskSamplerOptions, values)
        values = {name: value for name, value in values.items() if name not in steering}
    # A launcher may seed its benchmark apart.
    benchmark_seed = config["benchmark"].get("seed", config["seed"])
    if "seed" not in typed and benchmark_seed != config["seed"]:
        values["benchmark_seed"] = benchmark_seed
    if "spaces" not in config or config["spaces"].get("version") == 1:
        values["first_spaces_of"] = config["benchmark"]["name"]
    if "steps" in typed:
        return values
    for flag, outdated in (("minutes", "stopped_at"), ("target_return", "reached_target_at")):
        if flag in typed:
            repeat.pop(outdated, None)
    return values | repeat


def parent_request(run: str, trusted: bool) -> dict[str, Any]:
    """Its algorithm, and its benchmark if that has a name."""
    directory = find_run(run)
    config = read_config(directory)
    require_trust(directory, config, trusted)
    algorithm, recipe = recorded_algorithm(directory, config)[0], config["benchmark"]
    if recipe.get("user_code"):
        return {"algorithm": algorithm}
    options = {
        k: recipe[k]
        for k in flat_keys.own_settings(*BENCHMARK_OPTIONS, ValidationOptions)
        if k in recipe
    }
    with reading_config(directory):
        seed = recipe.get("seed", config["seed"])
        return {
            "algorithm": algorithm,
            "benchmark": recipe["name"],
            "benchmark_seed": seed,
            **options,
        }
