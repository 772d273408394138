"""The contents of a report's tables: as text for readers, and as plain numbers for CSV files."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from metarl.errors import InputError
from metarl.evaluation.intervals import worst_count
from metarl.reporting.comparison import Column, Comparison
from metarl.reporting.run import JSON_KEYS, LIGHT, Run, protocol_text
from metarl.reporting.statistics import Cell, Estimate, MeanStd, pairs
from metarl.runs.csv_files import read_sheet
from metarl.runs.directory import replacing
from metarl.runs.episode_rows import COLUMNS, episodes_path
from metarl.runs.log_files import as_text

PlannerRow = tuple[str, str, str, str]  # a split, a method, a planner and a protocol
Rows = Iterator[Sequence[Any]]  # of a CSV file, header first; success runs from 0 to 1

_MISSING = "-"
_MEASURES = {"success": "success in %", "return": "return"}
_LIGHT_NOTE = f"{LIGHT} From the log or a reduced protocol, not the full one."
_MEAN_STD_NOTE = "Mean ± standard deviation over n seeds."


class Table(NamedTuple):
    """A table's text, before it is laid out in any format."""

    title: str
    header: list[str]
    sections: list[list[list[str]]]  # of rows, with a rule between two sections
    names: int  # how many columns hold names, before those of figures
    notes: list[str]
    aids: dict[str, list[str]]  # the table's methods, by the aids that they had

    @property
    def rows(self) -> list[list[str]]:
        return [row for section in self.sections for row in section]


def score_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of each method's score on each split, unless the benchmark has no scores."""
    splits = comparison.splits(benchmark)
    cells = [cell for own in splits.values() for cell in own.values()]
    if not cells:
        return []
    metric = comparison.metrics[benchmark]
    groups = comparison.groups[benchmark]
    has_worst = any(cell.worst for cell in cells)

    def row(split: str, method: str, cell: Cell) -> list[str]:
        figures = [
            f"{_mean_std(cell.average, metric)} (n={cell.average.runs})",
            _estimate(cell.iqm, metric),
        ]
        if has_worst:
            figures.append(_mean_std(cell.worst, metric))
        return [split, method, _steps(groups[method]), *(_marked(f, cell.light) for f in figures)]

    header = ["Split", "Method", "Steps", "Mean", "IQM"]
    notes = [
        _MEAN_STD_NOTE,
        "IQM: the interquartile mean over seeds and families, with its 95% bootstrap interval.",
    ]
    if has_worst:
        header.append("Worst fifth")
        notes.append("Worst fifth: the mean of each seed's lowest fifth of the families.")
    if any(cell.light for cell in cells):
        notes.append(_LIGHT_NOTE)
    if details := next(iter(groups.values()))[0].benchmark_details:
        notes.append(f"With {details}.")
    sections = [[row(split, *each) for each in own.items()] for split, own in splits.items()]
    aids = _by_aids(comparison, benchmark, (method for own in splits.values() for method in own))
    return [Table(f"{benchmark}: {_MEASURES[metric]}", header, sections, 2, notes, aids)]


