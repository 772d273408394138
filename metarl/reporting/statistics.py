"""Statistics over seeds (Agarwal et al. 2021, arXiv 2108.13264). Scores are [run, family]."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import trim_mean

from metarl.evaluation.intervals import worst_mean
from metarl.reporting.run import MARKS, Result

Interval = tuple[float, float]

_RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)
_MOST_FOR_ALL_PAIRS = 5  # methods


class Estimate(NamedTuple):
    """A figure and its 95% confidence interval."""

    value: float
    interval: Interval | None  # None unless every method has two runs


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean of the middle half of [..., run, family] scores, over all runs and families."""
    return trim_mean(np.sort(scores.reshape(*scores.shape[:-2], -1)), 0.25, axis=-1)


def bootstrap_interval(scores: np.ndarray) -> Interval | None:
    """The interquartile mean's 95% interval, by a bootstrap over runs within each family."""
    return _limits(interquartile_mean(_resampled(scores)), scores)


def mean_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The difference of two means, with Welch's interval.

    A sample is a whole run, because its families share a policy and so aren't independent.
    """
    samples = first.mean(axis=1), second.mean(axis=1)
    difference = float(samples[0].mean() - samples[1].mean())
    runs = np.array([len(sample) for sample in samples])
    if runs.min() < 2:
        return Estimate(difference, None)
    variances = np.array([sample.var(ddof=1) for sample in samples]) / runs
    if not (total := variances.sum()):
        return Estimate(difference, (difference, difference))
    freedom = 1 / ((variances / total) ** 2 / (runs - 1)).sum()
    half = float(stdtrit(freedom, _PERCENTILES[1] / 100) * total**0.5)
    return Estimate(difference, (difference - half, difference + half))


def iqm_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The difference of two interquartile means, with a stratified bootstrap interval."""
    drawn = interquartile_mean(_resampled(first)) - interquartile_mean(_resampled(second, seed=1))
    difference = interquartile_mean(first) - interquartile_mean(second)
    return Estimate(float(difference), _limits(drawn, first, second))


def probability_of_improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """The probability that a run of `first` beats one of `second` on a random family.

    A tie is half a win.
    """
    runs, others = np.sort(first, axis=0).T, np.sort(second, axis=0).T
    wins = (np.sign(runs[:, :, None] - others[:, None]) + 1) / 2  # [family, run, other run]
    drawn = (
        ((_resample_weights(first) @ wins) * _resample_weights(second, seed=1))
        .sum(axis=2)
        .mean(axis=0)
    )
    return Estimate(float(wins.mean()), _limits(drawn, first, second))


def profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """A performance profile: the share of scores above each threshold, then its 95% limits."""
    above = np.sort(scores, axis=0).T[..., None] > thresholds  # [family, run, threshold]
    drawn = np.tensordot(_resample_weights(scores), above.astype(float), ((0, 2), (0, 1))) / len(
        above
    )
    return np.vstack([above.mean(axis=(0, 1)), np.percentile(drawn, _PERCENTILES, axis=0)])


def _resampled(scores: np.ndarray, seed: int = 0) -> np.ndarray:
    # Sorted and seeded, so that the same runs give the same table in any order.
    runs, families = scores.shape
    drawn = np.random.default_rng(seed).integers(runs, size=(_RESAMPLES, runs, families))
    return np.sort(scores, axis=0)[drawn, np.arange(families)]


def _resample_weights(scores: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each run's share of each bootstrap resample: [family, resample, run]."""
    runs, families = scores.shape
    rng = np.random.default_rng(seed)
    return rng.multinomial(runs, np.full(runs, 1 / runs), (families, _RESAMPLES)) / runs


def _limits(drawn: np.ndarray, *sources: np.ndarray) -> Interval | None:
    low, high = np.percentile(drawn, _PERCENTILES)
    return (float(low), float(high)) if min(map(len, sources)) > 1 else None


class MeanStd(NamedTuple):
    """The mean and standard deviation of a score over seeds."""

    runs: int
    mean: float
    std: float | None

    @classmethod
    def of(cls, scores: Sequence[float]) -> "MeanStd":
        std = float(np.std(scores, ddof=1)) if len(scores) > 1 else None
        return cls(len(scores), float(np.mean(scores)), std)


def marks_of(results: Iterable[Result]) -> str:
    """The marks that any of these results has."""
    every = "".join(result.marks for result in results)
    return "".join(mark for mark in MARKS if mark in every)


class Cell:
    """One method's results on one split, with a result for each seed."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.average = MeanStd.of([result.average for result in results])
        self.protocols = tuple(dict.fromkeys(result.protocol for result in results))
        self.light = any(result.light for result in results)
        self.marks = marks_of(results)
        self.overlap = "; ".join(dict.fromkeys(r.overlap for r in results if r.overlap))
        self.cut = sum(result.cut for result in results)
        families = {tuple(sorted(result.by_family)) for result in results}
        self.families = families.pop() if len(families) == 1 else ()  # if its runs agree on them

    @property
    def averages(self) -> np.ndarray:
        """Each run's mean over its families, as [run, 1]."""
        return np.array([[result.average] for result in self.results])

    @property
    def scores(self) -> np.ndarray:
        """The [run, family] scores, or `averages` if the runs have no common set of families."""
        rows = [[result.by_family[name] for name in self.families] for result in self.results]
        return np.array(rows) if self.families else self.averages

    @functools.cached_property
    def iqm(self) -> Estimate:
        value = float(interquartile_mean(self.scores))
        return Estimate(value, bootstrap_interval(self.scores))

    @property
    def worst(self) -> MeanStd | None:
        """The mean score on each run's own worst fifth of the families."""
        means = [worst_mean(result.by_family.values()) for result in self.results]
        known = [mean for mean in means if mean is not None]
        return MeanStd.of(known) if len(known) == len(means) else None

    def by_family(self) -> dict[str, "Cell"]:
        """A cell for each family, as if that family were the whole split."""
        results: dict[str, list[Result]] = {}
        for result in self.results:
            for family, score in result.by_family.items():
                results.setdefault(family, []).append(result._replace(average=score, by_family={}))
        return {family: Cell(results[family]) for family in sorted(results)}


class Pair(NamedTuple):
    """A comparison of two methods. Differences are `method` less `other`."""

    method: str
    other: str
    mean: Estimate
    iqm: Estimate
    improvement: Estimate
    families: int  # 0 if the methods' families differ, and the runs' averages are compared
    marks: str


def pairs(cells: Mapping[str, Cell], metric: str) -> Iterator[Pair]:
    """Compare every two methods, or if there are many, the first with each of the others."""
    names = list(cells)
    count = None if len(names) <= _MOST_FOR_ALL_PAIRS else len(names) - 1
    for method, other in itertools.islice(itertools.combinations(names, 2), count):
        first, second = cells[method], cells[other]
        alike = first.families == second.families
        scores = (first.scores, second.scores) if alike else (first.averages, second.averages)
        mean = mean_difference(first.averages, second.averages)
        if metric == "success" and mean.interval:
            mean = Estimate(mean.value, (max(mean.interval[0], -1), min(mean.interval[1], 1)))
        yield Pair(
            method,
            other,
            mean=mean,
            iqm=iqm_difference(*scores),
            improvement=probability_of_improvement(*scores),
            families=len(first.families) if alike else 0,
            marks=marks_of([*first.results, *second.results]),
        )
