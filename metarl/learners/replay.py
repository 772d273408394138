"""Preallocated replay, with a ring for each task or family."""

import copy
import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.sampling.batch import EpisodeBatch
from metarl.system import distributed


class Transitions(NamedTuple):
    """Steps of play, with nothing scaled or normalised."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray  # not set by a time limit

    @classmethod
    def of(cls, batch: EpisodeBatch) -> "Transitions":
        return cls(*(getattr(batch, name) for name in cls._fields))

    def plain(self, spec: EnvSpec) -> "Transitions":
        """These steps with the environment's own observations, and none of the spec's features."""
        plain = spec.features.plain
        return self._replace(
            observations=plain(self.observations), next_observations=plain(self.next_observations)
        )

    def with_features(self, spec: EnvSpec) -> "Transitions":
        """Plain steps with the spec's features, as far as those need no history."""
        seen = spec.features.at_start
        return self._replace(
            observations=seen(self.observations), next_observations=seen(self.next_observations)
        )

    def at(self, index: Any) -> "Transitions":
        return Transitions(*(field[index] for field in self))

    @classmethod
    def joined(cls, parts: Iterable["Transitions"]) -> "Transitions":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Share(NamedTuple):
    """The rows of a batch that this rank holds, out of `total`."""

    places: np.ndarray
    total: int


