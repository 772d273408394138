"""What an agent needs to know of an environment. The only module that touches akro."""

import contextlib
import functools
import io
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.errors import InputError

# akro builds on the retired gym, which prints a notice when imported.
with contextlib.redirect_stderr(io.StringIO()):
    import akro


@dataclass(frozen=True)
class EnvSpec:
    """The Gymnasium spaces and the horizon that all tasks of a benchmark share.

    `goal_size` is the length of `info["goal"]`, which critics may see and policies never do.
    `frame_size` says that an observation starts with a frame of that size and the one before it.
    `positions` are the indices at which it holds points in space, as x, y and z in metres, and
    `orientations` those at which it holds quaternions.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    max_episode_length: int
    _: KW_ONLY
    goal_size: int = 0
    frame_size: int = 0
    positions: tuple[int, ...] = ()
    orientations: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.action_space, spaces.Box | spaces.Discrete):
            raise InputError(
                f"actions must be a Gymnasium Box or Discrete space, got {self.action_space!r}"
            )
        if self.max_episode_length < 1:
            raise InputError(
                f"max_episode_length must be at least 1, got {self.max_episode_length}"
            )
        if 2 * self.frame_size > self.observation_size:
            raise InputError(f"observations are too short for two frames of {self.frame_size}")
        for starts, size in ((self.positions, 3), (self.orientations, 4)):
            for start in (s for s in starts if not 0 <= s <= self.observation_size - size):
                raise InputError(f"an observation has no {size} values from index {start}")

    @property
    def observation_size(self) -> int:
        return int(self._observations.flat_dim)

    @property
    def action_size(self) -> int:
        """The number of choices, or of continuous dimensions."""
        return int(_to_akro(self.action_space).flat_dim)

    @property
    def discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)

    def flatten(self, observation: Any) -> np.ndarray:
        """An observation as a float32 vector; discrete parts become one-hot."""
        return np.asarray(self._observations.flatten(observation), np.float32)

    def playable(self, actions: np.ndarray) -> np.ndarray:
        """A batch of an agent's actions, in the space's shape, bounds and type."""
        space: Any = self.action_space
        if not self.discrete:
            actions = actions.reshape(len(actions), *space.shape).clip(space.low, space.high)
        return actions.astype(space.dtype)

    @functools.cached_property
    def _observations(self) -> Any:
        return _to_akro(self.observation_space)


def _to_akro(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Box):
        return akro.Box(space.low, space.high, dtype=space.dtype)
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return akro.Discrete(int(space.n))
    if isinstance(space, spaces.Dict):
        return akro.Dict({key: _to_akro(part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return akro.Tuple([_to_akro(part) for part in space])
    raise InputError(f"expected a Gymnasium Box, Dict, Tuple or Discrete from 0, got {space!r}")
