"""Reading the runs that a command's arguments name."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metarl.config import flat_keys
from metarl.errors import InputError, notices
from metarl.reporting.benchmark_names import name_and_details, told_apart
from metarl.reporting.curves import STEPS, TIME, Log, read_log
from metarl.reporting.finding import find_logs
from metarl.reporting.foreign import logged_run, monitored_run
from metarl.reporting.monitors import MONITOR
from metarl.reporting.pooling import with_methods
from metarl.reporting.run import JSON_KEYS, Run, goals_text, protocol_text
from metarl.runs.description import label_of
from metarl.runs.directory import (
    CONFIG,
    PLANNED,
    PROGRESS,
    evaluation_path,
    planned_paths,
    read_config,
    reading_config,
)
from metarl.tasks.options import TaskSamplerOptions
from metarl.tasks.protocol import SPLITS


def read_runs(arguments: Sequence[str], garage_benchmark: str | None = None) -> list[Run]:
    """Each is a run, a log, or a folder of runs, perhaps after LABEL=. No run's code runs."""
    runs = []
    for path, label in find_logs(arguments):
        if (run := _run(path, garage_benchmark)) and run.has(STEPS):
            runs.append(dataclasses.replace(run, label=label))
        else:
            notices.warning("%s has no finished epoch, and is left out", path.parent)
    if not runs:
        raise InputError("none of these runs has finished an epoch")
    foreign = {run.path: run for run in with_methods([r for r in runs if not r.is_ours])}
    return told_apart([foreign.get(run.path, run) for run in runs])


def _run(path: Path, benchmark: str | None) -> Run | None:
    if path.name.endswith(MONITOR):
        return monitored_run(path, benchmark)
    log = read_log(path) if path.exists() else Log({})
    if not len(log.curves.get(STEPS, ())):
        return None
    # Users of other tools keep a config.json too.
    ours = not log.tool and {"Epoch", TIME} <= log.curves.keys()
    beside = path.name == PROGRESS and (config := path.with_name(CONFIG)).is_file()
    if beside and (ours or b'"format_version"' in config.read_bytes()):
        return _metarl_run(path.parent, log.curves)
    return logged_run(path, log, benchmark)


def _metarl_run(directory: Path, curves: dict[str, np.ndarray]) -> Run:
    config, steps = read_config(directory), int(curves[STEPS][-1])
    saved = {split: _evaluation(evaluation_path(directory, split)) for split in SPLITS}
    found = {split: result for split, result in saved.items() if result}
    current = {split: each for split, each in found.items() if each["protocol"]["steps"] == steps}
    with reading_config(directory):
        algorithm, recipe, train = dict(config["algorithm"]), config["benchmark"], config["train"]
        del algorithm["name"]
        reward_version = config["environment"].get("reward_version")
        total = config.get("total_steps", train["steps"])
        goals = min(train["evaluation_goals"], config["protocol"]["goals"])
        benchmark, details = name_and_details(recipe)
        return Run(
            path=directory,
            algorithm=label_of(config),
            benchmark=benchmark,
            benchmark_details=details,
            curves=curves,
            log_protocol=f"the light evaluation in training, {goals_text(goals)}",
            seed=config["seed"],
            reward_version=reward_version,
            total_steps=total,
            settings={
                "reward_version": reward_version,
                **dict.fromkeys(flat_keys.own_settings(TaskSamplerOptions)),
                **flat_keys.among(TaskSamplerOptions, recipe),
                **({"team": recipe["team"]} if recipe.get("team") else {}),
                "class": config.get("algorithm_subclass"),
                "init_from": config.get("parent", {}).get("run"),
                "steps": total,
                **algorithm,
            },
            evaluations=current,
            planned=tuple(filter(None, map(_evaluation, planned_paths(directory)))),
            full_protocol=dict(config["protocol"]),
            notes=tuple(
                f"{evaluation_path(directory, split)} isn't of the run's last step, and is left out"
                for split in sorted(found.keys() - current.keys())
            ),
        )


def _evaluation(path: Path) -> dict[str, Any] | None:
    if not path.exists():
        return None
    try:
        result = json.loads(path.read_bytes())
        protocol_text(result["protocol"])
        int(result["protocol"]["steps"])
        if path.name.startswith(PLANNED):
            ", ".join(result["protocol"][name] for name in ("split", "planner"))
        for figures in (result, *result["per_task"].values(), *result["adaptation_curve"]):
            np.array([figures[key] for key in JSON_KEYS.values()], float)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged; write it again with metarl evaluate --save") from None
    return result