class Replay:
    """Rings of transitions, each of which keeps its newest `capacity`."""

    def __init__(self, spec: EnvSpec, rings: int, capacity: int) -> None:
        self.spec = spec
        observation = spec.observation_dtype, (spec.observation_size,)
        action = np.int32 if spec.discrete else (np.float32, (spec.action_size,))
        formats = [observation, action, np.float32, observation, np.float32]
        self._record = np.dtype(list(zip(Transitions._fields, formats, strict=True)), align=True)
        self._shape = rings, capacity, self._record.itemsize
        self._added = np.zeros(rings, int)
        self._whole_capacity = capacity

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """A row of bytes for each transition, for a quick gather.

        It is allocated at its first use.
        """
        return np.empty(self._shape, np.uint8)

    @property
    def n_bytes(self) -> int:
        return math.prod(self._shape)

    @property
    def added(self) -> np.ndarray:
        return self._added.copy()

    @property
    def filled_rings(self) -> np.ndarray:
        return self._added.nonzero()[0]

    @property
    def sizes(self) -> np.ndarray:
        return np.minimum(self._added, self._shape[1])

    def add(self, rings: np.ndarray, batch: EpisodeBatch) -> None:
        """Add each slot's steps to the ring that `rings` gives for it."""
        self.add_steps(rings, Transitions.of(batch), batch.valid)

    def add_steps(self, rings: np.ndarray, steps: Transitions, valid: np.ndarray) -> None:
        """Add the `valid` ones of [slot, time, ...] steps."""
        for ring, rows, kept in zip(rings, self.packed(steps), valid, strict=True):
            self._store(ring, rows[kept])

    def extend(self, ring: int, steps: Transitions) -> None:
        """Add [step, ...] steps to one ring."""
        self._store(ring, self.packed(steps))

    def sample(self, rings: np.ndarray, count: int, rng: np.random.Generator) -> Transitions:
        """Draw [ring, count, ...] transitions, with replacement."""
        return self.at(rings, rng.integers(self.sizes[rings, None], size=(len(rings), count)))

    def sample_since(
        self, rings: np.ndarray, count: int, since: np.ndarray, rng: np.random.Generator
    ) -> Transitions:
        """Likewise, from those that came after every ring's count of `added` was `since`."""
        added = self._added[rings, None]
        newer = (added - since[rings, None]).clip(1, self.sizes[rings, None])
        ages = rng.integers(newer, size=(len(rings), count))
        return self.at(rings, (added - 1 - ages) % self._shape[1])

    def as_stored(self, steps: Transitions) -> Transitions:
        """Steps in the types in which a draw gives them."""
        return self._unpacked(self.packed(steps))

    def at(self, rings: np.ndarray, places: np.ndarray) -> Transitions:
        return self._unpacked(self._rows[rings[:, None], places])

    def news(self, added_before: np.ndarray | None) -> dict[str, np.ndarray]:
        """The transitions still stored that were added after an earlier call's "added" counts."""
        fresh = self._added - (0 if added_before is None else added_before)
        counts = np.minimum(fresh, self._shape[1])
        return {
            "added": self._added.copy(),
            "counts": counts,
            "rows": self._rows[self._newest(counts)],
        }

    def take_in(self, news: dict[str, np.ndarray]) -> None:
        self._added = news["added"].copy()
        self._rows[self._newest(news["counts"])] = news["rows"].view(np.uint8)

    def append(self, news: dict[str, np.ndarray]) -> None:
        """Add the transitions of `news` after those held, whatever places they had."""
        for ring, rows in enumerate(np.split(news["rows"], news["counts"].cumsum()[:-1])):
            self._store(ring, rows.view(np.uint8))

    def clear(self) -> None:
        self._added = np.zeros_like(self._added)

    def shared_by(self, count: int) -> "Replay":
        """An empty replay with the capacity of one of `count` ranks that share this one's."""
        other = copy.copy(self)
        vars(other).pop("_rows", None)
        other._shape = self._shape[0], math.ceil(self._whole_capacity / count), self._shape[2]
        other._added = np.zeros_like(self._added)
        return other

    def deal_from(self, others: Sequence["Replay"]) -> None:
        """Fill this replay with this rank's share of every ring of the other replays."""
        for other in others:
            news = other.news(None)
            for ring, rows in enumerate(np.split(news["rows"], news["counts"].cumsum()[:-1])):
                self._store(ring, rows[distributed.own(range(len(rows)))])

    def still_holds(self, added_then: np.ndarray) -> bool:
        """Whether any ring has any of its first `added_then` transitions left."""
        return bool((added_then > np.maximum(self._added - self._shape[1], 0)).any())

    def _store(self, ring: int, rows: np.ndarray) -> np.ndarray:
        """Write packed rows into a ring, and return their places."""
        rows = rows[-self._shape[1] :]
        places = (self._added[ring] + np.arange(len(rows))) % self._shape[1]
        self._rows[ring, places] = rows
        self._added[ring] += len(rows)
        return places

    def packed(self, steps: Transitions) -> np.ndarray:
        """The steps as a row of bytes each."""
        rows = np.zeros((*steps.terminated.shape, self._record.itemsize), np.uint8)
        for field, values in zip(self._unpacked(rows), steps, strict=True):
            field[...] = values
        return rows

    def _unpacked(self, rows: np.ndarray) -> Transitions:
        """Packed rows as transitions, which are views of them."""
        records = rows.view(self._record)[..., 0]
        return Transitions(*(records[name] for name in Transitions._fields))

    def _newest(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = (self._added - counts.cumsum()).repeat(counts) + np.arange(counts.sum())
        return np.arange(len(counts)).repeat(counts), places % self._shape[1]


_LEAST_ERROR = 1e-6  # so that every transition can still be drawn


class PrioritisedReplay(Replay):
    """Replay in proportion to the last error (Schaul et al. 2016, appendix B.2.1).

    Each ring has a sum tree: node 1 is its root, and node n has children 2n and 2n + 1."""

    def __init__(self, spec: EnvSpec, rings: int, capacity: int, exponent: float) -> None:
        super().__init__(spec, rings, capacity)
        self._depth = (capacity - 1).bit_length()
        self._exponent = exponent
        self._leaves = 2**self._depth
        self._tree = np.zeros((rings, 2 * self._leaves))
        self._highest = 1.0

    def draw(
        self, rings: np.ndarray, count: int, correction: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw [ring, count] places, and their importance weights to the power `correction`."""
        own = rings[:, None]
        nodes = np.ones((len(rings), count), int)
        masses = (np.arange(count) + rng.random(nodes.shape)) / count * self._tree[own, 1]
        for _ in range(self._depth):
            left = self._tree[own, 2 * nodes]
            # Rounding must never lead to an empty place.
            right = (masses >= left) & (self._tree[own, 2 * nodes + 1] > 0)
            nodes = 2 * nodes + right
            masses = masses - left * right
        priorities = self._tree[own, nodes]
        weights = (priorities.min(axis=1, keepdims=True) / priorities) ** correction
        return nodes - self._leaves, weights.astype(np.float32)

    def reprioritise(self, rings: np.ndarray, places: np.ndarray, errors: np.ndarray) -> None:
        priorities = (errors.astype(float) + _LEAST_ERROR) ** self._exponent
        self._highest = max(self._highest, float(priorities.max()))
        self._set(rings[:, None], places, priorities)

    def state_dict(self) -> dict[str, Any]:
        """The priorities. Snapshots store the transitions apart, as for any replay."""
        priorities = self._tree[:, self._leaves : self._leaves + self.sizes.max()]
        return {"priorities": priorities.copy(), "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        priorities = state["priorities"]
        self._highest = state["highest"]
        if (np.count_nonzero(priorities, axis=1) != self.sizes).any():
            # Some transitions were lost and the rest have moved, so all count as new.
            priorities = self._highest * (np.arange(self.sizes.max()) < self.sizes[:, None])
        rings, places = map(np.arange, priorities.shape)
        self._tree[:] = 0
        self._set(rings[:, None], places, priorities)

    def _store(self, ring: int, rows: np.ndarray) -> np.ndarray:
        places = super()._store(ring, rows)
        self._set(ring, places, self._highest)
        return places

    def _set(self, rings: Any, places: np.ndarray, priorities: np.ndarray | float) -> None:
        tree = self._tree
        nodes = places + self._leaves
        tree[rings, nodes] = priorities
        for _ in range(self._depth):
            nodes = nodes // 2
            tree[rings, nodes] = tree[rings, 2 * nodes] + tree[rings, 2 * nodes + 1]


def replay_by_family(spec: EnvSpec, families: int, size: int) -> Replay:
    """This rank's part of a replay of `size` transitions in all, with a ring for each family."""
    return Replay(spec, families, math.ceil(size / families)).shared_by(distributed.count)


class EvenDraws:
    """Draws batches from the replays of every rank, as runs of rows of one family each.

    Each family has one run, unless there are `weights` for all of them.
    """

    def __init__(self, replay: Replay, batch_size: int, weights: np.ndarray | None = None) -> None:
        self._replay = replay
        self._weights = weights
        self._sizes = np.array(distributed.all_gather(replay.sizes))  # [rank, family]
        self.families = self._sizes.sum(axis=0).nonzero()[0]
        self.per_family = math.ceil(batch_size / len(self.families))

    def rings(self, rng: np.random.Generator) -> np.ndarray:
        """The family of each run in a batch. Each has its share of the runs, to within one."""
        families = self.families
        if self._weights is None or not self._weights[families].any():
            return families
        edges = self._weights[families].cumsum()
        points = (np.arange(len(families)) + rng.random()) / len(families) * edges[-1]
        return families[edges[:-1].searchsorted(points, "right")]

    def draw(self, rng: np.random.Generator) -> tuple[Transitions, np.ndarray, Share | None]:
        """This rank's [ring, row, ...] transitions, each ring's family, and their share of all."""
        replay = self._replay
        families = self.rings(rng)
        rank = distributed.index
        if distributed.count == 1:
            return replay.sample(families, self.per_family, rng), families, None
        sizes = self._sizes[:, families, None]
        places = rng.integers(sizes.sum(axis=0), size=(len(families), self.per_family))
        places -= sizes[:rank].sum(axis=0)
        own = (places >= 0) & (places < sizes[rank])
        rings, rows = families[own.nonzero()[0]], places[own]
        if not own.any():  # one row, which gets no weight
            rings, rows = replay.filled_rings[:1], np.zeros(1, int)
        return replay.at(rings, rows[:, None]), rings, Share(np.flatnonzero(own), own.size)
