"""Families that work a handle, a lever, a dial or a faucet."""

from math import cos, dist, pi, sin

from metarl.envs.metaworld.scene import (
    Family,
    Outcome,
    Pose,
    Scene,
    Vector,
    bare_site,
    scaled_dist,
    shifted,
    site_on_body,
)
from metarl.envs.metaworld.terms import (
    MAX_REWARD,
    both,
    caged,
    grasp,
    holding,
    lifted,
    near,
    near_gaussian,
    progress,
    squeeze,
)


def handle_press(s: Scene) -> Outcome:
    gap = abs(s.obj[2] - s.target[2])
    if gap <= 0.02:
        return MAX_REWARD, True
    pressed = near(gap, 0.02, abs(abs(s.landmark[2] - s.target[2]) - 0.02))
    reached = near(dist(s.obj, s.tcp), 0.02, abs(dist(s.landmark, s.tcp_start) - 0.02))
    return 10 * both(reached, pressed), False


def handle_pull(s: Scene) -> Outcome:
    gap = abs(s.target[2] - s.obj[2])
    if gap < 0.05:
        return MAX_REWARD, True
    pulled = near(gap, 0.05, abs(s.target[2] - s.obj_start[2]))
    reward = both(grasp(s, caged(s, s.obj, radius=0.022, pad_reach=0.05, xz_reach=0.01)), pulled)
    # The official test of lifting compares the handle's y with its first z.
    if holding(s, 0.035) and s.obj[1] - 0.01 > s.obj_start[2]:
        reward += 1 + 5 * pulled
    return reward, gap <= 0.05


def handle_pull_side(s: Scene) -> Outcome:
    gap, pulled = progress(s, 0.05)
    if gap < 0.05:
        return MAX_REWARD, True
    reward = both(grasp(s, caged(s, s.obj, radius=0.032, pad_reach=0.06, xz_reach=0.01)), pulled)
    if holding(s, 0.035) and lifted(s, 0.01):
        reward += 1 + 5 * pulled
    return reward, gap <= 0.08


def lever_pull(s: Scene) -> Outcome:
    scale = (4.0, 1.0, 4.0)
    reach = scaled_dist(shifted(s.hand, y=0.055, z=0.07), s.obj, scale)
    margin = scaled_dist(shifted(s.tcp_start, y=0.055, z=0.07), s.landmark, scale)
    raised = near(dist(s.obj, s.target), 0.04, dist(s.landmark, s.target))
    upright = abs(s.joint("LeverAxis") + pi / 2) <= pi / 24
    return 10 * both(near(reach, 0.02, margin), raised), upright


def _dial_rim(s: Scene) -> Pose:
    angle = s.joint("knob_Joint_1")
    return shifted(s.body("dial"), 0.05 * sin(angle), -0.05 * cos(angle)), s.body_wxyz("dial")


def dial_turn(s: Scene) -> Outcome:
    gap = dist(s.obj, s.target)
    turned = near(gap, 0.07, abs(dist(s.landmark, s.target) - 0.07))
    reach = dist(shifted(s.obj, 0.05, 0.02, 0.09), s.tcp)
    reached = near_gaussian(reach, 0.005, abs(dist(s.landmark, s.tcp_start) - 0.005))
    return 10 * both(both(reached, squeeze(s)), turned), gap <= 0.07


def _turn_faucet(s: Scene, tip: Vector) -> Outcome:
    gap = dist(tip, s.target)
    if gap <= 0.07:
        return MAX_REWARD, True
    turned = near(gap, 0.07, abs(dist(s.obj_start, s.target) - 0.07))
    reached = near_gaussian(dist(tip, s.tcp), 0.01, abs(dist(s.obj_start, s.tcp_start) - 0.01))
    return 4 * reached + 6 * turned, False


_PRESSED_HANDLE = Family(handle_press, bare_site("handleStart"), landmark="_handle_init_pos")

FAMILIES = {
    "handle-press-v3": _PRESSED_HANDLE,
    "handle-press-side-v3": _PRESSED_HANDLE,
    "handle-pull-v3": Family(handle_pull, bare_site("handleRight")),
    "handle-pull-side-v3": Family(handle_pull_side, bare_site("handleCenter")),
    "lever-pull-v3": Family(
        lever_pull,
        lambda s: (s.site("leverStart"), s.geom_xyzw("objGeom")),
        landmark="_lever_pos_init",
    ),
    "dial-turn-v3": Family(dial_turn, _dial_rim, landmark="dial_push_position"),
    "faucet-open-v3": Family(
        lambda s: _turn_faucet(s, shifted(s.obj, x=-0.04, z=0.03)),
        site_on_body("handleStartOpen", "faucetBase", z=-0.01),
    ),
    "faucet-close-v3": Family(
        lambda s: _turn_faucet(s, s.obj), site_on_body("handleStartClose", "faucetBase", z=-0.01)
    ),
}
