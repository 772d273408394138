"""Running at a hidden speed or in a hidden direction, on Gymnasium's MuJoCo models.

The rewards are those of Finn et al. 2017 and Rakelly et al. 2019.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.mujoco.ant_v5 import AntEnv
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv
from gymnasium.spaces import Box


class _Runner(gymnasium.Wrapper):
    """A wrapper that pays for progress towards the task's goal, in place of speed along x."""

    goal: np.ndarray

    def set_task(self, goal: Any) -> None:
        self.goal = np.array(goal, float, ndmin=1)

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, costs, terminated, truncated, info = self.env.step(action)
        reward = float(costs) + self._progress(info)
        return observation, reward, terminated, truncated, {"goal": self.goal}

    def _progress(self, info: dict[str, Any]) -> float:
        raise NotImplementedError


class _CheetahWithTorso(HalfCheetahEnv):
    """A half-cheetah that also observes its torso's position, as in the papers."""

    def __init__(self) -> None:
        super().__init__(forward_reward_weight=0, ctrl_cost_weight=0.05)
        self.observation_space = Box(-np.inf, np.inf, (20,), np.float64)

    def _get_obs(self) -> np.ndarray:
        return np.concatenate([super()._get_obs(), self.get_body_com("torso")])


class _Cheetah(_Runner):
    def __init__(self) -> None:
        super().__init__(_CheetahWithTorso())


class CheetahVel(_Cheetah):
    """A half-cheetah whose goal is a speed."""

    def _progress(self, info: dict[str, Any]) -> float:
        return -abs(info["x_velocity"] - self.goal[0])


class CheetahDir(_Cheetah):
    """A half-cheetah whose goal is a direction: 1 for forwards, or -1."""

    def _progress(self, info: dict[str, Any]) -> float:
        return info["x_velocity"] * self.goal[0]


class AntDir(_Runner):
    """An ant whose goal is a unit vector. An episode ends if its height leaves 0.2 to 1."""

    def __init__(self) -> None:
        super().__init__(
            AntEnv(
                forward_reward_weight=0,
                healthy_reward=0,  # Gymnasium withholds it on the last step, and the papers don't
                exclude_current_positions_from_observation=False,
                include_cfrc_ext_in_observation=False,
            )
        )

    def _progress(self, info: dict[str, Any]) -> float:
        return 1 + info["x_velocity"] * self.goal[0] + info["y_velocity"] * self.goal[1]
