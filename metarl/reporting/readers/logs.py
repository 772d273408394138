"""The progress.csv and monitor.csv files of every supported tool, under metarl's column names."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from metarl.errors import InputError
from metarl.reporting.readers.sheets import Sheet, read_sheet
from metarl.reporting.run import STEPS, TIME

BASELINES = "baselines"
SB3 = "sb3"

_FIGURES = (STEPS, TIME, "SuccessRate", "AverageReturn", "NumEpisodes", "NumTrajs")
_PREFIXES = ("Average", "Evaluation", "MetaTest", "MetaTrain", "MetaValidation")
# The other tools' names for each column of ours, in lower case and in order of preference.
_OTHER_TOOLS_NAMES = {
    STEPS: (
        "time/total_timesteps, time/total timesteps, misc/total_timesteps, total_timesteps, "
        "total timesteps, timestepssofar, total/steps, steps"
    ),
    TIME: (
        "time/time_elapsed, misc/time_elapsed, time_elapsed, timeelapsed, total/duration, "
        "total_time"
    ),
    # DDPG's rollout/return is the mean since the start of training, and GAIL's EpRewMean is of the
    # learned reward.
    "Average/AverageReturn": (
        "rollout/ep_rew_mean, ep_rew_mean, ep_reward_mean, eptruerewmean, eprewmean, "
        "rollout/return_history, mean 100 episode reward, mean_episode_reward"
    ),
    "Average/SuccessRate": "rollout/success_rate, rollout/success rate, success rate",
    "Evaluation/Average/AverageReturn": (
        "eval/mean_reward, eval_eprewmean, eval/return_history, eval/return"
    ),
    "Evaluation/Average/SuccessRate": "eval/success_rate",
}
_STEP_NAMES = {STEPS.lower(), *_OTHER_TOOLS_NAMES[STEPS].split(", ")}

MONITOR = "monitor.csv"
WINDOW = 100  # episodes, as in those tools' own logs

# Environments that are stepped side by side number their files.
_NUMBERED = re.compile(rf"(\d+\.)*{re.escape(MONITOR)}")
_MONITOR_COLUMNS = ("r", "l", "t")


class Log(NamedTuple):
    """The columns of a progress.csv, and the tool whose names they had."""

    curves: dict[str, np.ndarray]  # NaN stands for a blank
    tool: str | None = None  # None for garage and metarl, which share their names


def read_log(path: Path) -> Log:
    """Read a progress.csv. Columns of text are left out, unless they should hold scores."""
    sheet = read_sheet(path, lambda names: any(name.lower() in _STEP_NAMES for name in names))
    if sheet is None:
        return Log({})
    names = {_recased(name): name for name in sheet.cells}
    if repeated := [_recased(name) for name in sheet.cells if names[_recased(name)] != name]:
        raise InputError(f"{path} has two columns called {repeated[0]}, in any letter case")
    tool = None
    if STEPS not in names:
        tool, names = _translated(sheet)
    scores = {theirs for ours, theirs in names.items() if ours.endswith(_FIGURES[:4])}
    columns = sheet.numbers(scores.__contains__, names[STEPS])
    steps = columns[names[STEPS]]
    counted = np.isfinite(steps)
    if (falls := np.diff(steps[counted]) < 0).any():
        line = np.array(sheet.lines)[counted][falls.argmax() + 1]
        raise InputError(
            f"{path}, line {line}: {names[STEPS]} goes down, so its rows are out of order or of "
            "two runs; sort them, or keep one run's"
        )
    for ours, name in names.items():
        if ours.split("/")[-1] == "SuccessRate" and (columns[name] > 1).any():
            row = (columns[name] > 1).argmax()
            raise InputError(
                f"{path}, line {sheet.lines[row]}: {name} is {sheet.cells[name][row]}, but a rate "
                "runs from 0 to 1; if it is a percentage, write it with %"
            )
    curves = {ours: columns[name][counted] for ours, name in names.items() if name in columns}
    return Log(curves, tool)


def _recased(name: str) -> str:
    """A figure's name as garage and metarl spell it."""
    for figure in _FIGURES:
        if name.lower() == figure.lower():
            return figure
        if name.lower().endswith(f"/{figure.lower()}") and not name.endswith(figure):
            known = {word.lower(): word for word in (*_PREFIXES, figure)}
            return "/".join(known.get(part, part) for part in name.lower().split("/"))
    return name


