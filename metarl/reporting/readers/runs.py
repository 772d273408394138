"""Finding the runs that a command's arguments name, and reading metarl's own."""

import contextlib
import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metarl.config import flat_keys
from metarl.errors import InputError, notices
from metarl.reporting.aids import active_aids
from metarl.reporting.controls import FIGURES, figures_at
from metarl.reporting.readers.logs import Log, is_monitor, log_of, read_file
from metarl.reporting.readers.monitors import MONITOR, files_of_run
from metarl.reporting.readers.other_tools import logged_run, monitored_run, with_methods
from metarl.reporting.run import (
    JSON_KEYS,
    PROTOCOL_SIZES,
    STEPS,
    TIME,
    Run,
    goals_text,
    overlap_text,
    protocol_text,
)
from metarl.runs.description import label_of
from metarl.runs.directory import (
    CONFIG,
    EVENTS,
    PLANNED,
    PROGRESS,
    SUPERSEDED,
    evaluation_path,
    find_run,
    planned_paths,
    read_config,
    reading_config,
)
from metarl.runs.migrations import migrate
from metarl.runs.migrations.evaluations import with_gradient_steps
from metarl.tasks.catalog import BENCHMARKS, EXTERNAL
from metarl.tasks.options import TaskSamplerOptions
from metarl.tasks.protocol import SPLITS

_MOST_RUNS = 2000
_DEPTH = 4  # of the folders that are searched for runs
_UNREAD = (EVENTS, "progress.json", "evaluations.npz")
_LONGEST_NAME = 50  # of a benchmark, in characters
_SAME_TASKS = (
    "engine",
    "reward_version",
    "info_keys",
    "team",
)  # options that make no new benchmark


def read_runs(arguments: Sequence[str], garage_benchmark: str | None = None) -> list[Run]:
    """Read the runs that the arguments name, without running any of their code.

    An argument is a run, a log or a folder of runs, perhaps after LABEL=.
    """
    runs = []
    for path, label, place in _find_logs(arguments):
        if (run := _run(path, garage_benchmark)) and run.has(STEPS):
            runs.append(dataclasses.replace(run, label=label, argument=place))
        else:
            notices.warning("%s has no finished epoch, and is left out", path.parent)
    if not runs:
        raise InputError("none of these runs has finished an epoch")
    others = {run.path: run for run in with_methods([r for r in runs if not r.is_ours])}
    return _with_distinct_benchmarks([others.get(run.path, run) for run in runs])


def _run(path: Path, benchmark: str | None) -> Run | None:
    sheet = read_file(path) if path.exists() else None
    if path.name.endswith(MONITOR) or (sheet and is_monitor(sheet.cells)):
        return monitored_run(path, benchmark)
    log = log_of(sheet) if sheet else Log({})
    if not len(log.curves.get(STEPS, ())):
        return None
    if path.name == PROGRESS and (config := _metarl_config(path.parent, log)):
        return _metarl_run(path.parent, config, log.curves)
    return logged_run(path, log, benchmark)


def _metarl_config(directory: Path, log: Log) -> dict[str, Any] | None:
    """The config beside a log, unless there is none or it is another tool's."""
    if not (directory / CONFIG).is_file():
        return None
    try:
        return read_config(directory)
    except InputError:
        if not log.tool and {"Epoch", TIME} <= log.curves.keys():
            raise  # the log is metarl's, so its config is damaged
        return None


