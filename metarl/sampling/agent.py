"""What the rollout loop asks of an agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import nn

from metarl.envs.spec import EnvSpec
from metarl.sampling.batch import EpisodeBatch

Memory = dict[str, np.ndarray]  # each [trial, ...]


class Agent(nn.Module, ABC):
    """A policy's weights. What it knows of a task lives in a `Memory`, which the caller holds.

    Methods return a new memory and leave the one they were given as good as it was.
    """

    # Such an agent adapts on a batch of episodes that a trial plays side by side, in consecutive
    # slots. Its memory must change in `adapt` alone.
    adapts_by_gradient: bool = False
    adapts: bool = True
    acts_on_rewards: bool = False  # within an episode
    action_repeat: int = 1  # simulated steps for which each action is held
    told_family: bool = False  # which an ML benchmark doesn't allow
    planning_bytes: int = 0  # that `act` needs for each slot, beyond its memory

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        self.spec = spec
        self.action_repeat = spec.action_repeat if spec.action_repeat > 1 else self.action_repeat
        self.acts_on_rewards = self.acts_on_rewards or spec.features.reads_rewards

    @abstractmethod
    def initial_state(self, families: Sequence[str]) -> Memory:
        """Return the memory of one new trial for each name.

        When it is scored on a benchmark with held-out tasks, the names are empty.
        """

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        """Return the memory with which the trials marked as `starting` begin an episode."""
        return memory

    @abstractmethod
    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        """Return actions, extras for the learner, and memory.

        With no `rng`, act deterministically.
        """

    def observe(
        self,
        memory: Memory,
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
    ) -> Memory:
        """Take in what `actions`, chosen on `observations`, have earned."""
        return memory

    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        """Take in whole episodes of exploration, for agents that don't learn step by step.

        When it is scored on held-out tasks, the batch has no goal, success flag, name or id.
        """
        return memory
