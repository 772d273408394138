"""Train and score Scout on ML10, ship it to data/baselines, and write its tables.

A figure that is kept there isn't measured again, so a stopped command carries on.
"""

import argparse
import contextlib
import io
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.results import BASELINES, ONE_CORE, keep, run_metarl
from benchmarks.tables import ROOT, write_table
from metarl.algos.scout import agent, trail, views
from metarl.cli.main import main as metarl
from metarl.runs.directory import PROGRESS

SEEDS = (22, 21, 23)  # the first is shipped with its weights, and ablated
FOLDER = BASELINES / "scout-ml10"
_SAMPLED = "--split validation --goals 4 --episodes 2 --sampled-actions"
# A file's name, its row, and the flags of `metarl evaluate`.
SCORES = {
    "check-sampled": ("validation, 4 goals a family, sampled actions", _SAMPLED),
    "evaluation-validation": ("validation, 4 goals a family", "--split validation --goals 4"),
    "evaluation-test": ("test", "--split test"),
    "evaluation-train": ("train, 10 goals a family", "--split train --goals 10"),
}


def _replayed(trails: np.ndarray, due: np.ndarray, *_: Any) -> tuple[np.ndarray, ...]:
    never = np.zeros(len(due), bool)
    return trails[np.arange(len(due)), due, -4:], never, never


def _lost_at_once(*arguments: Any) -> tuple[np.ndarray, ...]:
    actions, waits, lost = trail.follow(*arguments)
    return actions, waits, np.ones_like(lost)


def _plain(_: views.ViewList, attempts: np.ndarray, observations: np.ndarray) -> np.ndarray:
    return np.tile(views.PLAIN_VIEW, (len(attempts), 1))


# A file's name, its row, further flags, and what is replaced in the agent.
ABLATIONS: dict[str, tuple[str, str, Any]] = {
    "check-sampled": ("nothing", "", None),
    "check-without-rewards": ("rewards are 0", "--without rewards", None),
    "check-misled": ("it adapts on another family's task", "--without own-experience", None),
    "check-no-views": ("every attempt has the plain view", "", (views.ViewList, "of", _plain)),
    "check-no-trail": ("only the best view is kept", "", (agent, "follow", _lost_at_once)),
    "check-replay": ("the trail is replayed blindly", "", (agent, "follow", _replayed)),
}


def folder(seed: int) -> Path:
    return FOLDER if seed == SEEDS[0] else FOLDER / f"seed-{seed}"


def measure(seed: int, run: Path) -> None:
    if not (folder(seed) / PROGRESS).exists():
        if not run.exists():
            words = f"train scout ml10 --seed {seed} --evaluation-goals 0".split()
            run_metarl(*words, *ONE_CORE, "--log-dir", str(run))
        run_metarl("resume", str(run))
        keep(run, folder(seed), weights=seed == SEEDS[0])
    for name, (_, flags) in SCORES.items():
        _evaluate(run, flags, folder(seed) / f"{name}.json")


def ablate() -> None:
    for name, (_, flags, replaced) in ABLATIONS.items():
        with mock.patch.object(*replaced) if replaced else contextlib.nullcontext():
            _evaluate(FOLDER, f"{_SAMPLED} {flags}", FOLDER / f"{name}.json")


def _evaluate(run: Path, flags: str, path: Path) -> None:
    if not path.exists():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if status := metarl(["evaluate", str(run), *flags.split(), "--json"]):
                raise SystemExit(status)
        path.write_text(printed.getvalue())


def _figures(seed: int, name: str) -> tuple[float, float, str]:
    """Before, after, and the gain with its interval."""
    result = json.loads((folder(seed) / f"{name}.json").read_text())
    before, after = (100 * each["success_rate"] for each in (result["before_adaptation"], result))
    low, high = (100 * limit for limit in result["gain"]["success_interval"])
    return before, after, f"{after - before:+.1f} [{low:+.0f}, {high:+.0f}]"


def _score_rows() -> Iterator[list[str]]:
    for name, (title, _) in SCORES.items():
        befores, afters, gains = zip(*(_figures(seed, name) for seed in SEEDS), strict=True)
        before, after = statistics.mean(befores), statistics.mean(afters)
        each = ", ".join(f"{rate:.1f}" for rate in afters)
        cells = f"{before:.1f}", f"**{after:.1f}** ({each})", f"**{after - before:+.1f}**"
        yield [title, *cells, ", ".join(gains)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*map(str, SEEDS), "ablations"], help="writes no table")
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/scout")
    arguments = parser.parse_args()
    for seed in (seed for seed in SEEDS if arguments.only in (None, str(seed))):
        measure(seed, arguments.log_dir / f"seed-{seed}")
    if arguments.only in (None, "ablations"):
        ablate()
    if arguments.only:
        return
    headers = ["Tasks", "Before", "After (each seed)", "Gain", "Each seed's, with its interval"]
    write_table("scout", headers, list(_score_rows()))
    rows = []
    for name, (title, _, _) in ABLATIONS.items():
        before, after, gain = _figures(SEEDS[0], name)
        rows.append([title, f"{before:.1f}", f"{after:.1f}", gain])
    write_table("ablations", ["What is changed", "Before", "After", "Gain"], rows)


if __name__ == "__main__":
    main()
