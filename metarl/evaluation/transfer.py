"""Taking an agent to a benchmark that it wasn't trained on."""

import copy

from metarl.envs.boundary.record import difference
from metarl.errors import InputError, notices
from metarl.sampling.agent import Agent
from metarl.tasks.benchmark import Benchmark


def require_same_spaces(trained_on: Benchmark, target: Benchmark) -> None:
    own, other = trained_on.spec, target.spec
    if change := difference(own.record(), other.record()):
        raise InputError(
            f"the policy takes {own.observation_size} inputs and acts in {own.action_space}, which "
            f"doesn't fit {target.name}: {change}"
        )
    if not own.reads_like(other):
        raise InputError(
            f"the policy reads {target.name}'s spaces as another version of metarl did; use the "
            "benchmark of metarl.preset(..., init_from=run)"
        )


def transferred(agent: Agent, trained_on: Benchmark, target: Benchmark) -> Agent:
    require_same_spaces(trained_on, target)
    if agent.told_family and target.test is not None:
        raise InputError(
            f"this policy is told its family, which {target.name} doesn't allow; evaluate it on a "
            "multi-task benchmark"
        )
    metaworld = all("reward_version" in each.describe() for each in (trained_on, target))
    if metaworld and (trained_on.test is None) != (target.test is None):
        seen, shown = ("visible", "hides") if target.test else ("hidden", "shows")
        notices.warning("goals were %s in training, and %s %s them", seen, target.name, shown)
    moved = copy.deepcopy(agent)
    moved.spec = target.spec  # for its horizon
    return moved
