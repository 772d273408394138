"""Families that pick an object up and carry it somewhere."""

from math import dist

from metarl.envs.metaworld.scene import (
    Family,
    Outcome,
    Scene,
    block_pose,
    body_pose,
    clamp,
    geom_pose,
    scaled_dist,
    shifted,
    xy_dist,
)
from metarl.envs.metaworld.terms import (
    MAX_REWARD,
    above,
    aligned,
    both,
    caged,
    caged_by_sides,
    closing,
    funnel,
    grasp,
    gripped,
    holding,
    lifted,
    near,
    progress,
)


def pick_place(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = both(grasp(s, caged_by_sides(s, radius=0.015, xz_reach=0.005)), placed)
    if holding(s, 0.02) and lifted(s, 0.01):
        reward += 1 + 5 * placed
    return reward, gap <= 0.07


def pick_place_wall(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    wall_top, scale = (s.target[0], 0.77, 0.25), (1.0, 1.0, 3.0)
    margin = scaled_dist(s.obj_start, wall_top, scale)
    over_wall = near(scaled_dist(s.obj, wall_top, scale), 0.05, margin)
    grip = gripped(s, caged(s, s.obj, radius=0.015, pad_reach=0.05, xz_reach=0.005))
    reward = both(grip, over_wall)
    carried = holding(s, 0.02) and lifted(s, 0.015)
    if carried and s.obj[1] > 0.75:
        reward = reward + 1 + 4 + 3 * placed
    elif carried:
        reward = reward + 1 + 4 * over_wall
    return reward, gap <= 0.07


def pick_out_of_hole(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.02)
    if gap < 0.05:
        return MAX_REWARD, True
    cage = caged(s, s.obj, radius=0.015, pad_reach=0.02, xz_reach=0.03)
    reward = both(grasp(s, cage, full_effort=0.1), placed)
    if dist(s.obj, s.tcp) < 0.04 and lifted(s, 0.02) and s.opening >= 0.33:
        floor = funnel(xy_dist(s.tcp, s.obj_start), 0.03, slope=0.015, height=0.15)
        reward += 1 + 5 * both(placed, above(s.tcp[2], floor, 0.02))
    return reward, gap <= 0.07


def bin_picking(s: Scene) -> Outcome:
    gap = dist(s.obj, s.target)
    first_gap = s.latches.setdefault("_target_to_obj_init", gap)
    if gap < 0.05:
        return MAX_REWARD, True
    placed = near(gap, 0.05, first_gap)
    cage = caged(s, s.obj, radius=0.015, pad_reach=0.05, xz_reach=0.01)
    reward = both(grasp(s, cage, full_effort=0.7), placed)
    if dist(s.obj, s.hand) < 0.04 and lifted(s, 0.02) and s.opening >= 0.43:
        floor = min(
            funnel(xy_dist(s.hand, centre), 0.03, slope=0.02, height=0.2)
            for centre in (s.obj_start, s.target)
        )
        reward += 1 + 5 * both(above(s.hand[2], floor, 0.05), placed)
    return reward, gap <= 0.05


def shelf_place(s: Scene) -> Outcome:
    gap, placed = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = both(gripped(s, caged(s, s.obj, radius=0.02, pad_reach=0.05, xz_reach=0.01)), placed)
    if holding(s, 0.025) and lifted(s, 0.01):
        x, y, z = s.obj
        below_shelf = 0 < z < 0.24 and abs(x - s.target[0]) < 0.15
        depth = (y - s.target[1] + 0.15) / 0.15  # 0 to 1 as it nears the shelf from the front
        if below_shelf and depth > 0:
            placed = 0.0 if depth > 1 else clamp(placed - both(depth, (0.24 - z) / 0.24), 0, 1)
        reward += 1 + 5 * placed
    return reward, gap <= 0.07


def basketball(s: Scene) -> Outcome:
    hoop, scale = (s.target[0], s.target[1], 0.3), (1.0, 1.0, 2.0)
    gap = scaled_dist(s.obj, hoop, scale)
    if gap < 0.08:
        return MAX_REWARD, True
    placed = near(gap, 0.08, scaled_dist(s.obj_start, hoop, scale))
    if holding(s, 0.035) and lifted(s, 0.01):
        return 1 + 6 * placed, gap <= 0.08
    cage = caged(s, s.obj, radius=0.025, pad_reach=0.06, xz_reach=0.005)
    return both(grasp(s, cage), placed), gap <= 0.08


def box_close(s: Scene) -> Outcome:
    level = aligned(s, (0.707, 0.0, 0.0, 0.707), 0.2)
    if dist(s.obj, s.target) < 0.08:
        return MAX_REWARD * level, True
    handle = shifted(s.obj, z=0.02)
    floor = funnel(xy_dist(s.hand, handle), 0.02, slope=0.04, height=0.4)
    ready = both(above(s.hand[2], floor, floor / 2), near(dist(s.hand, handle), 0.02, 0.5))
    placed = near(scaled_dist(s.target, handle, (1.0, 1.0, 3.0)), 0.05, 0.25)
    carried = 0.2 * (handle[2] > 0.04) + 0.8 * placed
    return (2 * both(closing(s), ready) + 8 * carried) * level, False


FAMILIES = {
    "pick-place-v3": Family(pick_place, block_pose),
    "pick-place-wall-v3": Family(pick_place_wall, geom_pose("objGeom")),
    "pick-out-of-hole-v3": Family(pick_out_of_hole, body_pose("obj")),
    "bin-picking-v3": Family(bin_picking, body_pose("obj")),
    "shelf-place-v3": Family(shelf_place, block_pose),
    "basketball-v3": Family(basketball, body_pose("bsktball")),
    "box-close-v3": Family(box_close, body_pose("top_link")),
}
