"""Mixtures of Gaussians with full covariances, fitted by expectation maximisation."""

from typing import NamedTuple

import numpy as np

# For points within the unit cube. It keeps a component from shrinking onto a few of them.
_ADDED_VARIANCE = 1e-3
_MOST_ITERATIONS = 30
_LEAST_GAIN = 1e-2  # in a point's log-likelihood, for another iteration


class Mixture(NamedTuple):
    weights: np.ndarray  # [component]
    means: np.ndarray  # [component, axis]
    covariances: np.ndarray  # [component, axis, axis]

    def memberships(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """The [component, point] posterior chances, and the log-likelihood of all the points."""
        offsets = points - self.means[:, None]
        distances = ((offsets @ np.linalg.inv(self.covariances)) * offsets).sum(axis=2)
        volumes = np.linalg.slogdet(2 * np.pi * self.covariances)[1]
        joint = (np.log(self.weights) - volumes / 2)[:, None] - distances / 2
        total = np.logaddexp.reduce(joint)
        return np.exp(joint - total), float(total.sum())

    def aic(self, points: np.ndarray) -> float:
        """Akaike's information criterion, of which lower is better."""
        components, axes = self.means.shape
        free = components * (1 + axes + axes * (axes + 1) // 2) - 1
        return 2 * free - 2 * self.memberships(points)[1]


def fitted(points: np.ndarray, components: int, rng: np.random.Generator) -> Mixture:
    """Fit [point, axis] points, starting from the centres of k-means++."""
    distances = [np.square(points - rng.choice(points)).sum(axis=1)]
    while len(distances) < components and (nearest := np.min(distances, axis=0)).any():
        centre = rng.choice(points, p=nearest / nearest.sum())
        distances.append(np.square(points - centre).sum(axis=1))
    memberships = np.eye(len(distances))[:, np.argmin(distances, axis=0)]
    likelihood = -np.inf
    for _ in range(_MOST_ITERATIONS):
        mixture, before = _maximised(points, memberships), likelihood
        memberships, likelihood = mixture.memberships(points)
        if likelihood - before < _LEAST_GAIN * len(points):
            break
    return mixture


def _maximised(points: np.ndarray, memberships: np.ndarray) -> Mixture:
    counts = memberships.sum(axis=1) + 1e-10
    shares = memberships / counts[:, None]
    means = shares @ points
    offsets = points - means[:, None]
    covariances = (shares[..., None] * offsets).mT @ offsets
    floor = _ADDED_VARIANCE * np.eye(points.shape[1])
    return Mixture(counts / counts.sum(), means, covariances + floor)
