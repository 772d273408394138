"""Time whole default runs by the clock on all cores, score them, and write their table."""

import argparse
import json
import shutil
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.commands import ROOT, epochs_of, output_of, require_checkout, usage_of
from benchmarks.results import cells
from benchmarks.tables import Table, publish
from metarl.runs.directory import read_config

WORKSPACE = ROOT / "data/local/presets"
_ADAPTED = "--episodes 1 --no-controls"


class Preset(NamedTuple):
    words: str
    seeds: tuple[int, ...]  # on which nothing was tuned
    scores: dict[str, str]  # the flags of `metarl evaluate`, by split


PRESETS = {
    "rl2": Preset(
        "rl2 ml10 --preset quick",
        (30, 31, 32),
        {"train": f"--goals 10 {_ADAPTED}", "validation": f"--goals 3 {_ADAPTED}"},
    ),
    "pearl": Preset("pearl ml10 --preset quick", (30,), {"train": f"--goals 10 {_ADAPTED}"}),
    "ppo": Preset("ppo mt10", (30, 31, 32), {"train": ""}),
    "sac": Preset("sac mt10", (30, 31), {"train": ""}),
    "ppo-mt50": Preset("ppo mt50", (30,), {"train": "--goals 20"}),
}


def trained(words: str, seed: int, folder: Path, checkout: Path = ROOT) -> dict[str, Any]:
    """Train with no flag but the seed. The seconds include start-up and the logged evaluations."""
    print(f"Training {words}, seed {seed}, with {checkout}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    began = time.perf_counter()
    flags = "--seed", str(seed), "--device", "cpu", "--log-dir", folder
    usage = usage_of("train", *words.split(), *flags, checkout=checkout)
    found = {"seconds": time.perf_counter() - began, "gigabytes": max(usage.gigabytes)}
    print(f"  {found['seconds']:.0f} s, {usage.cpu_seconds:.0f} s of CPU time", flush=True)
    return found | {"steps": epochs_of(folder)[-1]["TotalEnvSteps"]}


def measure(name: str, baseline: Path | None) -> None:
    """Time every seed, with the baseline's run among them, and then score each."""
    preset = PRESETS[name]
    folders = [WORKSPACE / name / f"seed-{seed}" for seed in preset.seeds]
    runs, theirs = [], None
    for seed, folder in zip(preset.seeds, folders, strict=True):
        runs.append(trained(preset.words, seed, folder))
        if baseline and theirs is None:
            words = preset.words.removesuffix(" --preset quick")
            theirs = trained(words, seed, WORKSPACE / name / "baseline", baseline)
    if theirs:
        shares = ", ".join(f"{run['seconds'] / theirs['seconds']:.2f}" for run in runs)
        print(f"{preset.words} takes {shares} of the baseline's time", flush=True)
    for run, folder in zip(runs, folders, strict=True):
        run["aids"] = cells.aid_words(read_config(folder)["aids"])
        for split, flags in preset.scores.items():
            scores = output_of("evaluate", folder, "--split", split, *flags.split(), "--json")
            run[split] = json.loads(scores)["success_rate"]
            print(f"{folder}: {run[split]:.1%} on {split}", flush=True)
    (WORKSPACE / f"{name}.json").write_text(json.dumps(runs, indent=2))


def _cells(name: str) -> list[str]:
    runs = json.loads((WORKSPACE / f"{name}.json").read_text())

    def successes(split: str) -> str:
        return cells.percentages([run[split] for run in runs]) if split in runs[0] else ""

    return [
        f"`{PRESETS[name].words}`",
        runs[0]["aids"],
        f"{runs[0]['steps'] / 1e6:.2g}M",
        f"{statistics.mean(run['seconds'] for run in runs):.0f}",
        f"{max(run['gigabytes'] for run in runs):.1f}",
        successes("train"),
        successes("validation"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.presets", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PRESETS), default=list(PRESETS))
    parser.add_argument(
        "--baseline",
        type=require_checkout,
        metavar="PATH",
        help="another checkout's root, whose default presets are timed too",
    )
    arguments = parser.parse_args()
    for name in arguments.only:
        measure(name, arguments.baseline)
    if missing := [name for name in PRESETS if not (WORKSPACE / f"{name}.json").exists()]:
        print(f"The table is left as it is. It still needs {', '.join(missing)}")
        return
    headers = ["Preset", "Aids", "Steps", "Seconds", "Peak GB", "Success % (each seed)"]
    publish("presets", Table([*headers, "On validation"], [_cells(name) for name in PRESETS]))


if __name__ == "__main__":
    main()