def _metarl_run(directory: Path, config: dict[str, Any], curves: dict[str, np.ndarray]) -> Run:
    steps = int(curves[STEPS][-1])
    splits = dict.fromkeys([*SPLITS, *_saved_splits(directory)])
    saved = {split: _evaluation(evaluation_path(directory, split), config) for split in splits}
    found = {split: result for split, result in saved.items() if result}
    current = {split: each for split, each in found.items() if each["protocol"]["steps"] == steps}
    with reading_config(directory):
        # Only a run whose length was changed after its start has a total_steps.
        total_steps = config.get("total_steps", config["train"]["steps"])
        goals = min(config["train"]["evaluation_goals"], config["protocol"]["goals"])
        benchmark, details = _benchmark_name(config["benchmark"])
        return Run(
            path=directory,
            algorithm=label_of(config),
            benchmark=benchmark,
            benchmark_details=details,
            curves=curves,
            log_protocol=f"the evaluation during training, {goals_text(goals)}",
            seed=config["seed"],
            reward_version=config["environment"].get("reward_version"),
            total_steps=total_steps,
            aids=active_aids(config["aids"]),
            settings=_settings(config, total_steps),
            evaluations=current,
            planned=tuple(filter(None, (_evaluation(p, config) for p in planned_paths(directory)))),
            full_protocol={name: int(config["protocol"][name]) for name in PROTOCOL_SIZES},
            task_facts=_task_facts(config),
            overlaps={split: overlap_text(own) for split, own in config.get("overlap", {}).items()},
            notes=tuple(
                f"{evaluation_path(directory, split)} isn't of the run's last step, and is left out"
                for split in sorted(found.keys() - current.keys())
            ),
        )


def _saved_splits(directory: Path) -> Iterator[str]:
    """The splits that have a saved evaluation, but not a user's copy of one under another name."""
    for path in sorted(directory.glob(evaluation_path(Path(), "*").name)):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            split = json.loads(path.read_bytes())["protocol"]["split"]
            if path == evaluation_path(directory, split):
                yield split


def _task_facts(config: dict[str, Any]) -> dict[str, Any]:
    """A script's benchmark has no options on record, so its spaces and protocol stand for them."""
    recipe = config["benchmark"]
    scripted = ("spaces", "protocol") if recipe.get("user_code") else ()
    return {"team": recipe.get("team"), **{key: config.get(key) for key in scripted}}


def _settings(config: dict[str, Any], total_steps: int) -> dict[str, Any]:
    """The settings in which two seeds of one method must agree, apart from their aids."""
    recipe = config["benchmark"]
    settings = {
        "reward_version": config["environment"].get("reward_version"),
        **dict.fromkeys(flat_keys.own_settings(TaskSamplerOptions)),
        **flat_keys.among(TaskSamplerOptions, recipe),
        "team": recipe.get("team"),
        "class": config.get("algorithm_subclass"),
        "init_from": config.get("parent", {}).get("run"),
        "steps": total_steps,
        **config["algorithm"],
    }
    del settings["name"]
    if (data := config.get("training_data")) and data["source"]:
        # Each seed may have a data set of its own, if all were collected in the same way.
        how = [f"{name}={value}" for name, value in data["settings"].items() if name != "seed"]
        settings["dataset"] = " ".join([data["source"]["name"], *how])
    # The curriculum and the losses that read privileged values are among the aids.
    del settings["task_sampler"]
    if "aux_loss" in settings:
        privileged = config["aids"]["aux_loss"]
        settings["aux_loss"] = [loss for loss in settings["aux_loss"] if loss not in privileged]
    return settings


def _evaluation(path: Path, config: dict[str, Any]) -> dict[str, Any] | None:
    """Read a saved evaluation, and check that it has all that tables and plots use."""
    if not path.exists():
        return None
    try:
        result = migrate(path.parent).evaluation(json.loads(path.read_bytes()))
        protocol_text(result["protocol"])
        for name in ("steps", *PROTOCOL_SIZES):
            int(result["protocol"][name])
        if path.name.startswith(PLANNED):
            ", ".join(result["protocol"][name] for name in ("split", "planner"))
        controls = [own for place in FIGURES.values() if (own := figures_at(result, place))]
        for figures in (*controls, *result["per_task"].values(), *result["adaptation_curve"]):
            np.array([figures[key] for key in JSON_KEYS.values()], float)
        overlap_text(result.get("overlap"))
        np.array([*result.get("training_ranges", {}).values()], float)
        return with_gradient_steps(result, config)
    except (ValueError, KeyError, TypeError, AttributeError, ZeroDivisionError):
        raise InputError(f"{path} is damaged; write it again with metarl evaluate --save") from None


