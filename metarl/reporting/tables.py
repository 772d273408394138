"""What a benchmark's tables say, in whichever format."""

from collections.abc import Sequence
from typing import NamedTuple

from metarl.evaluation.intervals import worst_count
from metarl.reporting.comparison import Comparison
from metarl.reporting.planners import planner_scores
from metarl.reporting.run import LIGHT, Run
from metarl.reporting.scores import Cell, Spread, pairs
from metarl.reporting.statistics import Estimate

_MISSING = "-"
_MEASURES = {"success": "success in %", "return": "return"}
_LIGHT_NOTE = f"{LIGHT} From the log or a light evaluation, not the full protocol."
_SPREAD_NOTE = "Mean ± standard deviation over n seeds."


class Table(NamedTuple):
    title: str
    header: list[str]
    sections: list[list[list[str]]]  # of rows, with a rule between two sections
    names: int  # how many columns hold names, before those of figures
    notes: list[str]

    @property
    def rows(self) -> list[list[str]]:
        return [row for section in self.sections for row in section]


def score_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """One, unless the benchmark has no scores."""
    splits, metric = comparison.splits(benchmark), comparison.metrics[benchmark]
    cells = [cell for own in splits.values() for cell in own.values()]
    has_worst, groups = any(cell.worst for cell in cells), comparison.groups[benchmark]

    def row(split: str, method: str, cell: Cell) -> list[str]:
        figures = [
            f"{_spread(cell.average, metric)} (n={cell.average.runs})",
            _estimate(cell.iqm, metric),
            *[_spread(cell.worst, metric)] * has_worst,
        ]
        return [split, method, _steps(groups[method]), *(_marked(f, cell.light) for f in figures)]

    details = next(iter(groups.values()))[0].benchmark_details
    notes = [
        _SPREAD_NOTE,
        "IQM: the interquartile mean over seeds and families, with its 95% bootstrap interval.",
        *["Worst fifth: the mean of each seed's lowest fifth of the families."] * has_worst,
        *[_LIGHT_NOTE] * any(cell.light for cell in cells),
        *[f"With {details}."] * bool(details),
    ]
    header = ["Split", "Method", "Steps", "Mean", "IQM", *["Worst fifth"] * has_worst]
    sections = [[row(split, *each) for each in own.items()] for split, own in splits.items()]
    return [Table(f"{benchmark}: {_MEASURES[metric]}", header, sections, 2, notes)] * bool(cells)


def pair_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """One, if two methods share a split."""
    metric = comparison.metrics[benchmark]
    found = {split: list(pairs(cells)) for split, cells in comparison.splits(benchmark).items()}
    every = [pair for own in found.values() for pair in own]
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
        *["Where A and B lack the same families, each seed's average is its one score."]
        * any(not pair.families for pair in every),
        *[_LIGHT_NOTE] * any(pair.light for pair in every),
    ]
    title = f"{benchmark}: differences of {_MEASURES[metric]}"
    header = ["Split", "A", "B", "Mean", "IQM", "P(A better)"]
    return [Table(title, header, sections, 3, notes)] * bool(every)


def family_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """One for each split that has several families."""
    metric, tables = comparison.metrics[benchmark], []

    def text(cell: Cell | None) -> str:
        return _marked(_spread(cell.average, metric), cell.light) if cell else _MISSING

    for split, cells in comparison.splits(benchmark).items():
        own = [cell.by_family() for cell in cells.values()]
        if len(families := sorted(set().union(*own))) < 2:
            continue
        rows = [[family, *(text(each.get(family)) for each in own)] for family in families]
        counts = {worst_count(len(r.by_family)) for c in cells.values() for r in c.results} - {0}
        worst = f"Worst {counts.pop() if len(counts) == 1 else 'fifth'}"
        summary = [
            ["Average", *map(text, cells.values())],
            [worst, *(_marked(_spread(c.worst, metric), c.light) for c in cells.values())],
        ]
        header = ["Family", *(f"{name} (n={cell.average.runs})" for name, cell in cells.items())]
        notes = [_SPREAD_NOTE, *[_LIGHT_NOTE] * any(cell.light for cell in cells.values())]
        title = f"{benchmark}, {split} families: {_MEASURES[metric]}"
        tables.append(Table(title, header, [rows, summary], 1, notes))
    return tables


def planner_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """One, if a run keeps evaluations of its planners."""
    metric, found = comparison.metrics[benchmark], planner_scores(comparison, benchmark)
    columns = sorted({steps for own in found.values() for steps in own})

    def text(spread: Spread | None) -> str:
        return f"{_spread(spread, metric)} (n={spread.runs})" if spread else _MISSING

    rows = [[*names, *(text(own.get(steps)) for steps in columns)] for names, own in found.items()]
    header = ["Split", "Method", "Planner", "Protocol", *(f"{n:,} steps" for n in columns)]
    title = f"{benchmark}, planners: {_MEASURES[metric]}"
    return [Table(title, header, [rows], 4, [_SPREAD_NOTE])] * bool(rows)


def _figure(value: float, metric: str, sign: str = "", like: float | None = None) -> str:
    """With as many decimals as suit `like`."""
    if metric == "success":
        return f"{100 * value:{sign}z.1f}"
    size = abs(value if like is None else like)
    digits = 0 if size >= 1000 else 1 if size >= 10 else 2
    return f"{value:{sign}z.{digits}f}"


def _spread(spread: Spread | None, metric: str) -> str:
    if spread is None:
        return _MISSING
    figures = (spread.mean, spread.std)
    return " ± ".join(_figure(f, metric, like=spread.mean) for f in figures if f is not None)


def _estimate(estimate: Estimate, metric: str, sign: str = "") -> str:
    limits = [_figure(limit, metric, like=estimate.value) for limit in estimate.interval or ()]
    return _figure(estimate.value, metric, sign) + f" [{', '.join(limits)}]" * bool(limits)


def _marked(text: str, light: bool) -> str:
    return f"{text} {LIGHT}" if light and text != _MISSING else text


def _steps(runs: Sequence[Run]) -> str:
    def short(steps: int) -> str:
        rounded = float(f"{steps:.3g}")
        unit, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
        return f"{rounded / unit:g}{suffix}"

    steps = [run.steps for run in runs]
    return " to ".join(dict.fromkeys(map(short, (min(steps), max(steps)))))
