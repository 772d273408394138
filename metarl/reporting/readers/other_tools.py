"""Runs of other tools: what their logs and paths say, and which of them are seeds of one method."""

import dataclasses
import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from metarl.errors import InputError
from metarl.reporting.readers import garage
from metarl.reporting.readers.logs import BASELINES, SB3, Log
from metarl.reporting.readers.monitors import WINDOW, files_of_run, is_numbered, read_monitors
from metarl.reporting.run import METRICS, TIME, UNKNOWN, Run, differ_in_length
from metarl.runs.directory import PROGRESS

_TOOLS = {SB3: "Stable-Baselines3", BASELINES: "baselines"}
_SEED = re.compile(r"(?:^|[_\s,./-])seed[=_ -]?(\d+)(?![^\W_]|\.\d)", re.IGNORECASE)
# What a tool calls the folder of any run, so that its parent's name says more.
_NAMELESS = re.compile(r"((run|logs?)[_-]?)?\d*", re.IGNORECASE)
_NUMBERED = re.compile(r"(?P<stem>.+?)[_-](?P<number>\d+)(?P<version>[_-]v\d)?")
# A folder that is named after a Gymnasium id. RL Zoo adds a number to it, and perhaps a UUID.
_ENVIRONMENT = re.compile(r"(?P<id>(?P<stem>[\w-]+)-v\d+)(_\d+(_[0-9a-f-]{36})?)?")
_PLAIN_ID = re.compile(r"[A-Z][a-z][A-Za-z0-9]*|ALE-[A-Za-z0-9]+")
_DATE = re.compile(r"[\d_:T-]*")


class _Place(NamedTuple):
    """What a log's path says of its run."""

    name: str
    seed: int | None
    environment: str | None
    home: tuple[str, ...]  # the telling folders above the one that names it


def logged_run(path: Path, log: Log, benchmark: str | None) -> Run:
    """The run behind a progress.csv that has no config.json of metarl's."""
    name, seed, environment, home = _place(path, path.stem if path.name != PROGRESS else None)
    common: dict[str, Any] = {"path": path, "seed": seed, "home": home}
    if log.tool:
        return Run(
            algorithm=f"{log.tool} {name}",
            benchmark=benchmark or environment or UNKNOWN,
            curves=log.curves,
            log_protocol=f"an evaluation by {_TOOLS[log.tool]}",
            rollout_protocol=f"the mean of the last training episodes, by {_TOOLS[log.tool]}",
            **common,
        )
    if TIME in log.curves:  # garage logs no times
        return Run(
            algorithm=f"metarl {name}",
            benchmark=benchmark or environment or UNKNOWN,
            curves=log.curves,
            log_protocol="the evaluation during training",
            **common,
        )
    settings = _variant(path.with_name("variant.json")) if path.name == PROGRESS else {}
    recorded_seed = settings.pop("seed", None)
    run = Run(
        path=path,
        algorithm=f"garage {name}",
        benchmark=benchmark or garage.benchmark_of(log.curves, name) or environment or UNKNOWN,
        curves=garage.our_columns(log.curves, name),
        log_protocol="garage's own evaluation",
        rollout_protocol="garage's last training rollouts",
        seed=recorded_seed if isinstance(recorded_seed, int) else seed,
        reward_version=garage.reward_version_of(log.curves, name),
        settings=settings,
        home=home,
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
    own_name = (
        None if is_numbered(path) else re.sub(r"(.?monitor)?\.csv$", "", path.name, flags=re.I)
    )
    name, seed, named, home = _place(path, own_name, environment)
    protocol = f"the mean of the last {WINDOW} episodes in its monitor files"
    return Run(
        path=path,
        algorithm=f"monitor {name}",
        benchmark=benchmark or environment or named or UNKNOWN,
        curves=curves,
        log_protocol=protocol,
        rollout_protocol=protocol,
        seed=seed,
        home=home,
    )


def _place(path: Path, own_name: str | None, recorded: str | None = None) -> _Place:
    """Name a run after its file or the nearest folder that says more than a seed or an environment.

    `recorded` is the environment's id, if the log has it.
    """
    seed, environment = None, None
    telling: list[str] = []
    stem = recorded and recorded.replace("/", "-").rpartition("-v")[0]
    for name in (
        *filter(None, [own_name]),
        *reversed(path.absolute().parent.parts[1:]),
    ):
        if match := _SEED.search(name):
            seed = int(match[1]) if seed is None and not telling else seed
            name = name[: match.start()] + name[match.end() :]
        match = _ENVIRONMENT.fullmatch(name := name.strip("_-,. "))
        if match and (match["stem"] == stem or _PLAIN_ID.fullmatch(match["stem"])):
            environment = environment or match["id"]
        elif not _NAMELESS.fullmatch(name):
            telling.append(name)
    name, *above = telling or [path.stem]
    home = tuple(folder for folder in reversed(above) if not _DATE.fullmatch(folder))
    return _Place(name, seed, environment, home)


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
    """Give unlabelled runs that look like seeds of one method one name, and note any guess.

    Namesakes in different folders, as in sac/run_a and td3/run_a, are different methods.
    """
    alike: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in (run for run in runs if not run.label):
        match = _NUMBERED.fullmatch(run.algorithm)
        stem = match["stem"] + (match["version"] or "") if match else run.algorithm
        alike[run.benchmark, stem].append(run)
    named: list[Run] = []
    for (_, stem), own in alike.items():
        # Recorded settings tell methods apart wherever they lie.
        homes = [() if all(run.settings for run in own) else run.home for run in own]
        shared = len(
            [*itertools.takewhile(lambda at: len(set(at)) == 1, zip(*homes, strict=False))]
        )
        for home in dict.fromkeys(homes):
            found = _named(stem, [run for run, its in zip(own, homes, strict=True) if its == home])
            where = f" ({'/'.join(home[shared:])})" if home[shared:] else ""
            named += [dataclasses.replace(run, algorithm=run.algorithm + where) for run in found]
    by_path = {run.path: run for run in named}
    return [by_path.get(run.path, run) for run in runs]


def _named(stem: str, runs: Sequence[Run]) -> list[Run]:
    if _are_numbered_repeats(stem, runs):
        return _pooled(stem, runs)
    names = dict.fromkeys(run.algorithm for run in runs)
    return [
        run for name in names for run in _pooled(name, [r for r in runs if r.algorithm == name])
    ]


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
