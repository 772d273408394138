"""Converting between an agent's flat actions and those of the environment's space."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.entries import (
    KINDS,
    READABLE,
    Choices,
    Entry,
    Groups,
    dotted,
    leaves,
    nested,
)
from metarl.errors import InputError

# A Box from -r to r suits a Gaussian as it is, if r lies between these.
_USUAL_RADII = (0.0999, 3.0)
# Agents work in float32, which blurs actions that lie more than this many radii from 0.
_FARTHEST = 1000
_LARGEST_INTEGER = 2.0**62


class Units:
    """An affine map between an agent's actions and about -1 to 1, in NumPy or PyTorch."""

    def __init__(self, centre: np.ndarray, scale: np.ndarray) -> None:
        self.centre, self.scale = centre.astype(np.float32), scale.astype(np.float32)
        self.plain = not centre.any() and bool((scale == 1).all())

    def to_unit(self, actions: Any) -> Any:
        if self.plain:
            return actions
        return (actions - _like(actions, self.centre)) / _like(actions, self.scale)

    def from_unit(self, units: Any) -> Any:
        if self.plain:
            return units
        return _like(units, self.centre) + _like(units, self.scale) * units


class ActionLayout:
    """How an action space is laid out as an agent's flat actions.

    An action in a Discrete space is an index from 0. In any other it is a vector: the `numbers` of
    every Box, and then a one-hot for each choice. Numbers are in the environment's own units, less
    an `origin` that is 0 for all but narrow ranges far from 0.

    `units` centres and scales a policy's outputs. `ranges`, by the names of Boxes, replace those
    that their bounds suggest. Without `rounds`, a Box of integers gets truncated numbers.
    """

    def __init__(
        self, space: Any, *, ranges: Mapping[str, np.ndarray] | None = None, rounds: bool = True
    ) -> None:
        self.space = space
        self.rounds = rounds
        self.discrete = isinstance(space, spaces.Discrete)
        found = [_entry(path, leaf) for path, leaf in leaves(space)]
        boxes = [entry for entry in found if not isinstance(entry, Choices)]
        self.choices = [entry for entry in found if isinstance(entry, Choices)]
        self.entries = [*boxes, *self.choices]
        stops = itertools.accumulate(entry.size for entry in self.entries)
        self.columns = {e: slice(n - e.size, n) for e, n in zip(self.entries, stops, strict=True)}
        self.numbers = sum(entry.size for entry in boxes)
        self.size = sum(entry.size for entry in self.entries)
        if not self.size or not all(entry.size for entry in self.choices):
            raise InputError(f"there is nothing to choose among the actions in {space}")
        self.options = np.concatenate([np.zeros(0, int), *(e.options for e in self.choices)])
        self.groups = Groups(self.options)

        # For each entry, a row each of lows, highs, centres and scales.
        self.ranges = {
            entry: ranges[entry.name]
            if ranges and entry in boxes
            else range_of(entry, *entry.meant_bounds())
            for entry in self.entries
        }
        low, high, centre, scale = np.concatenate(list(self.ranges.values()), axis=1)
        self.origin = np.where(abs(centre) > _FARTHEST * scale, centre, 0.0)
        of_integers = [entry.whole and entry in boxes for entry in self.entries]
        whole = np.repeat(of_integers, [entry.size for entry in self.entries])
        self.origin[whole] = self.origin[whole].round()
        self.rounded = whole & rounds  # by column
        self.low, self.high = low - self.origin, high - self.origin
        self.units = Units(centre - self.origin, scale)
        self.number_units = Units((centre - self.origin)[: self.numbers], scale[: self.numbers])
        self.limits = {entry: _limits(entry) for entry in boxes}

    @property
    def bounded(self) -> bool:
        """Whether the actions are all numbers, each between finite bounds."""
        return not self.choices and bool(np.isfinite(self.high - self.low).all())

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """Convert a batch to legal actions: for a Dict or a Tuple, an array of dicts or tuples."""
        if self.discrete:
            return (actions + self.choices[0].first[0]).astype(self.space.dtype)
        rows = actions.reshape(len(actions), self.size) + self.origin
        values = {e.path: self._legal(e, rows[:, columns]) for e, columns in self.columns.items()}
        if () in values:
            return values[()]
        batch = np.empty(len(rows), object)
        for row in range(len(rows)):
            own = {e.path: _row(e, values[e.path], row) for e in self.entries}
            batch[row] = nested(self.space, own)
        return batch

    def one_of(self, decoded: np.ndarray, row: int) -> Any:
        entry = self.entries[0]
        return decoded[row] if entry.path else _row(entry, decoded, row)

    def encode(self, actions: Sequence[Any] | np.ndarray) -> np.ndarray:
        """The agent's actions for a batch of the environment's. Nothing is clipped."""
        if self.discrete:
            return self.choices[0].indices(actions)[:, 0]
        parts = [
            entry.encode([entry.pick(each) for each in actions] if entry.path else actions, float)
            for entry in self.entries
        ]
        return (np.concatenate(parts, axis=1) - self.origin).astype(np.float32)

    def vectors(self, actions: np.ndarray) -> np.ndarray:
        """Actions as a network's inputs: as played and in `units`, or an index as a one-hot."""
        if self.discrete:
            return self.groups.one_hots(actions.astype(np.int64)[..., None])
        return self.units.to_unit(self.as_played(actions))

    def as_played(self, actions: np.ndarray) -> np.ndarray:
        """Actions clipped to their bounds, and rounded where the environment gets integers."""
        if self.discrete:
            return actions.astype(np.int64)
        half = 0.5 * self.rounded
        actions = actions.clip(self.low + half, self.high - half)
        return np.where(half, actions.round(), actions).astype(np.float32)

    def _legal(self, entry: Entry, rows: np.ndarray) -> np.ndarray:
        if isinstance(entry, Choices):
            return entry.decode(rows)
        rows = rows.clip(*self.limits[entry])
        if not entry.whole:
            return entry.decode(rows)
        values = entry.decode(rows if self.rounds else np.trunc(rows))
        # Again, because a float may have rounded a large integer's bound outwards.
        return np.minimum(np.maximum(values, entry.space.low), entry.space.high)


