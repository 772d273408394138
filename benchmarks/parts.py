"""What the built-in parts cost: gradients by family, and a transformer's memory."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import metarl
from benchmarks.defaults import default_algorithm
from benchmarks.rounds import Row, compare, interleaved, seconds
from metarl.system.resources import torch_threads

_TRANSFORMER = "rl2 ml10 --core transformer --action-repeat 1 --episode-length 500 --trials 20"


def rows(rounds: int) -> Iterator[Row]:
    with torch_threads(1), metarl.LocalSampler(shards=1) as sampler:
        for name, suite in (("ppo", "mt10"), ("ppo", "mt50"), ("sac", "mt10")):
            yield _one_pass_beside_a_loop(name, suite, sampler, rounds)
    yield Row("`rl2 ml10 --core transformer`, 20 trials of 1,000 steps", _peak_memory(), "")


def _one_pass_beside_a_loop(name: str, suite: str, sampler: Any, rounds: int) -> Row:
    quick = {"warmup_steps": 0} if name == "sac" else {"passes": 1}
    algorithm = default_algorithm(name, suite, gradient_rule="fairgrad", **quick)
    batch, learner = algorithm._order(sampler, algorithm.agent)().batch, algorithm.learner
    descents = (
        learner._optimisers.values()
        if name == "sac"
        else [learner.policy_update._descent, learner.critic._descent]
    )

    def learning_seconds(batched: bool) -> float:
        for descent in descents:
            descent._batched = batched
        return seconds(lambda: algorithm._learn(batch, 0.0))

    contenders = {str(way): functools.partial(learning_seconds, way) for way in (True, False)}
    times = interleaved(dict(contenders), 2 * rounds + 1)
    what = f"`{name} {suite} --gradient-rule fairgrad`, learning in one pass"
    return compare(what, times["True"], "a loop over families", times["False"], unit="{:.2f} s")


def _peak_memory() -> str:
    flags = "--episodes-per-trial 2 --steps 40000 --shards 1 --threads 1 --evaluation-goals 0"
    with tempfile.TemporaryDirectory() as run:
        words = ["train", *_TRANSFORMER.split(), *flags.split(), "--log-dir", run]
        process = subprocess.Popen(
            [sys.executable, "-m", "metarl", *words], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, "the run failed"
    return f"{usage.ru_maxrss / 1e6:.2f} GB at its peak"
