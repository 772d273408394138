"""Gymnasium's pendulum, with dynamics that vary by task."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control.pendulum import PendulumEnv


class HiddenPendulum(PendulumEnv):
    """Gymnasium's pendulum, whose task is a mass, a length and the motor's sign, 1 or -1."""

    dynamics = np.ones(3)

    def set_task(self, dynamics: Any) -> None:
        self.dynamics = np.array(dynamics, float)
        self.m, self.l = self.dynamics[:2]

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = super().step(self.dynamics[2] * action)
        return observation, reward, terminated, truncated, {"goal": self.dynamics}
