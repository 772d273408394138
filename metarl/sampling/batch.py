"""Collected experience."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_TIMELESS = (
    "families",
    "task_ids",
    "first_steps",
    "last_observations",
    "final_observations",
    "first_observations",
    "explored_steps",
)
_DERIVED: Any = None  # stands for a default that follows from the other fields


@dataclass(frozen=True, kw_only=True)
class EpisodeBatch:
    """Experience as [slot, time, ...] arrays: each slot's episodes end to end, then padding.

    Time counts actions, each of which an agent may hold for several simulated steps.
    """

    families: np.ndarray  # [slot]
    task_ids: np.ndarray  # [slot]
    first_steps: np.ndarray  # [slot]: how far into an episode each one began
    last_observations: np.ndarray  # [slot, ...]: where an episode left in the middle stands
    observations: np.ndarray
    actions: np.ndarray  # as the agent chose them, before any clipping
    rewards: np.ndarray  # to learn from, so with any bonus; 0 in the padding
    valid: np.ndarray  # False in the padding
    terminated: np.ndarray
    truncated: np.ndarray
    final_observations: np.ndarray  # [episode, ...], in the order of `done.nonzero()`
    agent_infos: dict[str, np.ndarray]
    # "success" (NaN if undefined); "goal", for critics only; "steps", if actions are held;
    # and the spec's `info_keys` (NaN where a step has none)
    env_infos: dict[str, np.ndarray]
    raw_rewards: np.ndarray = _DERIVED  # the environment's own, without any aid's bonus
    first_observations: np.ndarray = _DERIVED  # [slot, ...]: where its first episode began
    explored_steps: np.ndarray = _DERIVED  # [slot]: simulated by an aid, before its episodes began

    def __post_init__(self) -> None:
        defaults = {
            "raw_rewards": lambda: self.rewards,
            "first_observations": lambda: self.observations[:, 0],
            "explored_steps": lambda: np.zeros_like(self.first_steps),
        }
        for name, default in defaults.items():
            if getattr(self, name) is _DERIVED:
                object.__setattr__(self, name, default())

    @property
    def done(self) -> np.ndarray:
        return self.terminated | self.truncated

    @property
    def episode_starts(self) -> np.ndarray:
        starts = np.ones_like(self.valid)
        starts[:, 0], starts[:, 1:] = self.first_steps == 0, self.done[:, :-1]
        return starts & self.valid

    @property
    def episode_steps(self) -> np.ndarray:
        """The number of actions in its episode before each one."""
        time = np.arange(self.valid.shape[1])
        began = np.where(self.episode_starts, time, -self.first_steps[:, None])
        return time - np.maximum.accumulate(began, axis=1)

    @property
    def next_observations(self) -> np.ndarray:
        """What each step led to: at an episode's end, its final observation and not the reset's."""
        following = np.concatenate([self.observations[:, 1:], self.last_observations[:, None]], 1)
        following[self.done] = self.final_observations
        return following

    @property
    def n_steps(self) -> int:
        """Simulated steps in the batch, counting each repeat of an action."""
        return int(self.simulated_steps.sum() + self.explored_steps.sum())

    @property
    def simulated_steps(self) -> np.ndarray:
        """The [slot, time] steps for which each action was held."""
        return self.env_infos.get("steps", self.valid)

    @classmethod
    def concatenate(cls, batches: Sequence["EpisodeBatch"]) -> "EpisodeBatch":
        """Join along slots, padding all to the longest."""
        if len(batches) == 1:
            return batches[0]
        length = max(batch.valid.shape[1] for batch in batches)

        def join(name: str, parts: list[Any]) -> Any:
            if isinstance(parts[0], dict):
                return {key: join(name, [part[key] for part in parts]) for key in parts[0]}
            if name not in _TIMELESS:
                parts = [_padded(part, length) for part in parts]
            return np.concatenate(parts)

        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: join(name, [getattr(b, name) for b in batches]) for name in names})


def _padded(array: np.ndarray, length: int) -> np.ndarray:
    missing = length - array.shape[1]
    return np.pad(array, [(0, 0), (0, missing)] + [(0, 0)] * (array.ndim - 2)) if missing else array
