"""What an agent needs to know of an environment."""

import functools
import inspect
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.actions import ActionLayout
from metarl.envs.boundary.observations import Image, ObservationLayout, Picture
from metarl.envs.boundary.record import (
    Record,
    actions_record,
    difference,
    members_record,
    observations_record,
    reading_record,
    recorded_actions,
    recorded_observations,
)
from metarl.envs.features import Features
from metarl.errors import InputError

ACTION_MASK = "action_mask"
_OWN_INFOS = ("success", "goal", "steps")  # in a batch's `env_infos`
DEFAULT_HORIZON = 1000


class _Derived(NamedTuple):
    """What metarl adds to a spec after it was declared."""

    member: "EnvSpec | None" = None
    default_horizon: bool = False
    # A run's record, if that reads these spaces otherwise than they suggest.
    record: Record | None = None
    # Whether the horizon was left to the environment, and not given.
    found_horizon: bool = False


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
    # An argument only so that `dataclasses.replace` keeps it. The signature leaves it out.
    _derived: _Derived = field(default=_Derived(), repr=False)

    def __post_init__(self) -> None:
        for name in ("leave_out", "info_keys"):
            if isinstance(names := getattr(self, name), str):
                raise InputError(f"{name} must be a list of names, got {names!r}")
            object.__setattr__(self, name, tuple(dict.fromkeys(map(str, names))))
        if self.max_episode_length < 1:
            raise InputError(
                f"max_episode_length must be at least 1, got {self.max_episode_length}"
            )
        if self._derived.record:
            declared = replace(self, _derived=self._derived._replace(record=None))
            if difference(self._derived.record, declared.record()):  # the spaces were replaced
                object.__setattr__(self, "_derived", declared._derived)
        actions = self.action_size
        observations = self.observation_size
        if 2 * self.frame_size > observations:
            raise InputError(f"observations are too short for two frames of {self.frame_size}")
        for starts, size in ((self.positions, 3), (self.orientations, 4)):
            for start in starts:
                if not 0 <= start <= observations - size:
                    raise InputError(f"an observation has no {size} values from index {start}")
        if (mask := self.action_mask) and mask.stop - mask.start != actions:
            raise InputError(
                f"{ACTION_MASK} has {mask.stop - mask.start} values, but there are {actions} "
                f"actions; --leave-out {ACTION_MASK} plays without it"
            )

    @property
    def member(self) -> "EnvSpec | None":
        """The spec of each member, if this is that of a team that shares a policy."""
        return self._derived.member

    def with_member(self, member: "EnvSpec") -> "EnvSpec":
        return replace(self, _derived=self._derived._replace(member=member))

    @property
    def has_default_horizon(self) -> bool:
        """Whether the horizon is metarl's guess, for an environment that declares none."""
        return self._derived.default_horizon and self.max_episode_length == DEFAULT_HORIZON

    def with_default_horizon(self) -> "EnvSpec":
        derived = self._derived._replace(default_horizon=True)
        return replace(self, max_episode_length=DEFAULT_HORIZON, _derived=derived)

    def with_found_horizon(self) -> "EnvSpec":
        return replace(self, _derived=self._derived._replace(found_horizon=True))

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
        if record := self._derived.record:
            return recorded_observations(record["reading"], self.observation_space, self.leave_out)
        return ObservationLayout(self.observation_space, self.leave_out)

    @functools.cached_property
    def action_layout(self) -> ActionLayout:
        if record := self._derived.record:
            return recorded_actions(record["reading"], self.action_space)
        return ActionLayout(self.action_space)

    def __getstate__(self) -> dict[str, Any]:
        """The attributes without the layouts, so that a pickle names none of their classes."""
        cached = ("observation_layout", "action_layout", "features")
        return {name: x for name, x in vars(self).items() if name not in cached}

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
        """The image's layout, if an observation is one image of bytes and nothing else."""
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
        """The names that the `info_keys` have in a batch's `env_infos`."""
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
        """The environment's spaces and how they are read, as JSON for a run's config.json."""
        spec = self.environment
        reading = reading_record(spec.observation_layout, spec.action_layout)
        return {
            "observations": observations_record(spec.observation_layout),
            "actions": actions_record(spec.action_layout),
            "reading": reading | {"horizon": int(spec.max_episode_length)},
        }

    def with_reading(self, record: Record) -> "EnvSpec":
        """This spec with the image layouts and action ranges of `record`, but its own horizon.

        It is returned as it is if it has them already, or if `record` is of other spaces.
        Otherwise the result is the environment's spec, without a run's features.
        """
        spec = self.environment
        own = spec.record()
        same = own["reading"] == {**record["reading"], "horizon": spec.max_episode_length}
        if same or difference(record, own):
            return self
        member = spec.member and spec.member.with_reading(
            members_record(record, spec.member.record())
        )
        changed = replace(spec, _derived=spec._derived._replace(record=record, member=member))
        return self if spec.reads_like(changed) else changed

    def reads_like(self, other: "EnvSpec") -> bool:
        """Whether both specs find the same images, and give a policy's outputs the same meaning."""

        def meaning(actions: ActionLayout) -> np.ndarray:
            units = actions.units
            return np.stack([actions.low, actions.high, units.centre, units.scale, actions.rounded])

        own, other = self.environment, other.environment
        ours, theirs = meaning(own.action_layout), meaning(other.action_layout)
        return own.pictures == other.pictures and np.allclose(ours, theirs, rtol=1e-6, atol=0)


_SIGNATURE = inspect.signature(EnvSpec)
EnvSpec.__signature__ = _SIGNATURE.replace(  # type: ignore[attr-defined]
    parameters=[each for name, each in _SIGNATURE.parameters.items() if name != "_derived"]
)
