"""The tables of results beyond Meta-World's suites."""

import dataclasses
import functools
import itertools
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

import metarl
from benchmarks.results import cells
from benchmarks.results.cells import Row
from benchmarks.results.gaps import references
from benchmarks.results.runs import Result
from benchmarks.tables import Table
from metarl.evaluation.intervals import student


def reproductions(rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        result, evaluations = row.results[0], row.evaluations()
        if row.run.figure == "success":
            [evaluation] = evaluations
            goals = evaluation["protocol"]["goals"]
            figure = f"success on its {goals} goals", f"{evaluation['success_rate']:.0%}"
        elif row.run.figure == "last-episode":
            [evaluation] = evaluations
            first, *_, last = (each["average_return"] for each in evaluation["adaptation_curve"])
            figure = "return in the last episode (the first)", f"{last:.2f} ({first:.2f})"
        else:
            figure = "return on test tasks", _each_seeds(evaluations, "average_return")
        sizes = f"{result.steps() / 1e6:.3g}M", f"{result.clock_seconds() / 60:.1f}"
        lines.append([row.command, row.aids, *sizes, *figure, row.run.published])
        if row.run.wrong_context:
            wrong = _each_seeds(evaluations, "average_return_with_wrong_context")
            lines.append(["", "", "", "", "with another task's context", wrong, ""])
    headers = ["Run", "Aids", "Steps", "Minutes", "Measured", "Result"]
    return Table([*headers, "Published, or the ceiling"], lines)


def _each_seeds(evaluations: Sequence[dict[str, Any]], name: str) -> str:
    scores = (each[name] for each in evaluations)
    return ", ".join(f"{score:z.{1 if abs(score) > 1 else 2}f}" for score in scores)


def single_tasks(rows: Sequence[Row]) -> Table:
    lines = [
        [_with_any_aids(row.command, row), f"{row.results[0].steps():,}", *_single_figure(row)]
        for row in rows
    ]
    return Table(["Run", "Steps", "Measured", "Result"], lines)


def _with_any_aids(cell: str, row: Row) -> str:
    """Add a run's aids to a cell, for tables in which most runs have none."""
    return cell if row.aids == "none" else f"{cell} (aids: {row.aids})"


def _single_figure(row: Row) -> tuple[str, str]:
    from benchmarks.results.problems import random_return

    if row.run.figure == "goals-found":
        found = (
            sum(epoch["Average/SuccessRate"] * epoch["Average/NumEpisodes"] for epoch in epochs)
            for epochs in (each.epochs() for each in row.results)
        )
        return "goals found in training, each seed", ", ".join(f"{count:.0f}" for count in found)
    if row.run.figure == "success":
        return "success", f"{row.successes()[0]:.0%}"
    [score] = row.returns()
    if row.run.figure == "score":
        return f"score; random play: {random_return(row.run.benchmark):.1f}", f"{score:.1f}"
    if row.baseline:
        chance = random_return(row.run.benchmark)
        expert = row.baseline.evaluation("evaluation-train")["average_return"]
        share = (score - chance) / (expert - chance)
        return f"share of the way from {chance:.0f} to {expert:.0f}", f"{share:.0%} ({score:.0f})"
    return "return", f"{score:.0f}"


def planning(rows: Sequence[Row]) -> Table:
    lines = [
        [
            _with_any_aids(row.run.label or row.command, row),
            cells.cpu_minutes(row.results, digits=1),
            f"**{statistics.mean(row.returns()):.0f}**",
            ", ".join(f"{score:.0f}" for score in row.returns()),
        ]
        for row in rows
    ]
    with_context, blind, told = (np.array(row.returns()) for row in rows[-3:])
    shares = (with_context - blind) / (told - blind)
    figures = f"**{shares.mean():.0%}**", ", ".join(f"{share:.0%}" for share in shares)
    lines.append(["the share of the gap between those two that the context closes", "", *figures])
    return Table(["Run", "CPU minutes", "Return", "Each seed"], lines)


def offline(rows: Sequence[Row]) -> Table:
    def each(values: Sequence[float]) -> str:
        return ", ".join(f"{value:.{1 if abs(value) > 1 else 2}f}" for value in values)

    def episode(evaluation: dict[str, Any], place: int) -> float:
        return evaluation["adaptation_curve"][place]["average_return"]

    lines = []
    for row in rows:
        assert row.baseline, f"{row.run.name} needs a baseline"
        scores, cloning = row.evaluations(), row.baseline.evaluation("evaluation-test")
        own, misled = each(row.returns()), each(row.returns("check-misled"))
        without = each([cloning["average_return"]])
        if row.run.figure == "last-episode":
            first, last = (each([episode(score, at) for score in scores]) for at in (0, -1))
            own = f"{last} in the last episode; {first} in the first"
            without = each([episode(cloning, -1)])
        elif scores[0]["protocol"]["whole_trial"]:
            misled += f" in the last episode, from {each([episode(one, -1) for one in scores])}"
        if row.run.figure == "success":
            own, misled, blind = (
                ", ".join(f"{rate:.0%}" for rate in row.successes(name)) for name in row.run.scores
            )
            own, misled = f"success: {own}", f"{misled}; with no rewards, {blind}"
            without = f"{cloning['success_rate']:.0%}"
        if "check-data" in row.run.scores:
            own += f"; {each(row.returns('check-data'))} with contexts from data"
        if row.run.teacher:
            teachers = [one["teachers_return"] for one in row.evaluations("check-data")]
            own += f", whose best policy has {each(teachers)}"
        minutes = cells.cpu_minutes(row.results, digits=1)
        lines.append([row.command, minutes, own, misled, without])
    return Table(["Run", "CPU minutes", "Return", "Another task's context", "Cloning"], lines)


def teams(rows: Sequence[Row]) -> Table:
    from benchmarks.results.problems import random_team_return

    def cell(returns: Sequence[float]) -> str:
        digits = 1 if max(map(abs, returns)) > 2 else 2
        limits = [f"{limit:.{digits}f}" for limit in student(np.array(returns))]
        return cells.mean_and_each(returns, digits=digits, interval=limits)

    lines: list[list[str]] = []
    for row in rows:
        game = row.run.label
        if not lines or lines[-1][0] != game:
            by_chance = [random_team_return(row.run.benchmark, seed) for seed in row.run.seeds]
            lines.append([game, "random", "", "", cell(by_chance)])
        team = _with_any_aids(row.results[0].config()["benchmark"]["team"], row)
        returns = cell(row.returns("evaluation-train")), cell(row.returns("check-sampled"))
        lines.append([game, team, cells.cpu_minutes(row.results, digits=1), *returns])
    return Table(["Game", "Team", "CPU minutes", "Deterministic", "Sampled actions"], lines)


def distributions(rows: Sequence[Row]) -> Table:
    returns_of = functools.cache(references)
    lines: dict[str, list[str]] = {}
    for row in rows:
        shares = []
        for seed, evaluation in zip(row.run.seeds, row.evaluations(), strict=True):
            ignoring, told = returns_of(row.run.benchmark, seed, evaluation["protocol"]["goals"])
            shares.append(f"{(evaluation['average_return'] - ignoring) / (told - ignoring):.0%}")
        cell = f"{', '.join(shares)} in {cells.cpu_minutes(row.results, digits=1)}"
        lines.setdefault(row.run.benchmark.rpartition(":")[2], []).append(cell)
    methods = dict.fromkeys(f"`{row.run.train.split()[0]}`" for row in rows)
    return Table(["Tasks", *methods], [[name, *line] for name, line in lines.items()])


def memory_on_a_robot(rows: Sequence[Row]) -> Table:
    """Goals differ far more than methods do, so the leads are paired by goal."""

    def returns(result: Result, split: str) -> np.ndarray:
        agent = metarl.load(result.folder)
        protocol = dataclasses.replace(agent.benchmark.protocol, episodes=1)
        evaluator = metarl.MetaEvaluator(
            agent.benchmark, split=split, protocol=protocol, before_adaptation=False
        )
        return evaluator.evaluate(agent, metarl.LocalSampler(shards=1)).scored.returns[:, 0]

    lines = []
    for row, split in itertools.product(rows, ("test", "far")):
        assert row.baseline, f"{row.run.name} needs a baseline"
        own, without = returns(row.results[0], split), returns(row.baseline, split)
        low, high = student(own - without)
        lead = f"**{(own - without).mean():+.0f}** [{low:+.0f}, {high:+.0f}]"
        lines.append([row.command, split, f"{own.mean():.0f}", f"{without.mean():.0f}", lead])
    return Table(["Run", "Split", "Return", "With no memory", "Lead"], lines)
