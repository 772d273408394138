"""The progress.csv of every supported tool, under metarl's column names."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metarl.errors import InputError
from metarl.reporting.run import STEPS, TIME
from metarl.runs.csv_files import Sheet, read_sheet

BASELINES = "baselines"
SB3 = "sb3"

_SCORES = ("SuccessRate", "AverageReturn")
_FIGURES = (STEPS, TIME, *_SCORES, "NumEpisodes", "NumTrajs")
_PREFIXES = ("Average", "Evaluation", "MetaTest", "MetaTrain", "MetaValidation")
# The other tools' names for each column of ours, in order of preference.
_OTHER_TOOLS_NAMES = {
    STEPS: (
        "time/total_timesteps, misc/total_timesteps, total_timesteps, timestepssofar, total/steps, "
        "steps"
    ),
    TIME: ("time/time_elapsed, misc/time_elapsed, time_elapsed, total/duration, total_time"),
    # DDPG's rollout/return is the mean since the start of training, and GAIL's EpRewMean is of the
    # learned reward.
    "Average/AverageReturn": (
        "rollout/ep_rew_mean, eptruerewmean, ep_rew_mean, ep_reward_mean, "
        "rollout/return_history, mean 100 episode reward, mean_episode_reward"
    ),
    "Average/SuccessRate": "rollout/success_rate, train/success_rate",
    "Evaluation/Average/AverageReturn": (
        "eval/mean_reward, eval_eprewmean, eval/return_history, eval/return"
    ),
    "Evaluation/Average/SuccessRate": "eval/success_rate, test/success_rate",
}
MONITOR_COLUMNS = {
    "r": "r, return, reward, episode_return, episode_reward",
    "l": "l, length, episode_length",
    "t": "t, time",
}


class Log(NamedTuple):
    """The columns of a progress.csv, and the tool whose names they had."""

    curves: dict[str, np.ndarray]  # NaN stands for a blank
    tool: str | None = None  # None for garage and metarl, which share their names


def read_file(path: Path) -> Sheet | None:
    """The cells of a progress.csv or a monitor file, or None if it is empty."""
    steps = f"{STEPS}, {_OTHER_TOOLS_NAMES[STEPS]}"
    return read_sheet(path, lambda names: bool(find_column(steps, names)) or is_monitor(names))


def is_monitor(names: Iterable[str]) -> bool:
    """Whether these are the columns of a file with a row an episode."""
    counted = find_column(f"{STEPS}, {_OTHER_TOOLS_NAMES[STEPS]}", names := list(names))
    found = [find_column(spellings, names) for spellings in MONITOR_COLUMNS.values()]
    return all(found) and (not counted or found == list(MONITOR_COLUMNS))


def find_column(spellings: str, names: Iterable[str]) -> str | None:
    """The name that matches the earliest of the spellings, however it was retyped."""
    typed = {_letters(name): name for name in names}
    return next((typed[key] for key in map(_letters, spellings.split(", ")) if key in typed), None)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def log_of(sheet: Sheet) -> Log:
    """A progress.csv's curves. Columns of text are left out, unless they should hold scores."""
    path = sheet.path
    respelled = {name: _respelled(name, sheet.cells) for name in sheet.cells}
    names = {ours: name for name, ours in respelled.items()}
    if repeated := [ours for name, ours in respelled.items() if names[ours] != name]:
        raise InputError(f"{path} has two columns called {repeated[0]}, however they are typed")
    tool, names = _translated(sheet, names)
    scores = [theirs for ours, theirs in names.items() if ours.endswith(_FIGURES[:4])]
    columns = {name: np.array(own) for name, own in sheet.numbers(scores, names[STEPS]).items()}
    steps = columns[names[STEPS]]
    counted = np.isfinite(steps)
    if (falls := np.diff(steps[counted]) < 0).any():
        line = np.array(sheet.lines)[counted][falls.argmax() + 1]
        raise InputError(
            f"{path}, line {line}: {names[STEPS]} goes down, so its rows are out of order or of "
            "two runs; sort them, or keep one run's"
        )
    for ours, name in names.items():
        if ours.split("/")[-1] == "SuccessRate":
            require_rates(sheet, name, columns[name])
    curves = {ours: columns[name][counted] for ours, name in names.items() if name in columns}
    return Log(curves, tool)


def require_rates(sheet: Sheet, name: str, values: np.ndarray) -> None:
    if (values > 1).any():
        row = (values > 1).argmax()
        raise InputError(
            f"{sheet.path}, line {sheet.lines[row]}: {name} is {sheet.cells[name][row]}, but a "
            "rate runs from 0 to 1; if it is a percentage, write it with %"
        )


def _respelled(name: str, header: Collection[str]) -> str:
    """A figure's name as garage and metarl spell it."""
    if figure := find_column(_letters(name), _FIGURES):
        return figure if figure not in header or name.lower() == figure.lower() else name
    *parts, last = (part.strip() for part in name.split("/"))
    figure = find_column(_letters(last), _FIGURES)
    if not figure or last == figure:
        return name
    # Beside no average of that spelling, X/success_rate is some other figure than a family's.
    averages = (other for other in header if "average" in other.lower().rpartition("/")[0])
    if last.lower() != figure.lower() and not any(other.endswith(last) for other in averages):
        return name
    return "/".join([*(find_column(_letters(p), _PREFIXES) or p.lower() for p in parts), figure])


def _translated(sheet: Sheet, names: dict[str, str]) -> tuple[str | None, dict[str, str]]:
    """Recognise another tool's log, and map metarl's column names to the log's own.

    A user may have renamed any of its columns to metarl's names, and left the others.
    """
    theirs = {
        ours: found
        for ours, spellings in _OTHER_TOOLS_NAMES.items()
        if ours not in names and (found := find_column(spellings, sheet.cells))
    }
    if STEPS not in names | theirs:
        counters = [name for name in sheet.cells if name.lower().endswith(("iteration", "epoch"))]
        raise InputError(
            f"{sheet.path} counts {counters[0]} but not environment steps; add a column called "
            f"{STEPS}, with the steps taken by each row"
            if counters
            else f"{sheet.path} is not a log: it has no column called {STEPS}, nor one in which "
            "baselines or Stable-Baselines3 counts steps"
        )
    has_ours = any(name.endswith(_SCORES) for name in names)
    has_theirs = bool(theirs.keys() - {STEPS, TIME})
    is_ours = TIME in names and "Epoch" in names  # whose users may log a column of any name
    if STEPS in names and (is_ours or not has_theirs):
        return None, names
    if not has_ours and not has_theirs:
        raise InputError(
            f"{sheet.path} has no column of returns that metarl knows. Stable-Baselines3 logs them "
            "only if its environments are in a Monitor; in another log, call the column "
            "AverageReturn"
        )
    bare = {f"Average/{figure}": names[figure] for figure in _SCORES if figure in names}
    of_sb3 = any(name.lower().startswith(("time/", "rollout/ep", "ep_rew_mean")) for name in names)
    return SB3 if of_sb3 else BASELINES, bare | names | theirs
