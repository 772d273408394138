"""A report's figures as plain numbers, for CSV files."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from metarl.reporting.comparison import Column, Comparison
from metarl.reporting.controls import CONTROLS, FIGURES, Pooled, pooled
from metarl.reporting.statistics import Cell, Estimate, pairs
from metarl.reporting.tables import planner_cells
from metarl.runs.directory import replacing
from metarl.runs.episode_rows import COLUMNS, PARAMETER, episodes_path, read_episodes
from metarl.runs.log_files import as_text

Rows = Iterator[Sequence[Any]]  # of a CSV file, header first; success runs from 0 to 1

_CAVEATS = ("overlap", "cut_by_guessed_horizon", "warnings")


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
        *("protocol", "light", "worst_fifth", "worst_fifth_std", "aids", "steps"),
        *(*_CAVEATS, *_control_names(FIGURES)),
    )
    for method in comparison.methods:
        for column, cells in comparison.cells.items():
            if cell := cells.get(method):
                worst = cell.worst[1:] if cell.worst else (None, None)
                runs = comparison.groups[column.benchmark][method]
                yield (
                    *(method, *column, *cell.average, *_figures(cell.iqm)),
                    *("; ".join(cell.protocols), cell.light, *worst),
                    comparison.aids(column.benchmark, method),
                    max(result.steps for result in cell.results),
                    *(cell.overlap, cell.cut, _warnings(comparison, column)),
                    *_control_figures(pooled(runs, column.split, column.metric), FIGURES),
                )


def family_rows(comparison: Comparison) -> Rows:
    scores = [*CONTROLS, "official_before", "new_goal_before"]  # gains aren't saved by family
    names = "family", "runs", "mean", "std", "light", "aids"
    yield "method", *Column._fields, *names, *_CAVEATS, *_control_names(scores)
    for column, cells in comparison.cells.items():
        warnings = _warnings(comparison, column)
        for method, cell in cells.items():
            aids = comparison.aids(column.benchmark, method)
            runs = comparison.groups[column.benchmark][method]
            for family, own in cell.by_family().items():
                yield (
                    *(method, *column, family, *own.average, own.light, aids),
                    *(own.overlap, own.cut, warnings),
                    *_control_figures(pooled(runs, column.split, column.metric, family), scores),
                )


def pair_rows(comparison: Comparison) -> Rows:
    names = "mean_difference", "iqm_difference", "probability_of_improvement"
    figures = [each for name in names for each in _with_limits(name)]
    last = "families", "light", "aids", "other_aids"
    yield "method", "other", *Column._fields, *figures, *last, *_CAVEATS
    for column, cells in comparison.cells.items():
        for pair in pairs(cells, column.metric):
            estimates = pair.mean, pair.iqm, pair.improvement
            two = {method: cells[method] for method in (pair.method, pair.other)}
            both = Cell([result for cell in two.values() for result in cell.results])
            yield (
                *(*two, *column, *(each for own in estimates for each in _figures(own))),
                *(pair.families, both.light, *(comparison.aids(column.benchmark, m) for m in two)),
                *(both.overlap, both.cut, _warnings(comparison, column, two)),
            )


def planner_rows(comparison: Comparison) -> Rows:
    names = "split", "method", "planner", "protocol"
    yield "benchmark", *names, "metric", "steps", "runs", "mean", "std", "aids", *_CAVEATS[:2]
    for benchmark, metric in comparison.metrics.items():
        for row, own in planner_cells(comparison, benchmark).items():
            aids = comparison.aids(benchmark, method=row[1])
            for steps, cell in own.items():
                yield benchmark, *row, metric, steps, *cell.average, aids, cell.overlap, cell.cut


def episode_rows(comparison: Comparison) -> Rows:
    """A row for each episode of the saved evaluations that the tables show."""
    sheets = (
        read_episodes(episodes_path(run.path, split))
        for run in comparison.runs
        for split, saved in run.evaluations.items()
        if "training_ranges" in saved  # or its tasks have no parameters
    )
    columns = dict.fromkeys(name for sheet in sheets if sheet for name in sheet.cells)
    parameters = [name for name in columns if name.startswith(PARAMETER)]
    yield "method", "benchmark", "split", "run", "seed", *COLUMNS, "light", "aids", *parameters
    for benchmark, methods in comparison.groups.items():
        for method, runs in methods.items():
            aids = comparison.aids(benchmark, method)
            for run, split in ((each, split) for each in runs for split in each.evaluations):
                whose = method, benchmark, split, str(run.path), run.seed
                light = run.is_reduced(run.evaluations[split]["protocol"])
                for row in _episodes(episodes_path(run.path, split), parameters):
                    yield *whose, *row[: len(COLUMNS)], light, aids, *row[len(COLUMNS) :]


def _warnings(comparison: Comparison, column: Column, cells: dict[str, Cell] | None = None) -> str:
    splits = {column.split: cells or comparison.cells[column]}
    return ". ".join(comparison.differences(column.benchmark, splits))


def _control_names(names: Iterable[str]) -> list[str]:
    return ["control_runs", *(f"{name}{end}" for name in names for end in ("", "_std"))]


def _control_figures(figures: dict[str, Pooled], names: Iterable[str]) -> list[float | None]:
    scores = (figures[name].score[1:] if name in figures else (None, None) for name in names)
    runs = max((len(figure.seeds) for figure in figures.values()), default=0)
    return [runs, *(each for score in scores for each in score)]


def _with_limits(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def _figures(estimate: Estimate) -> tuple[float | None, ...]:
    return estimate.value, *(estimate.interval or (None, None))


def _episodes(path: Path, parameters: Sequence[str]) -> Rows:
    if sheet := read_episodes(path):
        numbers = sheet.numbers(["return", *sheet.cells.keys() & parameters])
        cells: dict[str, Any] = sheet.cells | {"return": numbers["return"]}
        for name in parameters:
            values = numbers.get(name, [math.nan] * len(sheet.lines))
            cells[name] = [None if math.isnan(value) else value for value in values]
        yield from zip(*(cells[name] for name in (*COLUMNS, *parameters)), strict=True)
