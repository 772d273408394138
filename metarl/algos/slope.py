"""Which way the reward rises, by least squares on the last few moves.

A recurrent network has to learn to multiply each move by the change in reward, which takes it
longer than learning to grasp.
"""

import numpy as np

from metarl.nets.offsets import namespace

SLOPE_SIZE = 4
_KEPT = 0.75  # of the older moves' weight, at each new one
_RIDGE = 0.02
_SHORT_MOVE = 0.002  # metres
_STEEPEST = 20.0  # reward a metre. Beyond it lie the jumps that a bonus makes
_FLAT = 0.05  # a slope this gentle has only half a direction
_FINE_SLOPE = 0.1  # steepness counts in full up to this, and by its logarithm beyond


def with_move(sums: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The normal equations [trial, 3, 3 + 1], after one more move and its change in reward."""
    xp = namespace(sums)
    lengths = xp.sqrt(xp.square(moves).sum(axis=-1, keepdims=True)) + _SHORT_MOVE
    directions, slopes = moves / lengths, (changes[:, None] / lengths).clip(-_STEEPEST, _STEEPEST)
    return _KEPT * sums + directions[:, :, None] * xp.hstack([directions, slopes])[:, None]


def slope(sums: np.ndarray) -> np.ndarray:
    """[trial, 4]: the direction uphill, and how steep it is."""
    xp = namespace(sums)
    gradients = xp.linalg.solve(sums[..., :3] + _RIDGE * xp.eye(3), sums[..., 3:])[..., 0]
    sizes = xp.sqrt(xp.square(gradients).sum(axis=-1, keepdims=True))
    return xp.hstack([gradients / (sizes + _FLAT), xp.arcsinh(sizes / _FINE_SLOPE)])


def slopes_along(places: np.ndarray, rewards: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[trial, time, 4]: the slope once each step's reward is known, afresh at each of `starts`."""
    moves, changes = (np.diff(a, axis=1, prepend=a[:, :1]) for a in (places, rewards))
    sums = np.zeros((len(places), places.shape[1] + 1, 3, 4), np.float32)
    for time in range(places.shape[1]):
        grown = with_move(sums[:, time], moves[:, time], changes[:, time])
        sums[:, time + 1] = grown * ~starts[:, time, None, None]
    return slope(sums[:, 1:].reshape(-1, 3, 4)).reshape(*rewards.shape, SLOPE_SIZE)
