"""What a family's observation and reward read of one simulation, in plain Python floats.

Floats beat NumPy several times over at these sizes. Slots that take turns also push each other out
of the processor's caches, so each reads its simulation as one run of bytes, through its family's
table of offsets, in place of a NumPy view for every value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import hypot
from struct import Struct

import mujoco
import numpy as np
from numpy.lib.stride_tricks import as_strided

Vector = Sequence[float]


def shifted(point: Vector, x: float = 0.0, y: float = 0.0, z: float = 0.0) -> Vector:
    return point[0] + x, point[1] + y, point[2] + z


def scaled_dist(a: Vector, b: Vector, scale: Vector) -> float:
    return hypot((a[0] - b[0]) * scale[0], (a[1] - b[1]) * scale[1], (a[2] - b[2]) * scale[2])


def xy_dist(a: Vector, b: Vector) -> float:
    return hypot(a[0] - b[0], a[1] - b[1])


def xz_dist(a: Vector, b: Vector) -> float:
    return hypot(a[0] - b[0], a[2] - b[2])


def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value


def quaternion_xyzw(matrix: Vector) -> Vector:
    """A row-major rotation matrix as a quaternion, with SciPy's order and choice of sign."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = matrix
    trace = xx + yy + zz
    largest = max(xx, yy, zz, trace)
    if xx == largest:
        x, y, z, w = 1 - trace + 2 * xx, yx + xy, zx + xz, zy - yz
    elif yy == largest:
        x, y, z, w = xy + yx, 1 - trace + 2 * yy, zy + yz, xz - zx
    elif zz == largest:
        x, y, z, w = xz + zx, yz + zy, 1 - trace + 2 * zz, yx - xy
    else:
        x, y, z, w = zy - yz, xz - zx, yx - xy, 1 + trace
    norm = hypot(x, y, z, w)
    return x / norm, y / norm, z / norm, w / norm


def memory_of(data: mujoco.MjData) -> memoryview:
    """The live bytes of the state, the controls and the poses, which share one allocation."""
    first, last = data.qpos, data.site_xmat
    size = last.ctypes.data + last.nbytes - first.ctypes.data
    return as_strided(first.view(np.uint8), (size,), (1,)).data


class _Offsets(dict[str, int]):
    """The byte offsets of one field of named elements, each looked up once."""

    def __init__(self, origin: int, accessor: Callable[[str], object], field: str) -> None:
        self._origin = origin
        self._accessor = accessor
        self._field = field

    def __missing__(self, name: str) -> int:
        offset: int = getattr(self._accessor(name), self._field).ctypes.data - self._origin
        self[name] = offset
        return offset


class Layout:
    """Offsets into `memory_of`, which are the same in every `MjData` of a model."""

    def __init__(self, data: mujoco.MjData) -> None:
        origin = data.qpos.ctypes.data
        self.controls = data.ctrl.ctypes.data - origin
        self.mocap = data.mocap_pos.ctypes.data - origin
        self.joint = _Offsets(origin, data.joint, "qpos")
        self.body = _Offsets(origin, data.body, "xpos")
        self.body_quat = _Offsets(origin, data.body, "xquat")
        self.body_matrix = _Offsets(origin, data.body, "xmat")
        self.site = _Offsets(origin, data.site, "xpos")
        self.site_matrix = _Offsets(origin, data.site, "xmat")
        self.geom = _Offsets(origin, data.geom, "xpos")
        self.geom_matrix = _Offsets(origin, data.geom, "xmat")
        self.mocap_body = self.body["mocap"]
        self.gripper = _points(
            *(self.body[name] for name in ("hand", "rightclaw", "leftclaw")),
            *(self.site[name] for name in ("rightEndEffector", "leftEndEffector")),
        )


def _points(*offsets: int) -> Callable[[memoryview], tuple[float, ...]]:
    """A function that reads the points at these rising offsets in one call."""
    ends = [0, *(offset + Struct("3d").size for offset in offsets[:-1])]
    gaps = (offset - end for offset, end in zip(offsets, ends, strict=True))
    return Struct("".join(f"{gap}x3d" for gap in gaps)).unpack_from


Outcome = tuple[float, bool]  # reward, success
Pose = tuple[Vector, Vector]  # position, orientation

NO_ORIENTATION = (0.0, 0.0, 0.0, 0.0)
_scalar, _point, _quaternion, _matrix = (Struct(f"{n}d").unpack_from for n in (1, 3, 4, 9))