def _row(entry: Entry, batch: np.ndarray, row: int) -> Any:
    """One row of a batch. A Box of shape () wants an array, where indexing gives a scalar."""
    return batch[row] if type(entry) is Choices else batch[row, ...]


def _entry(path: Any, space: Any) -> Entry:
    if not isinstance(space, READABLE):
        what = f"the actions' entry {dotted(path)} is" if path else "the actions are"
        raise InputError(
            f"{what} {space!r:.100}, but metarl acts in {KINDS}; convert it with --wrappers"
        )
    return (Entry if isinstance(space, spaces.Box) else Choices)("action", path, space)


def _limits(entry: Entry) -> tuple[np.ndarray, np.ndarray]:
    """A Box's flat bounds, narrowed to what its type can hold."""
    most = _LARGEST_INTEGER if entry.whole else float(np.finfo(entry.space.dtype).max)
    low, high = (b.ravel().astype(float) for b in (entry.space.low, entry.space.high))
    return low.clip(-most, most), high.clip(-most, most)


def range_of(entry: Entry, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """An entry's [4, column] range within these bounds: rows of lows, highs, centres and scales."""
    zeros, ones = np.zeros(entry.size), np.ones(entry.size)
    if isinstance(entry, Choices):
        return np.stack([zeros, ones, zeros, ones])
    if entry.whole:  # each integer gets an equal share, the two at the ends too
        low, high = low - 0.5, high + 0.5
    bounded = np.isfinite(high - low)
    radii = (high - low)[bounded] / 2
    # With one bound, a policy starts a little inside it.
    centre = np.minimum(np.maximum(zeros, low + 1), high - 1)
    scale = ones
    centre[bounded] = low[bounded] + radii
    usual = (radii == radii[:1]) & (_USUAL_RADII[0] <= radii) & (radii <= _USUAL_RADII[1])
    if entry.whole or centre[bounded].any() or not usual.all():
        scale[bounded] = np.where(radii > 0, radii, 1)
    return np.stack([low, high, centre, scale])


def _like(array: Any, values: np.ndarray) -> Any:
    if isinstance(array, np.ndarray) or not hasattr(array, "new_tensor"):  # a traced array has it
        return values
    return array.new_tensor(values.tolist())
