"""The rows of the report's CSV files, in plain numbers: success runs from 0 to 1."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.reporting.comparison import Comparison
from metarl.reporting.planners import planner_scores
from metarl.reporting.scores import pairs
from metarl.reporting.statistics import Estimate
from metarl.runs.directory import replacing
from metarl.runs.episode_rows import COLUMNS, episodes_path
from metarl.runs.log_files import as_text

Rows = Iterator[Sequence[Any]]  # the header comes first


def write_csv(path: Path, rows: Rows) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        csv.writer(file).writerows(map(as_text, row) for row in rows)


def score_rows(comparison: Comparison) -> Rows:
    yield (
        *("method", "benchmark", "split", "metric", "runs", "mean", "std"),
        *_with_limits("iqm"),
        *("protocol", "light", "worst_fifth", "worst_fifth_std"),
    )
    for method in comparison.methods:
        for column, cells in comparison.cells.items():
            if cell := cells.get(method):
                worst = cell.worst[1:] if cell.worst else (None, None)
                source = "; ".join(cell.protocols), cell.light
                yield method, *column, *cell.average, *_figures(cell.iqm), *source, *worst


def family_rows(comparison: Comparison) -> Rows:
    yield "method", "benchmark", "split", "metric", "family", "runs", "mean", "std", "light"
    for column, cells in comparison.cells.items():
        for method, cell in cells.items():
            for family, own in cell.by_family().items():
                yield method, *column, family, *own.average, own.light


def pair_rows(comparison: Comparison) -> Rows:
    names = "mean_difference", "iqm_difference", "probability_of_improvement"
    figures = [each for name in names for each in _with_limits(name)]
    yield "method", "other", "benchmark", "split", "metric", *figures, "families", "light"
    for column, cells in comparison.cells.items():
        for pair in pairs(cells):
            estimates = pair.mean, pair.iqm, pair.improvement
            values = [each for estimate in estimates for each in _figures(estimate)]
            yield pair.method, pair.other, *column, *values, pair.families, pair.light


def planner_rows(comparison: Comparison) -> Rows:
    names = "split", "method", "planner", "protocol"
    yield "benchmark", *names, "metric", "steps", "runs", "mean", "std"
    for benchmark, metric in comparison.metrics.items():
        for row, own in planner_scores(comparison, benchmark).items():
            for steps, spread in own.items():
                yield benchmark, *row, metric, steps, *spread


def episode_rows(comparison: Comparison) -> Rows:
    """Of the saved evaluations that the tables show."""
    yield "method", "benchmark", "split", "run", "seed", *COLUMNS, "light"
    for benchmark, methods in comparison.groups.items():
        for method, runs in methods.items():
            for run, split in ((each, split) for each in runs for split in each.evaluations):
                whose, light = (method, benchmark, split, str(run.path), run.seed), run.light(split)
                for row in _episodes(episodes_path(run.path, split)):
                    yield *whose, *row, light


def _with_limits(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def _figures(estimate: Estimate) -> tuple[float | None, ...]:
    return estimate.value, *(estimate.interval or (None, None))


def _episodes(path: Path) -> Rows:
    """An evaluation that an earlier release saved has none."""
    if not path.is_file():
        return
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            for row in csv.DictReader(file, restval=""):
                *cells, reward, success = (row[name] for name in COLUMNS)
                yield *cells, float(reward), success
    except (KeyError, ValueError, csv.Error):
        raise InputError(f"{path} is damaged; write it again with metarl evaluate --save") from None
