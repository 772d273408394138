"""Runs of other tools: what their logs and paths say, and which of them are seeds of one method."""

import dataclasses
import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.reporting.readers import garage
from metarl.reporting.readers.logs import (
    BASELINES,
    MONITOR,
    SB3,
    WINDOW,
    Log,
    files_of_run,
    is_numbered,
    read_monitors,
)
from metarl.reporting.run import METRICS, TIME, UNKNOWN, Run, differ_in_length
from metarl.runs.directory import PROGRESS

_TOOLS = {SB3: "Stable-Baselines3", BASELINES: "baselines"}
_SEED = re.compile(r"(?:^|[_\s,./-])seed[=_ -]?(\d+)(?![^\W_]|\.\d)", re.IGNORECASE)
# What a tool calls the folder of any run, so that its parent's name says more.
_NAMELESS = re.compile(r"((run|logs?)[_-]?)?\d*", re.IGNORECASE)
_NUMBERED = re.compile(r"(?P<stem>.+?)[_-](?P<number>\d+)(?P<version>[_-]v\d)?")


def logged_run(path: Path, log: Log, benchmark: str | None) -> Run:
    """The run behind a progress.csv that has no config.json of metarl's."""
    name, seed = _name_and_seed(path, path.stem if path.name != PROGRESS else None)
    common: dict[str, Any] = {"path": path, "seed": seed}
    if log.tool:
        return Run(
            algorithm=f"{log.tool} {name}",
            benchmark=benchmark or UNKNOWN,
            curves=log.curves,
            log_protocol=f"an evaluation by {_TOOLS[log.tool]}",
            rollout_protocol=f"the mean of the last training episodes, by {_TOOLS[log.tool]}",
            **common,
        )
    if TIME in log.curves:  # garage logs no times
        return Run(
            algorithm=f"metarl {name}",
            benchmark=benchmark or UNKNOWN,
            curves=log.curves,
            log_protocol="the evaluation during training",
            **common,
        )
    settings = _variant(path.with_name("variant.json")) if path.name == PROGRESS else {}
    recorded_seed = settings.pop("seed", None)
    run = Run(
        path=path,
        algorithm=f"garage {name}",
        benchmark=benchmark or garage.benchmark_of(log.curves, name) or UNKNOWN,
        curves=garage.our_columns(log.curves, name),
        log_protocol="garage's own evaluation",
        rollout_protocol="garage's last training rollouts",
        seed=recorded_seed if isinstance(recorded_seed, int) else seed,
        reward_version=garage.reward_version_of(log.curves, name),
        settings=settings,
    )
    others = [c for c in log.curves if re.search("return|reward|success", c, re.IGNORECASE)]
    if any(map(run.has_score, METRICS)) or not others:
        return run
    note = (
        f"{path} has {', '.join(others[:3])}, but no score that metarl can place; call the column "
        "that is the run's Average/AverageReturn or MetaTest/Average/AverageReturn"
    )
    return dataclasses.replace(run, notes=(note,))


def monitored_run(path: Path, benchmark: str | None) -> Run:
    """The run behind a monitor.csv, and any others that are numbered with it."""
    curves, environment = read_monitors(files_of_run(path))
    own_name = None if is_numbered(path) else path.name[: -len(MONITOR) - 1]
    name, seed = _name_and_seed(path, own_name)
    protocol = f"the mean of the last {WINDOW} episodes in its monitor files"
    return Run(
        path=path,
        algorithm=f"monitor {name}",
        benchmark=benchmark or environment or UNKNOWN,
        curves=curves,
        log_protocol=protocol,
        rollout_protocol=protocol,
        seed=seed,
    )


def _name_and_seed(path: Path, own_name: str | None) -> tuple[str, int | None]:
    """A run's name and seed, from its file's name or the nearest folder with a telling one."""
    seed = None
    for name in (*filter(None, [own_name]), *reversed(path.absolute().parent.parts[1:])):
        if seed is None and (match := _SEED.search(name)):
            seed = int(match[1])
            name = name[: match.start()] + name[match.end() :]
        if not _NAMELESS.fullmatch(name := name.strip("_-,. ")):
            return name, seed
    return path.stem, seed


