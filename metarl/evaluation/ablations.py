"""Part of the means of adapting taken away, to show what that part was worth."""

import dataclasses
from collections import Counter

import numpy as np

from metarl.aids.base import aided_like
from metarl.envs.task import Task
from metarl.errors import InputError
from metarl.evaluation.blinding import AgentWrapper
from metarl.evaluation.evaluator import MetaEvaluator
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.tasks.protocol import EvaluationProtocol


class MisledEvaluator(MetaEvaluator):
    """Each task is scored after adapting to another: of the next family, if there are several."""

    def _explored(self, tasks: list[Task], protocol: EvaluationProtocol) -> list[Task]:
        if not protocol.unscored_episodes or len(tasks) < 2:
            raise InputError(
                "another task's experience takes two tasks or more, and adaptation episodes "
                "before the scored ones"
            )
        order = np.argsort([task.family for task in tasks], kind="stable")
        goals = max(Counter(task.family for task in tasks).values())
        others = np.roll(order, -goals if len(self.families) > 1 else -1)
        return [tasks[other] for other in others[order.argsort()]]


class Ablated(AgentWrapper):
    """An agent without its "rewards", which it is told are 0, or without its "memory"."""

    def __init__(self, agent: Agent, without: str) -> None:
        # What features make of past rewards is both a reward and a memory.
        super().__init__(agent, aided_like(agent.spec, agent.spec.environment, told_rewards=False))
        self._without = without

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        actions, extras, updated = self.agent.act(memory, observations, rng)
        return actions, extras, memory if self._without == "memory" else updated

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        return self.agent.observe(memory, observations, actions, self._shown(rewards), done)

    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        if self._without == "memory":
            return memory
        rewards = self._shown(batch.rewards)
        return self.agent.adapt(
            memory, dataclasses.replace(batch, rewards=rewards, raw_rewards=rewards)
        )

    def _shown(self, rewards: np.ndarray) -> np.ndarray:
        return np.zeros_like(rewards) if self._without == "rewards" else rewards
