"""Where things are in relation to each other."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

# Offsets count in full up to about this many metres, and by their logarithm beyond.
_FINE_SCALE = np.float32(0.02)


def offsets(positions: Sequence[np.ndarray]) -> np.ndarray:
    """For each pair of [..., 3] positions: the vector between them, then its length.

    A grasp turns on millimetres, which a network is slow to find in the difference of two inputs
    that each range over a table.
    """
    vectors = np.stack([a - b for a, b in itertools.combinations(positions, 2)], axis=-2)
    lengths = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    compressed = np.arcsinh(np.concatenate([vectors, lengths], axis=-1) / _FINE_SCALE)
    return compressed.reshape(*vectors.shape[:-2], offsets_size(len(positions)))


def offsets_size(positions: int) -> int:
    return 4 * math.comb(positions, 2)
