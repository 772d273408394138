"""Spaces drawn at random, and an environment that keeps a record of what crosses it."""

import copy

import gymnasium
import numpy as np
from gymnasium import spaces

from metarl import gymnasium_benchmark

SHAPES = [(), (1,), (3,), (2, 2), (1, 2, 1)]
RANGES = [(-1, 1), (5, 10), (-300, -100), (0, 1), (-1e-3, 1e-3), (-1000, 1000), (1e7, 1e7 + 8)]


def box(rng, bounded=False):
    shape = SHAPES[rng.integers(len(SHAPES))]
    dtype = rng.choice(["float32", "float32", "float64", "int8", "int64", "uint8", "bool"])
    if dtype == "bool":
        return spaces.Box(0, 1, shape, bool)
    if "int" in dtype:
        low = rng.integers(0 if dtype == "uint8" else -100, 100, shape)
        high = low + rng.integers(4, size=shape)
    else:
        ranges = np.array(RANGES + [(-np.inf, np.inf), (7, np.inf), (-np.inf, -2)] * (not bounded))
        low, high = np.moveaxis(ranges[rng.integers(len(ranges), size=shape)], -1, 0)
    return spaces.Box(np.array(low, dtype), np.array(high, dtype), shape, np.dtype(dtype).type)


def discrete(rng):
    return spaces.Discrete(rng.integers(1, 5), start=rng.integers(-3, 4))


def multi_discrete(rng):
    shape = SHAPES[rng.integers(1, len(SHAPES))]
    return spaces.MultiDiscrete(rng.integers(1, 5, shape), start=rng.integers(-3, 4, shape))


def multi_binary(rng):
    return spaces.MultiBinary([3, (2, 2), 1][rng.integers(3)])


def image(rng):
    shape = [(7, 8), (8, 7, 3), (2, 7, 7), (8, 8, 12), (2, 7, 8, 3)][rng.integers(5)]
    return spaces.Box(0, 255, shape, np.uint8)


def bounded_box(rng):
    return box(rng, bounded=True)


ACTIONS = [box, box, discrete, multi_discrete, multi_binary]
OBSERVATIONS = [*ACTIONS, image]


def draw(rng, kinds, depth=2):
    if not depth or rng.random() < 0.4:
        return kinds[rng.integers(len(kinds))](rng)
    parts = [draw(rng, kinds, depth - 1) for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.5:
        return spaces.Tuple(parts)
    return spaces.Dict(list(zip("zam", parts, strict=False)))  # not in the order of their keys


def parts_of(space, value):
    """Each leaf with its value, a Dict's in the order of their keys."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(space, value)]
    keys = sorted(space.keys()) if isinstance(space, spaces.Dict) else range(len(space))
    return [part for key in keys for part in parts_of(space[key], value[key])]


def flat(space, value):
    """By Gymnasium's own rules."""
    parts = [spaces.flatten(leaf, np.asarray(own)) for leaf, own in parts_of(space, value)]
    return np.concatenate(parts, dtype=np.float32)


def recorded_benchmark(observations, actions, horizon=5):
    """With the lists of the observations that its environments send, and the actions they get."""
    sent, played = [], []

    class Recording(gymnasium.Env):
        observation_space, action_space = copy.deepcopy(observations), actions

        def reset(self, *, seed=None, options=None):
            self.observation_space.seed(seed)
            return self.see(), {}

        def see(self):
            sent.append(self.observation_space.sample())
            return sent[-1]

        def step(self, action):
            played.append(action)
            return self.see(), float(len(played) % 2), False, False, {}

    # A class at a module's top is pickled by its name, and so without these lists.
    globals()["Recording"], Recording.__qualname__ = Recording, "Recording"
    return gymnasium_benchmark(Recording, horizon=horizon), sent, played
