"""The contents of a report's tables, as text for readers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from metarl.evaluation.intervals import worst_count
from metarl.reporting.comparison import Comparison
from metarl.reporting.controls import TESTS, Pooled, pooled, with_controls
from metarl.reporting.names import grouped, setting_text, varied_settings
from metarl.reporting.run import CUT, LIGHT, OVERLAP, Result, Run, steps_text
from metarl.reporting.statistics import Cell, Estimate, MeanStd, pairs
from metarl.tasks.protocol import SPLITS

PlannerRow = tuple[str, str, str, str]  # a split, a method, a planner and a protocol
Splits = Mapping[str, Mapping[str, Cell]]  # by split, then by method

_MISSING = "-"
_MEASURES = {"success": "success in %", "return": "return"}
_LIGHT_NOTE = f"{LIGHT} From the log or a reduced protocol, not the full one."
_MEAN_STD_NOTE = "Mean ± standard deviation over n seeds."
_SUMMARY_NOTE = (
    "Mean ± standard deviation over seeds, or a lone seed's 95% interval over goals. Before and "
    "after adapting are on the same goal. Replay repeats the unadapted agent's best episode. The "
    "new-goal gain is on another goal of the family."
)
_CONTROL_NOTES = {
    "official": "Official: scored on the goal that was adapted on.",
    "replay": "Replay: the unadapted agent's best episode, repeated action for action. Lead: the "
    "official score less this.",
    "new goal": "New goal: the first episode on another goal of the same family.",
}


class Table(NamedTuple):
    """A table's text, before it is laid out in any format."""

    title: str
    header: list[str]
    sections: list[list[list[str]]]  # of rows, with a rule between two sections
    names: int  # how many columns hold names, before those of figures
    notes: list[str]
    aids: dict[str, list[str]]  # the table's methods, by the aids that they had
    warnings: Sequence[str] = ()  # of what makes its rows hard to compare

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
        steps = steps_text(*(result.steps for result in cell.results))
        return [split, method, steps, *(_marked(figure, cell.marks) for figure in figures)]

    header = ["Split", "Method", "Steps", "Mean", "IQM"]
    notes = [
        _MEAN_STD_NOTE,
        "IQM: the interquartile mean over seeds and families, with its 95% bootstrap interval.",
    ]
    if has_worst:
        header.append("Worst fifth")
        notes.append("Worst fifth: the mean of each seed's lowest fifth of the families.")
    notes += _mark_notes(splits) + _setting_notes(comparison, benchmark)
    tested = splits.get("test", {})
    if untested := [method for method in splits.get("validation", {}) if method not in tested]:
        notes.append(
            f"Not yet scored on the test split: {', '.join(untested)}. metarl evaluate RUN --save "
            "scores it."
        )
    if details := next(iter(groups.values()))[0].benchmark_details:
        notes.append(f"With {details}.")
    sections = [[row(split, *each) for each in own.items()] for split, own in splits.items()]
    caveats = _caveats(comparison, benchmark, splits)
    table = Table(f"{benchmark}: {_MEASURES[metric]}", header, sections, 2, notes, *caveats)
    return [table, *_split_tables(comparison, benchmark)]


