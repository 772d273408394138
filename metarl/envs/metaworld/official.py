"""The official models and environments with less to simulate, and their physical state."""

import functools
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any

import mujoco
import numpy as np
from metaworld.env_dict import ALL_V3_ENVIRONMENTS

PHYSICS = int(mujoco.mjtState.mjSTATE_INTEGRATION)
HAND_POINTING_DOWN = (1, 0, 1, 0)


def read_physics(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    physics = np.empty(mujoco.mj_stateSize(model, PHYSICS))
    mujoco.mj_getState(model, data, physics, PHYSICS)
    return physics


def write_physics(model: mujoco.MjModel, data: mujoco.MjData, physics: np.ndarray) -> None:
    mujoco.mj_setState(model, data, physics, PHYSICS)
    mujoco.mj_forward(model, data)
    # The forward pass replaced the solver's warm start, which the next step depends on.
    mujoco.mj_setState(model, data, physics, PHYSICS)


# Parts of the arm that no observation, reward or reset looks up. The bodies have no mass.
_IDLE_GEOMS = ("rail",)
_IDLE_SITES = ("basesite", "headsite", "armsite", "endEffector", "mocap")
_IDLE_BODIES = ("head_camera", "right_hand_camera", "right_wrist")
_BODY_FORCES = int(mujoco.mjtState.mjSTATE_XFRC_APPLIED)
_SPECK = (1e-3, 0.0, 0.0)


def lean_model(path: str) -> mujoco.MjModel:
    """A scene with the official physics, bit for bit, and nothing that only rendering needs."""
    spec = mujoco.MjSpec.from_file(path)
    _drop_idle_geoms(spec)
    _delete(site for site in spec.sites if site.name in _IDLE_SITES)
    _drop_looks(spec)
    for name in _IDLE_BODIES:
        spec.detach_body(spec.body(name))
    model = spec.compile()
    # Otherwise every collision pass clears a flag per bounding volume for the viewer.
    model.vis.global_.bvactive = 0
    return model


def entries_kept(lean: mujoco.MjModel) -> np.ndarray:
    """A mask of a lean model's state in the official one, which has forces on the idle bodies."""
    forces_start = mujoco.mj_stateSize(lean, PHYSICS & (_BODY_FORCES - 1))
    idle = 6 * len(_IDLE_BODIES)  # every such force is 0, so their order doesn't matter
    kept = np.ones(mujoco.mj_stateSize(lean, PHYSICS) + idle, bool)
    kept[forces_start : forces_start + idle] = False
    return kept


def sketch_model(path: str) -> mujoco.MjModel:
    """A scene with the official names but no meshes or contacts, which is quick to compile."""
    spec = mujoco.MjSpec.from_file(path)
    for geom in spec.geoms:
        if geom.meshname:
            geom.type = mujoco.mjtGeom.mjGEOM_SPHERE
            geom.meshname = ""
            geom.size = _SPECK
    _drop_looks(spec)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    return spec.compile()


def _drop_idle_geoms(spec: mujoco.MjSpec) -> None:
    first_massive, last_massive = spec.compiler.inertiagrouprange
    masks = {(geom.contype, geom.conaffinity) for geom in spec.geoms}

    def collides(geom: mujoco.MjsGeom) -> bool:
        contype, conaffinity = geom.contype, geom.conaffinity
        return any(contype & affinity or conaffinity & kind for kind, affinity in masks)

    def needed(geom: mujoco.MjsGeom) -> bool:
        looked_up = geom.name and geom.name not in _IDLE_GEOMS
        return looked_up or collides(geom) or first_massive <= geom.group <= last_massive

    for body in spec.bodies:
        idle = [geom for geom in body.geoms if not needed(geom)]
        _delete(idle)
        if idle and len(body.geoms) == 1 and collides(geom := body.geoms[0]):
            # MuJoCo skips its cheap test of bounding boxes between two bodies of one geom each.
            body.add_geom(
                type=mujoco.mjtGeom.mjGEOM_SPHERE,
                size=_SPECK,
                pos=geom.pos,
                contype=0,
                conaffinity=0,
                group=first_massive - 1,
            )


def _drop_looks(spec: mujoco.MjSpec) -> None:
    for element in [*spec.geoms, *spec.sites]:
        element.material = ""
    meshes_in_use = {geom.meshname for geom in spec.geoms}
    _delete(mesh for mesh in spec.meshes if mesh.name not in meshes_in_use)
    _delete([*spec.cameras, *spec.lights, *spec.materials, *spec.textures])


def _delete(elements: Iterable[Any]) -> None:
    for element in list(elements):
        element.delete()


# The fast path and the quick goal draw lean on these releases' internals. Change them only
# when tests/envs/test_parity.py and tests/envs/test_goals.py pass on the new ones.
VERIFIED_VERSIONS = {"metaworld": "3.1.2", "mujoco": "3.3.0"}
_GRIPPER_OPEN = (-1, 1)


@functools.cache
def unverified_versions() -> str:
    """The installed releases that parity wasn't shown for, in words; empty if there are none."""
    return " and ".join(
        f"{package} {version(package)}"
        for package, verified in VERIFIED_VERSIONS.items()
        if version(package) != verified
    )


class _QuickResets:
    """A mixin that gives the official reset's result, for at most half of its simulation.

    A reset places everything, clears the simulation, and places everything again. Each time it
    first lets the hand settle, among the furniture as that stands.
    """

    fullpath: str
    model: mujoco.MjModel
    data: mujoco.MjData
    frame_skip: int
    hand_init_pos: np.ndarray
    tcp_center: np.ndarray
    _settled_among = b""

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = lean_model(self.fullpath)
        return model, mujoco.MjData(model)

    def reset(self) -> Any:
        self._first_placing = True
        return super().reset()  # type: ignore[misc]

    def _reset_hand(self, steps: int = 50) -> None:
        # Only the furniture outlasts the first placing, and that doesn't depend on the hand.
        if not self._first_placing:
            self._settle(steps * self.frame_skip)
        self._first_placing = False
        self.init_tcp = self.tcp_center

    def _settle(self, substeps: int) -> None:
        model, data = self.model, self.data
        furniture = model.body_pos.tobytes()
        if furniture != self._settled_among:
            data.mocap_pos = self.hand_init_pos
            data.mocap_quat = HAND_POINTING_DOWN
            data.ctrl = _GRIPPER_OPEN
            mujoco.mj_step(model, data, substeps - 1)
            self._settled_among = furniture
            self._nearly_settled = read_physics(model, data)
        # The rest of the reset reads poses, which the last substep leaves behind.
        mujoco.mj_setState(model, data, self._nearly_settled, PHYSICS)
        mujoco.mj_step(model, data)


@functools.cache
def _variant(family: str, mixin: type) -> type:
    official = ALL_V3_ENVIRONMENTS[family]
    return type(official.__name__, (mixin, official), {})


def lean_env(family: str) -> Any:
    return _variant(family, _QuickResets)()


class _DrawsOnly:
    """A mixin that keeps only a reset's draws and rejection rules, which need no simulation."""

    fullpath: str
    random: np.random.RandomState
    drawn: np.ndarray
    _random_reset_space: Any

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = sketch_model(self.fullpath)
        return model, mujoco.MjData(model)

    def _get_state_rand_vec(self) -> np.ndarray:
        self.drawn = self.random.uniform(
            self._random_reset_space.low, self._random_reset_space.high
        )
        return self.drawn

    def _reset_hand(self, steps: int = 0) -> None:
        pass

    def _get_obs(self) -> None:
        pass


def goal_drawer(family: str, random: np.random.RandomState) -> Callable[[], tuple[float, ...]]:
    env = _variant(family, _DrawsOnly)()
    env.random = random
    env.init_tcp = env.tcp_center

    def draw() -> tuple[float, ...]:
        # An official reset places everything twice and keeps the second draw.
        env.reset_model()
        env.reset_model()
        return tuple(env.drawn.tolist())

    return draw
