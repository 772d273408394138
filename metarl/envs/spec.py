"""What an agent needs to know of an environment. The only module that touches akro."""

import contextlib
import functools
import io
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metarl.errors import InputError

# akro builds on the retired gym, which prints a notice when imported.
with contextlib.redirect_stderr(io.StringIO()):
    import akro

ACTION_MASK = "action_mask"
_SMALLEST_IMAGE = 7  # pixels each way; anything less is a table of numbers


class Image(NamedTuple):
    """Stacked frames and colours both count as channels."""

    channels: int
    height: int
    width: int
    colours_last: bool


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
        if (mask := self.action_mask) and mask.stop - mask.start != self.action_size:
            raise InputError(
                f"{ACTION_MASK} has {mask.stop - mask.start} values, but there are "
                f"{self.action_size} actions"
            )

    @functools.cached_property
    def observation_size(self) -> int:
        return int(self._observations.flat_dim)

    @functools.cached_property
    def action_size(self) -> int:
        """The number of choices, or of continuous dimensions."""
        return int(_to_akro(self.action_space).flat_dim)

    @property
    def discrete(self) -> bool:
        return isinstance(self.action_space, spaces.Discrete)

    @functools.cached_property
    def image(self) -> Image | None:
        """Observations are images if they are a Box of uint8 with two to four axes."""
        space = self.observation_space
        if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
            return None
        colours_last = len(space.shape) > 2 and space.shape[-1] <= 4
        sides = space.shape[-3:-1] if colours_last else space.shape[-2:]
        if not 2 <= len(space.shape) <= 4 or min(sides) < _SMALLEST_IMAGE:
            return None
        height, width = sides
        return Image(self.observation_size // (height * width), height, width, colours_last)

    @property
    def observation_dtype(self) -> type[np.number]:
        return np.uint8 if self.image else np.float32

    @functools.cached_property
    def action_mask(self) -> slice | None:
        """Where a flat observation says which discrete actions are allowed."""
        return self.columns(ACTION_MASK) if self.discrete else None

    @property
    def goal_conditioned(self) -> bool:
        return bool(self.columns("achieved_goal") and self.columns("desired_goal"))

    def columns(self, key: str) -> slice | None:
        """Where an entry of a Dict observation lies once it is flat."""
        if not isinstance(self.observation_space, spaces.Dict):
            return None
        start = 0
        for name, part in self._observations.spaces.items():
            if name == key:
                return slice(start, start + int(part.flat_dim))
            start += int(part.flat_dim)
        return None

    def flatten(self, observation: Any) -> np.ndarray:
        """An observation as a vector of float32, or of uint8 pixels. Discrete parts are one-hot."""
        return np.asarray(self._observations.flatten(observation), self.observation_dtype)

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
    if isinstance(space, spaces.MultiBinary):
        return akro.Box(np.zeros(space.shape, np.float32), np.ones(space.shape, np.float32))
    if isinstance(space, spaces.Discrete) and space.start == 0:
        return akro.Discrete(int(space.n))
    if isinstance(space, spaces.Dict):
        return akro.Dict({key: _to_akro(part) for key, part in space.items()})
    if isinstance(space, spaces.Tuple):
        return akro.Tuple([_to_akro(part) for part in space])
    raise InputError(
        f"expected a Gymnasium Box, MultiBinary, Dict, Tuple or Discrete from 0, got {space!r}"
    )