def _split_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of methods by splits, if the benchmark names splits of its own."""
    splits = comparison.splits(benchmark)
    if splits.keys() <= set(SPLITS):
        return []
    metric = comparison.metrics[benchmark]

    rows = [
        [method, *(_counted(cells.get(method), metric) for cells in splits.values())]
        for method in comparison.groups[benchmark]
    ]
    title = f"{benchmark}, by split: {_MEASURES[metric]}"
    notes = [_MEAN_STD_NOTE, *_mark_notes(splits)]
    caveats = _caveats(comparison, benchmark, splits)
    return [Table(title, ["Method", *splits], [rows], 1, notes, *caveats)]


def summary_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """For each held-out split with controls, a row a method: what it learned, and if it adapts."""
    metric = comparison.metrics[benchmark]
    splits = comparison.splits(benchmark)
    trained = splits.get("train", {})
    tables = []
    for split in (split for split in splits if split != "train"):
        rows, cells = [], {}
        for method, runs in comparison.groups[benchmark].items():
            if not (figures := pooled(runs, split, metric)):
                continue
            cells[method] = cell = _controlled_cell(runs, split, metric)
            own = trained.get(method)
            before, after, replay = (
                _pooled(figures.get(name), metric)
                for name in ("official_before", "official", "replay_control")
            )
            rows.append(
                [
                    method,
                    str(figures["official"].score.runs),
                    _marked(_mean_std(own.average, metric), own.marks) if own else _MISSING,
                    *(before, _marked(after, cell.marks), replay),
                    _pooled(figures.get("new_goal_gain"), metric, "+"),
                ]
            )
        if not rows:
            continue
        shown = {"train": {m: trained[m] for m in cells if m in trained}, split: cells}
        header = ["Method", "Seeds", "Training tasks", "Before", "After", "Replay", "New-goal gain"]
        notes = [_SUMMARY_NOTE, *_mark_notes(shown)]
        title = f"{benchmark}, adapting on {split} tasks: {_MEASURES[metric]}"
        tables.append(
            Table(title, header, [rows], 1, notes, *_caveats(comparison, benchmark, shown))
        )
    return tables


def _controlled_cell(runs: Sequence[Run], split: str, metric: str) -> Cell:
    results = (run.result(split, metric) for run in with_controls(runs, split))
    return Cell([result for result in results if result])


def _pooled(figure: Pooled | None, metric: str, sign: str = "") -> str:
    if figure and figure.interval:
        low, high = figure.interval
        return _estimate(Estimate(figure.score.mean, (low, high)), metric, sign)
    return _mean_std(figure.score if figure else None, metric, sign)


def control_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of the official protocol beside its controls, if a saved evaluation has them."""
    metric = comparison.metrics[benchmark]
    splits: dict[str, dict[str, Cell]] = defaultdict(dict)
    sections = []

    def text(figure: Pooled | None, sign: str = "") -> str:
        return _pooled(figure, metric, sign)

    for split in comparison.splits(benchmark):
        for method, runs in comparison.groups[benchmark].items():
            if not (figures := pooled(runs, split, metric)):
                continue
            splits[split][method] = cell = _controlled_cell(runs, split, metric)
            rows = [
                [
                    *(split, method, test),
                    text(figures.get(before)),
                    _marked(f"{text(figures[after])} (n={figures[after].score.runs})", cell.marks),
                    text(figures.get(gain), "+"),
                    text(figures.get("agent_lead") if test == "replay" else None, "+"),
                ]
                for test, (before, after, gain) in TESTS.items()
                if after in figures
            ]
            sections.append(rows)
    if not sections:
        return []
    notes = [
        _MEAN_STD_NOTE,
        "A lone seed has its 95% interval over goals. Gains are paired by goal.",
        *dict.fromkeys(_CONTROL_NOTES[row[2]] for rows in sections for row in rows),
        *_mark_notes(splits),
    ]
    header = ["Split", "Method", "Protocol", "Unadapted", "Score", "Gain", "Lead"]
    title = f"{benchmark}, controls: {_MEASURES[metric]}"
    return [Table(title, header, sections, 3, notes, *_caveats(comparison, benchmark, splits))]


