"""The returns between which a method on one of `distributions` is scored."""

import statistics
from collections.abc import Mapping
from typing import Any

import metarl

_GUESSES = 10


def references(benchmark: str, seed: int, goals: int) -> tuple[float, float]:
    """The mean return on a seed's test tasks of a rule that ignores them, and of one that is told.

    The first acts as if every task were the one guess that serves best, or does nothing.
    """
    built = metarl.make_benchmark(benchmark, seed=seed)
    tasks = built.splits["test"].evaluation_tasks(goals, 0)
    makers: list[Any] = [task.make_env for task in tasks]
    toys = [make() for make in makers]
    middle = {name: statistics.mean(ends) for name, ends in toys[0].tasks.items()}
    guesses = [None, middle, *(toy.task for toy in toys[:_GUESSES])]
    ignoring = max(statistics.mean(_return(toy, guess) for toy in toys) for guess in guesses)
    return ignoring, statistics.mean(_return(toy, toy.task) for toy in toys)


def _return(toy: Any, guess: Mapping[str, float] | None) -> float:
    bounds, total = toy.action_space, 0.0
    toy.reset(seed=hash(tuple(toy.task.values())) % 2**31)
    for _ in range(toy.horizon):
        action = 0 * bounds.low if guess is None else toy.rule(guess)
        total += toy.step(action.clip(bounds.low, bounds.high))[1]
    return total
