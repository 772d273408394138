"""Taking an agent to a benchmark that it wasn't trained on."""

import copy

from metarl.aids.base import aided_like
from metarl.envs.boundary.record import difference
from metarl.errors import InputError, notices
from metarl.sampling.agent import Agent
from metarl.tasks.benchmark import Benchmark


def require_same_spaces(trained_on: Benchmark, target: Benchmark) -> None:
    own, other = trained_on.spec.environment, target.spec.environment
    if change := difference(own.record(), other.record()):
        raise InputError(
            f"the policy takes {own.observation_size} inputs and acts in {own.action_space}, which "
            f"doesn't fit {target.name}: {change}"
        )
    if not own.reads_like(other):
        raise InputError(
            f"the policy reads {target.name}'s spaces with other image layouts or action "
            "ranges; use the benchmark of metarl.preset(..., init_from=run)"
        )


def transferred(agent: Agent, trained_on: Benchmark, target: Benchmark) -> Agent:
    require_same_spaces(trained_on, target)
    if agent.told_family and target.test is not None:
        raise InputError(
            f"this policy is told its family, which {target.name} doesn't allow; evaluate it on a "
            "multi-task benchmark"
        )
    # The same spaces hold a position more where the goal is visible.
    points = [len(each.spec.positions) for each in (trained_on, target)]
    if all(points) and points[0] != points[1]:
        seen, shown = ("visible", "hides") if points[0] > points[1] else ("hidden", "shows")
        notices.warning("goals were %s in training, and %s %s them", seen, target.name, shown)
    moved = copy.deepcopy(agent)
    moved.spec = aided_like(agent.spec, target.spec.environment)  # for its horizon
    return moved
