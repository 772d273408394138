"""95% confidence intervals over goals.

A goal's episodes share its difficulty and its adapted memory, so each goal counts once.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

Interval = tuple[float, float]

_UPPER_QUANTILE = 0.975
_Z = 1.959964


def wilson(rates: np.ndarray) -> Interval:
    """Wilson's score interval, which stays wide when every goal fails or succeeds.

    Rates between 0 and 1 vary less than coin flips do, so for them it errs on the wide side.
    """
    rate = rates.mean()
    pull = _Z**2 / len(rates)
    centre = (rate + pull / 2) / (1 + pull)
    half = np.sqrt(rate * (1 - rate) * pull + pull**2 / 4) / (1 + pull)
    return max(min(centre - half, rate), 0.0), min(max(centre + half, rate), 1.0)


def student(values: np.ndarray) -> Interval:
    """Student's t interval for a mean."""
    from scipy.special import stdtrit

    half = stdtrit(len(values) - 1, _UPPER_QUANTILE) * values.std(ddof=1) / np.sqrt(len(values))
    return values.mean() - half, values.mean() + half


def of_average(
    families: Sequence[np.ndarray], interval: Callable[[np.ndarray], Interval]
) -> list[float] | None:
    """The interval of the mean over families of their means over goals.

    The families' distances to their own limits add in squares (Zou and Donner 2008). There is no
    interval if a family has only one goal.
    """
    if not families or min(map(len, families)) < 2:
        return None
    means = np.array([goals.mean() for goals in families])
    distances = np.array([interval(goals) for goals in families]) - means[:, None]
    below, above = np.linalg.norm(distances, axis=0) / len(families)
    return [float(means.mean() - below), float(means.mean() + above)]


def of_gain(families: Sequence[np.ndarray], *, in_success: bool) -> list[float] | None:
    """Student's interval for the mean gain over families, with Welch's degrees of freedom.

    Success gets the variance of Agresti and Min's (2005) added goals, so that the interval has a
    width even if no goal changed.
    """
    from scipy.special import stdtrit

    if not families or min(map(len, families)) < 2:
        return None
    counts = np.array([len(each) for each in families])
    mean = np.mean([each.mean() for each in families])
    shares = np.array([each.var(ddof=1) for each in families]) / counts / len(families) ** 2
    variance = shares.sum()
    if in_success:
        variance += 1 / (counts.sum() + 2) ** 2
    if not variance:
        return [float(mean)] * 2
    freedom = (counts - 1).sum()
    if shares.any():
        freedom = min(freedom, variance**2 / (shares**2 / (counts - 1)).sum())
    half = stdtrit(freedom, _UPPER_QUANTILE) * np.sqrt(variance)
    limits = np.array([mean - half, mean + half])
    return (limits.clip(-1, 1) if in_success else limits).tolist()


def worst_count(families: int) -> int:
    """The number of families in the worst fifth, rounded up: ten of fifty."""
    return math.ceil(families / 5)


def worst_mean(scores: Iterable[float | None]) -> float | None:
    """The mean of the lowest fifth of the families' scores, or None if fewer than two have one."""
    known = sorted(score for score in scores if score is not None)
    worst = known[: worst_count(len(known))]
    return sum(worst) / len(worst) if len(known) > 1 else None
