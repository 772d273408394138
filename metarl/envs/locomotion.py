"""Locomotion with a hidden goal or hidden dynamics, on Gymnasium's MuJoCo models.

The tasks are those of Finn et al. 2017, Rakelly et al. 2019 and Zintgraf et al. 2020.
"""

from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco.ant_v5 import AntEnv
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from gymnasium.envs.mujoco.walker2d_v5 import Walker2dEnv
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


class AntGoal(_Runner):
    """An ant whose task is a goal's radius and angle. Each step costs its L1 distance from that."""

    def __init__(self) -> None:
        super().__init__(
            AntEnv(
                forward_reward_weight=0,
                healthy_reward=0,
                ctrl_cost_weight=0.1,
                terminate_when_unhealthy=False,
                exclude_current_positions_from_observation=False,
                include_cfrc_ext_in_observation=False,
            )
        )

    def set_task(self, goal: Any) -> None:
        radius, angle = goal
        super().set_task([radius * np.cos(angle), radius * np.sin(angle)])

    def _progress(self, info: dict[str, Any]) -> float:
        return -np.abs([info["x_position"], info["y_position"]] - self.goal).sum()


class _RandomParameters(gymnasium.Wrapper):
    """A robot whose task has an exponent for each of `parameter_names`.

    A mass, an inertia or a friction is multiplied by 1.5 to that power, and a damping by 1.3. The
    robot moves in a plane, where a body has one moment of inertia and a geom one friction.
    """

    def __init__(self, env: HopperEnv | Walker2dEnv) -> None:
        super().__init__(env)
        self._robot = env
        model = env.model
        bodies = [model.body(index) for index in range(1, model.nbody)]
        joints = [model.joint(index) for index in range(model.njnt)]
        geoms = [model.geom(index) for index in range(model.ngeom)]
        # Each is a view of the model's own array, and the base of its factor.
        views = {f"{body.name}_mass": (body.mass, 1.5) for body in bodies}
        views |= {f"{body.name}_inertia": (body.inertia, 1.5) for body in bodies}
        views |= {f"{each.name}_damping": (each.damping, 1.3) for each in joints if each.damping[0]}
        views |= {f"{g.name.removesuffix('_geom')}_friction": (g.friction, 1.5) for g in geoms}
        self.parameter_names = tuple(views)
        self._scaled = [(view, view.copy(), base) for view, base in views.values()]
        self._exponents = np.zeros(len(views))

    def set_task(self, exponents: Any) -> None:
        self._exponents = np.array(exponents, float)
        for (view, usual, base), exponent in zip(self._scaled, self._exponents, strict=True):
            view[:] = usual * base**exponent
        mujoco.mj_setConst(self._robot.model, self._robot.data)  # what follows from the masses

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, _ = self.env.step(action)
        return observation, float(reward), terminated, truncated, {"goal": self._exponents}


class HopperParams(_RandomParameters):
    def __init__(self) -> None:
        super().__init__(HopperEnv())


class WalkerParams(_RandomParameters):
    def __init__(self) -> None:
        super().__init__(Walker2dEnv())
