"""Episodes as a file has them, before they are held against an environment."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from metarl.errors import InputError

_MOST_BYTES = 100_000_000  # every snapshot holds them


class Shown(NamedTuple):
    """Steps lie end to end. Values of a Dict or a Tuple space are in arrays of objects."""

    observations: np.ndarray
    actions: np.ndarray
    terminated: np.ndarray
    lengths: np.ndarray
    final_observations: np.ndarray
    scored: np.ndarray  # by episode; the others are no demonstrations
    ours: bool = False  # metarl saved them, so the actions are an agent's, before clipping

    @classmethod
    def with_ends(
        cls, seen: np.ndarray, actions: np.ndarray, terminated: np.ndarray, lengths: np.ndarray
    ) -> "Shown":
        """`seen` has each episode's final observation after its others."""
        ends, scored = (lengths + 1).cumsum() - 1, np.ones(len(lengths), bool)
        return cls(np.delete(seen, ends, axis=0), actions, terminated, lengths, seen[ends], scored)


def require_room(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(
            f"{path} unpacks to {size / 1e6:,.0f} MB, and the limit for demonstrations is "
            f"{_MOST_BYTES / 1e6:.0f} MB; save fewer of its episodes"
        )
