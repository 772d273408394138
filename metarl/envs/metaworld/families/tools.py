"""Families that wield a peg, a wrench, a hammer or a stick."""

from math import dist

from metarl.envs.metaworld.scene import (
    Family,
    Outcome,
    Pose,
    Scene,
    Vector,
    bare_site,
    body_pose,
    scaled_dist,
    shifted,
    site_on_body,
    xy_dist,
)
from metarl.envs.metaworld.terms import (
    MAX_REWARD,
    aligned,
    both,
    caged,
    funnel,
    grasp,
    gripped,
    holding,
    lifted,
    near,
    progress,
    reach_and_grip,
)

_WRENCH_LEVEL = (0.707, 0.0, 0.0, 0.707)


def _clear_of_box(s: Scene, point: Vector, box: int) -> float:
    """A score of 1 outside a box beside the hole, which falls to 0 towards its corner."""
    zero = s.site(f"bottom_right_corner_collision_box_{box}")
    one = s.site(f"top_left_corner_collision_box_{box}")
    clearance = 1.0
    for at, low, high in zip(point, zero, one, strict=True):
        fraction = (at - low) / (high - low)
        if not 0 <= fraction <= 1:
            return 1.0
        clearance *= fraction
    return clearance


def peg_insert_side(s: Scene) -> Outcome:
    head, scale = s.site("pegHead"), (1.0, 2.0, 2.0)
    gap = scaled_dist(head, s.target, scale)
    if gap <= 0.07:
        return MAX_REWARD, True
    clear = both(_clear_of_box(s, head, 2), _clear_of_box(s, head, 1))
    placed = both(near(gap, 0.07, scaled_dist(s.landmark, s.target, scale)), clear)
    if holding(s, 0.08) and lifted(s, 0.01):
        return 1 + 6 * placed, False
    cage = caged(s, s.obj, radius=0.0075, pad_reach=0.03, xz_reach=0.005)
    return both(grasp(s, cage), placed), False


