"""An evaluation as a CSV file with a row an episode. Quick to import."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.errors import InputError
from metarl.runs.csv_files import Sheet, read_sheet
from metarl.runs.directory import replacing
from metarl.runs.log_files import as_text

if TYPE_CHECKING:
    from metarl.evaluation.result import Evaluation

COLUMNS = ("family", "task", "trial", "phase", "episode", "return", "success")
PARAMETER = "parameter/"  # begins a further column for each of the tasks' parameters


def episodes_path(directory: Path, split: str) -> Path:
    return directory / f"episodes-{split}.csv"


def read_episodes(path: Path) -> Sheet | None:
    """An evaluation's episodes, if they were kept. The shipped runs have no such file."""
    if not path.is_file():
        return None
    sheet = read_sheet(path, lambda names: set(COLUMNS) <= set(names))
    if sheet is None or not set(COLUMNS) <= sheet.cells.keys():
        raise InputError(f"{path} is damaged; write it again with metarl evaluate --save")
    return sheet


def write_episodes(path: Path, result: "Evaluation") -> None:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        names = dict.fromkeys(name for own in result.parameters.values() for name in own)
        writer.writerow([*COLUMNS, *(PARAMETER + name for name in names)])
        for row in _rows(result):
            own = result.parameters.get((row[0], str(row[1])), {})
            writer.writerow([*map(as_text, row), *map(own.get, names)])


def _rows(result: "Evaluation") -> Iterator[tuple[Any, ...]]:
    import numpy as np

    every = result.outcomes
    phases = {
        "before": result.before,
        "adaptation": every.episodes(0, result.protocol.unscored_episodes),
        "scored": result.scored,
    }
    # Some environments mention success only when it happens.
    said = set(every.families[np.isfinite(every.successes).any(axis=1)].tolist())
    for phase, played in phases.items():
        if not played:
            continue
        tasks = zip(played.families.tolist(), played.task_ids.tolist(), strict=True)
        returns, successes = played.returns.tolist(), (played.successes > 0).tolist()
        for trial, (family, task) in enumerate(tasks):
            for episode, reward in enumerate(returns[trial]):
                success = int(successes[trial][episode]) if family in said else None
                yield family, task, trial, phase, episode, reward, success
