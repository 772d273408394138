"""Engineered features: what stands between an environment's observations and an agent."""

from collections.abc import Sequence

import numpy as np

from metarl.errors import InputError

History = dict[str, np.ndarray]  # what features remember of the episode so far, each [slot, ...]


class Feature:
    """One step from the environment's observations to the agent's. Arrays are [slot, ...]."""

    def features(self, observations: np.ndarray, history: History) -> np.ndarray:
        """Return the observations with columns changed, or with new ones at the end."""
        return observations

    def begin_history(self, observations: np.ndarray) -> History:
        """Return what to remember of episodes that start with these observations."""
        return {}

    def extend_history(
        self, history: History, observations: np.ndarray, rewards: np.ndarray, steps: np.ndarray
    ) -> History:
        """Return the history after an action that led to `observations` in so many `steps`."""
        return history

    def restore(self, observations: np.ndarray) -> np.ndarray:
        """Undo what `features` changed in the environment's own columns, where that can be done."""
        return observations

    @property
    def reads_rewards(self) -> bool:
        return type(self).extend_history is not Feature.extend_history


class Features:
    """A run's features, applied in turn.

    An observation has the environment's `own` columns, then the `engineered` ones, and last those
    that come `from_rewards`.
    """

    def __init__(self, own_size: int, parts: Sequence[Feature] = ()) -> None:
        self._parts = tuple(parts)
        self.told_rewards = True
        probe = np.zeros((2, own_size), np.float32)
        engineered: list[int] = []
        from_rewards: list[int] = []
        for part in parts:
            before, history = probe.shape[1], part.begin_history(probe[:, :own_size])
            with np.errstate(all="ignore"):
                probe = np.asarray(part.features(probe, history), np.float32)
            if probe.ndim != 2 or len(probe) != 2 or probe.shape[1] < before:
                raise InputError(
                    f"{type(part).__name__}.features must return the [slot, column] observations, "
                    f"with any new columns last; it gave {list(probe.shape)} for [2, {before}]"
                )
            added = from_rewards if part.reads_rewards else engineered
            added.extend(range(before, probe.shape[1]))
        order = [*range(own_size), *engineered, *from_rewards]
        self._order = None if order == sorted(order) else order
        self.size, self.own = len(order), slice(own_size)
        self.engineered = slice(own_size, own_size + len(engineered))
        self.from_rewards = slice(self.engineered.stop, self.size)
        self.reads_rewards = any(part.reads_rewards for part in parts)

    def __bool__(self) -> bool:
        return bool(self._parts)

    def of(self, observations: np.ndarray, history: History) -> np.ndarray:
        """The agent's [slot, column] observations, from the environment's."""
        if not self._parts:
            return observations
        seen = observations.astype(np.float32)  # a copy, so a part may write into it
        for index, part in enumerate(self._parts):
            seen = part.features(seen, _own(history, index))
        seen = np.asarray(seen, np.float32)
        return seen if self._order is None else seen[:, self._order]

    def begin(self, observations: np.ndarray) -> History:
        """The history of episodes that start with the environment's `observations`."""
        return {
            f"{index}/{name}": array
            for index, part in enumerate(self._parts)
            for name, array in part.begin_history(observations).items()
        }

    def extend(
        self, history: History, observations: np.ndarray, rewards: np.ndarray, steps: np.ndarray
    ) -> History:
        """The history after an action, from the environment's observations and rewards."""
        if not self.reads_rewards:
            return history
        step = observations, rewards * self.told_rewards, steps
        return {
            f"{index}/{name}": array
            for index, part in enumerate(self._parts)
            for name, array in part.extend_history(_own(history, index), *step).items()
        }

    def at_start(self, observations: np.ndarray) -> np.ndarray:
        """The agent's [..., column] observations, as if each one began an episode."""
        if not self._parts:
            return observations
        rows = observations.reshape(-1, observations.shape[-1])
        return self.of(rows, self.begin(rows)).reshape(*observations.shape[:-1], self.size)

    def plain(self, seen: np.ndarray) -> np.ndarray:
        """The environment's [..., column] observations again. What was hidden stays hidden."""
        if not self._parts:
            return seen
        observations = seen[..., self.own].copy()
        for part in reversed(self._parts):
            observations = part.restore(observations)
        return observations


def _own(history: History, index: int) -> History:
    prefix = f"{index}/"
    return {name[len(prefix) :]: x for name, x in history.items() if name.startswith(prefix)}
