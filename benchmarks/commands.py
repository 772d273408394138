"""Running `metarl` in a process of its own, and reading what it used and logged."""

import argparse
import contextlib
import csv
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
_SECONDS_BETWEEN_LOOKS = 0.2


class Usage(NamedTuple):
    """What a command and the processes that it started used."""

    cpu_seconds: float
    gigabytes: list[float]  # resident memory over time; shared libraries count once a process


def output_of(*words: str | Path, module: str = "metarl") -> str:
    """Run a command, and return what it printed."""
    command = [sys.executable, "-m", module, *map(str, words)]
    finished = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    _require_success(command, finished.returncode)
    return finished.stdout


def usage_of(*words: str | Path, checkout: Path = ROOT) -> Usage:
    """Run a command with the metarl in `checkout`, and measure it."""
    command, gigabytes = [sys.executable, "-m", "metarl", *map(str, words)], [0.0]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    process = subprocess.Popen(command, cwd=checkout, env=environment, stdout=subprocess.DEVNULL)
    watched = psutil.Process(process.pid)
    while True:
        # Unlike Popen's own wait, this gives the CPU time.
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if ended:
            break
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [watched, *watched.children(recursive=True)]
            gigabytes.append(sum(each.memory_info().rss for each in family) / 1e9)
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    process.returncode = os.waitstatus_to_exitcode(status)
    _require_success(command, process.returncode)
    return Usage(usage.ru_utime + usage.ru_stime, gigabytes)


def require_checkout(text: str) -> Path:
    """An argument's checkout. In any other folder, Python would find the installed metarl."""
    if not Path(text, "metarl/__main__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} is not the root of a checkout of metarl")
    return Path(text).resolve()


def _require_success(command: list[str], status: int) -> None:
    if status:
        sys.exit(f"python {shlex.join(command[1:])} failed with status {status}")


def epochs_of(run: Path) -> list[dict[str, float]]:
    """The rows of a run's progress.csv, without their empty cells."""
    with (run / "progress.csv").open(newline="") as file:
        return [{k: float(cell) for k, cell in row.items() if cell} for row in csv.DictReader(file)]
