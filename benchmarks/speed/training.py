"""Time `metarl train` beside another checkout's, or on a GPU beside the CPU, and print ratios."""

import argparse
import functools
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import ROOT, epochs_of, require_checkout, usage_of
from benchmarks.speed.timing import Row, compare, comparisons, interleaved, ratio
from benchmarks.tables import Table, line

# A few epochs of each default preset. PEARL's and SAC's epochs are cut to a part of their length,
# with as many updates a step.
BRIEF_RUNS = {
    "rl2": "rl2 ml10 --steps 24000",
    "ppo": "ppo mt10 --steps 28800",
    "pearl": "pearl ml10 --steps 14400 --trials 10 --updates 167",
    "sac": "sac mt10 --steps 8000 --collections 10 --warmup-steps 2000",
    "maml": "maml ml10 --steps 32000",
}
# Long enough for a GPU's start to be over.
GPU_RUNS = {
    "rl2": "rl2 ml10 --preset quick --steps 48000",
    "rl2-in-turn": "rl2 ml10 --preset quick --steps 48000 --no-overlap",
    "ppo": "ppo mt50 --steps 100000",
    "sac": "sac mt10 --steps 48000",
    "maml": "maml ml10 --steps 90000",
}
# Steps, and the flags to add in each row.
ON_TWO_CORES = {
    "rl2 ml10 --preset quick": (72_000, [""]),
    "ppo mt10": (144_000, ["", " --learners 2"]),
    "pearl ml10 --preset quick": (43_200, [""]),
}


class Timing(NamedTuple):
    steps_a_second: float  # by the clock, with snapshots, after the first third of the epochs
    cpu_seconds: float  # of all its processes, with their start
    config: str  # its config.json


def timed(words: str, *flags: str | Path, checkout: Path = ROOT) -> Timing:
    """Time `metarl train` with no evaluations. Its first epochs load the families' models."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["train", *words.split(), *flags, "--evaluation-goals", "0", "--log-dir", folder]
        usage = usage_of(*command, checkout=checkout)
        epochs, config = epochs_of(Path(folder)), Path(folder, "config.json").read_text()
    if len(epochs) < 2:
        raise SystemExit(f"`{words}` has only one epoch, which is too few to time")
    first, last = epochs[(len(epochs) - 1) // 3], epochs[-1]
    steps, seconds = (last[column] - first[column] for column in ("TotalEnvSteps", "Time/Total"))
    return Timing(steps / seconds, usage.cpu_seconds, config)


def beside_checkout(words: str, baseline: Path, rounds: int) -> tuple[list[Timing], list[Timing]]:
    """Time this checkout on the config.json that the baseline writes, whatever its own presets."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.json")

        def theirs() -> Timing:
            timing = timed(words, "--device", "cpu", checkout=baseline)
            config.write_text(timing.config)
            return timing

        def ours() -> Timing:
            return timed("", "--config", config, "--device", "cpu")

        timings = interleaved({"theirs": theirs, "ours": ours}, rounds)
    return timings["ours"], timings["theirs"]


def beside_cpu(words: str, device: str, rounds: int) -> tuple[list[Timing], list[Timing]]:
    contenders = {
        "cpu": functools.partial(timed, words, "--device", "cpu"),
        "other": functools.partial(timed, words, "--device", device),
    }
    timings = interleaved(contenders, rounds)
    return timings["other"], timings["cpu"]


def cores_table(rounds: int) -> Table:
    return comparisons(_beside_two_separate_runs(rounds))


def _beside_two_separate_runs(rounds: int) -> Iterator[Row]:
    """Two runs that share nothing show how much a second core has to give."""

    def rate(words: str) -> float:
        return timed(words, "--device", "cpu").steps_a_second

    def side_by_side(words: str) -> float:
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(rate, [f"{words} --shards 1 --threads 1"] * 2))

    for preset, (steps, variants) in ON_TWO_CORES.items():
        words = f"{preset} --steps {steps}"
        contenders = {
            f"`{preset}{flags}`": functools.partial(rate, words + flags) for flags in variants
        }
        rates = interleaved(contenders | {"": functools.partial(side_by_side, words)}, rounds)
        apart = rates.pop("")
        for what, own in rates.items():
            yield compare(what, own, "two one-core runs", apart)


def _cells(ours: list[Timing], theirs: list[Timing]) -> list[str]:
    cells = []
    for figure, unit in (("steps_a_second", "{:,.0f}"), ("cpu_seconds", "{:.1f} s")):
        sides = [[getattr(timing, figure) for timing in side] for side in (ours, theirs)]
        cells += [*(unit.format(statistics.median(side)) for side in sides), ratio(*sides)]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed.training", description=__doc__
    )
    beside = parser.add_mutually_exclusive_group(required=True)
    beside.add_argument(
        "--baseline", type=require_checkout, metavar="PATH", help="another checkout's root"
    )
    beside.add_argument("--device", help="a device to set beside the CPU, such as cuda")
    parser.add_argument("--only", nargs="+", metavar="NAME", help=f"of {', '.join(BRIEF_RUNS)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each side (default: 3)")
    arguments = parser.parse_args()
    runs = BRIEF_RUNS if arguments.baseline else GPU_RUNS
    if unknown := [name for name in arguments.only or () if name not in runs]:
        parser.error(f"--only takes {', '.join(runs)}; got {unknown[0]}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    other = "The baseline's" if arguments.baseline else "On the CPU"
    headers = ["Run", "Steps/s", other, "Ratio (range)", "CPU time", other, "Ratio (range)"]
    print(Table(headers, []).markdown(), end="", flush=True)
    for name in arguments.only or runs:
        if arguments.baseline:
            sides = beside_checkout(runs[name], arguments.baseline, arguments.rounds)
        else:
            sides = beside_cpu(runs[name], arguments.device, arguments.rounds)
        print(line([f"`{runs[name]}`", *_cells(*sides)]), flush=True)


if __name__ == "__main__":
    main()
