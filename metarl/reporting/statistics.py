"""Figures over seeds (Agarwal et al. 2021, arXiv 2108.13264). Scores are [run, family]."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import trim_mean

Interval = tuple[float, float]

_RESAMPLES = 2000
_PERCENTILES = (2.5, 97.5)


class Estimate(NamedTuple):
    value: float
    interval: Interval | None  # 95%. It takes two runs of every method


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Of the middle half of [..., run, family] scores, pooled."""
    return trim_mean(np.sort(scores.reshape(*scores.shape[:-2], -1)), 0.25, axis=-1)


def bootstrap_interval(scores: np.ndarray) -> Interval | None:
    """95% percentile limits for it, with runs drawn again within each family. One run has none."""
    return _limits(interquartile_mean(_resampled(scores)), scores)


def mean_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    """Welch's interval on whole runs, whose families share a policy and rise and fall together."""
    samples = first.mean(axis=1), second.mean(axis=1)
    difference, runs = float(samples[0].mean() - samples[1].mean()), np.array([*map(len, samples)])
    if runs.min() < 2:
        return Estimate(difference, None)
    variances = np.array([sample.var(ddof=1) for sample in samples]) / runs
    if not (total := variances.sum()):
        return Estimate(difference, (difference, difference))
    freedom = 1 / ((variances / total) ** 2 / (runs - 1)).sum()
    half = float(stdtrit(freedom, _PERCENTILES[1] / 100) * total**0.5)
    return Estimate(difference, (difference - half, difference + half))


def iqm_difference(first: np.ndarray, second: np.ndarray) -> Estimate:
    drawn = interquartile_mean(_resampled(first)) - interquartile_mean(_resampled(second, seed=1))
    difference = interquartile_mean(first) - interquartile_mean(second)
    return Estimate(float(difference), _limits(drawn, first, second))


def probability_of_improvement(first: np.ndarray, second: np.ndarray) -> Estimate:
    """That a run of the first beats one of the second on a random family. A tie is half a win."""
    runs, others = np.sort(first, axis=0).T, np.sort(second, axis=0).T
    wins = (np.sign(runs[:, :, None] - others[:, None]) + 1) / 2  # [family, run, other run]
    drawn = ((_shares(first) @ wins) * _shares(second, seed=1)).sum(axis=2).mean(axis=0)
    return Estimate(float(wins.mean()), _limits(drawn, first, second))


def profile(scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The share of scores above each threshold, then its 95% limits: [3, threshold]."""
    above = np.sort(scores, axis=0).T[..., None] > thresholds  # [family, run, threshold]
    drawn = np.tensordot(_shares(scores), above.astype(float), ((0, 2), (0, 1))) / len(above)
    return np.vstack([above.mean(axis=(0, 1)), np.percentile(drawn, _PERCENTILES, axis=0)])


def _resampled(scores: np.ndarray, seed: int = 0) -> np.ndarray:
    # Sorted and seeded, so that the same runs give the same table in any order.
    runs, families = scores.shape
    drawn = np.random.default_rng(seed).integers(runs, size=(_RESAMPLES, runs, families))
    return np.sort(scores, axis=0)[drawn, np.arange(families)]


def _shares(scores: np.ndarray, seed: int = 0) -> np.ndarray:
    """How much of each resample a run makes up: [family, resample, run]."""
    (runs, families), rng = scores.shape, np.random.default_rng(seed)
    return rng.multinomial(runs, np.full(runs, 1 / runs), (families, _RESAMPLES)) / runs


def _limits(drawn: np.ndarray, *sources: np.ndarray) -> Interval | None:
    low, high = np.percentile(drawn, _PERCENTILES)
    return (float(low), float(high)) if min(map(len, sources)) > 1 else None
