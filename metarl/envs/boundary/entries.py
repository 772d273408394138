"""A space as a list of entries, each an array of numbers or of choices."""

import contextlib
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from metarl.errors import InputError

# akro builds on the retired gym, which prints a notice when imported.
with contextlib.redirect_stderr(io.StringIO()):
    import akro

Path = tuple[Any, ...]  # keys of Dicts and indices of Tuples, from the outside in

READABLE = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
KINDS = "Gymnasium's Box, Discrete, MultiDiscrete and MultiBinary, and Dicts and Tuples of them"
_INTEGERS = (int, np.integer)
_MOST_CHOICES = 1_000_000
_AS_GOOD_AS_INFINITE = 1e30  # many environments write float32's largest number for "no bound"
# Others write a smaller one, as MuJoCo does 1e10. A range such as 1e9 to 2e9 is meant as it is.
_NO_LIMIT, _NO_LIMIT_RATIO = 1e8, 1e5


def leaves(space: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """The path and space of each leaf. A Dict's are sorted by key, however it was declared."""
    if isinstance(space, spaces.Dict):
        keys = list(space.keys())
        with contextlib.suppress(TypeError):  # keys of several types
            keys = sorted(keys)
        for key in keys:
            yield from leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from leaves(part, (*path, index))
    else:
        yield path, space


def nested(space: Any, values: Mapping[Path, Any], path: Path = ()) -> Any:
    """Assemble a value of `space` from the values of its leaves."""
    if isinstance(space, spaces.Dict):
        return {key: nested(part, values, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(part, values, (*path, index)) for index, part in enumerate(space))
    return values[path]


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


class Entry:
    """A leaf whose numbers are passed on as they are. `whose` is "observation" or "action"."""

    def __init__(self, whose: str, path: Path, space: Any) -> None:
        self.path = path
        self.space = space
        self.name = dotted(path)
        self.label = f"the {whose}'s entry {self.name}" if path else f"the {whose}"
        self.count = self.size = math.prod(space.shape)  # of values, and of an agent's columns
        self.whole = space.dtype.kind != "f"

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat bounds, infinite where the space declares none, or only its type's own."""
        space = self.space
        if isinstance(space, spaces.MultiBinary):
            return np.zeros(self.count), np.ones(self.count)
        low, high = (bound.ravel().astype(float) for bound in (space.low, space.high))
        wide = space.dtype.kind in "iu" and space.dtype.itemsize >= 4
        limit = float(np.iinfo(space.dtype).max - 2) if wide else _AS_GOOD_AS_INFINITE
        low[~np.ravel(space.bounded_below) | (low <= -limit)] = -np.inf
        high[~np.ravel(space.bounded_above) | (high >= limit)] = np.inf
        return low, high

    def meant_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The `bounds`, infinite too where one is so far from the other as to mean "no limit"."""
        low, high = self.bounds()
        return (
            np.where(-low >= np.maximum(_NO_LIMIT, -high * _NO_LIMIT_RATIO), -np.inf, low),
            np.where(high >= np.maximum(_NO_LIMIT, low * _NO_LIMIT_RATIO), np.inf, high),
        )

    def pick(self, value: Any) -> Any:
        """This entry's part of a whole observation or action."""
        try:
            for key in self.path:
                value = value[key]
        except (LookupError, TypeError):
            raise InputError(f"{self.label} is missing, though its space declares it") from None
        return value

    def encode(self, values: Sequence[Any] | np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        """Convert a batch of the environment's values to a [row, size] array."""
        return self._rows(values, dtype)

    def flatten(self, value: Any, dtype: Any) -> np.ndarray:
        """Convert one of the environment's values to a flat array."""
        if type(value) is np.ndarray and value.size == self.size and value.dtype.kind in "biuf":
            return value.astype(dtype).ravel()  # the usual case, and quick
        return self.encode([value], dtype)[0]

    def decode(self, rows: np.ndarray) -> np.ndarray:
        """Convert flat rows to a [row, *shape] array of the space's type."""
        rows = rows.round() if self.whole else rows
        return rows.astype(self.space.dtype).reshape(len(rows), *self.space.shape)

    def _rows(self, values: Sequence[Any] | np.ndarray, dtype: Any) -> np.ndarray:
        try:
            array = np.asarray(values, dtype)
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{self.label} is {values[0]!r:.80}, but its space is {self.space}"
            ) from None
        if array.size != len(array) * self.count:
            raise InputError(
                f"{self.label} has {array[0].size} values, but its space is {self.space}"
            )
        return array.reshape(len(array), self.count)


class Choices(Entry):
    """A leaf of discrete values, each one of `options` from `first` on, encoded as one-hots."""

    def __init__(self, whose: str, path: Path, space: Any) -> None:
        super().__init__(whose, path, space)
        binary = isinstance(space, spaces.MultiBinary)
        options = np.full(self.count, 2) if binary else getattr(space, "nvec", None)
        self.options = np.ravel(space.n if options is None else options).astype(np.int64)
        self.first = np.ravel(0 * self.options if binary else space.start).astype(np.int64)
        self.size = int(self.options.sum())
        widest = int(self.options.max(initial=1))
        if widest * self.count > _MOST_CHOICES:
            raise InputError(
                f"{self.label} is {space}, and the limit for one-hots is {_MOST_CHOICES:,} "
                "choices; declare it as a Box of integers"
            )
        self._one_hots = akro.Discrete(widest)
        self._groups = Groups(self.options)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.first.astype(float), (self.first + self.options - 1).astype(float)

    def indices(self, values: Sequence[Any] | np.ndarray) -> np.ndarray:
        """The [row, count] indices of a batch's choices, counted from 0."""
        indices = self._rows(values, float) - self.first
        legal = (indices >= 0) & (indices < self.options) & (indices == indices.round())
        if not legal.all():
            wrong = values[int(legal.all(axis=1).argmin())]
            raise InputError(f"{self.label} is {wrong}, which is outside {self.space}")
        return indices.astype(np.int64)

    def encode(self, values: Sequence[Any] | np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        padded = self._one_hots.flatten_n(self.indices(values).ravel())
        return padded.reshape(len(values), -1)[:, self._groups.real].astype(dtype)

    def flatten(self, value: Any, dtype: Any) -> np.ndarray:
        if self.count == 1 and isinstance(value, _INTEGERS):
            index = int(value) - int(self.first[0])
            if 0 <= index < self.size:
                return self._one_hots.flatten(index).astype(dtype)
        return self.encode([value], dtype)[0]

    def decode(self, rows: np.ndarray) -> np.ndarray:
        values = self._groups.best(rows) + self.first
        return values.astype(self.space.dtype).reshape(len(rows), *self.space.shape)


class Groups:
    """Several one-hots end to end, and the [group, option] table in which they are compared."""

    def __init__(self, options: np.ndarray) -> None:
        self.starts = options.cumsum() - options
        places = np.arange(options.max(initial=1))
        self.padding = places >= options[:, None]
        # A short group repeats its first column, which never wins a tie.
        self.columns = self.starts[:, None] + places * ~self.padding
        self.real = (~self.padding).ravel().nonzero()[0]

    def best(self, scores: np.ndarray) -> np.ndarray:
        """Each group's option with the highest score, from [..., column] scores."""
        return scores[..., self.columns].argmax(-1)

    def one_hots(self, options: np.ndarray) -> np.ndarray:
        """Convert [..., group] options to [..., column] one-hots."""
        rows = np.zeros((*options.shape[:-1], len(self.real)), np.float32)
        np.put_along_axis(rows, options + self.starts, 1, axis=-1)
        return rows
