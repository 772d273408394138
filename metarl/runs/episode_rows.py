"""An evaluation as a CSV file with a row an episode. Quick to import."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metarl.runs.directory import replacing
from metarl.runs.log_files import as_text

if TYPE_CHECKING:
    from metarl.evaluation.result import Evaluation

COLUMNS = ("family", "task", "trial", "phase", "episode", "return", "success")


def episodes_path(directory: Path, split: str) -> Path:
    return directory / f"episodes-{split}.csv"


def write_episodes(path: Path, result: "Evaluation") -> None:
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(map(as_text, row) for row in _rows(result))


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
