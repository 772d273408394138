"""What a run costs beside its steps: the wait before it starts, and its memory."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import metaworld

from benchmarks.commands import epochs_of, usage_of
from benchmarks.speed.first_step import MARK
from benchmarks.speed.timing import (
    Row,
    compare,
    comparisons,
    interleaved,
    quick_algorithm,
    seconds,
)
from benchmarks.tables import Table

MEMORY_STEPS = 200_000


def _python_seconds(*words: str) -> float:
    command = [sys.executable, *words]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))


def _seconds_to_first_step() -> float:
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "benchmarks.speed.first_step", "train", "rl2", "ml10"]
        began = time.perf_counter()
        with subprocess.Popen([*command, "--log-dir", run], stdout=subprocess.PIPE, text=True) as p:
            assert p.stdout and any(MARK in line for line in p.stdout)
            elapsed = time.perf_counter() - began
            p.terminate()
            p.stdout.read()  # until the workers have gone too
    return elapsed


def startup_table(rounds: int) -> Table:
    contenders = {
        "launch": _seconds_to_first_step,
        "official": lambda: seconds(metaworld.ML10),
        "--help": lambda: _python_seconds("-m", "metarl", "--help"),
        "list": lambda: _python_seconds("-m", "metarl", "list"),
        "torch": lambda: _python_seconds("-c", "import torch"),
    }
    times = interleaved(contenders, rounds)
    races = [
        ("Launch to first step on ML10", "launch", "`metaworld.ML10()`", "official"),
        ("`metarl --help`", "--help", "`import torch`", "torch"),
        ("`metarl list`", "list", "`import torch`", "torch"),
    ]
    return comparisons(
        compare(what, times[ours], peer, times[theirs], unit="{:.2f} s")
        for what, ours, peer, theirs in races
    )


class Footprint(NamedTuple):
    peak_gb: float
    early_peak_gb: float  # in the run's first half
    microseconds_a_step: float
    kilobytes_a_batch_step: float


def _footprint(benchmark: str, *flags: str) -> Footprint:
    with tempfile.TemporaryDirectory() as run:
        words = f"train rl2 {benchmark} --preset quick --steps {MEMORY_STEPS}".split()
        gigabytes = usage_of(*words, *flags, "--log-dir", run).gigabytes
        epochs = epochs_of(Path(run))
    taken = sum(epoch["Time/Sampling"] + epoch["Time/Learning"] for epoch in epochs)
    return Footprint(
        peak_gb=max(gigabytes),
        early_peak_gb=max(gigabytes[: len(gigabytes) // 2 + 1]),
        microseconds_a_step=1e6 * taken / epochs[-1]["TotalEnvSteps"],
        kilobytes_a_batch_step=1e6 * max(gigabytes) / epochs[0]["TotalEnvSteps"],
    )


def memory_table(rounds: int) -> Table:
    """One run a row, whatever `rounds` is, since memory isn't noisy."""
    return comparisons(_memory_rows())


def _memory_rows() -> Iterator[Row]:
    runs = {benchmark: _footprint(benchmark) for benchmark in ("ml10", "ml45")}
    for benchmark, run in runs.items():
        yield Row(
            f"Peak memory, all processes, {benchmark.upper()}",
            f"{run.peak_gb:.2f} GB",
            f"the run's first half: {run.early_peak_gb:.2f} GB",
        )
    config = quick_algorithm("rl2", "ml10").config
    slots, minibatches = 10 * config.trials, 10 * config.minibatches
    wide = _footprint("ml10", f"--trials={slots}", f"--minibatches={minibatches}")
    for what, figure, unit in [
        ("Time a step", "microseconds_a_step", "{:.0f} µs"),
        ("Peak memory a step in the batch", "kilobytes_a_batch_step", "{:.1f} kB"),
    ]:
        ours, usual = ([getattr(run, figure)] for run in (wide, runs["ml10"]))
        yield compare(f"{what}, {slots} slots", ours, f"{config.trials} slots", usual, unit=unit)
