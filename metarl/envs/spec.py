"""What an agent needs to know of an environment."""

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.boundary.observations import ObservationLayout
from metarl.envs.boundary.pictures import Image, Picture
from metarl.envs.boundary.record import actions_record, observations_record
from metarl.envs.features import Features
from metarl.errors import InputError

ACTION_MASK = "action_mask"
_OWN_INFOS = ("success", "goal", "steps")  # in a batch's `env_infos`
USUAL_HORIZON = 1000
# How spaces are read. Runs of version 1, which recorded none, keep theirs.
SPACES_VERSION = 2


@dataclass(frozen=True)
class EnvSpec:
    """The Gymnasium spaces and the horizon that all tasks of a benchmark share.

    `goal_size` is the length of `info["goal"]`, which critics may see and policies never do.
    `frame_size` says that an observation starts with a frame of that size and the one before it.
    `positions` are the indices at which it holds points in space, as x, y and z in metres, and
    `orientations` those at which it holds quaternions. `leave_out` names entries of an observation
    that the agent doesn't get, and `info_keys` those of `info` that batches and the log do.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    max_episode_length: int
    _: KW_ONLY
    goal_size: int = 0
    frame_size: int = 0
    positions: tuple[int, ...] = ()
    orientations: tuple[int, ...] = ()
    leave_out: Sequence[str] = ()
    info_keys: Sequence[str] = ()
    _version: int = field(default=SPACES_VERSION, repr=False)
    # "fallback" if the environment declares none, and "found" if version 1 missed the declaration.
    _horizon_source: str = field(default="declared", repr=False, compare=False)
    # Of each member, if these are the spaces of a team that shares a policy.
    _member: "EnvSpec | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        for name in ("leave_out", "info_keys"):
            if isinstance(names := getattr(self, name), str):
                raise InputError(f"{name} must be a list of names, got {names!r}")
            object.__setattr__(self, name, tuple(dict.fromkeys(map(str, names))))
        if self.max_episode_length < 1:
            raise InputError(
                f"max_episode_length must be at least 1, got {self.max_episode_length}"
            )
        actions, observations = self.action_size, self.observation_size
        if 2 * self.frame_size > observations:
            raise InputError(f"observations are too short for two frames of {self.frame_size}")
        for starts, size in ((self.positions, 3), (self.orientations, 4)):
            for start in (s for s in starts if not 0 <= s <= observations - size):
                raise InputError(f"an observation has no {size} values from index {start}")
        if (mask := self.action_mask) and mask.stop - mask.start != actions:
            raise InputError(
                f"{ACTION_MASK} has {mask.stop - mask.start} values, but there are {actions} "
                f"actions; --leave-out {ACTION_MASK} plays without it"
            )

    @property
    def member(self) -> "EnvSpec | None":
        """The spec of each member, if this is that of a team that shares a policy."""
        return self._member

    @property
    def environment(self) -> "EnvSpec":
        """The spec as the environment has it, without a run's features and action repeat."""
        return self

    @functools.cached_property
    def features(self) -> Features:
        """What turns the environment's observations into those that this spec describes."""
        return Features(self.observation_size)

    @property
    def action_repeat(self) -> int:
        return 1

    @functools.cached_property
    def observation_layout(self) -> ObservationLayout:
        return ObservationLayout(self.observation_space, self.leave_out, first=self._version == 1)

    @functools.cached_property
    def action_layout(self) -> ActionLayout:
        return ActionLayout(self.action_space, first=self._version == 1)

    def __getstate__(self) -> dict[str, Any]:
        """Without the layouts, so that a stored benchmark names none of their classes."""
        derived = ("observation_layout", "action_layout", "features")
        return {name: x for name, x in vars(self).items() if name not in derived}

    @functools.cached_property
    def observation_size(self) -> int:
        return self.observation_layout.size

    @functools.cached_property
    def action_size(self) -> int:
        """The number of continuous dimensions, and of options in all the choices."""
        return self.action_layout.size

    @property
    def discrete(self) -> bool:
        """Whether an agent's action is one index, and not a vector."""
        return isinstance(self.action_space, spaces.Discrete)

    @property
    def pictures(self) -> list[Picture]:
        return list(self.observation_layout.pictures.values())

    @property
    def image(self) -> Image | None:
        """If an observation is one image of bytes, and nothing else."""
        return self.pictures[0].image if self.observation_dtype is np.uint8 else None

    @property
    def observation_dtype(self) -> type[np.number]:
        return self.observation_layout.dtype

    @functools.cached_property
    def action_mask(self) -> slice | None:
        """Where a flat observation says which options of the actions' choices are allowed."""
        return None if self.action_layout.numbers else self.columns(ACTION_MASK)

    @functools.cached_property
    def info_names(self) -> tuple[str, ...]:
        """Of the `info_keys`, in a batch's `env_infos`."""
        return tuple(f"info/{key}" if key in _OWN_INFOS else key for key in self.info_keys)

    @property
    def goal_conditioned(self) -> bool:
        return bool(self.columns("achieved_goal") and self.columns("desired_goal"))

    def columns(self, key: str) -> slice | None:
        """Where an entry of a Dict observation lies once it is flat."""
        return self.observation_layout.columns(key)

    def flatten(self, observation: Any) -> np.ndarray:
        """An observation as a vector of float32, or of uint8 pixels. Discrete parts are one-hot."""
        return self.observation_layout.flatten(observation)

    def playable(self, actions: np.ndarray) -> np.ndarray:
        """A batch of an agent's actions, in the space's shape, bounds and type."""
        return self.action_layout.decode(actions)

    def record(self) -> dict[str, Any]:
        """For a run's config.json."""
        return {
            "version": self._version,
            "observations": observations_record(self.observation_layout),
            "actions": actions_record(self.action_layout),
        }

    def read_as(self, version: int) -> "EnvSpec":
        """Itself, unless that version read these spaces otherwise."""
        if version not in range(1, SPACES_VERSION + 1):
            raise InputError(f"this metarl can't read spaces as version {version} did; upgrade it")
        missed = version == 1 and self._horizon_source == "found"
        horizon = USUAL_HORIZON if missed else self.max_episode_length
        other = replace(self, max_episode_length=horizon, _version=version)
        return self if horizon == self.max_episode_length and self.reads_like(other) else other

    def reads_like(self, other: "EnvSpec") -> bool:
        """Whether it finds the same images, and gives a policy's outputs the same meaning."""

        def ranges(actions: ActionLayout) -> np.ndarray:
            return np.stack([actions.low, actions.high, actions.units.centre, actions.units.scale])

        own, theirs = ranges(self.action_layout), ranges(other.action_layout)
        return self.pictures == other.pictures and np.allclose(own, theirs, rtol=1e-6, atol=0)
