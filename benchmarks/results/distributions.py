"""Five small task distributions, as users write them, on which the default presets are checked.

The presets were tuned on the radio, the tweezers and the oven, and not on the crane or the ferry.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import metarl


class Toy(gymnasium.Env):
    """An environment whose keywords are a hidden task, and which has a rule that knows that."""

    horizon: ClassVar[int]
    tasks: ClassVar[metarl.Ranges]
    state: np.ndarray

    def __init__(self, **task: float) -> None:
        self.task = task

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.start()
        return self.state, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.state, reward = self.move(*self.state.tolist(), *action.tolist())
        return self.state, reward, False, False, {}

    def start(self) -> np.ndarray:
        raise NotImplementedError

    def move(self, *state_and_action: float) -> tuple[np.ndarray, float]:
        raise NotImplementedError

    def rule(self, task: Mapping[str, float]) -> np.ndarray:
        """A nearly best action if the task were that one. It may lie beyond the bounds."""
        raise NotImplementedError


class Radio(Toy):
    """A hidden goal and sparse rewards: turn a dial, in megahertz, until a station is heard."""

    horizon, tasks = 50, metarl.Ranges(station=(92, 108))
    observation_space, action_space = Box(87, 109, (1,), float), Box(-1, 1, (1,))

    def start(self) -> np.ndarray:
        return np.array([88.0])

    def move(self, *state_and_action: float) -> tuple[np.ndarray, float]:
        dial = min(max(sum(state_and_action), 87), 109)
        return np.array([dial], float), float(abs(dial - self.task["station"]) < 1.5)

    def rule(self, task: Mapping[str, float]) -> np.ndarray:
        return task["station"] - self.state


class Tweezers(Toy):
    """Hidden dynamics in tiny units: centre a bead, in metres, with a stage that is turned."""

    horizon, tasks = 10, metarl.Ranges(angle=(-math.pi, math.pi))
    observation_space, action_space = Box(-np.inf, np.inf, (2,), float), Box(-3e-5, 3e-5, (2,))

    def start(self) -> np.ndarray:
        return self.np_random.uniform(-1e-4, 1e-4, 2)

    def move(self, *state_and_action: float) -> tuple[np.ndarray, float]:
        x, y, right, up = state_and_action
        bead = complex(x, y) + complex(right, up) * _turn(self.task["angle"])
        return np.array([bead.real, bead.imag]), -abs(bead)

    def rule(self, task: Mapping[str, float]) -> np.ndarray:
        push = -complex(*self.state) / _turn(task["angle"])
        return np.array([push.real, push.imag])


class Oven(Toy):
    """A hidden goal and long episodes: hold a temperature, in kelvins, with a heater, in watts."""

    horizon, tasks = 500, metarl.Ranges(wanted=(350, 500))
    observation_space, action_space = Box(0, np.inf, (1,), float), Box(0, 3000, (1,))

    def start(self) -> np.ndarray:
        return self.np_random.uniform(290, 300, 1)

    def move(self, *state_and_action: float) -> tuple[np.ndarray, float]:
        kelvins, watts = state_and_action
        kelvins += watts / 500 - (kelvins - 295) / 50
        return np.array([kelvins]), -abs(kelvins - self.task["wanted"]) / 100

    def rule(self, task: Mapping[str, float]) -> np.ndarray:
        return 500 * (task["wanted"] - self.state + (self.state - 295) / 50)


class Crane(Toy):
    """A hidden goal in large units: carry a load to a place in a hall, in millimetres."""

    horizon, tasks = 40, metarl.Ranges(x=(0, 20_000), y=(0, 8000))
    observation_space = Box(-np.inf, np.inf, (2,), float)
    action_space = Box(np.array([-1200, -500], np.float32), np.array([1200, 500], np.float32))

    def start(self) -> np.ndarray:
        return self.np_random.normal((10_000, 4000), 500)

    def move(self, *state_and_action: float) -> tuple[np.ndarray, float]:
        x, y, along, across = state_and_action
        place = x + along, y + across
        return np.array(place), -math.dist(place, (self.task["x"], self.task["y"]))

    def rule(self, task: Mapping[str, float]) -> np.ndarray:
        return (task["x"], task["y"]) - self.state


class Ferry(Toy):
    """Hidden dynamics with inertia: hold a boat at its berth in gusts, with a skewed thruster."""

    horizon, tasks = 200, metarl.Ranges(angle=(-math.pi, math.pi), power=(0.5, 1.5))
    observation_space, action_space = Box(-np.inf, np.inf, (4,), float), Box(-2, 2, (2,))

    def start(self) -> np.ndarray:
        return np.append(self.np_random.uniform(-10, 10, 2), (0, 0))

    def move(self, *state_and_action: float) -> tuple[np.ndarray, float]:
        x, y, east, north, ahead, aside = state_and_action
        thrust = complex(ahead, aside) * _turn(self.task["angle"]) * self.task["power"]
        gust = complex(*self.np_random.normal(0, 0.03, 2))
        speed = 0.7 * complex(east, north) + 0.1 * thrust + gust
        place = complex(x, y) + speed
        return np.array([place.real, place.imag, speed.real, speed.imag]), -abs(place)

    def rule(self, task: Mapping[str, float]) -> np.ndarray:
        x, y, east, north = self.state
        thrust = -(4 * complex(x, y) + 7 * complex(east, north)) / _turn(task["angle"])
        return np.array([thrust.real, thrust.imag]) / task["power"]


def _turn(angle: float) -> complex:
    return complex(math.cos(angle), math.sin(angle))


def _benchmark(toy: type[Toy], seed: int) -> metarl.Benchmark:
    tasks = toy.tasks
    return metarl.gymnasium_benchmark(toy, train=tasks, test=tasks, horizon=toy.horizon, seed=seed)


def radio(seed: int) -> metarl.Benchmark:
    return _benchmark(Radio, seed)


def tweezers(seed: int) -> metarl.Benchmark:
    return _benchmark(Tweezers, seed)


def oven(seed: int) -> metarl.Benchmark:
    return _benchmark(Oven, seed)


def crane(seed: int) -> metarl.Benchmark:
    return _benchmark(Crane, seed)


def ferry(seed: int) -> metarl.Benchmark:
    return _benchmark(Ferry, seed)
