"""The fast path: the official physics, bit for bit, without the official step's Python."""

import functools
from dataclasses import dataclass
from math import hypot
from struct import Struct

import mujoco
import numpy as np
from mujoco import (
    mj_forward,
    mj_kinematics,
    mj_makeConstraint,
    mj_referenceConstraint,
    mj_step,
    mj_step2,
)

from metarl.envs.metaworld.families import FAMILIES
from metarl.envs.metaworld.goals import Goal
from metarl.envs.metaworld.official import (
    HAND_POINTING_DOWN,
    entries_kept,
    lean_env,
    read_physics,
    write_physics,
)
from metarl.envs.metaworld.scene import NO_ORIENTATION, Layout, Scene, Vector, memory_of
from metarl.envs.metaworld.slot import Moment, Slot
from metarl.envs.metaworld.substeps import Substeps
from metarl.envs.metaworld.suites import FRAME_SIZE, GOAL, GOALS_PER_FAMILY, SUBSTEPS

_NO_POSE = ((0.0, 0.0, 0.0), NO_ORIENTATION)
_GRIPPER_SPAN = 0.1
_read_point = Struct("3d").unpack_from
_write_pair = Struct("2d").pack_into
_write_point = Struct("3d").pack_into
_pack_frame = Struct(f"{FRAME_SIZE}d").pack
# The official attributes behind a scene's target, obj_start, tcp_start and hand_start.
_SET_BY_RESET = ("_target_pos", "obj_init_pos", "init_tcp", "hand_init_pos")


@dataclass(frozen=True, slots=True)
class Start:
    """What the official reset leaves behind for one goal."""

    physics: np.ndarray
    body_positions: np.ndarray
    observation: np.ndarray
    observed_goal: bytes  # steps clip the goal to its bounds; the reset doesn't
    for_scene: tuple[Vector, ...]


class FamilyModel:
    """What all slots of a family share: the model, and each goal's start."""

    def __init__(self, family: str) -> None:
        self.family = FAMILIES[family]
        self._env = env = lean_env(family)
        self.model: mujoco.MjModel = env.model
        self.layout = Layout(env.data)
        self.entries_kept = entries_kept(env.model)
        self._body_positions = env.model.body_pos
        self._arranged: Start | None = None
        self._substeps = Substeps(env.model)
        self.mocap_bounds = (*env.mocap_low.tolist(), *env.mocap_high.tolist())
        self.hand_bounds = (*env._HAND_SPACE.low.tolist(), *env._HAND_SPACE.high.tolist())
        # A reset simulates up to 250 substeps, and its result depends on the goal alone.
        self.start = functools.lru_cache(maxsize=4 * GOALS_PER_FAMILY)(self._simulate_reset)

    def arrange(self, start: Start, substeps: int = SUBSTEPS) -> None:
        """Put the furniture where one goal has it. A reset also moves sites, but only markers."""
        if self._arranged is not start:
            self._body_positions[:] = start.body_positions
            self._arranged = start
        if self._substeps.count != substeps:
            self._substeps.set(substeps)

    def _simulate_reset(self, goal: Goal) -> Start:
        env = self._env
        self._arranged = None
        self._substeps.set(SUBSTEPS)
        env.set_task(goal.to_official())
        observation, _ = env.reset()
        space = env.sawyer_observation_space
        points = [getattr(env, name) for name in _SET_BY_RESET]
        points.append(getattr(env, self.family.landmark) if self.family.landmark else ())
        return Start(
            physics=read_physics(env.model, env.data),
            body_positions=env.model.body_pos.copy(),
            observation=observation,
            observed_goal=observation.clip(space.low, space.high)[GOAL:].tobytes(),
            for_scene=tuple(tuple(np.ravel(point).tolist()) for point in points),
        )