def _variant(path: Path) -> dict[str, Any]:
    """The arguments with which garage's launcher was called."""
    if not path.is_file():
        return {}
    try:
        arguments = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    return {name: value for name, value in arguments.items() if name != "exp_name"}


def with_methods(runs: Sequence[Run]) -> list[Run]:
    """Give unlabelled runs that look like seeds of one method one name, and note any guess."""
    alike = defaultdict(list)
    for run in (run for run in runs if not run.label):
        match = _NUMBERED.fullmatch(run.algorithm)
        stem = match["stem"] + (match["version"] or "") if match else run.algorithm
        alike[run.benchmark, stem].append(run)
    named: list[Run] = []
    for (_, stem), own in alike.items():
        if _are_numbered_repeats(stem, own):
            named += _pooled(stem, own)
            continue
        for name in dict.fromkeys(run.algorithm for run in own):
            named += _pooled(name, [run for run in own if run.algorithm == name])
    by_path = {run.path: run for run in named}
    return [by_path.get(run.path, run) for run in runs]


def _are_numbered_repeats(stem: str, runs: Sequence[Run]) -> bool:
    """Whether the runs are named NAME, NAME_1, NAME_2 and so on, or count up from 0 or 1.

    Other numbers are taken for settings, as in ppo_hidden_64.
    """
    matches = [_NUMBERED.fullmatch(run.algorithm) for run in runs if run.algorithm != stem]
    numbers = sorted({int(match["number"]) for match in matches if match})
    if len(matches) < len(runs):
        return True
    return len(numbers) > 1 and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1


def _pooled(name: str, runs: Sequence[Run]) -> list[Run]:
    """Split runs with like names into methods, and name each method."""
    if len(runs) == 1:
        return list(runs)
    if _are_known_seeds(runs):
        return [dataclasses.replace(run, algorithm=name) for run in runs]
    groups: list[list[Run]] = []
    for run in runs:
        home = next((group for group in groups if _could_be_seeds([*group, run])), None)
        if home is None:
            groups.append(home := [])
        home.append(run)
    firsts = [group[0].algorithm for group in groups]
    root = os.path.commonpath([run.path.absolute() for run in runs])
    named = []
    for first, *others in groups:
        own = name if len(groups) == 1 else first.algorithm
        notes = []
        if len(groups) > 1 and firsts.count(own) > 1:
            place = first.path.parent if first.path.name == PROGRESS else first.path
            own = f"{own} ({place.absolute().relative_to(root)})"
        if others:
            notes.append(
                f"{own} pools {_listed([first, *others])} as seeds, on a guess from their names; "
                "LABEL=RUN says which runs are one method"
            )
        if len(groups) > 1 and first is runs[0]:
            notes.append(
                f"the runs named like {name} differ in their steps, columns or settings, so they "
                f"count as {len(groups)} methods; LABEL=RUN pools them"
            )
        named.append(dataclasses.replace(first, algorithm=own, notes=(*first.notes, *notes)))
        named += [dataclasses.replace(run, algorithm=own) for run in others]
    return named


def _are_known_seeds(runs: Sequence[Run]) -> bool:
    """Whether the runs all record a seed, and either their settings or otherwise equal paths."""
    places = {_SEED.sub("", str(run.path.absolute())) for run in runs}
    seeded = all(run.seed is not None for run in runs)
    return seeded and (len(places) == 1 or all(run.settings for run in runs))


def _could_be_seeds(runs: Sequence[Run]) -> bool:
    first, last = runs[0], runs[-1]
    same = first.curves.keys() == last.curves.keys() and first.settings == last.settings
    return same and not differ_in_length(runs)


def _listed(runs: Sequence[Run]) -> str:
    shown = ", ".join(str(run.path) for run in runs[:3])
    return f"{shown} and {len(runs) - 3} more" if len(runs) > 3 else shown