def pair_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of differences between methods, if two methods share a split."""
    metric = comparison.metrics[benchmark]
    found = {split: list(pairs(cells)) for split, cells in comparison.splits(benchmark).items()}
    every = [pair for own in found.values() for pair in own]
    if not every:
        return []
    sections = [
        [
            [
                split,
                pair.method,
                pair.other,
                _marked(_estimate(pair.mean, metric, "+"), pair.light),
                _marked(_estimate(pair.iqm, metric, "+"), pair.light),
                _marked(_estimate(pair.improvement, "probability"), pair.light),
            ]
            for pair in own
        ]
        for split, own in found.items()
        if own
    ]
    notes = [
        "Differences are A less B.",
        "P(A better): the chance that a seed of A beats one of B on a random family.",
        "Intervals are 95%, and need two seeds of each: Welch's for the mean, and a stratified "
        "bootstrap for the others.",
    ]
    if not all(pair.families for pair in every):
        notes.append("Where A and B lack the same families, each seed's average is its one score.")
    if any(pair.light for pair in every):
        notes.append(_LIGHT_NOTE)
    title = f"{benchmark}: differences of {_MEASURES[metric]}"
    header = ["Split", "A", "B", "Mean", "IQM", "P(A better)"]
    aids = _by_aids(comparison, benchmark, (m for pair in every for m in (pair.method, pair.other)))
    return [Table(title, header, sections, 3, notes, aids)]


def family_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """A table of families by methods, for each split that has several families."""
    metric = comparison.metrics[benchmark]
    tables = []

    def text(cell: Cell | None) -> str:
        return _marked(_mean_std(cell.average, metric), cell.light) if cell else _MISSING

    for split, cells in comparison.splits(benchmark).items():
        own = [cell.by_family() for cell in cells.values()]
        if len(families := sorted(set().union(*own))) < 2:
            continue
        rows = [[family, *(text(each.get(family)) for each in own)] for family in families]
        counts = {worst_count(len(r.by_family)) for c in cells.values() for r in c.results} - {0}
        worst = f"Worst {counts.pop() if len(counts) == 1 else 'fifth'}"
        summary = [
            ["Average", *map(text, cells.values())],
            [worst, *(_marked(_mean_std(c.worst, metric), c.light) for c in cells.values())],
        ]
        header = ["Family", *(f"{name} (n={cell.average.runs})" for name, cell in cells.items())]
        notes = [_MEAN_STD_NOTE]
        if any(cell.light for cell in cells.values()):
            notes.append(_LIGHT_NOTE)
        title = f"{benchmark}, {split} families: {_MEASURES[metric]}"
        aids = _by_aids(comparison, benchmark, cells)
        tables.append(Table(title, header, [rows, summary], 1, notes, aids))
    return tables


def planner_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of planners by snapshots, if a run has saved evaluations of its planners."""
    found = _planner_scores(comparison, benchmark)
    if not found:
        return []
    metric = comparison.metrics[benchmark]
    columns = sorted({steps for own in found.values() for steps in own})

    def text(score: MeanStd | None) -> str:
        return f"{_mean_std(score, metric)} (n={score.runs})" if score else _MISSING

    rows = [[*names, *(text(own.get(steps)) for steps in columns)] for names, own in found.items()]
    header = ["Split", "Method", "Planner", "Protocol", *(f"{n:,} steps" for n in columns)]
    title = f"{benchmark}, planners: {_MEASURES[metric]}"
    aids = _by_aids(comparison, benchmark, (method for _, method, *_ in found))
    return [Table(title, header, [rows], 4, [_MEAN_STD_NOTE], aids)]


def _by_aids(
    comparison: Comparison, benchmark: str, methods: Iterable[str]
) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for method in dict.fromkeys(methods):
        grouped[comparison.aids(benchmark, method)].append(method)
    if len(grouped) == 1:
        return {aids: own if len(own) == 1 else ["every method"] for aids, own in grouped.items()}
    return dict(grouped)


def _figure(value: float, metric: str, sign: str = "", like: float | None = None) -> str:
    """Format a score, with as many decimals as suit the size of `like` or else its own."""
    if metric == "success":
        return f"{100 * value:{sign}z.1f}"
    size = abs(value if like is None else like)
    digits = 0 if size >= 1000 else 1 if size >= 10 else 2
    return f"{value:{sign}z.{digits}f}"


def _mean_std(score: MeanStd | None, metric: str) -> str:
    if score is None:
        return _MISSING
    figures = (score.mean, score.std)
    return " ± ".join(_figure(f, metric, like=score.mean) for f in figures if f is not None)


def _estimate(estimate: Estimate, metric: str, sign: str = "") -> str:
    limits = [_figure(limit, metric, like=estimate.value) for limit in estimate.interval or ()]
    value = _figure(estimate.value, metric, sign)
    return f"{value} [{', '.join(limits)}]" if limits else value


def _marked(text: str, light: bool) -> str:
    return f"{text} {LIGHT}" if light and text != _MISSING else text


def _steps(runs: Sequence[Run]) -> str:
    def short(steps: int) -> str:
        rounded = float(f"{steps:.3g}")
        unit, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
        return f"{rounded / unit:g}{suffix}"

    steps = [run.steps for run in runs]
    return " to ".join(dict.fromkeys(map(short, (min(steps), max(steps)))))


