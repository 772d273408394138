"""The boundary between a scored agent and what its benchmark hides."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.evaluation.schedule import schedule_of
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.tasks.benchmark import Benchmark


def hides_tasks(benchmark: Benchmark, agent: Agent) -> bool:
    """Whether the agent must play this benchmark without knowing which task it is on."""
    if benchmark.test is None:
        return benchmark.holds_out_tasks and not agent.told_family
    if agent.told_family:
        raise InputError(
            f"this policy is told its family, which {benchmark.name} doesn't allow; evaluate it "
            "on a multi-task benchmark"
        )
    return True


class AgentWrapper(Agent):
    """An agent that passes every call on to another."""

    def __init__(self, agent: Agent, spec: EnvSpec | None = None) -> None:
        super().__init__(spec or agent.spec)
        self.agent = agent
        self.adapts_by_gradient = agent.adapts_by_gradient
        self.gradient_schedule = schedule_of(agent)
        self.action_repeat = agent.action_repeat
        self.told_family = agent.told_family
        self.planning_bytes = agent.planning_bytes

    def initial_state(self, families: Sequence[str]) -> Memory:
        return self.agent.initial_state(families)

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        return self.agent.begin_episode(memory, starting, rng)

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        return self.agent.act(memory, observations, rng)

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        return self.agent.observe(memory, observations, actions, rewards, done)

    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        return self.agent.adapt(memory, batch)


class Blinded(AgentWrapper):
    """An agent as it is scored, which is never handed a hidden goal.

    Where the benchmark hides its tasks, names and ids are empty too, and of `env_infos` only the
    count of repeated steps is left.
    """

    def __init__(self, agent: Agent, benchmark: Benchmark) -> None:
        super().__init__(agent)
        self._hidden = hides_tasks(benchmark, agent)

    def initial_state(self, families: Sequence[str]) -> Memory:
        return self.agent.initial_state([""] * len(families) if self._hidden else families)

    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        allowed = {"steps"} if self._hidden else batch.env_infos.keys() - {"goal"}
        infos = {name: values for name, values in batch.env_infos.items() if name in allowed}
        batch = dataclasses.replace(batch, env_infos=infos)
        if self._hidden:
            blank = np.full(len(batch.families), "")
            batch = dataclasses.replace(batch, families=blank, task_ids=blank)
        return self.agent.adapt(memory, batch)
