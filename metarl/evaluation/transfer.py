"""Taking an agent to a benchmark that it wasn't trained on."""

import copy
from dataclasses import replace

from metarl.aids.base import aided_like
from metarl.envs.boundary.record import difference
from metarl.errors import InputError, notices
from metarl.evaluation.blinding import hides_tasks
from metarl.sampling.agent import Agent
from metarl.tasks.benchmark import Benchmark
from metarl.tasks.catalog import make_benchmark


def as_policy_reads(trained_on: Benchmark, target: Benchmark) -> Benchmark:
    """`target` with a policy's image layouts and action ranges, and any horizon that its run keeps.

    A run keeps its horizon when its environment comes to declare another, unless an option sets it.
    """
    target = target.read_like(trained_on.spec)
    then, now = trained_on._recipe, target._recipe
    kept, declared = (each.spec.environment.max_episode_length for each in (trained_on, target))
    if kept == declared or not (then and now):
        return target
    if any(then.get(key) != now.get(key) for key in ("name", "horizon")):
        return target
    if make_benchmark(**then).spec.max_episode_length != declared:  # another option changed it
        return target
    return target.same_tasks(spec=replace(target.spec.environment, max_episode_length=kept))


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
    hides_tasks(target, agent)  # refuses a policy that must be told its family
    # The same spaces hold a position more where the goal is visible.
    points = [len(each.spec.positions) for each in (trained_on, target)]
    if all(points) and points[0] != points[1]:
        seen, shown = ("visible", "hides") if points[0] > points[1] else ("hidden", "shows")
        notices.warning("goals were %s in training, and %s %s them", seen, target.name, shown)
    moved = copy.deepcopy(agent)
    moved.spec = aided_like(agent.spec, target.spec.environment)  # for its horizon
    return moved