def peg_unplug_side(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap <= 0.05:
        return MAX_REWARD, True
    cage = caged(s, s.obj, radius=0.025, pad_reach=0.05, xz_reach=0.005)
    reward = 2 * grasp(s, cage, full_effort=0.8)
    if holding(s, 0.035) and s.opening > 0.5 and s.obj[0] - s.obj_start[0] > 0.015:
        reward = 1 + reward + 5 * placed
    return reward, gap <= 0.07


def _cage_handle(s: Scene, length: float) -> tuple[Vector, float]:
    """Where along a tool's handle the hand is to grip, and how well that spot is caged."""
    spot = (s.hand[0], s.obj[1], s.obj[2]) if abs(s.obj[0] - s.hand[0]) < length / 2 else s.obj
    return spot, caged(s, spot, radius=0.015, pad_reach=0.02, xz_reach=0.01)


def _raised_towards(tip: Vector, target: Vector) -> float:
    return 0.1 * (tip[2] > 0.02) + 0.9 * near(dist(tip, target), 0.02, 0.2)


def assembly(s: Scene) -> Outcome:
    ring = s.site("RoundNut")
    off_axis = xy_dist(ring, s.target)
    if off_axis < 0.02 and ring[2] < s.target[2]:
        return MAX_REWARD, True
    waypoint = (s.target[0], s.target[1], funnel(off_axis, 0.01, slope=0.02, height=0.2))
    on_course = near(scaled_dist(waypoint, ring, (1.0, 1.0, 3.0)), 0.02, 0.4)
    placed = 0.1 * (ring[2] > 0.02 or off_axis < 0.01) + 0.9 * on_course
    spot, cage = _cage_handle(s, 0.02)
    grip = reach_and_grip(s, spot, gripped(s, cage), radius=0.01)
    return (2 * grip + 6 * placed) * aligned(s, _WRENCH_LEVEL, 0.4), False


def disassemble(s: Scene) -> Outcome:
    if s.obj[2] > s.target[2]:
        return MAX_REWARD, True
    placed = _raised_towards(s.site("RoundNut"), shifted(s.target, z=0.1))
    _, cage = _cage_handle(s, 0.02)
    return (2 * grasp(s, cage) + 6 * placed) * aligned(s, _WRENCH_LEVEL, 0.4), False


def hammer(s: Scene) -> Outcome:
    placed = _raised_towards(shifted(s.obj, x=0.16, y=0.06), s.target)
    _, cage = _cage_handle(s, 0.14)
    reward = (2 * grasp(s, cage) + 6 * placed) * aligned(s, (1.0, 0.0, 0.0, 0.0), 0.4)
    driven = s.joint("NailSlideJoint") > 0.09
    if driven and reward > 5:
        return MAX_REWARD, True
    return reward, driven


def _stick_pose(s: Scene) -> Pose:
    return s.body("stick"), s.body_xyzw("stick")


def stick_push(s: Scene) -> Outcome:
    stick, stick_start = shifted(s.obj, x=0.015), s.landmark
    gap = dist(s.second_obj, s.target)
    raised = s.opening > 0 and stick[2] - 0.01 > stick_start[2]
    success = gap <= 0.12 and raised and s.both_pads_press("objGeom")
    if not (raised and dist(stick, s.tcp) < 0.02):
        cage = caged(s, stick, radius=0.04, pad_reach=0.05, xz_reach=0.01, start=stick_start)
        return grasp(s, cage), success
    if gap <= 0.12:
        return MAX_REWARD, success
    stick_placed = near(dist(stick, s.target), 0.12, dist(stick_start, s.target) - 0.12)
    placed = near(gap, 0.12, dist(s.obj_start, s.target) - 0.12)
    return 2 + 5 * stick_placed + 3 * placed, success


def stick_pull(s: Scene) -> Outcome:
    handle, tip, stick_start = s.second_obj, s.site("stick_end"), s.landmark
    inserted = (
        tip[0] >= handle[0] and abs(tip[1] - handle[1]) <= 0.04 and abs(tip[2] - handle[2]) <= 0.06
    )
    success = inserted and dist(handle, s.target) <= 0.12
    thermos, scale = shifted(handle, x=0.05), (1.0, 1.0, 2.0)
    margin = scaled_dist(stick_start, shifted(s.obj_start, x=0.05), scale)
    at_thermos = near(scaled_dist(s.obj, thermos, scale), 0.05, margin)
    if not (holding(s, 0.02) and s.obj[2] - 0.01 > stick_start[2]):
        cage = caged(s, s.obj, radius=0.014, pad_reach=0.05, xz_reach=0.01)
        return both(grasp(s, cage), at_thermos), success
    if success:
        return MAX_REWARD, True
    if not inserted:
        return 1 + 6 * at_thermos, False
    stick_placed = near(dist(s.obj, s.target), 0.05, dist(stick_start, s.target))
    placed = near(dist(thermos, s.target), 0.05, dist(s.obj_start, s.target))
    return 6 + at_thermos + 2 * stick_placed + placed, False


FAMILIES = {
    "peg-insert-side-v3": Family(
        peg_insert_side,
        lambda s: (s.site("pegGrasp"), s.site_xyzw("pegGrasp")),
        landmark="peg_head_pos_init",
    ),
    "peg-unplug-side-v3": Family(peg_unplug_side, site_on_body("pegEnd", "plug1")),
    "assembly-v3": Family(assembly, site_on_body("RoundNut-8", "RoundNut")),
    "disassemble-v3": Family(disassemble, site_on_body("RoundNut-8", "RoundNut")),
    "hammer-v3": Family(hammer, body_pose("hammer"), body_pose("nail_link")),
    "stick-push-v3": Family(
        stick_push, _stick_pose, bare_site("insertion", y=0.09), landmark="stick_init_pos"
    ),
    "stick-pull-v3": Family(
        stick_pull, _stick_pose, bare_site("insertion"), landmark="stick_init_pos"
    ),
}
