"""The monitor.csv files of baselines and Stable-Baselines3, which have a row an episode."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metarl.errors import InputError
from metarl.reporting.curves import STEPS, TIME
from metarl.reporting.sheet import read_sheet

MONITOR = "monitor.csv"
WINDOW = 100  # episodes, as in those tools' own logs

# Environments that are stepped side by side number their files.
_NUMBERED = re.compile(rf"(\d+\.)*{re.escape(MONITOR)}")
_COLUMNS = ("r", "l", "t")


def is_numbered(path: Path) -> bool:
    return bool(_NUMBERED.fullmatch(path.name))


def files_of_run(path: Path) -> list[Path]:
    return sorted(filter(is_numbered, path.parent.iterdir())) if is_numbered(path) else [path]


def read_monitors(paths: Sequence[Path]) -> tuple[dict[str, np.ndarray], str | None]:
    """One run's curves, with its episodes in the order in which they ended, and its environment."""
    found = [each for path in paths if (each := _episodes(path))]
    if not found:
        return {}, None
    parts, starts, environments = zip(*found, strict=True)
    if len(set(environments)) > 1:
        raise InputError(
            f"the monitor files in {paths[0].parent} are of different environments; give each run "
            "a folder of its own"
        )
    returns, lengths, ends = (episodes := np.hstack(parts))[:, episodes[2].argsort(kind="stable")]
    sums = np.convolve(returns, np.ones(WINDOW))[: len(returns)]
    curves = {
        STEPS: lengths.cumsum(),
        TIME: ends - min(starts),
        "Average/AverageReturn": sums / np.arange(1, len(returns) + 1).clip(max=WINDOW),
    }
    return curves, environments[0]


def _episodes(path: Path) -> tuple[np.ndarray, float, str | None] | None:
    sheet = read_sheet(path, lambda names: set(_COLUMNS) <= {name.lower() for name in names})
    if sheet is None or not sheet.lines:
        return None
    try:
        names = [{name.lower(): name for name in sheet.cells}[name] for name in _COLUMNS]
        header = json.loads(sheet.above[-1].removeprefix("#"))
        start, environment = float(header["t_start"]), str(header.get("env_id"))
    except (LookupError, ValueError, TypeError):
        raise InputError(
            f'{path} is not a monitor file: it must start with a line like #{{"t_start": 0}}, and '
            "then the columns r, l and t"
        ) from None
    columns = sheet.numbers(names.__contains__, names[1])
    episodes = np.array([columns[name] for name in names]) + np.array([[0], [0], [start]])
    for row in (~np.isfinite(episodes).all(axis=0)).nonzero()[0]:
        raise InputError(f"{path}, line {sheet.lines[row]}: r, l and t must all be finite numbers")
    return episodes, start, None if environment == "None" else environment