class FastSlot(Slot):
    _time: float
    _latches: dict[str, float]
    _frame: bytes

    def __init__(self, shared: FamilyModel) -> None:
        self._shared = shared
        self.model = shared.model
        self.data = data = mujoco.MjData(shared.model)
        self._memory = memory_of(data)

    def reset(self, goal: Goal) -> np.ndarray:
        self._start = start = self._shared.start(goal)
        self.target = start.for_scene[0]
        self._go_to(start.physics, {}, start.observation)
        return start.observation

    def simulate(self, action: np.ndarray, move: Vector, substeps: int) -> bool:
        shared = self._shared
        model = self.model
        data = self.data
        memory = self._memory
        shared.arrange(self._start, substeps)
        self._action = action
        at = shared.layout
        effort = action.item(3)
        _write_pair(memory, at.controls, effort, -effort)
        x, y, z = _read_point(memory, at.mocap)
        x, y, z = _within(shared.mocap_bounds, x + move[0], y + move[1], z + move[2])
        _write_point(memory, at.mocap, x, y, z)
        _write_point(memory, at.mocap_body, x, y, z)

        if substeps == SUBSTEPS:
            # The last forward pass left the position and velocity stages' results for this very
            # state. Only the mocap body has moved since, and it collides with nothing, so the
            # first substep needs no more of them than new constraints.
            mj_makeConstraint(model, data)
            mj_referenceConstraint(model, data)
            mj_step2(model, data)
            mj_step(model, data, substeps - 1)
            # Kinematics alone wouldn't be exact: this also sets the next step's warm start.
            mj_forward(model, data)
        else:
            mj_step(model, data, substeps)
            mj_kinematics(model, data)
        before, self._time = self._time, data.time
        return self._time > before

    def result(self) -> tuple[bytes, float, bool]:
        shared = self._shared
        start = self._start
        memory = self._memory
        family = shared.family
        layout = shared.layout
        scene = Scene(self.data, memory, layout, self._action, start.for_scene, self._latches)
        x, y, z, cx, cy, cz, dx, dy, dz, rx, ry, rz, lx, ly, lz = layout.gripper(memory)
        scene.tcp = (rx + lx) / 2, (ry + ly) / 2, (rz + lz) / 2
        scene.hand = hand = _within(shared.hand_bounds, x, y, z)
        opening = hypot(cx - dx, cy - dy, cz - dz) / _GRIPPER_SPAN
        scene.opening = opening = 1.0 if opening > 1.0 else opening
        scene.obj, scene.obj_orientation = obj, orientation = family.pose(scene)
        second, second_orientation = family.second_pose(scene) if family.second_pose else _NO_POSE
        scene.second_obj = second
        previous = self._frame
        self._frame = _pack_frame(*hand, opening, *obj, *orientation, *second, *second_orientation)
        reward, success = family.reward(scene)
        return self._frame + previous + start.observed_goal, reward, success

    def after_blow_up(self) -> None:
        # The official step sets this every time, though nothing but a blow-up changes it.
        self.data.mocap_quat[0] = HAND_POINTING_DOWN
        write_physics(self.model, self.data, read_physics(self.model, self.data))

    def save(self) -> Moment:
        physics = np.zeros(len(self._shared.entries_kept))
        physics[self._shared.entries_kept] = read_physics(self.model, self.data)
        return Moment(physics, dict(self._latches))

    def restore(self, moment: Moment, observation: np.ndarray) -> None:
        self._go_to(moment.physics[self._shared.entries_kept], moment.latches, observation)

    def _go_to(
        self, physics: np.ndarray, latches: dict[str, float], observation: np.ndarray
    ) -> None:
        self._shared.arrange(self._start)
        write_physics(self.model, self.data, physics)
        self._time = self.data.time
        self._latches = dict(latches)
        self._frame = _pack_frame(*observation[:FRAME_SIZE].tolist())


def _within(box: Vector, x: float, y: float, z: float) -> Vector:
    # `clamp`, written out: this runs twice in every step of every slot.
    x0, y0, z0, x1, y1, z1 = box
    return (
        x0 if x < x0 else x1 if x > x1 else x,
        y0 if y < y0 else y1 if y > y1 else y,
        z0 if z < z0 else z1 if z > z1 else z,
    )