def pair_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of differences between methods, if two methods share a split."""
    metric = comparison.metrics[benchmark]
    splits = {split: own for split, own in comparison.splits(benchmark).items() if len(own) > 1}
    found = {split: list(pairs(cells, metric)) for split, cells in splits.items()}
    every = [pair for own in found.values() for pair in own]
    if not every:
        return []
    sections = [
        [
            [
                split,
                pair.method,
                pair.other,
                _marked(_estimate(pair.mean, metric, "+"), pair.marks),
                _marked(_estimate(pair.iqm, metric, "+"), pair.marks),
                _marked(_estimate(pair.improvement, "probability"), pair.marks),
            ]
            for pair in own
        ]
        for split, own in found.items()
    ]
    notes = [
        "Differences are A less B.",
        "P(A better): the chance that a seed of A beats one of B on a random family.",
        "Intervals are 95%, and need two seeds of each: Welch's for the mean, and a stratified "
        "bootstrap for the others.",
    ]
    if not all(pair.families for pair in every):
        notes.append("Where A and B lack the same families, each seed's average is its one score.")
    notes += _mark_notes(splits)
    title = f"{benchmark}: differences of {_MEASURES[metric]}"
    header = ["Split", "A", "B", "Mean", "IQM", "P(A better)"]
    return [Table(title, header, sections, 3, notes, *_caveats(comparison, benchmark, splits))]


def family_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """A table of families by methods, for each split that has several families."""
    metric = comparison.metrics[benchmark]
    tables = []

    def text(cell: Cell | None) -> str:
        return _marked(_mean_std(cell.average, metric), cell.marks) if cell else _MISSING

    for split, cells in comparison.splits(benchmark).items():
        own = [cell.by_family() for cell in cells.values()]
        if len(families := sorted(set().union(*own))) < 2:
            continue
        rows = [[family, *(text(each.get(family)) for each in own)] for family in families]
        counts = {worst_count(len(r.by_family)) for c in cells.values() for r in c.results} - {0}
        worst = f"Worst {counts.pop() if len(counts) == 1 else 'fifth'}"
        summary = [
            ["Average", *map(text, cells.values())],
            [worst, *(_marked(_mean_std(c.worst, metric), c.marks) for c in cells.values())],
        ]
        header = ["Family", *(f"{name} (n={cell.average.runs})" for name, cell in cells.items())]
        notes = [_MEAN_STD_NOTE, *_mark_notes({split: cells})]
        title = f"{benchmark}, {split} families: {_MEASURES[metric]}"
        caveats = _caveats(comparison, benchmark, {split: cells})
        tables.append(Table(title, header, [rows, summary], 1, notes, *caveats))
    return tables


def planner_tables(comparison: Comparison, benchmark: str) -> list[Table]:
    """The table of planners by snapshots, if a run has saved evaluations of its planners."""
    found = planner_cells(comparison, benchmark)
    if not found:
        return []
    metric = comparison.metrics[benchmark]
    columns = sorted({steps for own in found.values() for steps in own})

    rows = [
        [*names, *(_counted(own.get(steps), metric) for steps in columns)]
        for names, own in found.items()
    ]
    header = ["Split", "Method", "Planner", "Protocol", *(f"{n:,} steps" for n in columns)]
    title = f"{benchmark}, planners: {_MEASURES[metric]}"
    aids = _by_aids(comparison, benchmark, (method for _, method, *_ in found))
    splits: dict[str, dict[str, Cell]] = defaultdict(dict)
    for (split, method, planner, _), own in found.items():
        splits[split][f"{method}, {planner}"] = Cell([r for c in own.values() for r in c.results])
    return [Table(title, header, [rows], 4, [_MEAN_STD_NOTE, *_mark_notes(splits)], aids)]


def _caveats(
    comparison: Comparison, benchmark: str, splits: Splits
) -> tuple[dict[str, list[str]], list[str]]:
    """A table's aids and its warnings."""
    methods = (method for own in splits.values() for method in own)
    return _by_aids(comparison, benchmark, methods), comparison.differences(benchmark, splits)


