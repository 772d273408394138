"""Bernoulli bandits (Duan et al. 2016, section 3.1). One pull is one episode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete

from metarl.envs.spec import EnvSpec
from metarl.envs.task import Simulator, Slots, Step, Task


def bandit_spec(arms: int) -> EnvSpec:
    return EnvSpec(Box(0, 1, (1,)), Discrete(arms), max_episode_length=1, goal_size=arms)


@dataclass(frozen=True)
class BanditSimulator(Simulator):
    def open(self, spec: EnvSpec) -> Slots:
        return BanditSlots()


class BanditSlots(Slots):
    """Bernoulli bandits (Duan et al. 2016, section 3.1), in which one pull is one episode.

    A task's `params` are its arms' chances of paying.
    """

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._chances = np.array([task.params for task in tasks], np.float32)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.zeros((len(mask), 1), np.float32)

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        count = len(actions)
        paid = rng.random(count) < self._chances[np.arange(count), actions]
        return Step(
            observations=np.zeros((count, 1), np.float32),
            rewards=paid.astype(float),
            terminated=np.ones(count, bool),
            truncated=np.zeros(count, bool),
            successes=np.full(count, np.nan),
            goals=self._chances.copy(),
        )

    def save(self) -> None:
        """There is no state to save, since no episode outlasts its step."""

    def restore(self, saved: None) -> np.ndarray:
        return np.ones(len(self._chances), bool)
