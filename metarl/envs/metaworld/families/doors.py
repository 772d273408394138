"""Families that open, close or lock a door, a drawer or a window."""

from collections.abc import Callable
from math import dist, pi

from metarl.envs.metaworld.scene import (
    NO_ORIENTATION,
    Family,
    Outcome,
    Scene,
    Vector,
    bare_site,
    body_pose,
    geom_pose,
    scaled_dist,
    shifted,
    site_on_body,
    xy_dist,
)
from metarl.envs.metaworld.terms import (
    MAX_REWARD,
    above,
    both,
    closing,
    funnel,
    near,
    near_gaussian,
    squeeze,
)

_LOCK_SCALE = (0.25, 1.0, 0.5)


def door_open(s: Scene) -> Outcome:
    if abs(s.obj[0] - s.target[0]) <= 0.08:
        return MAX_REWARD, True
    floor = funnel(xy_dist(s.hand, shifted(s.obj, x=-0.05)), 0.12, slope=0.04, height=0.4)
    at_handle = near(dist(s.hand, shifted(s.obj, y=0.03, z=-0.01)), 0.06, 0.5)
    ready = both(above(s.hand[2], floor, floor / 2), at_handle)
    angle = -s.joint("doorjoint")
    opened = 0.2 * (angle > pi / 90) + 0.8 * near(2 * pi / 3 - angle, 0.5, pi / 3)
    return 2 * both(ready, closing(s)) + 8 * opened, False


def door_close(s: Scene) -> Outcome:
    gap = dist(s.obj, s.target)
    if gap < 0.05:
        return MAX_REWARD, True
    shut = near_gaussian(gap, 0.05, dist(s.obj_start, s.target))
    followed = near_gaussian(dist(s.tcp, s.target), 0.0125, dist(s.hand_start, s.obj) + 0.1)
    return 3 * followed + 6 * shut, gap <= 0.08


def door_lock(s: Scene) -> Outcome:
    # The official margin means the pad's first position, but reads the present one.
    reach = scaled_dist(s.obj, s.body("leftpad"), _LOCK_SCALE)
    turn_left = abs(s.target[2] - s.obj[2])
    reward = 2 * both(s.opening, near(reach, 0.01, reach)) + 8 * near(turn_left, 0.005, 0.1)
    return reward, turn_left <= 0.02


def door_unlock(s: Scene) -> Outcome:
    reach = scaled_dist(shifted(s.hand, y=0.055, z=0.07), s.obj, _LOCK_SCALE)
    margin = scaled_dist(shifted(s.tcp_start, y=0.055, z=0.07), s.body("lock_link"), _LOCK_SCALE)
    turn_left = abs(s.target[0] - s.obj[0])
    return 2 * near(reach, 0.02, margin) + 8 * near(turn_left, 0.005, 0.1), turn_left <= 0.02


def drawer_open(s: Scene) -> Outcome:
    travel, scale = 0.2, (3.0, 3.0, 1.0)
    gap = dist(s.obj, s.target)
    margin = scaled_dist(shifted(s.target, y=travel), s.tcp_start, scale)
    hooked = near(scaled_dist(s.obj, s.hand, scale), 0.01, margin)
    return 5 * (hooked + near(gap, 0.02, travel)), gap <= 0.03


def drawer_close(s: Scene) -> Outcome:
    gap = dist(s.obj, s.target)
    if gap <= 0.065:
        return MAX_REWARD, True
    shut = near(gap, 0.05, abs(dist(s.obj_start, s.target) - 0.05))
    reached = near_gaussian(dist(s.obj, s.tcp), 0.005, abs(dist(s.obj_start, s.tcp_start) - 0.005))
    return 10 * both(both(reached, squeeze(s)), shut), False


def _slide_window(
    s: Scene, start: Vector, reach_curve: Callable[[float, float, float], float]
) -> Outcome:
    gap = abs(s.obj[0] - s.target[0])
    slid = near(gap, 0.05, abs(abs(start[0] - s.target[0]) - 0.05))
    reached = reach_curve(dist(s.obj, s.tcp), 0.02, abs(dist(s.landmark, s.tcp_start) - 0.02))
    return 10 * both(reached, slid), gap <= 0.05


FAMILIES = {
    "door-open-v3": Family(door_open, geom_pose("handle")),
    "door-close-v3": Family(door_close, geom_pose("handle")),
    "door-lock-v3": Family(door_lock, site_on_body("lockStartLock", "door_link")),
    "door-unlock-v3": Family(door_unlock, site_on_body("lockStartUnlock", "door_link")),
    "drawer-open-v3": Family(drawer_open, body_pose("drawer_link", y=-0.16)),
    "drawer-close-v3": Family(
        drawer_close, lambda s: (shifted(s.body("drawer_link"), y=-0.16, z=0.05), NO_ORIENTATION)
    ),
    "window-open-v3": Family(
        lambda s: _slide_window(s, s.obj_start, near),
        bare_site("handleOpenStart"),
        landmark="window_handle_pos_init",
    ),
    "window-close-v3": Family(
        lambda s: _slide_window(s, s.landmark, near_gaussian),
        bare_site("handleCloseStart"),
        landmark="window_handle_pos_init",
    ),
}
