"""SAC's updates beside those of SBX, which JAX compiles, at equal sizes and on one core."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import metarl
from benchmarks.speed.timing import (
    Row,
    compare,
    comparisons,
    cpu_seconds,
    interleaved,
    quick_algorithm,
)
from benchmarks.tables import Table
from metarl.system.resources import torch_threads

ENV_ID = "HalfCheetah-v5"
BATCH_SIZE = 256
STORED_STEPS = 2000
UPDATES_A_TURN = 160


class Size(NamedTuple):
    width: int  # of both hidden layers, in the policy and in each of the two critics
    updates: int  # in a row, as after one collection
    policy_delay: int


# The first is the default of both.
SIZES = (Size(256, 1, 1), Size(256, 8, 2), Size(64, 1, 1), Size(64, 8, 2))


def sbx_table(rounds: int) -> Table:
    with _one_core(), torch_threads(1):
        return comparisons(_row(size, rounds) for size in SIZES)


@contextlib.contextmanager
def _one_core() -> Iterator[None]:
    """JAX sizes its pool of threads by the cores that it finds when it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _row(size: Size, rounds: int) -> Row:
    """Both sides draw their batches from replay. The first turn, which compiles, isn't timed."""
    import sbx

    layers = size.width, size.width
    ours = quick_algorithm(
        "sac",
        ENV_ID,
        policy_sizes=layers,
        critic_sizes=layers,
        batch_size=BATCH_SIZE,
        updates=size.updates,
        policy_delay=size.policy_delay,
        collections=1,
        slot_steps=STORED_STEPS,
        warmup_steps=STORED_STEPS,
    )
    with metarl.LocalSampler(shards=1) as sampler:
        ours.train_epoch(sampler, 0.0)
    theirs = sbx.SAC(
        "MlpPolicy",
        ENV_ID,
        policy_kwargs={"net_arch": list(layers)},
        policy_delay=size.policy_delay,
        learning_starts=STORED_STEPS,
        seed=0,
    ).learn(STORED_STEPS)

    def rate(update: Callable[[], object]) -> Callable[[], float]:
        calls = range(UPDATES_A_TURN // size.updates)
        update()
        return lambda: UPDATES_A_TURN / cpu_seconds(lambda: [update() for _ in calls])

    rates = interleaved(
        {
            "ours": rate(lambda: ours.learn_from_replay(0.0)),
            "theirs": rate(lambda: theirs.train(size.updates, BATCH_SIZE)),
        },
        rounds,
    )
    what = (
        f"SAC, 2 layers of {size.width}, {size.updates} in a row, policy delay {size.policy_delay}"
    )
    return compare(what, rates["ours"], "SBX", rates["theirs"], unit="{:,.0f} updates/s")