def _translated(sheet: Sheet) -> tuple[str, dict[str, str]]:
    """Recognise another tool's log, and map metarl's column names to the log's own."""
    spelled = {name.lower(): name for name in sheet.cells}
    names = {
        ours: spelled[found[0]]
        for ours, theirs in _OTHER_TOOLS_NAMES.items()
        if (found := [name for name in theirs.split(", ") if name in spelled])
    }
    if STEPS not in names:
        counters = [own for name, own in spelled.items() if name.endswith(("iteration", "epoch"))]
        raise InputError(
            f"{sheet.path} counts {counters[0]} but not environment steps; add a column called "
            f"{STEPS}, with the steps taken by each row"
            if counters
            else f"{sheet.path} is not a log: it has no column called {STEPS}, nor one in which "
            "baselines or Stable-Baselines3 counts steps"
        )
    if not names.keys() - {STEPS, TIME}:
        raise InputError(
            f"{sheet.path} has no column of returns that metarl knows. Stable-Baselines3 logs them "
            "only if its environments are in a Monitor; in another log, call the column "
            f"AverageReturn and {names[STEPS]} {STEPS}"
        )
    of_sb3 = names[STEPS].lower().startswith("time/") or "ep_rew_mean" in spelled
    return SB3 if of_sb3 else BASELINES, {name: name for name in sheet.cells} | names


def is_numbered(path: Path) -> bool:
    """Whether a monitor file may be one of several, as 0.monitor.csv and 1.monitor.csv are."""
    return bool(_NUMBERED.fullmatch(path.name))


def files_of_run(path: Path) -> list[Path]:
    """All the logs of the run that wrote this one."""
    return sorted(filter(is_numbered, path.parent.iterdir())) if is_numbered(path) else [path]


def read_monitors(paths: Sequence[Path]) -> tuple[dict[str, np.ndarray], str | None]:
    """Join a run's monitor files in order of time. Returns its curves and its environment's id."""
    found = [each for path in paths if (each := _episodes(path))]
    if not found:
        return {}, None
    parts, starts, environments = zip(*found, strict=True)
    if len(set(environments)) > 1:
        raise InputError(
            f"the monitor files in {paths[0].parent} are of different environments; give each run "
            "a folder of its own"
        )
    episodes = np.hstack(parts)
    returns, lengths, ends = episodes[:, episodes[2].argsort(kind="stable")]
    sums = np.convolve(returns, np.ones(WINDOW))[: len(returns)]
    curves = {
        STEPS: lengths.cumsum(),
        TIME: ends - min(starts),
        "Average/AverageReturn": sums / np.arange(1, len(returns) + 1).clip(max=WINDOW),
    }
    return curves, environments[0]


def _episodes(path: Path) -> tuple[np.ndarray, float, str | None] | None:
    """A monitor file's [return/length/end time, episode] array, start time and environment."""
    sheet = read_sheet(
        path, lambda names: set(_MONITOR_COLUMNS) <= {name.lower() for name in names}
    )
    if sheet is None or not sheet.lines:
        return None
    try:
        names = [{name.lower(): name for name in sheet.cells}[name] for name in _MONITOR_COLUMNS]
        header = json.loads(sheet.above[-1].removeprefix("#"))
        start = float(header["t_start"])
        environment = str(header.get("env_id"))
    except (LookupError, ValueError, TypeError):
        raise InputError(
            f'{path} is not a monitor file: it must start with a line like #{{"t_start": 0}}, and '
            "then the columns r, l and t"
        ) from None
    columns = sheet.numbers(names.__contains__, names[1])
    episodes = np.array([columns[name] for name in names]) + np.array([[0], [0], [start]])
    if not (finite := np.isfinite(episodes).all(axis=0)).all():
        line = sheet.lines[finite.argmin()]
        raise InputError(f"{path}, line {line}: r, l and t must all be finite numbers")
    return episodes, start, None if environment == "None" else environment
