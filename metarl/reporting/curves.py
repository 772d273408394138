"""A progress.csv of metarl's, garage's, baselines' or Stable-Baselines3's, under metarl's names."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from metarl.errors import InputError
from metarl.reporting.sheet import Sheet, read_sheet

STEPS, TIME = "TotalEnvSteps", "Time/Total"
BASELINES, SB3 = "baselines", "sb3"

_FIGURES = (STEPS, TIME, "SuccessRate", "AverageReturn", "NumEpisodes", "NumTrajs")
_PREFIXES = ("Average", "Evaluation", "MetaTest", "MetaTrain", "MetaValidation")
# The other tools' names for each column of ours, in lower case and in order of preference.
_THEIRS = {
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
_STEP_NAMES = {STEPS.lower(), *_THEIRS[STEPS].split(", ")}


class Log(NamedTuple):
    curves: dict[str, np.ndarray]  # NaN stands for a blank
    tool: str | None = None  # None for garage and metarl, which share their names


def read_log(path: Path) -> Log:
    """Columns that hold no figure of ours, and aren't numbers, are left out."""
    sheet = read_sheet(path, lambda names: any(name.lower() in _STEP_NAMES for name in names))
    if sheet is None:
        return Log({})
    tool, names = None, {_recased(name): name for name in sheet.cells}
    for name in (name for name in sheet.cells if names[_recased(name)] != name):
        raise InputError(f"{path} has two columns called {_recased(name)}, in any letter case")
    if STEPS not in names:
        tool, names = _translated(sheet)
    scores = {theirs for ours, theirs in names.items() if ours.endswith(_FIGURES[:4])}
    columns = sheet.numbers(scores.__contains__, names[STEPS])
    counted = np.isfinite(steps := columns[names[STEPS]])
    for row in (np.diff(steps[counted]) < 0).nonzero()[0]:
        raise InputError(
            f"{path}, line {np.array(sheet.lines)[counted][row + 1]}: {names[STEPS]} goes down, so "
            "its rows are out of order or of two runs; sort them, or keep one run's"
        )
    for name in (name for ours, name in names.items() if ours.split("/")[-1] == "SuccessRate"):
        for row in (columns[name] > 1).nonzero()[0]:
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
    """The tool, and the sheet's columns by our names and by their own."""
    spelled = {name.lower(): name for name in sheet.cells}
    names = {
        ours: spelled[found[0]]
        for ours, theirs in _THEIRS.items()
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
