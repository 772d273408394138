"""A method's scores on one split over its seeds, and how two methods differ."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from metarl.evaluation.intervals import worst_mean
from metarl.reporting import statistics
from metarl.reporting.run import Result
from metarl.reporting.statistics import Estimate

_MOST_FOR_ALL_PAIRS = 5


class Spread(NamedTuple):
    """Over seeds."""

    runs: int
    mean: float
    std: float | None

    @classmethod
    def of(cls, scores: Sequence[float]) -> "Spread":
        std = float(np.std(scores, ddof=1)) if len(scores) > 1 else None
        return cls(len(scores), float(np.mean(scores)), std)


class Cell:
    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.average = Spread.of([result.average for result in results])
        self.protocols = tuple(dict.fromkeys(result.protocol for result in results))
        self.light = any(result.light for result in results)
        families = {tuple(sorted(result.by_family)) for result in results}
        self.families = families.pop() if len(families) == 1 else ()  # if its runs agree on them

    @property
    def averages(self) -> np.ndarray:
        return np.array([[result.average] for result in self.results])

    @property
    def scores(self) -> np.ndarray:
        """[run, family]. With no families, each run's average is its one score."""
        rows = [[result.by_family[name] for name in self.families] for result in self.results]
        return np.array(rows) if self.families else self.averages

    @functools.cached_property
    def iqm(self) -> Estimate:
        value = float(statistics.interquartile_mean(self.scores))
        return Estimate(value, statistics.bootstrap_interval(self.scores))

    @property
    def worst(self) -> Spread | None:
        """Each run has worst families of its own."""
        means = [worst_mean(result.by_family.values()) for result in self.results]
        known = [mean for mean in means if mean is not None]
        return Spread.of(known) if len(known) == len(means) else None

    def by_family(self) -> dict[str, "Cell"]:
        """Each as if it were the whole split."""
        results: dict[str, list[Result]] = {}
        for result in self.results:
            for family, score in result.by_family.items():
                results.setdefault(family, []).append(result._replace(average=score, by_family={}))
        return {family: Cell(results[family]) for family in sorted(results)}


class Pair(NamedTuple):
    """`method` less `other`."""

    method: str
    other: str
    mean: Estimate
    iqm: Estimate
    improvement: Estimate
    families: int  # 0 where the two share no set of them, and runs' averages stand in
    light: bool


def pairs(cells: Mapping[str, Cell]) -> Iterator[Pair]:
    """All of them, or with many methods those of the first."""
    names = list(cells)
    count = None if len(names) <= _MOST_FOR_ALL_PAIRS else len(names) - 1
    for method, other in itertools.islice(itertools.combinations(names, 2), count):
        first, second = cells[method], cells[other]
        alike = first.families == second.families
        scores = (first.scores, second.scores) if alike else (first.averages, second.averages)
        yield Pair(
            method,
            other,
            mean=statistics.mean_difference(first.averages, second.averages),
            iqm=statistics.iqm_difference(*scores),
            improvement=statistics.probability_of_improvement(*scores),
            families=len(first.families) * alike,
            light=first.light or second.light,
        )
