"""The monitor files of baselines and Stable-Baselines3, which have a row an episode."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metarl.errors import InputError
from metarl.reporting.readers.logs import MONITOR_COLUMNS, find_column, read_file, require_rates
from metarl.reporting.run import STEPS, TIME

MONITOR = "monitor.csv"
WINDOW = 100  # episodes, as in those tools' own logs

# Environments that are stepped side by side number their files.
_NUMBERED = re.compile(rf"(\d+\.)*{re.escape(MONITOR)}")
_SUCCESS = "is_success, success, succeeded"
# The first line is JSON, but a spreadsheet splits it into cells and doubles its quotes.
_START = re.compile(r"t_start\W+(\d+(?:\.\d+)?)")
_ENVIRONMENT = re.compile(r'env_id"*:\s*"+([^"]+)"')
_FEWEST_EPISODES_A_JOB = 4  # on average; in shuffled rows, the clock goes back at every other one


class _Monitor(NamedTuple):
    columns: dict[str, np.ndarray]  # r, l, t, and any others under metarl's names
    jobs: np.ndarray  # for each episode, how often the clock has started again
    start: float
    environments: set[str]


def is_numbered(path: Path) -> bool:
    """Whether a monitor file may be one of several, as 0.monitor.csv and 1.monitor.csv are."""
    return bool(_NUMBERED.fullmatch(path.name))


def files_of_run(path: Path) -> list[Path]:
    """All the logs of the run that wrote this one."""
    return sorted(filter(is_numbered, path.parent.iterdir())) if is_numbered(path) else [path]


def read_monitors(paths: Sequence[Path]) -> tuple[dict[str, np.ndarray], str | None]:
    """Join a run's monitor files in order of time. Returns its curves and its environment's id."""
    monitors = [each for path in paths if (each := _read(path))]
    if not monitors:
        return {}, None
    if len(environments := set().union(*(each.environments for each in monitors))) > 1:
        raise InputError(
            f"the monitor files in {paths[0].parent} are of different environments; give each run "
            "a folder of its own"
        )
    ends = _times(monitors)
    order = ends.argsort(kind="stable")

    def joined(name: str) -> np.ndarray:
        own = [each.columns.get(name, np.full(len(each.jobs), np.nan)) for each in monitors]
        return np.concatenate(own)[order]

    names = dict.fromkeys(
        name for each in monitors for name in each.columns if name not in ("l", "t")
    )
    curves = {name: _recent_mean(joined(name)) for name in names}
    curves["Average/AverageReturn"] = curves.pop("r")
    return curves | {STEPS: joined("l").cumsum(), TIME: ends[order]}, min(
        environments, default=None
    )


def _times(monitors: Sequence[_Monitor]) -> np.ndarray:
    """When each episode ended, with a job that appended to the files following the one before."""
    first = min((each.start for each in monitors if each.start), default=0)
    times = [each.columns["t"] + max(each.start - first, 0) for each in monitors]
    for job in range(max(each.jobs[-1] for each in monitors)):
        going_on = [(own, m) for own, m in zip(times, monitors, strict=True) if m.jobs[-1] > job]
        end = max(own[each.jobs == job][-1] for own, each in going_on)
        for own, each in going_on:
            own[each.jobs == job + 1] = end + each.columns["t"][each.jobs == job + 1]
    return np.concatenate(times)


def _recent_mean(values: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    sums, counts = (
        np.convolve(each, np.ones(WINDOW))[: len(values)]
        for each in (np.where(known, values, 0), known)
    )
    return np.where(counts > 0, sums / counts.clip(min=1), np.nan)


def _read(path: Path) -> _Monitor | None:
    sheet = read_file(path)
    if sheet is None or not sheet.lines:
        return None
    found = {ours: find_column(typed, sheet.cells) for ours, typed in MONITOR_COLUMNS.items()}
    if not all(found.values()):
        raise InputError(f"{path} is not a monitor file: it must have the columns r, l and t")
    found["Average/SuccessRate"] = success = find_column(_SUCCESS, sheet.cells)
    names = {theirs: ours for ours, theirs in found.items() if theirs}
    numbers = sheet.numbers(names, found["l"])
    columns = {names.get(name, name): np.array(own) for name, own in numbers.items()}
    if not (finite := np.isfinite([columns[name] for name in MONITOR_COLUMNS]).all(axis=0)).all():
        line = sheet.lines[finite.argmin()]
        raise InputError(f"{path}, line {line}: r, l and t must all be finite numbers")
    if success:
        require_rates(sheet, success, columns["Average/SuccessRate"])
    jobs = np.append(0, np.diff(columns["t"]) < 0).cumsum()
    if jobs[-1] > max(len(jobs) / _FEWEST_EPISODES_A_JOB, 1):
        raise InputError(
            f"{path}: t goes down {jobs[-1]} times, so its rows are out of order; sort them by t"
        )
    comments = "".join(sheet.comments)
    start = float(match[1]) if (match := _START.search(comments)) else 0.0
    return _Monitor(columns, jobs, start, set(_ENVIRONMENT.findall(comments)) - {"None"})
