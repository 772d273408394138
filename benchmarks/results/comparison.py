"""Run the sweep of launchers/ml10_table.yaml, keep its logs and scores, and write its table."""

import argparse
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.commands import ROOT, output_of
from benchmarks.results.runs import PUBLISHED, Result, keep
from benchmarks.tables import Table, publish

SWEEP = ROOT / "launchers/ml10_table.yaml"
KEPT = ROOT / "data/comparison"
_NAMES = {"rl2": "RL2", "maml": "MAML", "pearl": "PEARL", "varibad": "VariBAD"}


def table() -> Table:
    """The table of the kept runs, whose folders are named as in `rl2-ml10_aids=none/seed-50`."""
    groups: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for folder in sorted(KEPT.glob("*/seed-*")):
        algorithm, _, aids = folder.parent.name.partition("-ml10_aids=")
        groups[aids, algorithm].append(Result(folder))
    rows = [
        [name, aids, *_cells(groups[aids, algorithm])]
        for aids in ("all", "none")
        for algorithm, name in _NAMES.items()
        if groups[aids, algorithm]
    ]
    for method, seeds, success in PUBLISHED["comparison"]:
        rows.append([f"*{method}*", "none", seeds, success, "", "", "", ""])
    headers = ["Method", "Aids", "Seeds", "Training tasks", "Validation, before", "After"]
    return Table([*headers, "Replay", "Gain on a new goal"], rows)


def _cells(results: Sequence[Result]) -> list[str]:
    def spread(figures: Sequence[dict[str, float]], sign: str = "") -> str:
        rates = [100 * each["success_rate"] for each in figures]
        mean = f"{statistics.mean(rates):{sign}z.0f}"
        return f"{mean} ± {statistics.stdev(rates):.0f}" if len(rates) > 1 else mean

    validation = [each.evaluation("evaluation-validation") for each in results]
    return [
        str(len(results)),
        spread([each.evaluation("evaluation-train") for each in results]),
        spread([each["before_adaptation"] for each in validation]),
        spread(validation),
        spread([each["replay_control"] for each in validation]),
        spread([each["new_goal"]["gain"] for each in validation], "+"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.results.comparison", description=__doc__
    )
    parser.add_argument("--seeds", nargs="+", default=[], help="some of the sweep's, or others")
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/ml10-table")
    arguments = parser.parse_args()
    folder = arguments.log_dir.absolute()
    seeds = ["--seeds", *arguments.seeds] if arguments.seeds else []
    output_of("sweep", "--config", SWEEP, *seeds, "--log-dir", folder)
    for scores in folder.glob("*/seed-*/evaluation-validation.json"):
        keep(scores.parent, KEPT / scores.parent.relative_to(folder), weights=False)
    publish("comparison", table())


if __name__ == "__main__":
    main()
