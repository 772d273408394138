"""Measure an epoch's parts on one machine, and work out what more workers would make of them."""

import math
import pickle
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import cloudpickle

from benchmarks.defaults import default_algorithm
from benchmarks.rounds import seconds
from benchmarks.tables import line, write_table
from metarl.sampling.agent import Agent
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.local import LocalSampler
from metarl.sampling.shard import RolloutRequest, Shard

RUNS: tuple[tuple[str, dict[str, int]], ...] = (
    ("rl2", {}),
    ("rl2", {"trials": 256}),
    ("maml", {}),
    ("pearl", {}),
)
WORKERS = (2, 16, 64, 256)
WORKERS_A_NODE = 16
BYTES_A_SECOND = 125e6  # 1 Gbit/s, at the trainer
HEADERS = (
    "Run",
    "Trials",
    "A trial",
    "Sent: agent, trials",
    "Learning",
    *(f"{w} workers" for w in WORKERS),
)


@dataclass
class Collection:
    agent_bytes: int
    trial_bytes: int  # there and back, over all trials
    trial_seconds: list[float]


class Measuring(LocalSampler):
    """Gives every trial a shard of its own, as a large cluster would."""

    def __init__(self) -> None:
        super().__init__(shards=4096)
        self.collections: list[Collection] = []

    def _run(
        self, agent: Agent, shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[EpisodeBatch, Shard]]:
        results, times = [], []
        for shard in shards:
            began = time.perf_counter()
            results += super()._run(agent, [shard], request)
            times.append(time.perf_counter() - began)
        moved = len(cloudpickle.dumps(shards)) + len(pickle.dumps(results))
        self.collections.append(Collection(len(cloudpickle.dumps(agent)), moved, times))
        return results


def epoch_seconds(collections: list[Collection], learning: float, workers: int) -> float:
    """Each trial goes to the first free worker; transfers and learning overlap with nothing."""
    total = learning
    for collection in collections:
        loads = [0.0] * min(workers, len(collection.trial_seconds))
        for taken in collection.trial_seconds:
            loads[loads.index(min(loads))] += taken
        nodes = math.ceil(len(loads) / WORKERS_A_NODE)
        total += (
            max(loads) + (nodes * collection.agent_bytes + collection.trial_bytes) / BYTES_A_SECOND
        )
    return total


def measure(name: str, settings: dict[str, int], sampler: Measuring) -> list[str]:
    algorithm, sampled_before = default_algorithm(name, "ml10", 0, **settings), sampler.seconds
    sampler.collections = collections = list[Collection]()
    learning = seconds(lambda: algorithm.train_epoch(sampler, 0)) - (
        sampler.seconds - sampled_before
    )
    flags = "".join(f" --{key} {value}" for key, value in settings.items())
    agent, trials = (
        sum(getattr(c, f"{part}_bytes") for c in collections) / 1e6 for part in ("agent", "trial")
    )
    return [
        f"`{name} ml10{flags}`",
        str(algorithm.config.trials),
        f"{sum(statistics.mean(c.trial_seconds) for c in collections):.2f} s",
        f"{agent:.1f}, {trials:.0f} MB",
        f"{learning:.1f} s",
        *(f"{epoch_seconds(collections, learning, workers):.1f} s" for workers in WORKERS),
    ]


def main() -> None:
    rows = []
    with Measuring() as sampler:
        measure("rl2", {"trials": 10, "passes": 1}, sampler)  # loads every family's model
        for name, settings in RUNS:
            rows.append(measure(name, settings, sampler))
            print(line(rows[-1]), flush=True)
    write_table("scaling", HEADERS, rows)


if __name__ == "__main__":
    main()
