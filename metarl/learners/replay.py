"""Preallocated replay, with a ring for each task or family."""

from typing import NamedTuple

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch

_MAX_BYTES = 16 * 10**9


class Transitions(NamedTuple):
    """As the environment gave them: nothing is scaled or normalised."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray  # not set by a time limit

    @classmethod
    def of(cls, batch: EpisodeBatch) -> "Transitions":
        return cls(*(getattr(batch, name) for name in cls._fields))


class Replay:
    def __init__(self, spec: EnvSpec, rings: int, capacity: int) -> None:
        """Each ring keeps its newest `capacity` transitions."""
        sizes = [spec.observation_size, spec.action_size, 1, spec.observation_size, 1]
        edges = np.cumsum([0, *sizes]).tolist()
        self._columns = [slice(*edges[0:2]), slice(*edges[1:3]), edges[2], slice(*edges[3:5]), -1]
        needed = 4 * rings * capacity * edges[-1]
        if needed > _MAX_BYTES:
            raise InputError(
                f"a replay of {rings * capacity:,} transitions would take {needed / 1e9:.0f} GB, "
                f"and the limit is {_MAX_BYTES / 1e9:.0f}; keep fewer"
            )
        # One row a transition, so that a sample is one gather. Pages cost nothing until written.
        self._rows = np.empty((rings, capacity, edges[-1]), np.float32)
        self._added = np.zeros(rings, int)

    @property
    def filled_rings(self) -> np.ndarray:
        return self._added.nonzero()[0]

    def add(self, rings: np.ndarray, batch: EpisodeBatch) -> None:
        """`rings` says where each slot's steps go."""
        rows = np.empty((*batch.valid.shape, self._rows.shape[2]), np.float32)
        for columns, values in zip(self._columns, Transitions.of(batch), strict=True):
            rows[..., columns] = values
        capacity = self._rows.shape[1]
        for ring, own, valid in zip(rings, rows, batch.valid, strict=True):
            own = own[valid][-capacity:]
            self._rows[ring, (self._added[ring] + np.arange(len(own))) % capacity] = own
            self._added[ring] += len(own)

    def sample(self, rings: np.ndarray, count: int, rng: np.random.Generator) -> Transitions:
        """[ring, count, ...], drawn with replacement."""
        sizes = np.minimum(self._added[rings], self._rows.shape[1])
        rows = self._rows[rings[:, None], rng.integers(sizes[:, None], size=(len(rings), count))]
        return Transitions(*(rows[..., columns] for columns in self._columns))
