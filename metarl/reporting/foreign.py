"""A run of another tool, from its log, its name and what lies beside it."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.reporting import garage, monitors
from metarl.reporting.curves import BASELINES, SB3, TIME, Log
from metarl.reporting.run import METRICS, UNKNOWN, Run
from metarl.runs.directory import PROGRESS

_TOOLS = {SB3: "Stable-Baselines3", BASELINES: "baselines"}
SEED = re.compile(r"(?:^|[_\s,./-])seed[=_ -]?(\d+)(?![^\W_]|\.\d)", re.IGNORECASE)
# What a tool calls the folder of any run, so that its parent's name says more.
_NAMELESS = re.compile(r"((run|logs?)[_-]?)?\d*", re.IGNORECASE)


def logged_run(path: Path, log: Log, benchmark: str | None) -> Run:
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
            log_protocol="the light evaluation in training",
            **common,
        )
    settings = _variant(path.with_name("variant.json")) if path.name == PROGRESS else {}
    recorded, curves = settings.pop("seed", None), garage.our_columns(log.curves, name)
    run = Run(
        path=path,
        algorithm=f"garage {name}",
        benchmark=benchmark or garage.benchmark_of(log.curves, name) or UNKNOWN,
        curves=curves,
        log_protocol="garage's own evaluation",
        rollout_protocol="garage's last training rollouts",
        seed=recorded if isinstance(recorded, int) else seed,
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
    curves, environment = monitors.read_monitors(monitors.files_of_run(path))
    own_name = None if monitors.is_numbered(path) else path.name[: -len(monitors.MONITOR) - 1]
    name, seed = _name_and_seed(path, own_name)
    protocol = f"the mean of the last {monitors.WINDOW} episodes in its monitor files"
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
    """The nearest of the file's and its folders' names that says more than a seed or a number."""
    seed = None
    for name in (*filter(None, [own_name]), *reversed(path.absolute().parent.parts[1:])):
        if seed is None and (match := SEED.search(name)):
            seed, name = int(match[1]), name[: match.start()] + name[match.end() :]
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
