"""Train the default Meta-World recipes, ship them to data/baselines, and write their tables.

A stopped run carries on where it was. `--only` with no names just writes the tables again.
"""

import argparse
import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.results import BASELINES, keep, run_metarl
from benchmarks.tables import ROOT, write_table
from metarl.experiment.run_directory import evaluation_path
from metarl.reporting.reading import read_runs

# By benchmark and split. docs/results.md gives each one's source and protocol.
STRONGEST_PUBLISHED = {
    ("ml10", "train"): "86.9 (RL2, 2021)",
    ("ml10", "test"): "35.8 (RL2, 2021)",
    ("ml45", "train"): "70.0 (RL2, 2021)",
    ("ml45", "test"): "39.9 (MAML, 2021)",
    ("mt10", "train"): "97.2 (TOPPO, 2026)",
}


@dataclass(frozen=True)
class Row:
    words: str  # after `metarl train`
    seeds: range  # the first is shipped with its weights
    splits: tuple[str, ...]
    checks: dict[str, str]  # further evaluations of the first seed: a file's name, and its flags

    @property
    def folder(self) -> Path:
        return BASELINES / self.words.replace(" ", "-").replace(":", "-")


def _ablations(flags: str = "") -> dict[str, str]:
    return {f"without-{part}": f"--without {part} {flags}" for part in ("memory", "rewards")}


_FEW_TRAINING_GOALS = "--split train --goals 5 --episodes 1"
ROWS = [
    Row(
        "rl2 ml10",
        range(3),
        ("train", "test"),
        _ablations(_FEW_TRAINING_GOALS)
        | {engine: f"--engine {engine} --goals 8 --episodes 1" for engine in ("fast", "reference")},
    ),
    Row("ppo mt10", range(10, 15), ("train",), {"reference": "--engine reference"}),
    Row("sac mt10", range(10, 12), ("train",), {}),
    Row("maml ml10", range(2), ("train", "test"), {}),
    Row("pearl ml10", range(2), ("train", "test"), {}),
    Row("varibad ml10", range(2), ("train", "test"), {}),
    Row("rl2 ml1:reach-v3", range(1), ("test",), _ablations()),
    Row("rl2 ml1:push-v3", range(1), ("test",), {}),
    Row("rl2 ml1:pick-place-v3", range(1), ("test",), {}),
    Row("pearl ml1:reach-v3", range(1), ("test",), _ablations()),
    Row("pearl ml1:push-v3", range(1), ("test",), {}),
    Row("pearl ml1:pick-place-v3", range(1), ("test",), {}),
    Row("rl2 ml45", range(1), ("train", "test"), {}),
]


def train(row: Row, seeds: list[int], scratch: Path) -> None:
    """As a sweep, so each seed has one core and its results don't depend on how many there are."""
    words = [*row.words.split(), "--seeds", *map(str, seeds), "--evaluate", *row.splits]
    run_metarl("sweep", *words, "--log-dir", str(scratch))
    for seed in seeds:
        first, run = seed == row.seeds[0], scratch / row.folder.name / f"seed-{seed}"
        keep(run, row.folder if first else row.folder / run.name, weights=first)


def check(row: Row) -> None:
    """On the shipped weights."""
    for name, flags in row.checks.items():
        result = run_metarl("evaluate", str(row.folder), *flags.split(), "--json")
        (row.folder / f"check-{name}.json").write_text(result)


def scores(row: Row) -> list[list[str]]:
    runs, found = read_runs([str(row.folder)]), []
    minutes = max(run.minutes or 0 for run in runs)
    heading = [f"`{row.words}`", f"{runs[0].steps / 1e6:.3g}M", f"{minutes:.0f}"]
    for split in row.splits:
        rates = [100 * run.evaluations[split]["success_rate"] for run in runs]
        mean, each = statistics.mean(rates), ", ".join(f"{rate:.1f}" for rate in rates)
        published = STRONGEST_PUBLISHED.get((row.words.split()[1], split), "")
        found.append([*heading, split, f"**{mean:.1f}**", each, published])
        heading = [""] * len(heading)
    return found


def adaptation(row: Row) -> list[list[str]]:
    paths = [evaluation_path(row.folder, split) for split in reversed(row.splits)]
    paths += sorted(row.folder.glob("check-without-*.json"))
    lines = []
    for result in (json.loads(path.read_text()) for path in paths):
        protocol, curve = result["protocol"], result["adaptation_curve"]
        if curve:
            tasks = f"{protocol['split']}, {protocol['goals']} goals"
            # MAML plays its adaptation episodes side by side, before it has learned from any.
            ends = ["", ""] if row.words.startswith("maml") else map(_cell, (curve[0], curve[-1]))
            figures = _cell(result["before_adaptation"]), *ends, _cell(result)
            lines.append([f"`{row.words}`", tasks, protocol.get("without", ""), *figures])
    return lines


def _cell(figures: dict[str, Any]) -> str:
    return f"{figures['success_rate']:.1%} ({figures['average_return']:.0f})"


def main() -> None:
    by_name = {row.folder.name: row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=by_name, default=by_name)
    parser.add_argument("--seeds", nargs="+", type=int, help="default: all of the row's")
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/baselines")
    arguments = parser.parse_args()
    for row in map(by_name.__getitem__, arguments.only):
        seeds = arguments.seeds or list(row.seeds)
        train(row, seeds, arguments.log_dir)
        if row.seeds[0] in seeds:
            check(row)

    headers = "Run,Steps,Minutes,Split,Success %,Each seed,Strongest published"
    write_table("baselines", headers.split(","), [line for row in ROWS for line in scores(row)])
    headers = "Run,Tasks,Without,Before,First episode,Tenth episode,After"
    lines = [line for row in ROWS for line in adaptation(row)]
    write_table("adaptation", headers.split(","), lines)


if __name__ == "__main__":
    main()
