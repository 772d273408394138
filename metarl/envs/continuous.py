"""The small environments with continuous actions: 2D navigation, and a pendulum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv
from gymnasium.spaces import Box

from metarl.envs.spec import EnvSpec
from metarl.envs.task import ArraySlots, Simulator, Slots, Step, Task

_MAX_MOVE = 0.1
_ARRIVED_WITHIN = 0.01
_REACHED_WITHIN = 0.2


def navigation_spec(horizon: int) -> EnvSpec:
    return EnvSpec(
        Box(-np.inf, np.inf, (2,)), Box(-_MAX_MOVE, _MAX_MOVE, (2,)), horizon, goal_size=2
    )


def sparse_reach_spec(horizon: int) -> EnvSpec:
    return EnvSpec(Box(-np.inf, np.inf, (4,)), Box(-1, 1, (2,)), horizon, goal_size=2)


@dataclass(frozen=True)
class NavigationSimulator(Simulator):
    def open(self, spec: EnvSpec) -> Slots:
        return NavigationSlots(spec.max_episode_length)


@dataclass(frozen=True)
class SparseNavigationSimulator(NavigationSimulator):
    radius: float

    def open(self, spec: EnvSpec) -> Slots:
        return SparseNavigationSlots(spec.max_episode_length, self.radius)


@dataclass(frozen=True)
class SparseReachSimulator(NavigationSimulator):
    def open(self, spec: EnvSpec) -> Slots:
        return SparseReachSlots(spec.max_episode_length)


class NavigationSlots(ArraySlots):
    """2D navigation from the origin (Finn et al. 2017, section 5.3). `params` is a task's goal."""

    def __init__(self, horizon: int) -> None:
        self._horizon = horizon

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._goals = np.array([task.params for task in tasks], float)
        self.states = np.zeros_like(self._goals)
        self.steps = np.zeros(len(tasks), int)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.restart(mask)
        return self.states.astype(np.float32)

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        self.advance(self.states + actions.clip(-_MAX_MOVE, _MAX_MOVE), active)
        # The paper says squared, but its figures are those of the plain distance.
        distances = np.hypot(*(self.states - self._goals).T)
        arrived = distances < _ARRIVED_WITHIN
        return Step(
            observations=self.states.astype(np.float32),
            rewards=-distances,
            terminated=arrived,
            truncated=self.steps >= self._horizon,
            successes=arrived,
            goals=self._goals.astype(np.float32),
        )


class SparseNavigationSlots(NavigationSlots):
    """Navigation that pays 1 for each step near the goal, and ends only at the time limit."""

    def __init__(self, horizon: int, radius: float) -> None:
        super().__init__(horizon)
        self._radius = radius

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        dense = super().step(actions, active, rng)
        near = -dense.rewards < self._radius
        return dense._replace(
            rewards=near.astype(float), terminated=np.zeros_like(near), successes=near
        )


class SparseReachSlots(NavigationSlots):
    """Navigation that shows the goal beside the position, and pays 1 on reaching it."""

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.hstack([super().reset(mask, rng), self._goals], dtype=np.float32)

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        dense = super().step(_MAX_MOVE * actions, active, rng)
        reached = -dense.rewards < _REACHED_WITHIN
        return dense._replace(
            observations=np.hstack([dense.observations, dense.goals]),
            rewards=reached.astype(float),
            terminated=reached,
            successes=reached,
        )


class HiddenPendulum(PendulumEnv):
    """Gymnasium's pendulum, whose task is a mass, a length and the motor's sign, 1 or -1."""

    dynamics = np.ones(3)

    def set_task(self, dynamics: Any) -> None:
        self.dynamics = np.array(dynamics, float)
        self.m, self.l = self.dynamics[:2]

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = super().step(self.dynamics[2] * action)
        return observation, reward, terminated, truncated, {"goal": self.dynamics}
