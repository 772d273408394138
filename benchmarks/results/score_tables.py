"""The tables of Meta-World's results, and building any table from the runs that name it."""

import functools
import math
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.results import cells, other_tables, scout_tables
from benchmarks.results.cells import Row
from benchmarks.results.runs import PUBLISHED, RUNS, Result
from benchmarks.tables import Table
from metarl.evaluation.intervals import student, worst_mean


def build(name: str, workspace: Path) -> Table:
    """Make a table from the files of its runs, all of which must have finished."""
    rows = []
    for run in RUNS.values():
        if name in run.tables:
            baseline = RUNS[run.baseline].results(workspace)[0] if run.baseline else None
            rows.append(Row(run, run.results(workspace), baseline))
    return TABLES[name](rows)


def _leaderboard(suite: str, rows: Sequence[Row], *, published: bool = True) -> Table:
    held_out = suite.startswith("ml")
    lines = []
    for row in rows:
        words = [word for word in row.run.train.split() if word != suite]
        sizes = f"{row.results[0].steps() / 1e6:.2g}M", cells.cpu_minutes(row.results)
        scores = _success(row, "train"), _success(row, "test") if held_out else _worst_fifth(row)
        method = f"`{' '.join(words)}`"
        lines.append([method, row.aids, *sizes, str(len(row.results)), *scores])
    for method, steps, *figures in PUBLISHED.get(suite, ()) if published else ():
        lines.append([f"*{method}*", "none, unlike ours", steps, "", *figures])
    headers = ["Method", "Aids", "Steps", "CPU minutes", "Seeds"]
    if held_out:
        return Table([*headers, "Training tasks", "Held out"], lines)
    return Table([*headers, "Success", "Worst fifth of the families"], lines)


def _success(row: Row, split: str) -> str:
    name = f"evaluation-{split}"
    if name not in row.run.scores:
        return ""
    evaluations = row.evaluations(name)
    cell = cells.percentages(row.successes(name), cells.success_interval(evaluations))
    goals = evaluations[0]["protocol"]["goals"]
    if goals < row.results[0].config()["protocol"]["goals"]:
        cell += f", {goals} goals a family"
    return cell


def _worst_fifth(row: Row) -> str:
    rates = map(cells.family_rates, row.evaluations("evaluation-train"))
    return cells.percentages([worst_mean(each) or 0 for each in rates])


def _controls(rows: Sequence[Row]) -> Table:
    lines = []
    for split in ("validation", "test"):
        for row in rows:
            if f"evaluation-{split}" not in row.run.evaluations(row.run.seeds[0]):
                continue
            result = row.results[0].evaluation(f"evaluation-{split}")
            if not (replay := result.get("replay_control")):
                continue
            moved = result["new_goal"]
            stages = result["before_adaptation"], result, replay, moved
            before, after, replayed, new = (f"{100 * s['success_rate']:.1f}" for s in stages)
            tasks = f"{split}, {len(result['per_task']) * result['protocol']['goals']}"
            same_goal = before, f"**{after}**", replayed, cells.points(replay["agent_lead"])
            gain = cells.points(moved["gain"])
            lines.append([f"`{row.run.name}`", tasks, *same_goal, new, gain])
    headers = ["Policy", "Goals", "Before", "Official score", "Replay"]
    return Table([*headers, "Lead over replay", "New goal", "Gain there"], lines)


def _defaults(rows: Sequence[Row]) -> Table:
    def cells_of(row: Row, split: str) -> list[str]:
        evaluations = row.evaluations(f"evaluation-{split}")
        before = statistics.mean(each["before_adaptation"]["success_rate"] for each in evaluations)
        after = cells.percentages(row.successes(f"evaluation-{split}"))
        return [f"{100 * before:.1f}", f"{after}, {evaluations[0]['protocol']['goals']} goals"]

    lines = [
        [
            *(row.command, row.aids),
            *(f"{row.results[0].steps() / 1e6:.2g}M", cells.cpu_minutes(row.results)),
            *cells_of(row, "train"),
            *cells_of(row, "validation"),
        ]
        for row in rows
    ]
    headers = ["Run", "Aids", "Steps", "CPU minutes", "Training tasks, before", "After"]
    return Table([*headers, "Validation, before", "After"], lines)


