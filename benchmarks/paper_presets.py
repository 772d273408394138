"""The start of each `paper` preset on ML10 and MT10: its memory, and whether its returns rise.

`--only` with no names just writes the table again.
"""

import argparse
import json
import math
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.defaults import default_algorithm
from benchmarks.results import ONE_CORE
from benchmarks.tables import ROOT, write_table
from benchmarks.watch_run import watch
from metarl import make_benchmark
from metarl.system.resources import available_cores
from metarl.training.memory import require_memory

KEPT = ROOT / "data/paper-presets"
# Each keeps its batch and its networks, so its memory is that of a whole run but for the replay.
# The `-small` ones give up the batch, to afford more updates.
STARTS = {
    "rl2": "rl2 ml10 --steps 500000",
    "rl2-trpo": "rl2-trpo ml10 --steps 500000",
    "maml": "maml ml10 --steps 1000000",
    "maml-ppo": "maml-ppo ml10 --steps 800000",
    "pearl": "pearl ml10 --steps 125000 --updates 60",
    "pearl-small": "pearl ml10 --steps 250000 --batch-size 250 --context-size 32",
    "varibad": "varibad ml10 --steps 400000",
    "ppo": "ppo mt10 --steps 300000",
    "trpo": "trpo mt10 --steps 400000",
    "sac": "sac mt10 --steps 150000",
    "sac-small": "sac mt10 --steps 120000 --updates 4 --batch-size 160",
    "td3": "td3 mt10 --steps 80000",
    "ddpg": "ddpg mt10 --steps 100000",
    "a2c": "a2c mt10 --steps 200000",
    "acktr": "acktr mt10 --steps 200000",
}
_RETURN = "/AverageReturn"


def start(name: str) -> None:
    words = [*STARTS[name].split(), "--preset", "paper", "--seed", "0", *ONE_CORE]
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--evaluation-goals", "0", "--device", "cpu", "--log-dir", folder]
        run = watch(words + flags, quiet=True)
    families = make_benchmark(words[1]).train.families
    epochs = [
        {f: round(row[f + _RETURN], 1) for f in families if f + _RETURN in row} for row in run.rows
    ]
    figures = {
        "steps": int(run.rows[-1]["TotalEnvSteps"]),
        "peak_gb": round(max(run.gigabytes), 2),
        "returns": epochs,
    }
    _path(name).write_text(json.dumps(figures, indent=1) + "\n")


def _path(name: str) -> Path:
    return KEPT / f"{name}.json"


def _by_family(epochs: list[dict[str, float]]) -> dict[str, float]:
    families = {family for epoch in epochs for family in epoch}
    return {f: statistics.mean(epoch[f] for epoch in epochs if f in epoch) for f in families}


def cells(name: str) -> list[str]:
    figures = json.loads(_path(name).read_text())
    epochs = [epoch for epoch in figures["returns"] if epoch]
    fifth = math.ceil(len(epochs) / 5)
    first, last = _by_family(epochs[:fifth]), _by_family(epochs[-fifth:])
    method, benchmark = STARTS[name].split()[:2]
    algorithm = default_algorithm(method, benchmark, preset="paper")
    both = first.keys() & last.keys()
    return [
        f"`{STARTS[name]}`",
        *(f"{statistics.mean(returns[f] for f in both):.0f}" for returns in (first, last)),
        f"{sum(last[f] > first[f] for f in both)} of {len(both)}",
        f"{figures['peak_gb']:.1f}",
        f"{require_memory(algorithm, 0, None) / 1e9:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=STARTS, default=STARTS)
    KEPT.mkdir(exist_ok=True)
    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(start, parser.parse_args().only))
    headers = [
        "Run",
        "Return at first",
        "At the end",
        "Families that gained",
        "Peak GB",
        "Estimate",
    ]
    write_table("paper", headers, [cells(name) for name in STARTS if _path(name).exists()])


if __name__ == "__main__":
    main()
