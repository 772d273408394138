"""Letting go and taking the hand back to where it began, so that an episode holds many attempts."""

import numpy as np

from metarl.envs.metaworld.suites import HAND

_RELEASE, _LIFT, _LONGEST = 2, 6, 50  # simulated steps into a retreat
_SLOW_WITHIN, _HOME_WITHIN, _TOO_LOW = 0.03, 0.035, 0.04  # metres
_CAUTION = 0.3  # of the speed across the table, while the hand may still sweep things off it


def retreat(
    homes: np.ndarray, steps: np.ndarray, observations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The actions `steps` into a retreat, and whether it is over."""
    way = homes - observations[:, HAND : HAND + 3]
    moves = (way / _SLOW_WITHIN).clip(-1, 1)
    moves[way[:, 2] > _TOO_LOW, :2] *= _CAUTION
    moves[steps < _LIFT] = 0, 0, 1
    moves[steps < _RELEASE] = 0
    home = (steps > _LIFT) & (np.linalg.norm(way, axis=1) < _HOME_WITHIN)
    return np.hstack([moves, -np.ones_like(moves[:, :1])]), home | (steps >= _LONGEST)
