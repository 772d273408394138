"""Training episodes that begin somewhere the policy wouldn't go."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metarl.algos.streaming.agent import MultiTaskAgent
from metarl.sampling.agent import Agent, Memory


class RandomStarts(Agent):
    """Holds one random action for the first 0 to `most_steps` steps, then lets `agent` act.

    Noise that is drawn afresh at each step cancels out before it can carry a hand round an
    obstacle. The extra "chosen" marks the steps that are the agent's own.
    """

    def __init__(self, agent: MultiTaskAgent[Any], most_steps: int) -> None:
        super().__init__(agent.spec)
        self._agent, self.action_repeat = agent, agent.action_repeat
        self._most_steps = most_steps // agent.action_repeat

    def initial_state(self, families: Sequence[str]) -> Memory:
        return self._agent.initial_state(families) | {
            "held_action": np.zeros((len(families), self.spec.action_size), np.float32),
            "held_steps": np.zeros(len(families), int),
        }

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        assert rng is not None
        layout = self.spec.action_layout
        actions, steps = memory["held_action"].copy(), memory["held_steps"].copy()
        steps[starting] = rng.integers(self._most_steps + 1, size=starting.sum())
        actions[starting] = rng.uniform(layout.low, layout.high, actions[starting].shape)
        memory = self._agent.begin_episode(memory, starting, rng)
        return memory | {"held_action": actions, "held_steps": steps}

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        actions, extras, memory = self._agent.act(memory, observations, rng)
        held = memory["held_steps"] > 0
        actions = np.where(held[:, None], memory["held_action"], actions)
        memory = memory | {"held_steps": memory["held_steps"] - held}
        return actions, extras | {"chosen": ~held}, memory
