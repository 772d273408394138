"""Families that press a button."""

from math import dist

from metarl.envs.metaworld.scene import Family, Outcome, Scene, body_pose
from metarl.envs.metaworld.terms import both, near


def _approach(s: Scene, radius: float) -> tuple[float, float]:
    reach = dist(s.obj, s.tcp)
    return reach, near(reach, radius, dist(s.obj, s.tcp_start))


def _press_down(s: Scene, grip: float) -> Outcome:
    reach, close = _approach(s, 0.01)
    depth_left = abs(s.target[2] - s.obj[2])
    reward = 5 * both(grip, close)
    if reach <= 0.03:
        reward += 5 * near(depth_left, 0.005, s.landmark[0])
    return reward, depth_left <= 0.024


def _press_forward(s: Scene, travel: float) -> Outcome:
    reach, close = _approach(s, 0.05)
    depth_left = abs(s.target[1] - s.obj[1])
    reward = 2 * both(s.opening, close)
    if reach <= 0.05:
        reward += 8 * near(depth_left, 0.005, travel)
    return reward, depth_left <= 0.02


def button_press_wall(s: Scene) -> Outcome:
    reach, close = _approach(s, 0.01)
    depth_left = abs(s.target[1] - s.obj[1])
    if reach > 0.07:
        reward = 2 * both((1 - s.opening) / 2, close)
    else:
        reward = 2 + 2 * (1 + s.opening) + 4 * near(depth_left, 0.005, s.landmark[0]) ** 2
    return reward, depth_left <= 0.03


_TOP = body_pose("button", z=0.193)
_FRONT = body_pose("button", y=-0.193)
_TRAVEL = "_obj_to_target_init"

FAMILIES = {
    "button-press-topdown-v3": Family(
        lambda s: _press_down(s, grip=1 - s.opening), _TOP, landmark=_TRAVEL
    ),
    "button-press-topdown-wall-v3": Family(
        lambda s: _press_down(s, grip=s.opening), _TOP, landmark=_TRAVEL
    ),
    "button-press-v3": Family(
        lambda s: _press_forward(s, travel=s.landmark[0]), _FRONT, landmark=_TRAVEL
    ),
    "button-press-wall-v3": Family(button_press_wall, _FRONT, landmark=_TRAVEL),
    "coffee-button-v3": Family(
        lambda s: _press_forward(s, travel=0.03),
        lambda s: (s.site("buttonStart"), (1.0, 0.0, 0.0, 0.0)),
    ),
}
