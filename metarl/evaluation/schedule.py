"""How an agent spreads a protocol's adaptation episodes over its steps."""

from typing import NamedTuple

from metarl.sampling.agent import Agent
from metarl.tasks.protocol import EvaluationProtocol


class GradientSchedule(NamedTuple):
    """An agent's own way through each of a protocol's rounds, in place of one step at its end.

    Episodes after its last step are played and teach nothing. A round that ends early ends with a
    step on the episodes that are left.
    """

    steps: int
    episodes: int  # before each


class Stage(NamedTuple):
    episodes: int  # that a trial plays side by side
    adapts: bool  # on them, afterwards


def schedule_of(agent: Agent) -> GradientSchedule | None:
    return getattr(agent, "gradient_schedule", None)


def stages_of(protocol: EvaluationProtocol, agent: Agent) -> list[Stage]:
    """The protocol's adaptation episodes, as the agent takes them."""
    if not (agent.adapts_by_gradient and protocol.unscored_episodes):
        return [Stage(1, True)] * protocol.unscored_episodes
    count = protocol.adaptation_episodes
    steps, each = schedule_of(agent) or (1, count)
    stages = [Stage(min(each, count - at), at < steps * each) for at in range(0, count, each)]
    return stages * protocol.adaptation_steps


def steps_before(stages: list[Stage]) -> list[int]:
    """The steps taken before each of the stages' episodes, and then before a further one."""
    counts, taken = [], 0
    for stage in stages:
        counts += [taken] * stage.episodes
        taken += stage.adapts
    return [*counts, taken]
