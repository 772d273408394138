"""The mean of the worst families, which an average over many hides."""

import math
from collections.abc import Iterable


def worst_count(families: int) -> int:
    """A fifth of them, rounded up: ten of fifty."""
    return math.ceil(families / 5)


def worst_mean(scores: Iterable[float | None]) -> float | None:
    """From each family's score. Those that have none are left out, and one family has no worst."""
    known = sorted(score for score in scores if score is not None)
    worst = known[: worst_count(len(known))]
    return sum(worst) / len(worst) if len(known) > 1 else None
