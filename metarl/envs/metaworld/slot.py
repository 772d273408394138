"""One simulation in the engine, and the official way of stepping it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

from metarl.envs.metaworld.goals import Goal
from metarl.envs.metaworld.official import read_physics, write_physics
from metarl.envs.metaworld.scene import Vector
from metarl.envs.metaworld.substeps import Substeps
from metarl.envs.metaworld.suites import FRAME_SIZE, SUBSTEPS

# Everything that an official v1 or v2 reward writes during an episode.
_LATCHES = ("_target_to_obj_init", "reachCompleted", "pickCompleted", "placeCompleted")


@dataclass(frozen=True)
class Moment:
    """A simulation's state within an episode."""

    physics: np.ndarray  # laid out for the official model
    latches: dict[str, Any]


class Slot(ABC):
    model: mujoco.MjModel
    data: mujoco.MjData
    target: Vector

    @abstractmethod
    def reset(self, goal: Goal) -> np.ndarray:
        """Start an episode and return its first observation."""

    # A step is these two, in order.

    @abstractmethod
    def simulate(self, action: np.ndarray, move: Vector, substeps: int) -> bool:
        """Step the physics, and return False on a blow-up. `move` is the action in metres."""

    @abstractmethod
    def result(self) -> tuple[bytes, float, bool]:
        """The observation as packed float64, the reward, and success."""

    def after_blow_up(self) -> None:  # noqa: B027
        """Repair the simulation after the `result` of a step in which MuJoCo restarted it."""

    @abstractmethod
    def save(self) -> Moment: ...

    @abstractmethod
    def restore(self, moment: Moment, observation: np.ndarray) -> None:
        """Go to `moment`, after a reset to the goal that it was saved on."""


class ReferenceSlot(Slot):
    """A slot that steps the official environment."""

    def __init__(self, family: str, reward_version: str) -> None:
        self._env: Any = ALL_V3_ENVIRONMENTS[family](reward_function_version=reward_version)
        self.model, self.data = self._env.model, self._env.data
        self._substeps = Substeps(self.model)

    def reset(self, goal: Goal) -> np.ndarray:
        self._divide_steps(SUBSTEPS)
        self._env.set_task(goal.to_official())
        observation, _ = self._env.reset()
        self.target = self._env._target_pos.tolist()
        return observation

    def simulate(self, action: np.ndarray, move: Vector, substeps: int) -> bool:
        self._divide_steps(substeps)
        before = self.data.time
        self._stepped = self._env.step(action)
        return self.data.time > before

    def result(self) -> tuple[bytes, float, bool]:
        observation, reward, _, _, info = self._stepped
        return observation.tobytes(), reward, bool(info["success"])

    def save(self) -> Moment:
        latches = {name: getattr(self._env, name, None) for name in _LATCHES}
        return Moment(
            read_physics(self.model, self.data),
            {name: value for name, value in latches.items() if value is not None},
        )

    def restore(self, moment: Moment, observation: np.ndarray) -> None:
        write_physics(self.model, self.data, moment.physics)
        vars(self._env).update(moment.latches, _prev_obs=observation[:FRAME_SIZE].copy())

    def _divide_steps(self, substeps: int) -> None:
        self._substeps.set(substeps)
        self._env.frame_skip = substeps
