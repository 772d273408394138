"""The ranges of a split's continuous parameters."""

import math
import numbers
from collections.abc import Iterator, Mapping

import numpy as np

from metarl.errors import InputError


class Ranges(Mapping[str, tuple[float, float]]):
    """The lowest and highest value of each parameter. As a split, it draws each one uniformly."""

    def __init__(self, /, **bounds: tuple[float, float]) -> None:
        if not bounds:
            raise InputError("Ranges needs at least one parameter, as in Ranges(g=(2, 10))")
        for name, pair in bounds.items():
            is_a_pair = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
            finite = is_a_pair and all(
                isinstance(end, numbers.Real) and math.isfinite(end) for end in pair
            )
            if not (finite and pair[0] < pair[1]):
                raise InputError(
                    f"the range of {name} must be two finite numbers, the lower first; got {pair!r}"
                )
        self._bounds = {name: (float(low), float(high)) for name, (low, high) in bounds.items()}

    def __call__(self, rng: np.random.Generator) -> dict[str, float]:
        return {name: rng.uniform(low, high) for name, (low, high) in self._bounds.items()}

    def __getitem__(self, name: str) -> tuple[float, float]:
        return self._bounds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._bounds)

    def __len__(self) -> int:
        return len(self._bounds)

    def __repr__(self) -> str:
        return f"Ranges({', '.join(f'{name}={pair}' for name, pair in self.items())})"
