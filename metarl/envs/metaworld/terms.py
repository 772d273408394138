"""The terms that Meta-World's v2 rewards are made of (Yu et al. 2021, Appendix E)."""

from math import dist, exp, log

from metarl.envs.metaworld.scene import Scene, Vector, clamp, xz_dist

MAX_REWARD = 10.0
_LOG_TENTH = log(0.1)


def near(distance: float, radius: float, margin: float) -> float:
    """A score of 1 within `radius`, with a long tail through 0.1 at `margin` beyond it."""
    if distance <= radius:
        return 1.0
    if margin == 0:
        return 0.0
    excess = 3 * (distance - radius) / margin
    return 1 / (excess * excess + 1)


def near_gaussian(distance: float, radius: float, margin: float) -> float:
    """The score of `near`, with a Gaussian's thin tail."""
    if distance <= radius:
        return 1.0
    if margin == 0:
        return 0.0
    excess = (distance - radius) / margin
    return exp(_LOG_TENTH * excess * excess)


def between(value: float, low: float, high: float, margin: float) -> float:
    """A score of 1 from `low` to `high`, with `near`'s tail on either side."""
    return near(low - value if value < low else value - high, 0.0, margin)


def both(a: float, b: float) -> float:
    """The Hamacher product: a soft "and" of two scores in [0, 1]."""
    either = a + b - a * b
    return a * b / either if either > 0 else 0.0


def squeeze(scene: Scene, full_effort: float = 1.0) -> float:
    """How hard the action closes the gripper; opening it scores 0."""
    effort = scene.effort
    return 0.0 if effort <= 0 else 1.0 if effort > full_effort else effort / full_effort


def closing(scene: Scene) -> float:
    """The gripper action mapped from [-1, 1] to [0, 1]."""
    return float((clamp(scene.effort, -1, 1) + 1.0) / 2.0)


def aligned(scene: Scene, ideal: Vector, slack: float) -> float:
    """A score that falls linearly from 1, at the quaternion `ideal`, to 0 at `slack` from it."""
    return max(1.0 - dist(scene.obj_orientation, ideal) / slack, 0.0)


def funnel(radius: float, mouth: float, slope: float, height: float) -> float:
    """The height of a logarithmic funnel at `radius` from its axis; 0 inside its mouth."""
    return slope * log(radius - mouth) + height if radius > mouth else 0.0


def above(z: float, floor: float, margin: float) -> float:
    return 1.0 if z >= floor else near(floor - z, 0.01, margin)


def caged(
    scene: Scene,
    obj: Vector,
    *,
    radius: float,
    pad_reach: float,
    xz_reach: float,
    start: Vector | None = None,
) -> float:
    """How well the pads flank `obj` along y while the gripper meets it in x and z."""
    start = start or scene.obj_start
    left, right = scene.pads_y()
    flanked = both(
        between(abs(left - obj[1]), radius, pad_reach, abs(abs(left - start[1]) - pad_reach)),
        between(abs(right - obj[1]), radius, pad_reach, abs(abs(right - start[1]) - pad_reach)),
    )
    return both(flanked, _met_in_xz(scene, obj, start, xz_reach))


def gripped(scene: Scene, cage: float, full_effort: float = 1.0) -> float:
    """A score for squeezing, which counts only once the object is caged."""
    return both(cage, squeeze(scene, full_effort)) if cage > 0.97 else 0.0


def grasp(scene: Scene, cage: float, full_effort: float = 1.0) -> float:
    """A score that is half for caging the object, and half for gripping it."""
    return (gripped(scene, cage, full_effort) + cage) / 2


def reach_and_grip(scene: Scene, obj: Vector, grip: float, radius: float) -> float:
    """A score that is half for coming within `radius` of `obj`, and half for gripping it."""
    margin = abs(dist(scene.obj_start, scene.tcp_start) - radius)
    return (grip + near(dist(obj, scene.tcp), radius, margin)) / 2


def straddled(scene: Scene, radius: float, pad_reach: float) -> float:
    """How well each pad stands on its own side of the object, `radius` to `pad_reach` away."""
    left, right = scene.pads_y()
    left_gap, right_gap = left - scene.obj[1], scene.obj[1] - right
    # The official margins mean the pads' first positions, but read the present ones.
    return both(
        between(left_gap, radius, pad_reach, abs(abs(left_gap) - 0.05)),
        between(right_gap, radius, pad_reach, abs(abs(right_gap) - 0.05)),
    )


def caged_by_sides(scene: Scene, radius: float, xz_reach: float) -> float:
    """The score of `caged`, for the families that tell the left pad from the right."""
    met = _met_in_xz(scene, scene.obj, scene.obj_start, xz_reach)
    return both(straddled(scene, radius, 0.05), met)


def pinch(scene: Scene, *, radius: float, slack: float, xz_reach: float) -> float:
    """A score that is half for caging the object, and half for pads within `slack` of it."""
    cage = caged_by_sides(scene, radius, xz_reach)
    return (cage + (straddled(scene, radius, radius + slack) if cage > 0.95 else 0.0)) / 2


def holding(scene: Scene, within: float) -> bool:
    return dist(scene.obj, scene.tcp) < within and scene.opening > 0


def lifted(scene: Scene, by: float) -> bool:
    return scene.obj[2] - by > scene.obj_start[2]


def progress(scene: Scene, radius: float) -> tuple[float, float]:
    """The object's distance from its target, and `near` with the first distance as margin."""
    gap = dist(scene.obj, scene.target)
    return gap, near(gap, radius, dist(scene.obj_start, scene.target))


def _met_in_xz(scene: Scene, obj: Vector, start: Vector, reach: float) -> float:
    return near(xz_dist(scene.tcp, obj), reach, xz_dist(start, scene.tcp_start) - reach)
