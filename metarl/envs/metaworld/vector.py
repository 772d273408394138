"""The engine behind Gymnasium's vector interface."""

import copy
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import metaworld
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from metaworld.sawyer_xyz_env import SawyerXYZEnv

from metarl.envs.metaworld.engine import Engine, SlotState
from metarl.envs.metaworld.goals import Goal
from metarl.envs.metaworld.official import unverified_versions
from metarl.envs.metaworld.suites import FRAME_SIZE, HORIZON, OBSERVATION_SIZE
from metarl.errors import InputError, require_choice


def observation_space() -> Box:
    """Bounds that hold for every family, so that new tasks never change the space."""
    low, high = np.full(OBSERVATION_SIZE, -np.inf), np.full(OBSERVATION_SIZE, np.inf)
    hand = SawyerXYZEnv._HAND_SPACE
    for frame in (0, FRAME_SIZE):
        low[frame : frame + 4], high[frame : frame + 4] = [*hand.low, -1], [*hand.high, 1]
    return Box(low, high, dtype=np.float64)


def action_space() -> Box:
    return Box(-1.0, 1.0, (4,), np.float32)


class MetaWorldVectorEnv(VectorEnv):
    """Official Meta-World tasks of any families, one slot each, stepped in this process.

    Episodes are truncated after 500 steps and never terminate. `infos["success"]` is the
    official flag of that step. A task fixes its episode's start, so seeds change nothing.
    With `on_unstable="continue"`, an episode outlasts a blow-up, as the official one does.
    """

    def __init__(
        self,
        tasks: Sequence[metaworld.Task],
        *,
        engine: str = "fast",
        reward_version: str = "v2",
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        on_unstable: str = "raise",
    ) -> None:
        outlast = require_choice("on_unstable", on_unstable, ("raise", "continue")) == "continue"
        self._engine = Engine(engine, reward_version, outlast_blow_ups=outlast)
        if not len(tasks):
            raise InputError("MetaWorldVectorEnv needs at least one task")
        self._autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self._autoreset_mode, "render_modes": []}
        self.num_envs = len(tasks)
        self.single_observation_space = observation_space()
        self.single_action_space = action_space()
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

        note = f"Meta-World engine: {self._engine.path} path ({self._engine.reason})"
        logging.getLogger("metarl").info(note)
        if engine == "fast" and unverified_versions():
            warnings.warn(note, stacklevel=2)
        self.set_tasks(tasks)

    def __copy__(self) -> "MetaWorldVectorEnv":
        """Two that shared their simulations would step each other."""
        return copy.deepcopy(self)

    @property
    def engine(self) -> str:
        """The path in use: "fast" or "reference"."""
        return self._engine.path

    def set_tasks(self, tasks: Sequence[metaworld.Task]) -> None:
        """Give every slot a new task. Call `reset` before the next `step`."""
        if len(tasks) != self.num_envs:
            raise InputError(f"expected {self.num_envs} tasks, one a slot, got {len(tasks)}")
        self._engine.set_goals([Goal.from_official(task) for task in tasks])

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start new episodes: in all slots, or in those that `options["reset_mask"]` marks."""
        super().reset(seed=seed if isinstance(seed, int) else None)
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f"reset_mask must be {self.num_envs} booleans, got {mask!r}")
        self._engine.reset(mask.nonzero()[0])
        return self._engine.observations.copy(), {}

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        engine = self._engine
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape:
            raise InputError(
                f"expected actions of shape {self.action_space.shape}, got {actions.shape}"
            )
        active = np.ones(self.num_envs, bool)
        if self._autoreset_mode == AutoresetMode.NEXT_STEP:
            active = engine.steps != HORIZON
        rewards, successes = engine.step(actions, active)
        if not active.all():
            engine.reset((~active).nonzero()[0])

        truncated = engine.steps == HORIZON
        infos: dict[str, Any] = {"success": successes.astype(float), "_success": active}
        if self._autoreset_mode == AutoresetMode.SAME_STEP and truncated.any():
            for index in truncated.nonzero()[0]:
                ending = {"success": float(successes[index])}
                final = {"final_obs": engine.observations[index].copy(), "final_info": ending}
                infos = self._add_info(infos, final, index)
            engine.reset(truncated.nonzero()[0])
        return engine.observations.copy(), rewards, np.zeros_like(truncated), truncated, infos

    def get_state(self, slot: int) -> SlotState:
        """An opaque, picklable copy of a slot: its task, physics and place in the episode."""
        return self._engine.get_state(self._checked(slot))

    def set_state(self, slot: int, state: SlotState) -> np.ndarray:
        """Put `slot` where `get_state` found one, and return the observation there."""
        self._engine.set_state(self._checked(slot), state)
        return state.observation.copy()

    def close_extras(self, **kwargs: Any) -> None:
        self._engine.set_goals([])

    def _checked(self, slot: int) -> int:
        if not 0 <= slot < self.num_envs:
            raise InputError(f"slot must be between 0 and {self.num_envs - 1}, got {slot}")
        return slot
