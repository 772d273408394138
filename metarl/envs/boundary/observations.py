"""Observations as flat vectors and back, and the images among them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from metarl.envs.boundary.entries import KINDS, READABLE, Choices, Entry, dotted, leaves, nested
from metarl.errors import InputError, nearest

_SMALLEST_SIDE = 7  # anything less is a table of numbers


class Image(NamedTuple):
    """An image's dimensions. Stacked frames and colours both count as channels."""

    channels: int
    height: int
    width: int
    colours_last: bool


class Picture(NamedTuple):
    """An image among an observation's columns."""

    columns: slice
    image: Image
    shape: tuple[int, ...]  # which ends with the sides, and then the colours if they come last
    brightest: float


def picture_in(space: Any, columns: slice) -> Picture | None:
    """The picture that a space holds, if any.

    That takes bytes on two axes or more, or numbers from 0 to 1 or to 255 on three axes or more.
    """
    if not isinstance(space, spaces.Box) or len(space.shape) < 2 or not space.high.size:
        return None
    brightest = float(space.high.max())
    shape = space.shape
    like_pixels = not space.low.any() and space.high.min() == brightest and brightest in (1, 255)
    if space.dtype != np.uint8 and not (like_pixels and len(shape) > 2):
        return None
    if len(shape) > 3 and shape[-2] < _SMALLEST_SIDE <= min(shape[-4:-2]):
        shape = *shape[:-2], shape[-2] * shape[-1]  # both frames and colours follow the sides
    return picture_of(columns, shape, _colours_come_last(shape), brightest or 1)


def _colours_come_last(shape: tuple[int, ...]) -> bool:
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if min(first, last) < _SMALLEST_SIDE:
        return last < _SMALLEST_SIDE
    if middle in (first, last):  # two equal neighbours are the sides
        return middle != last
    return last < first


def picture_of(
    columns: slice, shape: tuple[int, ...], colours_last: bool, brightest: float
) -> Picture | None:
    """The picture with this layout, unless its sides are too short for one."""
    height, width = shape[-3:-1] if colours_last else shape[-2:]
    if min(height, width) < _SMALLEST_SIDE:
        return None
    image = Image(math.prod(shape) // (height * width), height, width, colours_last)
    return Picture(columns, image, shape, brightest)


class ObservationLayout:
    """How an observation space is laid out as a flat vector, with its entries end to end.

    The vector is of float32, unless the observation is one image of bytes.
    """

    def __init__(
        self,
        space: Any,
        leave_out: Sequence[str] = (),
        *,
        pictures: Mapping[str, Picture] | None = None,
    ) -> None:
        """`pictures`, by the names of entries, replace those that the space suggests."""
        self._space = space
        self._is_tuple = isinstance(space, spaces.Tuple)
        self.entries = [_entry(path, leaf) for path, leaf in _kept(space, leave_out)]
        stops = list(itertools.accumulate(entry.size for entry in self.entries))
        if not stops or not stops[-1]:
            raise InputError(f"the agent would see nothing of the observations in {space}")
        self.size = stops[-1]
        self._columns = {
            entry: slice(stop - entry.size, stop)
            for entry, stop in zip(self.entries, stops, strict=True)
        }
        self.pictures: dict[Entry, Picture] = {}
        for entry, columns in self._columns.items():
            found = (
                picture_in(entry.space, columns) if pictures is None else pictures.get(entry.name)
            )
            if found:
                self.pictures[entry] = found._replace(columns=columns)
        self.dtype = np.uint8 if self.pictures and space.dtype == np.uint8 else np.float32

    @property
    def farthest_bound(self) -> float:
        """The largest absolute value of a finite bound, leaving out pixels and choices."""
        numbers = (e for e in self.entries if e not in self.pictures and type(e) is Entry)
        sizes = np.abs(
            np.concatenate([[0], *(b for entry in numbers for b in entry.meant_bounds())])
        )
        return float(sizes[np.isfinite(sizes)].max())

    def columns(self, key: Any) -> slice | None:
        """The columns of a Dict's entry, with everything nested in it."""
        own = [columns for entry, columns in self._columns.items() if entry.path[:1] == (key,)]
        return slice(own[0].start, own[-1].stop) if own else None

    def first_column(self, path: tuple[Any, ...]) -> int | None:
        """Where the entry at a path begins, if there is one."""
        return next((own.start for entry, own in self._columns.items() if entry.path == path), None)

    def flatten(self, observation: Any) -> np.ndarray:
        space = self._space
        parts = []
        if self._is_tuple and length_hint(observation) != len(space):
            raise InputError(f"the observation is {observation!r:.80}, but its space is {space}")
        for entry in self.entries:
            value = entry.pick(observation)
            if entry in self.pictures:
                _require_pixels(entry, np.asarray(value))
            parts.append(entry.flatten(value, self.dtype))
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def unflatten(self, rows: np.ndarray) -> Any:
        """Convert [row, size] vectors to the environment's nesting, with a batch in each leaf."""
        values = {e.path: e.decode(rows[:, columns]) for e, columns in self._columns.items()}
        return nested(self._space, values)


def _kept(space: Any, leave_out: Sequence[str]) -> list[tuple[Any, Any]]:
    found = list(leaves(space))
    names = {path: {dotted(path[: n + 1]) for n in range(len(path))} for path, _ in found}
    known = sorted(set().union(*names.values()))
    if unknown := [name for name in leave_out if name not in known]:
        name = unknown[0]
        hint = f"did you mean {nearest(name, known)!r}?" if known else f"they are one {space}"
        raise InputError(f"the observations have no entry {name!r} to leave out; {hint}")
    return [(path, leaf) for path, leaf in found if names[path].isdisjoint(leave_out)]


def _entry(path: Any, space: Any) -> Entry:
    if isinstance(space, READABLE):
        discrete = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        return (Choices if discrete else Entry)("observation", path, space)
    what = f"the observations' entry {dotted(path)} is" if path else "the observations are"
    instead = f"leave it out with --leave-out {dotted(path)}, or " if path else ""
    raise InputError(
        f"{what} {space!r:.100}, but metarl reads {KINDS}; {instead}convert it with --wrappers"
    )


def _require_pixels(entry: Entry, pixels: np.ndarray) -> None:
    """Refuse an image with other axes or another range, which would flatten without error."""
    sides, declared = ([n for n in each.shape if n > 1] for each in (pixels, entry.space))
    if len(sides) > 1 and sides != declared:
        raise InputError(f"{entry.label} has shape {pixels.shape}, but its space is {entry.space}")
    if entry.space.dtype == np.uint8 and pixels.dtype != np.uint8 and pixels.dtype.kind in "iuf":
        low, high = pixels.min(), pixels.max()
        if low < 0 or high >= 256 or (high <= 1 and (pixels % 1).any()):
            raise InputError(
                f"{entry.label} runs from {low:.3g} to {high:.3g} in {pixels.dtype}, but its "
                f"space, {entry.space}, is of bytes"
            )
