"""FOCAL's agent: PEARL's, with no chance in z."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from metarl.algos.pearl.agent import PEARLAgent
from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Transitions
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch


class FOCALAgent(PEARLAgent):
    """A policy that acts on its belief's mean. Memory also counts the "episodes" that it has read.

    It explores the first few at random: a policy with a wrong z plays as nothing in the data does,
    so the encoder would misread its steps.
    """

    policy: Any

    def __init__(self, spec: EnvSpec, config: Any) -> None:
        super().__init__(spec, config)
        self._random_episodes = config.random_episodes

    def initial_state(self, families: Sequence[str]) -> Memory:
        return super().initial_state(families) | {"episodes": np.zeros(len(families), int)}

    def begin_episode(
        self, memory: Memory, starting: np.ndarray, rng: np.random.Generator | None
    ) -> Memory:
        return super().begin_episode(memory, starting, None)

    def act(
        self, memory: Memory, observations: np.ndarray, rng: np.random.Generator | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray], Memory]:
        actions, extras, memory = super().act(memory, observations, rng)
        if rng is not None and self._random_episodes:
            uniform = self.policy.from_unit(2 * rng.random(actions.shape, np.float32) - 1)
            actions = np.where(
                memory["episodes"][:, None] < self._random_episodes, uniform, actions
            )
        return actions, extras, memory

    def adapt(self, memory: Memory, batch: EpisodeBatch) -> Memory:
        return super().adapt(memory, batch) | {"episodes": memory["episodes"] + batch.done.sum(1)}

    def fit_normalisers(self, steps: Transitions) -> None:
        """Take the statistics of [row, ...] steps, unless it has some already."""
        if self.context_normaliser is not None and not self.context_normaliser.count:
            self.update_normaliser(steps.observations)
            self.context_normaliser.update(self._raw_context(steps))
