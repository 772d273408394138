"""The steady speed of a `metarl train` command."""

import csv
import tempfile
from pathlib import Path

from benchmarks.results import run_metarl
from metarl.runs.directory import PROGRESS


def steps_a_second(words: str) -> float:
    """By the clock, snapshots included. The first third of the epochs loads the families."""
    with tempfile.TemporaryDirectory() as run:
        run_metarl("train", *words.split(), "--evaluation-goals", "0", "--log-dir", run)
        with Path(run, PROGRESS).open() as file:
            rows = list(csv.DictReader(file))
    first, last = rows[len(rows) // 3], rows[-1]
    steps, seconds = (float(last[k]) - float(first[k]) for k in ("TotalEnvSteps", "Time/Total"))
    return steps / seconds