def _find_logs(arguments: Sequence[str]) -> list[tuple[Path, str | None, int]]:
    """A log for each run, with its argument's label and place."""
    logs: dict[Path, tuple[Path, str | None, int]] = {}
    for place, argument in enumerate(arguments):
        label, path = _labelled(argument)
        for found in _logs(path):
            log = files_of_run(found)[0]
            logs[log.resolve()] = log, label, place
    if len(logs) > _MOST_RUNS:
        raise InputError(f"there are {len(logs):,} runs, and the limit is {_MOST_RUNS:,}")
    return list(logs.values())


def _labelled(argument: str) -> tuple[str | None, Path]:
    """Split LABEL=RUN at the first = that leaves an existing path, since paths may have one too."""
    splits = [(argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "="]
    for label, text in [("", argument), *splits]:
        if text and find_run(text).exists():
            return label or None, find_run(text)
    return None, Path(argument).expanduser()


def _logs(path: Path) -> list[Path]:
    if path.is_file():
        return [path.with_name(PROGRESS) if path.name == CONFIG else path]
    if found := list(_logs_under(path, _DEPTH)):
        return found
    if not (path / CONFIG).exists():
        if loose := sorted(path.glob("*.[cC][sS][vV]")):
            return loose
        if unread := [file for pattern in _UNREAD for file in path.glob(pattern)]:
            raise InputError(
                f"{path} has {unread[0].name}, but only {PROGRESS} and {MONITOR} are read. "
                'Stable-Baselines3 writes the first after set_logger(configure(FOLDER, ["csv"]))'
            )
    read_config(path)  # to say why there is none, and what is near
    return [path / PROGRESS]


def _logs_under(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / PROGRESS).is_file():
        yield folder / PROGRESS
        # A baseline keeps its other seeds inside it.
        yield from sorted(folder.glob(f"seed-*/{PROGRESS}"))
    elif monitors := sorted(folder.glob(f"*{MONITOR}")):
        yield from monitors
    elif depth and folder.is_dir():
        for inner in sorted(folder.iterdir()):
            if inner.name != SUPERSEDED and not inner.name.startswith("."):
                yield from _logs_under(inner, depth - 1)


def _benchmark_name(recipe: dict[str, Any]) -> tuple[str, str]:
    """A benchmark's name with any changed options, and the details too long for the name."""
    name = str(recipe["name"])
    usual = json.loads(json.dumps(vars(BENCHMARKS.get(name, EXTERNAL).options())))
    usual["validation_families"] = []
    changed = {
        key: value
        for key, value in recipe.items()
        if key in usual and value != usual[key] and key not in _SAME_TASKS
    }
    for key in changed.keys() & {"env_keywords", "leave_out"}:  # whose order makes no difference
        changed[key] = sorted(changed[key])
    splits = {
        split: sorted(changed.pop(key))
        for split in ("train", "validation", "test")
        if (key := f"{split}_families") in changed
    }
    details = [f"{split} families: {', '.join(own)}" for split, own in splits.items()]
    sizes = [f"{key}={_text(value)}" for key, value in sorted(changed.items())]
    counts = [f"{len(own)} {split}" for split, own in splits.items()]
    if sizes and len(" ".join([name, *sizes])) > _LONGEST_NAME:
        details += sizes
        counts.append("changed")
    else:
        name = " ".join([name, *sizes])
    if counts:
        name += f" ({', '.join(counts)})"
    return name, "; ".join(details)


def _with_distinct_benchmarks(runs: Sequence[Run]) -> list[Run]:
    """Number the benchmarks that have the same name but different details."""
    meanings = defaultdict(set)
    for run in runs:
        meanings[run.benchmark].add(run.benchmark_details)

    def numbered(run: Run) -> Run:
        number = sorted(meanings[run.benchmark]).index(run.benchmark_details) + 1
        return dataclasses.replace(run, benchmark=f"{run.benchmark} #{number}")

    return [numbered(run) if len(meanings[run.benchmark]) > 1 else run for run in runs]


def _text(value: Any) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