def _planner_scores(comparison: Comparison, benchmark: str) -> dict[PlannerRow, dict[int, MeanStd]]:
    """Each planner's scores over seeds, by the steps that the model had learned from."""
    key = JSON_KEYS[comparison.metrics[benchmark]]
    scores: dict[PlannerRow, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for method, runs in comparison.groups[benchmark].items():
        for saved in (each for run in runs for each in run.planned if each[key] is not None):
            facts = saved["protocol"]
            row = facts["split"], method, facts["planner"], protocol_text(facts)
            scores[row][int(facts["steps"])].append(saved[key])
    return {
        row: {steps: MeanStd.of(scores[row][steps]) for steps in sorted(scores[row])}
        for row in sorted(scores)
    }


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
        *("protocol", "light", "worst_fifth", "worst_fifth_std", "aids"),
    )
    for method in comparison.methods:
        for column, cells in comparison.cells.items():
            if cell := cells.get(method):
                worst = cell.worst[1:] if cell.worst else (None, None)
                figures = *cell.average, *_figures(cell.iqm)
                protocols = "; ".join(cell.protocols)
                aids = comparison.aids(column.benchmark, method)
                yield method, *column, *figures, protocols, cell.light, *worst, aids


def family_rows(comparison: Comparison) -> Rows:
    yield "method", *Column._fields, "family", "runs", "mean", "std", "light", "aids"
    for column, cells in comparison.cells.items():
        for method, cell in cells.items():
            aids = comparison.aids(column.benchmark, method)
            for family, own in cell.by_family().items():
                yield method, *column, family, *own.average, own.light, aids


def pair_rows(comparison: Comparison) -> Rows:
    names = "mean_difference", "iqm_difference", "probability_of_improvement"
    figures = [each for name in names for each in _with_limits(name)]
    yield "method", "other", *Column._fields, *figures, "families", "light", "aids", "other_aids"
    for column, cells in comparison.cells.items():
        for pair in pairs(cells):
            estimates = pair.mean, pair.iqm, pair.improvement
            values = [each for estimate in estimates for each in _figures(estimate)]
            aids = [comparison.aids(column.benchmark, each) for each in (pair.method, pair.other)]
            yield pair.method, pair.other, *column, *values, pair.families, pair.light, *aids


def planner_rows(comparison: Comparison) -> Rows:
    names = "split", "method", "planner", "protocol"
    yield "benchmark", *names, "metric", "steps", "runs", "mean", "std", "aids"
    for benchmark, metric in comparison.metrics.items():
        for row, own in _planner_scores(comparison, benchmark).items():
            aids = comparison.aids(benchmark, method=row[1])
            for steps, score in own.items():
                yield benchmark, *row, metric, steps, *score, aids


def episode_rows(comparison: Comparison) -> Rows:
    """A row for each episode of the saved evaluations that the tables show."""
    yield "method", "benchmark", "split", "run", "seed", *COLUMNS, "light", "aids"
    for benchmark, methods in comparison.groups.items():
        for method, runs in methods.items():
            aids = comparison.aids(benchmark, method)
            for run, split in ((each, split) for each in runs for split in each.evaluations):
                whose = method, benchmark, split, str(run.path), run.seed
                light = run.light(split)
                for row in _episodes(episodes_path(run.path, split)):
                    yield *whose, *row, light, aids


def _with_limits(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def _figures(estimate: Estimate) -> tuple[float | None, ...]:
    return estimate.value, *(estimate.interval or (None, None))


def _episodes(path: Path) -> Rows:
    """The rows of an evaluation's file of episodes. The shipped runs keep no such file."""
    if not path.is_file():
        return
    sheet = read_sheet(path, lambda names: set(COLUMNS) <= set(names))
    if sheet is None or not set(COLUMNS) <= sheet.cells.keys():
        raise InputError(f"{path} is damaged; write it again with metarl evaluate --save")
    cells = sheet.cells | {"return": sheet.numbers(["return"])["return"]}
    yield from zip(*(cells[name] for name in COLUMNS), strict=True)
