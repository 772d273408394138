"""Kill trainers and workers at random moments; check that each run ends as the unbroken one."""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import torch

from benchmarks.commands import epochs_of
from benchmarks.tables import Table, line, publish
from metarl.runs.loading import open_run

COMMON = "--preset smoke --threads 1 --shards 2"
COMMANDS = (
    "rl2 ml1:reach-v3 --steps 40000",
    "maml navigation --steps 64000",
    "pearl cheetah-vel --steps 32000 --replay-size 3000",
    "sac mt1:door-open-v3 --steps 21000 --slots-per-family 2 --slot-steps 35 --replay-size 5000",
)
FAULTS = ("worker", "SIGKILL", "worker", "SIGKILL", "SIGTERM", "worker", "SIGKILL", "SIGINT")
SECONDS_TO_STOP = 10
HEADERS = ("Run", "Trainer: SIGKILL, SIGTERM, SIGINT", "Workers", "Slowest stop", "Runs that match")


@dataclass
class Tally:
    faults: Counter[str] = field(default_factory=Counter)
    slowest_stop: float = 0.0
    matches: list[bool] = field(default_factory=list)


def launch(command: str, run: Path) -> psutil.Popen:
    words = ["train", *command.split(), *COMMON.split(), "--log-dir"]
    words = ["resume"] if (run / "config.json").exists() else words
    return psutil.Popen(
        [sys.executable, "-m", "metarl", *words, str(run), "--workers", "2"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def break_until_finished(
    command: str, run: Path, tally: Tally, kills: int, rng: random.Random
) -> None:
    while True:
        with launch(command, run) as trainer:
            try:
                stopped = inject(trainer, tally, kills, rng)
                began = time.perf_counter()
                # Workers share the pipe, so it closes only when the last process has gone.
                output, _ = trainer.communicate(timeout=SECONDS_TO_STOP if stopped else 600)
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(trainer.pid, signal.SIGKILL)
        if trainer.returncode == 0:
            return
        if not stopped:
            sys.exit(f"{command} failed by itself:\n{output}")
        tally.faults[stopped] += 1
        tally.slowest_stop = max(tally.slowest_stop, time.perf_counter() - began)


def inject(trainer: psutil.Popen, tally: Tally, kills: int, rng: random.Random) -> str | None:
    """Kill workers until it is the trainer's turn. Returns the signal that it was sent, if any."""
    while tally.faults.total() < kills:
        fault = FAULTS[tally.faults.total() % len(FAULTS)]
        # Some kills come as the trainer starts, restores or plays its first epoch.
        early = fault == "SIGKILL" and rng.random() < 0.3
        if not early and not any(text.startswith("epoch") for text in trainer.stdout):
            break
        time.sleep(rng.uniform(0, 5 if early else 0.7))
        with contextlib.suppress(psutil.NoSuchProcess):
            workers = [w for w in trainer.children() if "resource_tracker" not in str(w.cmdline())]
            if fault != "worker":
                send: Callable[[int, int], None] = os.killpg if fault == "SIGINT" else os.kill
                send(trainer.pid, getattr(signal, fault))
                return fault
            if workers:
                rng.choice(workers).kill()
                tally.faults[fault] += 1
    return None


def same_run(a: Path, b: Path) -> bool:
    def log(run: Path) -> list[dict[str, str]]:
        # As text, so that a NaN equals itself.
        return [
            {column: repr(cell) for column, cell in row.items() if not column.startswith("Time/")}
            for row in epochs_of(run)
        ]

    ours, theirs = (open_run(run).algorithm.agent.state_dict() for run in (a, b))
    return log(a) == log(b) and all(torch.equal(ours[name], theirs[name]) for name in theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=14, help="for each algorithm")
    parser.add_argument("--seed", type=int, default=0, help="of the delays")
    arguments = parser.parse_args()
    rng, rows, matches = random.Random(arguments.seed), [], []
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as scratch:
            unbroken, tally = Path(scratch, "unbroken"), Tally()
            break_until_finished(command, unbroken, Tally(), 0, rng)
            while tally.faults.total() < arguments.kills:
                run = Path(scratch, str(len(tally.matches)))
                break_until_finished(command, run, tally, arguments.kills, rng)
                tally.matches.append(same_run(run, unbroken))
        signals = ", ".join(str(tally.faults[name]) for name in ("SIGKILL", "SIGTERM", "SIGINT"))
        matched = f"{sum(tally.matches)} of {len(tally.matches)}"
        name = f"`{command.partition(' --')[0]}`"
        rows.append(
            [name, signals, str(tally.faults["worker"]), f"{tally.slowest_stop:.1f} s", matched]
        )
        matches += tally.matches
        print(line(rows[-1]), flush=True)
    publish("faults", Table(HEADERS, rows))
    sys.exit(0 if all(matches) else "a broken run differs from the unbroken one")


if __name__ == "__main__":
    main()
