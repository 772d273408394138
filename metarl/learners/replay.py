"""Preallocated replay, with a ring for each task or family."""

import functools
import math
from typing import NamedTuple

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.sampling.batch import EpisodeBatch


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
        self._shape = rings, capacity, edges[-1]
        self._added = np.zeros(rings, int)

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """Allocated whole at its first use. One row a transition, so a sample is one gather."""
        return np.empty(self._shape, np.float32)

    @property
    def n_bytes(self) -> int:
        return 4 * math.prod(self._shape)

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

    def news(self, added_before: np.ndarray | None) -> dict[str, np.ndarray]:
        """The transitions that have come, and not gone again, since an earlier news's "added"."""
        fresh = self._added - (0 if added_before is None else added_before)
        counts = np.minimum(fresh, self._shape[1])
        return {
            "added": self._added.copy(),
            "counts": counts,
            "rows": self._rows[self._newest(counts)],
        }

    def take_in(self, news: dict[str, np.ndarray]) -> None:
        self._added = news["added"].copy()
        self._rows[self._newest(news["counts"])] = news["rows"]

    def still_holds(self, added_then: np.ndarray) -> bool:
        """Whether any ring has any of its first `added_then` transitions left."""
        return bool((added_then > np.maximum(self._added - self._shape[1], 0)).any())

    def _newest(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = (self._added - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
        return np.arange(len(counts)).repeat(counts), places % self._shape[1]
