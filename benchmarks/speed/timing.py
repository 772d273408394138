"""Timing contenders in turn, and the rows that compare them."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import metarl
from benchmarks.tables import Table, line


class Row(NamedTuple):
    what: str
    ours: str
    baseline: str
    ratio: str = ""


def comparisons(rows: Iterable[Row]) -> Table:
    """Make a table of rows, and print each as it is measured."""
    measured = []
    for row in rows:
        print(line(row), flush=True)
        measured.append(row)
    return Table(("What", "metarl", "Baseline", "Ratio (range)"), measured)


def compare(
    what: str, ours: list[float], peer: str, theirs: list[float], unit: str = "{:,.0f} steps/s"
) -> Row:
    """A row of both sides' median figures, and their ratio."""
    baseline = f"{peer}: {unit.format(statistics.median(theirs))}"
    return Row(what, unit.format(statistics.median(ours)), baseline, ratio(ours, theirs))


def ratio(ours: list[float], theirs: list[float]) -> str:
    """The median of each round's own ratio, with their range."""
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    if len(ratios) == 1:
        return f"{ratios[0]:.2f}"
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def interleaved(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, list[Any]]:
    """Each contender's figure in every round.

    They take turns, in reverse in every other round, so that a drift in the machine's speed
    favours none.
    """
    figures: dict[str, list[Any]] = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        for name in order:
            figures[name].append(contenders[name]())
        order.reverse()
    return figures


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def quick_algorithm(name: str, benchmark: str, seed: int = 0, **settings: Any) -> Any:
    """An algorithm as `metarl train --preset quick` builds it."""
    recipe = metarl.preset(name, metarl.make_benchmark(benchmark, seed=seed), "quick", **settings)
    return metarl.algorithm_class(name)(recipe.benchmark, recipe.config, seed=seed)
