"""Random tabular MDPs (Duan et al. 2016, section 3.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Discrete

from metarl.envs.spec import EnvSpec
from metarl.envs.task import ArraySlots, Simulator, Slots, Step, Task


class Tables(NamedTuple):
    transitions: np.ndarray  # [state, action, next state]
    mean_rewards: np.ndarray  # [state, action]


def draw_tables(states: int, actions: int, rng: np.random.Generator) -> Tables:
    return Tables(
        rng.dirichlet(np.ones(states), (states, actions)), rng.normal(1, 1, (states, actions))
    )


def tabular_mdp_spec(states: int, actions: int, horizon: int) -> EnvSpec:
    """An MDP's spec, whose "goal" is each action's mean reward in the state where it is chosen."""
    return EnvSpec(Discrete(states), Discrete(actions), horizon, goal_size=actions)


@dataclass(frozen=True)
class TabularMDPSimulator(Simulator):
    def open(self, spec: EnvSpec) -> Slots:
        return TabularMDPSlots(spec)


class TabularMDPSlots(ArraySlots):
    """Random tabular MDPs (Duan et al. 2016, section 3.2), which start in state 0.

    A task's `params` are its `Tables`.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._horizon = spec.max_episode_length
        self._one_hot = np.eye(spec.observation_size, dtype=np.float32)

    def set_tasks(self, tasks: Sequence[Task]) -> None:
        self._thresholds = np.stack([task.params.transitions for task in tasks]).cumsum(-1)
        self._means = np.stack([task.params.mean_rewards for task in tasks])
        self.states, self.steps = np.zeros((2, len(tasks)), int)

    def reset(self, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.restart(mask)
        return self._one_hot[self.states]

    def step(self, actions: np.ndarray, active: np.ndarray, rng: np.random.Generator) -> Step:
        count = len(actions)
        slots = np.arange(count)
        means = self._means[slots, self.states]
        # The last threshold is 1 but for rounding, so it is left out.
        thresholds = self._thresholds[slots, self.states, actions, :-1]
        self.advance((rng.random((count, 1)) >= thresholds).sum(-1), active)
        return Step(
            observations=self._one_hot[self.states],
            rewards=rng.normal(means[slots, actions]),
            terminated=np.zeros(count, bool),
            truncated=self.steps >= self._horizon,
            successes=np.full(count, np.nan),
            goals=means.astype(np.float32),
        )
