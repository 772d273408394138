"""Families that reach for a point, or move an object along the table."""

from math import dist

from metarl.envs.metaworld.scene import (
    Family,
    Outcome,
    Scene,
    block_pose,
    body_pose,
    clamp,
    geom_pose,
    mug_pose,
    scaled_dist,
)
from metarl.envs.metaworld.terms import (
    MAX_REWARD,
    both,
    caged,
    grasp,
    gripped,
    holding,
    near,
    pinch,
    progress,
    reach_and_grip,
)


def reach(s: Scene) -> Outcome:
    gap = dist(s.tcp, s.target)
    return 10 * near(gap, 0.05, dist(s.hand_start, s.target)), gap <= 0.05


def _grasp_block(s: Scene) -> float:
    return grasp(s, caged(s, s.obj, radius=0.015, pad_reach=0.05, xz_reach=0.005))


def push(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = 2 * _grasp_block(s)
    if holding(s, 0.02):
        reward += 1 + reward + 5 * placed
    return reward, gap <= 0.05


def push_wall(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = 2 * _grasp_block(s)
    if holding(s, 0.02) and s.obj[1] > 0.75:
        reward = reward + 1 + 4 + 3 * placed
    elif holding(s, 0.02):
        wall_end, scale = (-0.05, 0.77, s.obj[2]), (3.0, 1.0, 1.0)
        margin = scaled_dist(s.obj_start, wall_end, scale)
        reward = reward + 1 + 4 * near(scaled_dist(s.obj, wall_end, scale), 0.05, margin)
    return reward, gap <= 0.07


def push_back(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = both(pinch(s, radius=0.007, slack=0.003, xz_reach=0.01), placed)
    if holding(s, 0.01) and s.opening < 0.55 and dist(s.obj_start, s.target) - gap > 0.01:
        reward += 1 + 5 * placed
    return reward, gap <= 0.07


def hand_insert(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = both(_grasp_block(s), placed)
    if holding(s, 0.02):
        reward += 1 + 7 * placed
    return reward, gap <= 0.05


def move_mug(s: Scene) -> Outcome:
    scale = (2.0, 2.0, 1.0)
    gap = scaled_dist(s.obj, s.target, scale)
    if gap < 0.05:
        return MAX_REWARD, True
    placed = near(gap, 0.05, scaled_dist(s.obj_start, s.target, scale))
    grip = gripped(s, caged(s, s.obj, radius=0.02, pad_reach=0.05, xz_reach=0.05), 0.7)
    reward = both(reach_and_grip(s, s.obj, grip, radius=0.04), placed)
    if holding(s, 0.04):
        reward += 1 + 5 * placed
    return reward, dist(s.obj, s.target) <= 0.07


def _sweep_to(s: Scene, height: float, grip: float) -> Outcome:
    target = (s.target[0], s.target[1], height)
    gap = dist(s.obj, target)
    if gap < 0.05:
        return MAX_REWARD, True
    return 2 * grip + 6 * both(grip, near(gap, 0.05, dist(s.obj_start, target))), gap <= 0.05


def sweep(s: Scene) -> Outcome:
    return _sweep_to(s, s.target[2], pinch(s, radius=0.02, slack=0.01, xz_reach=0.005))


def sweep_into(s: Scene) -> Outcome:
    return _sweep_to(s, s.obj[2], pinch(s, radius=0.02, slack=0.005, xz_reach=0.01))


def soccer(s: Scene) -> Outcome:
    scale = (3.0, 1.0, 1.0)
    gap = scaled_dist(s.obj, s.target, scale)
    if gap < 0.07:
        return MAX_REWARD, True
    placed = near(gap, 0.07, scaled_dist(s.obj, s.obj_start, scale))
    goal_line = s.target[1] - 0.1
    if s.obj[1] > goal_line and abs(s.obj[0] - s.target[0]) > 0.1:
        placed = clamp(placed - 2 * (s.obj[1] - goal_line) / (1 - goal_line), 0.0, 1.0)
    grip = pinch(s, radius=0.013, slack=0.01, xz_reach=0.005)
    return 3 * grip + 6.5 * placed, dist(s.obj, s.target) <= 0.07


def plate_slide(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reached = near(dist(s.tcp, s.obj), 0.05, dist(s.tcp_start, s.obj_start))
    return 8 * both(reached, placed), gap <= 0.07


def plate_slide_low(s: Scene) -> Outcome:
    """The side and back variants, which pay for progress only with the gripper held low."""
    gap, to_plate = dist(s.obj, s.target), dist(s.tcp, s.obj)
    if gap < 0.05:
        return MAX_REWARD, True
    if s.tcp[2] <= 0.03 and to_plate < 0.07:
        reward = 2 + 7 * near(gap, 0.05, dist(s.obj_start, s.target) - 0.05)
    else:
        reward = 1.5 * near(to_plate, 0.05, dist(s.tcp_start, s.obj_start) - 0.05)
    return reward, gap <= 0.07


FAMILIES = {
    "reach-v3": Family(reach, block_pose),
    "reach-wall-v3": Family(reach, block_pose),
    "push-v3": Family(push, block_pose),
    "push-wall-v3": Family(push_wall, geom_pose("objGeom")),
    "push-back-v3": Family(push_back, geom_pose("objGeom")),
    "hand-insert-v3": Family(hand_insert, body_pose("obj")),
    "coffee-push-v3": Family(move_mug, mug_pose),
    "coffee-pull-v3": Family(move_mug, mug_pose),
    "sweep-v3": Family(sweep, body_pose("obj")),
    "sweep-into-v3": Family(sweep_into, block_pose),
    "soccer-v3": Family(soccer, lambda s: (s.body("soccer_ball"), s.body_xyzw("soccer_ball"))),
    "plate-slide-v3": Family(plate_slide, geom_pose("puck")),
    "plate-slide-side-v3": Family(plate_slide_low, geom_pose("puck")),
    "plate-slide-back-v3": Family(plate_slide_low, geom_pose("puck")),
    "plate-slide-back-side-v3": Family(plate_slide_low, geom_pose("puck")),
}
