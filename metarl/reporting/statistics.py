"""Figures over seeds (Agarwal et al. 2021)."""

import numpy as np
from scipy.stats import trim_mean

_RESAMPLES = 2000


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Of the middle half of [..., run, family] scores, pooled."""
    return trim_mean(scores.reshape(*scores.shape[:-2], -1), 0.25, axis=-1)


def bootstrap_interval(scores: np.ndarray) -> tuple[float, float] | None:
    """95% percentile limits for it, with runs drawn again within each family. One run has none."""
    runs, families = scores.shape
    if runs < 2:
        return None
    # Sorted and seeded, so that the same runs give the same table in any order.
    drawn = np.random.default_rng(0).integers(runs, size=(_RESAMPLES, runs, families))
    resampled = np.sort(scores, axis=0)[drawn, np.arange(families)]
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)