def _adaptation(rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        names = [f"check-{name}" for name in row.run.checks if name.startswith("without")]
        if names:  # these are on training tasks
            names.insert(0, "evaluation-train")
        for result in map(row.results[0].evaluation, ["evaluation-test", *names]):
            protocol, curve = result["protocol"], result["adaptation_curve"]
            stages = result["before_adaptation"], curve[0], curve[-1], result
            figures = [f"{stage['success_rate']:.1%}" for stage in stages]
            # MAML plays its adaptation episodes side by side, before it has learned from any.
            if row.run.train.startswith("maml"):
                figures[1:3] = "", ""
            tasks = f"{protocol['split']}, {protocol['goals']} goals"
            lines.append([row.command, tasks, protocol.get("without", ""), *figures])
    stage_names = "Before", "First episode", "Tenth episode", "After"
    return Table(["Run", "Tasks", "Without", *stage_names], lines)


def _settings(rows: Sequence[Row]) -> Table:
    def outcome(result: Result) -> str:
        success = result.evaluation("evaluation-train")["success_rate"]
        return f"{success:.1%} in {result.cpu_seconds():.0f} s"

    lines = []
    for row in rows:
        assert row.baseline, f"{row.run.name} needs a baseline"
        preset = f"`{row.run.train.partition(' --')[0]}`"
        lines.append([row.run.label, preset, outcome(row.baseline), outcome(row.results[0])])
    return Table(["Setting", "In", "With it", "Without"], lines)


def _bonus(rows: Sequence[Row]) -> Table:
    lines = [[row.command, cells.percentages(row.successes())] for row in rows]
    return Table(["Run", "Success % (each seed)"], lines)


def _samplers(rows: Sequence[Row]) -> Table:
    benchmarks = list(dict.fromkeys(row.run.benchmark for row in rows))
    lines: dict[str, list[str]] = {}
    for row in rows:
        sampler = row.run.label or f"`{row.results[0].config()['aids']['task_sampler']}`"
        line = lines.setdefault(sampler, [""] * len(benchmarks))
        limits = student(np.array(row.successes()))
        line[benchmarks.index(row.run.benchmark)] = cells.percentages(row.successes(), limits)
    headers = ["Sampler", *(f"`{benchmark}`" for benchmark in benchmarks)]
    return Table(headers, [[sampler, *line] for sampler, line in lines.items()])


def _paper(rows: Sequence[Row]) -> Table:
    def figures(epochs: Sequence[dict[str, float]]) -> str:
        success, returns = (
            statistics.mean(epoch[f"Average/{column}"] for epoch in epochs)
            for column in ("SuccessRate", "AverageReturn")
        )
        return f"{100 * success:.0f} / {returns:.0f}"

    lines = []
    for row in rows:
        [result] = row.results
        played = [epoch for epoch in result.epochs() if "Average/SuccessRate" in epoch]
        first, last = played[:1], played[-math.ceil(len(played) / 5) :]
        command = f"`{row.run.train.partition(' --')[0]}`"
        sizes = f"{result.steps() / 1e6:.2g}M", cells.cpu_minutes(row.results)
        lines.append([command, *sizes, figures(first), figures(last), row.run.published])
    headers = ["Run", "Steps", "CPU minutes", "First epoch", "Last fifth", "garage's, by then"]
    return Table(headers, lines)


TABLES: dict[str, Callable[[Sequence[Row]], Table]] = {
    **{
        suite: functools.partial(_leaderboard, suite)
        for suite in ("mt50", "mt10", "ml45", "ml10", "ml1")
    },
    "trunks": functools.partial(_leaderboard, "mt10", published=False),
    "defaults": _defaults,
    "controls": _controls,
    "adaptation": _adaptation,
    "scout": scout_tables.scores,
    "ablations": scout_tables.ablations,
    "reproductions": other_tables.reproductions,
    "settings": _settings,
    "bonus": _bonus,
    "samplers": _samplers,
    "paper": _paper,
    "single-tasks": other_tables.single_tasks,
    "planning": other_tables.planning,
    "offline": other_tables.offline,
    "distributions": other_tables.distributions,
    "memory-on-a-robot": other_tables.memory_on_a_robot,
    "teams": other_tables.teams,
}
