"""The tables of docs/results.md that are made from the runs in data/baselines."""

import json
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.results import CPU_SECONDS
from benchmarks.rows import ROWS, SCOUT, Row
from benchmarks.tables import write_table
from metarl.evaluation.intervals import worst_mean
from metarl.reporting.readers.runs import read_runs
from metarl.reporting.run import Run, goals_text
from metarl.runs.directory import CONFIG, evaluation_path

# A method, its steps, its seeds, and its scores. docs/results.md gives each source's protocol.
STRONGEST_PUBLISHED = {
    "ml10": [("RL2 (Yu et al. 2021)", "", "10", "86.9", "35.8")],
    "ml45": [
        ("AMAGO-2 (2024)", "300M", "", "about 90", ""),
        ("RL2 (Yu et al. 2021)", "", "10", "70.0", "33.3"),
        ("MAML (Yu et al. 2021)", "", "10", "40.7", "39.9"),
    ],
    "ml1": [],
    "mt10": [("TOPPO (2026)", "20M", "10", "97.2", ""), ("its plain PPO", "20M", "10", "85.2", "")],
    "mt50": [
        ("TOPPO (2026)", "100M", "10", "90.9", "56.5"),
        ("its plain PPO", "100M", "10", "78.5", "6.6"),
    ],
}
_SCORES = {"ml": ["Training tasks", "Held out"], "mt": ["Success", "Worst fifth of the families"]}
_DRAWS = 10_000


def interval(results: Sequence[dict[str, Any]]) -> tuple[float, float]:
    """Of the mean success, by drawing the seeds again, and then each family's rate."""
    rng, goals = np.random.default_rng(0), results[0]["protocol"]["goals"]
    rates = np.array([[own["success_rate"] for own in r["per_task"].values()] for r in results])
    seeds = rng.integers(len(rates), size=(_DRAWS, len(rates)))
    # Jeffreys' prior, shared among the families, keeps a width where every goal succeeded.
    solved, prior = goals * rates[seeds], 0.5 / rates.size
    means = rng.beta(solved + prior, goals - solved + prior).mean(axis=(1, 2))
    low, high = np.quantile(means, [0.025, 0.975])
    return min(low, rates.mean()), max(high, rates.mean())


def _mean_and_each(rates: Sequence[float], limits: str = "") -> str:
    each = ", ".join(f"{100 * rate:.1f}" for rate in rates)
    return f"**{100 * statistics.mean(rates):.1f}**{limits}" + f" ({each})" * (len(rates) > 1)


def _success(runs: Sequence[Run], split: str) -> str:
    if split not in runs[0].evaluations:
        return ""
    results = [run.evaluations[split] for run in runs]
    limits = " [{:.0f}, {:.0f}]".format(*(100 * limit for limit in interval(results)))
    goals = f", {goals_text(results[0]['protocol']['goals'])}" * runs[0].light(split)
    return _mean_and_each([each["success_rate"] for each in results], limits) + goals


def _worst(runs: Sequence[Run]) -> str:
    families = (run.evaluations["train"]["per_task"].values() for run in runs)
    return _mean_and_each([worst_mean([f["success_rate"] for f in own]) or 0 for own in families])


def _minutes(runs: Sequence[Run]) -> str:
    """The slowest seed's. A run that has only the clock's had at most one core."""
    if all((run.path / CPU_SECONDS).exists() for run in runs):
        return f"{max(float((run.path / CPU_SECONDS).read_text()) for run in runs) / 60:.0f}"
    return f"≤ {max(run.minutes or 0 for run in runs):.0f}"


def leaderboard(name: str) -> Iterator[list[str]]:
    for row in (row for row in (SCOUT, *ROWS) if row.benchmark.partition(":")[0] == name):
        if not (row.folder / CONFIG).exists():
            continue
        runs = sorted(read_runs([str(row.folder)]), key=lambda run: row.seeds.index(run.seed or 0))
        words = row.words.replace(f" {name} ", " ").removesuffix(f" {name}")
        method = f"`{words}`" + f", {row.note}" * bool(row.note)
        second = _success(runs, "test") if name.startswith("ml") else _worst(runs)
        sizes = f"{runs[0].steps / 1e6:.2g}M", _minutes(runs), str(len(runs))
        yield [method, *sizes, _success(runs, "train"), second]
    for method, steps, *figures in STRONGEST_PUBLISHED[name]:
        yield [f"*{method}*", steps, "", *figures]


def adaptation(row: Row) -> Iterator[list[str]]:
    paths = [evaluation_path(row.folder, split) for split in reversed(row.splits)]
    paths += sorted(row.folder.glob("check-without-*.json"))
    for result in (json.loads(path.read_text()) for path in paths if path.exists()):
        protocol, curve = result["protocol"], result["adaptation_curve"]
        if curve:
            tasks = f"{protocol['split']}, {protocol['goals']} goals"
            # MAML plays its adaptation episodes side by side, before it has learned from any.
            ends = ["", ""] if row.words.startswith("maml") else map(_cell, (curve[0], curve[-1]))
            figures = _cell(result["before_adaptation"]), *ends, _cell(result)
            yield [f"`{row.words}`", tasks, protocol.get("without", ""), *figures]


def _cell(figures: dict[str, Any]) -> str:
    return f"{figures['success_rate']:.1%} ({figures['average_return']:.0f})"


def write_tables() -> None:
    for name in STRONGEST_PUBLISHED:
        headers = ["Method", "Steps", "CPU minutes", "Seeds", *_SCORES[name[:2]]]
        write_table(name, headers, leaderboard(name))
    headers = ["Run", "Tasks", "Without", "Before", "First episode", "Tenth episode", "After"]
    write_table("adaptation", headers, [line for row in ROWS for line in adaptation(row)])