def _mark_notes(splits: Splits) -> list[str]:
    cells = {f"{m} on {split}": cell for split, own in splits.items() for m, cell in own.items()}
    notes = [_LIGHT_NOTE] if any(cell.light for cell in cells.values()) else []
    if seen := [f"{name}, {cell.overlap}" for name, cell in cells.items() if cell.overlap]:
        notes.append(
            f"{OVERLAP} Scored tasks overlap with what the run or an ancestor trained on: "
            f"{'; '.join(seen)}."
        )
    if cut := [f"{name}, {cell.cut:,}" for name, cell in cells.items() if cell.cut]:
        notes.append(f"{CUT} Scored episodes cut by a guessed time limit: {'; '.join(cut)}.")
    return notes


def _setting_notes(comparison: Comparison, benchmark: str) -> list[str]:
    """What tells an algorithm's methods apart, where their short names don't say it all."""
    methods = {runs[0].path: method for method, runs in comparison.groups[benchmark].items()}
    firsts = [runs[0] for runs in comparison.groups[benchmark].values() if not runs[0].label]
    notes = []
    for runs in grouped(firsts, lambda run: run.algorithm).values():
        varied = varied_settings(runs)
        said = {word.partition("=")[0] for run in runs for word in methods[run.path].split()}
        for run in runs:
            numbered = methods[run.path].startswith(f"{run.algorithm} #")
            unsaid = [
                f"{name}={setting_text(run.settings[name])}"
                for name in varied
                if run.settings.get(name) is not None and (numbered or name not in said)
            ]
            if unsaid:
                notes.append(f"{methods[run.path]} has {', '.join(unsaid)}.")
    return notes


def _by_aids(
    comparison: Comparison, benchmark: str, methods: Iterable[str]
) -> dict[str, list[str]]:
    users = defaultdict(list)
    for method in dict.fromkeys(methods):
        users[comparison.aids(benchmark, method)].append(method)
    if len(users) == 1:
        return {aids: own if len(own) == 1 else ["every method"] for aids, own in users.items()}
    return dict(users)


def _figure(value: float, metric: str, sign: str = "", like: float | None = None) -> str:
    """Format a score, with as many decimals as suit the size of `like` or else its own."""
    if metric == "success":
        return f"{100 * value:{sign}z.1f}"
    size = abs(value if like is None else like)
    digits = 0 if size >= 1000 else 1 if size >= 10 else 2
    return f"{value:{sign}z.{digits}f}"


def _mean_std(score: MeanStd | None, metric: str, sign: str = "") -> str:
    if score is None:
        return _MISSING
    mean = _figure(score.mean, metric, sign)
    return mean if score.std is None else f"{mean} ± {_figure(score.std, metric, like=score.mean)}"


def _counted(cell: Cell | None, metric: str) -> str:
    if cell is None:
        return _MISSING
    return _marked(f"{_mean_std(cell.average, metric)} (n={cell.average.runs})", cell.marks)


def _estimate(estimate: Estimate, metric: str, sign: str = "") -> str:
    limits = [_figure(limit, metric, like=estimate.value) for limit in estimate.interval or ()]
    value = _figure(estimate.value, metric, sign)
    return f"{value} [{', '.join(limits)}]" if limits else value


def _marked(text: str, marks: str) -> str:
    return f"{text} {marks}" if marks and text != _MISSING else text


def planner_cells(comparison: Comparison, benchmark: str) -> dict[PlannerRow, dict[int, Cell]]:
    """Each planner's scores over seeds, by the steps that the model had learned from."""
    metric = comparison.metrics[benchmark]
    found: dict[PlannerRow, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for method, runs in comparison.groups[benchmark].items():
        for run, saved in ((each, own) for each in runs for own in each.planned):
            facts = saved["protocol"]
            if result := run.saved_result(saved, facts["split"], metric):
                row = facts["split"], method, facts["planner"], result.protocol
                # A planner's protocol has a column of its own, and so needs no mark.
                found[row][result.steps].append(result._replace(light=False))
    return {
        row: {steps: Cell(found[row][steps]) for steps in sorted(found[row])}
        for row in sorted(found)
    }
