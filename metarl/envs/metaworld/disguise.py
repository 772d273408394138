"""Tasks seen from another place, or in a mirror. Physics, rewards and success are untouched.

Each family puts its object in a patch of the table of its own. A policy that tells families apart
by that has nothing to go on in a new one; in disguise, it has to read the rewards.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metarl.envs.metaworld.goals import Goal
from metarl.envs.metaworld.suites import (
    FRAME_SIZE,
    GOAL,
    HAND,
    OBJECT,
    OBSERVATION_SIZE,
    SECOND_OBJECT,
)

_SHIFT_BY_AXIS = (1.0, 1.0, 0.3)  # families differ less in height
_THINGS = [frame + thing for frame in (0, FRAME_SIZE) for thing in (HAND, OBJECT, SECOND_OBJECT)]
_POINTS = np.array([*_THINGS, GOAL])[:, None] + np.arange(3)  # [point, axis] in an observation


@dataclass(frozen=True)
class Disguised:
    goal: Goal
    mirrored: bool  # left for right
    shift: tuple[float, ...]

    @classmethod
    def draw(cls, goal: Goal, spread: float, rng: np.random.Generator) -> "Disguised":
        shift = spread * rng.standard_normal(3) * _SHIFT_BY_AXIS
        return cls(goal, bool(rng.integers(2)), tuple(shift.tolist()))


class Views:
    """The slots' disguises, applied to observations and goals and undone on actions."""

    def __init__(self, tasks: Sequence[Goal | Disguised]) -> None:
        self._plain = all(isinstance(task, Goal) for task in tasks)
        views = [t if isinstance(t, Disguised) else Disguised(t, False, (0, 0, 0)) for t in tasks]
        self.goals = [view.goal for view in views]
        self._signs = np.array(
            [(-1 if view.mirrored else 1, 1, 1, 1) for view in views], np.float32
        ).reshape(-1, 4)
        self._shifts = np.array([view.shift for view in views]).reshape(-1, 3)
        self._scales = np.ones((len(views), OBSERVATION_SIZE))
        self._scales[:, _POINTS[:, 0]] = self._signs[:, :1]
        self._offsets = np.zeros_like(self._scales)

    def find_points(self, real: np.ndarray) -> None:
        """Find the points to shift, from the observations of episodes that start or resume."""
        # A hidden goal, or an object that isn't there, is all zeros and must stay so.
        present = real[:, _POINTS].any(axis=-1, keepdims=True)
        self._offsets[:, _POINTS] = self._shifts[:, None] * present

    def observations(self, real: np.ndarray) -> np.ndarray:
        return (real if self._plain else real * self._scales + self._offsets).astype(np.float32)

    def targets(self, real: np.ndarray) -> np.ndarray:
        return (real if self._plain else real * self._signs[:, :3] + self._shifts).astype(
            np.float32
        )

    def real_actions(self, chosen: np.ndarray) -> np.ndarray:
        return chosen if self._plain else chosen * self._signs
