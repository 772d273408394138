"""Time two learners against one, model more of them, and score `--overlap`."""

import argparse
import functools
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch

from benchmarks import recipes
from benchmarks.defaults import default_algorithm
from benchmarks.rates import steps_a_second
from benchmarks.rounds import Row, compare, interleaved, seconds
from benchmarks.tables import ROOT, write_table
from metarl import LocalSampler
from metarl.runs import storage
from metarl.system import distributed
from metarl.system.resources import available_cores
from metarl.training.distributed import of_all_ranks

TIMED = {"ppo mt50": 108_000, "rl2 ml10": 57_600, "sac mt10": 32_000}  # and for how many steps
MODELLED = {"ppo mt50": "--slots-per-family 6", "rl2 ml10": "--trials 60"}  # a doubled batch
CORES = (2, 16, 64, 256)
_EPOCHS = 8


def _side_by_side(words: str) -> float:
    with ThreadPoolExecutor(2) as pool:
        return sum(pool.map(steps_a_second, [words] * 2))


def time_two_against_one(rounds: int) -> None:
    rows = []
    for recipe, steps in TIMED.items():
        words = f"{recipe} --steps {steps} --device cpu"
        alone = f"{words} --shards 1 --threads 1"
        contenders: dict[str, Any] = {
            f"`{recipe} --learners 2`": functools.partial(steps_a_second, f"{words} --learners 2"),
            "one": functools.partial(steps_a_second, alone),
            "two separate runs of it, together": functools.partial(_side_by_side, alone),
        }
        rates = interleaved(contenders, rounds)
        one = rates.pop("one")
        rows += [compare(what, own, "one on one core", one) for what, own in rates.items()]
    write_table("learners", Row.HEADERS, [row.cells() for row in rows])


def time_a_doubled_batch(rounds: int) -> None:
    rows = []
    for recipe, flag in MODELLED.items():
        steps, words = TIMED[recipe], f"{recipe} --learners 2 {flag}"
        commands = {
            "two": f"{words} --steps {2 * steps} --device cpu",
            "one": f"{recipe} --steps {steps} --device cpu --shards 1 --threads 1",
        }
        contenders: Any = {k: functools.partial(steps_a_second, x) for k, x in commands.items()}
        rates = interleaved(contenders, rounds)
        rows.append(compare(f"`{words}`", rates["two"], "the default on one core", rates["one"]))
    write_table("doubled", Row.HEADERS, [row.cells() for row in rows])


class Parts(NamedTuple):
    """Of one rank's epoch, beside another rank."""

    sampling: list[float]  # seconds, in each of some epochs
    learning: float  # seconds, but for those of exchanges
    snapshot: float
    exchanges: int
    exchanged_bytes: float
    latency: float  # seconds for one message
    bytes_a_second: float

    def efficiency(self, count: int) -> float:
        """Each rank keeps its batch. The slowest sets the pace, and exchanges go round a ring."""
        draws = np.random.default_rng(0).normal(size=(1000, count)).max(axis=1).mean()
        usual, spread = statistics.mean(self.sampling), statistics.stdev(self.sampling)
        ring = 2 * (count - 1) * self.exchanges * self.latency
        ring += 2 * (count - 1) / count * self.exchanged_bytes / self.bytes_a_second
        alone = usual + self.learning + self.snapshot
        return alone / (alone + draws * spread + ring)


def _timed(talk: list[tuple[float, int]], call: Any, *arguments: Any) -> None:
    """Notes an exchange's seconds, and its bytes if it is of a tensor."""
    carried = arguments[0].nbytes if isinstance(arguments[0], torch.Tensor) else 0
    talk.append((seconds(lambda: call(*arguments)), carried))