class Scene:
    """What a reward may read of a slot after one step.

    It is made anew each time, in memory that the last one left in the processor's cache.
    """

    __slots__ = (
        "_action",
        "_at",
        "_data",
        "_memory",
        "hand",
        "hand_start",
        "landmark",
        "latches",
        "obj",
        "obj_orientation",
        "obj_start",
        "opening",
        "second_obj",
        "target",
        "tcp",
        "tcp_start",
    )

    # The observed frame, which the slot fills in.
    hand: Vector
    tcp: Vector  # the tool centre point, midway between the fingertips
    opening: float  # 0 for a shut gripper, 1 for an open one
    obj: Vector
    obj_orientation: Vector
    second_obj: Vector

    def __init__(
        self,
        data: mujoco.MjData,
        memory: memoryview,
        layout: Layout,
        action: np.ndarray,
        from_reset: tuple[Vector, ...],
        latches: dict[str, float],
    ) -> None:
        self._data = data
        self._memory = memory
        self._at = layout
        self._action = action
        # For `landmark`, see `Family`.
        self.target, self.obj_start, self.tcp_start, self.hand_start, self.landmark = from_reset
        # What a reward remembers within an episode, under the official attribute's name.
        self.latches = latches

    @property
    def effort(self) -> float:
        """The gripper action, left as a NumPy scalar.

        Float32 actions make the official rewards round to float32 from here on, and ours must
        round alike to stay within 1e-6.
        """
        return self._action[3]

    def body(self, name: str) -> Vector:
        return _point(self._memory, self._at.body[name])

    def site(self, name: str) -> Vector:
        return _point(self._memory, self._at.site[name])

    def geom(self, name: str) -> Vector:
        return _point(self._memory, self._at.geom[name])

    def joint(self, name: str) -> float:
        return _scalar(self._memory, self._at.joint[name])[0]

    # Families differ in their quaternion's order, and observations must keep each one's.
    def body_wxyz(self, name: str) -> Vector:
        return _quaternion(self._memory, self._at.body_quat[name])

    def body_xyzw(self, name: str) -> Vector:
        return quaternion_xyzw(_matrix(self._memory, self._at.body_matrix[name]))

    def site_xyzw(self, name: str) -> Vector:
        return quaternion_xyzw(_matrix(self._memory, self._at.site_matrix[name]))

    def geom_xyzw(self, name: str) -> Vector:
        return quaternion_xyzw(_matrix(self._memory, self._at.geom_matrix[name]))

    def pads_y(self) -> tuple[float, float]:
        memory = self._memory
        body = self._at.body
        return _point(memory, body["leftpad"])[1], _point(memory, body["rightpad"])[1]

    def both_pads_press(self, geom: str) -> bool:
        data = self._data
        pairs = data.contact.geom
        forces = data.efc_force[data.contact.efc_address]
        on_geom = (pairs == data.geom(geom).id).any(axis=1)
        return all(
            forces[on_geom & (pairs == data.geom(pad).id).any(axis=1)].sum() > 0
            for pad in ("leftpad_geom", "rightpad_geom")
        )


@dataclass(frozen=True)
class Family:
    """How one Meta-World family is observed and rewarded."""

    reward: Callable[[Scene], Outcome]
    pose: Callable[[Scene], Pose]
    second_pose: Callable[[Scene], Pose] | None = None
    # An attribute that the official reset leaves behind, to be read as `Scene.landmark`.
    landmark: str | None = None


PoseReader = Callable[[Scene], Pose]


def body_pose(name: str, y: float = 0.0, z: float = 0.0) -> PoseReader:
    return lambda s: (shifted(s.body(name), y=y, z=z), s.body_wxyz(name))


def geom_pose(name: str) -> PoseReader:
    return lambda s: (s.geom(name), s.geom_xyzw(name))


def site_on_body(site: str, body: str, z: float = 0.0) -> PoseReader:
    return lambda s: (shifted(s.site(site), z=z), s.body_wxyz(body))


def bare_site(name: str, y: float = 0.0) -> PoseReader:
    return lambda s: (shifted(s.site(name), y=y), NO_ORIENTATION)


def block_pose(s: Scene) -> Pose:
    return s.body("obj"), s.geom_xyzw("objGeom")


def mug_pose(s: Scene) -> Pose:
    return s.body("obj"), s.geom_xyzw("mug")
