"""What algorithms refuse before they start."""

import math
from typing import Any

from metarl.errors import InputError
from metarl.tasks.benchmark import Benchmark

_MAX_BATCH_STEPS = 5_000_000  # a whole batch is held in memory


def require_batch_fits(**factors: int) -> None:
    """`factors` multiply to the steps in a batch, and are named as the user knows them."""
    if math.prod(factors.values()) > _MAX_BATCH_STEPS:
        product = " x ".join(f"{name} {count:,}" for name, count in factors.items())
        raise InputError(f"{product} exceeds the limit of {_MAX_BATCH_STEPS:,} steps a batch")


def require_bounded_actions(algorithm: str, benchmark: Benchmark, instead: str) -> None:
    space: Any = benchmark.spec.action_space
    if benchmark.spec.discrete or not space.is_bounded():
        raise InputError(
            f"{algorithm} needs continuous actions with finite bounds, but {benchmark.name} has "
            f"{space}; try {instead}"
        )


def require_scored_by_episode(algorithm: str, benchmark: Benchmark) -> None:
    if benchmark.protocol.whole_trial:
        raise InputError(
            f"{benchmark.name} scores what an agent learns from one episode to the next, which "
            f"{algorithm} can't do; try rl2"
        )


def require_discrete_actions(algorithm: str, benchmark: Benchmark, instead: str) -> None:
    if not benchmark.spec.discrete:
        raise InputError(
            f"{algorithm} needs discrete actions, but {benchmark.name} has "
            f"{benchmark.spec.action_space}; try {instead}"
        )


def require_vectors(what: str, benchmark: Benchmark) -> None:
    if benchmark.spec.image:
        raise InputError(f"{what} can't read images, which {benchmark.name} observes")