def _parts(words: str, store: str, rank: int) -> Parts:
    torch.set_num_threads(1)
    name, suite = words.split()
    with distributed.joined(rank, 2, 600, backend="gloo", init_method=store):
        usual = default_algorithm(name, suite).config
        size = "slots_per_family" if name == "ppo" else "trials"
        algorithm = default_algorithm(name, suite, 0, **{size: 2 * getattr(usual, size)})
        sampler, sampling, learning = LocalSampler(shards=2), [], []
        talk: list[tuple[float, int]] = []
        calls = ("all_reduce", "all_gather_object", "gather_object")
        spies: Any = {
            k: functools.partial(_timed, talk, getattr(torch.distributed, k)) for k in calls
        }
        for _ in range(2 + _EPOCHS):
            before, talk[:] = sampler.seconds, []
            with mock.patch.multiple(torch.distributed, **spies):
                whole = seconds(
                    lambda: of_all_ranks(algorithm.train_epoch(sampler, 0), algorithm.state_dict())
                )
            sampling.append(sampler.seconds - before)
            learning.append(whole - sampling[-1] - sum(taken for taken, _ in talk))
        with tempfile.TemporaryDirectory() as folder:
            snapshot = seconds(lambda: storage.write(Path(folder, "own"), algorithm.state_dict()))
        small, large = (
            statistics.median(
                seconds(functools.partial(distributed.all_reduce, x)) for _ in range(200)
            )
            for x in (torch.zeros(2), torch.zeros(250_000))
        )
    # Objects travel in two exchanges: their sizes, and then their bytes.
    exchanges, carried = sum(1 + (not n) for _, n in talk), sum(n for _, n in talk)
    link = small / 2, 1e6 / (large - small)
    return Parts(sampling[2:], statistics.mean(learning[2:]), snapshot, exchanges, carried, *link)


def model() -> None:
    rows, spawn = [], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, mp_context=spawn) as pool:
        for words in MODELLED:
            with tempfile.TemporaryDirectory() as folder:
                measure = functools.partial(_parts, words, Path(folder, "store").as_uri())
                first, second = pool.map(measure, range(2))
            parts = first._replace(sampling=first.sampling + second.sampling)
            measured = [
                f"{statistics.mean(parts.sampling):.2f} ± {statistics.stdev(parts.sampling):.2f} s",
                f"{parts.learning:.2f} s",
                f"{parts.exchanges}, {parts.exchanged_bytes / 1e6:.0f} MB",
                f"{1e6 * parts.latency:.0f} µs, {parts.bytes_a_second / 1e9:.1f} GB/s",
            ]
            rows.append([f"`{words}`", *measured, *(f"{parts.efficiency(n):.0%}" for n in CORES)])
    headers = ["Recipe", "Sampling", "Learning", "Exchanges", "A message"]
    write_table("model", [*headers, *(f"Model: {n} cores" for n in CORES)], rows)


def score_overlap(scratch: Path) -> None:
    """On the seeds of the recipe's own row."""
    race = recipes.RACES["rl2"]
    runs = [recipes.Run(f"{race.words} --overlap", seed, race.scoring) for seed in race.seeds]
    with ThreadPoolExecutor(available_cores()) as pool:
        rates = [each.success for each in pool.map(lambda r: recipes.outcome(r, scratch), runs)]
    cells = f"**{statistics.mean(rates):.1f}**", ", ".join(f"{rate:.1f}" for rate in rates)
    write_table("overlap", ["Run", "Success %", "Each seed"], [[f"`{runs[0].words}`", *cells]])


def main() -> None:
    tables = ["rates", "doubled", "model", "overlap"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--log-dir", type=Path, default=ROOT / "data/local/recipes")
    arguments = parser.parse_args()
    if "rates" in arguments.only:
        time_two_against_one(arguments.rounds)
    if "doubled" in arguments.only:
        time_a_doubled_batch(arguments.rounds)
    if "model" in arguments.only:
        model()
    if "overlap" in arguments.only:
        score_overlap(arguments.log_dir.absolute())


if __name__ == "__main__":
    main()
