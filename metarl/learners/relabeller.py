"""Learning from other rewards than the environment's."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Transitions
from metarl.sampling.batch import EpisodeBatch
from metarl.state import Stateful


class Trajectories(NamedTuple):
    steps: Transitions  # [step, ...], end to end
    lengths: np.ndarray

    @classmethod
    def of(cls, batches: Sequence[EpisodeBatch]) -> "Trajectories":
        """Join batches that follow one another in the same slots.

        An episode may lack either end.
        """

        def in_order(parts: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate(parts, axis=1)

        valid, starts = (
            in_order([getattr(b, n) for b in batches]) for n in ("valid", "episode_starts")
        )
        starts[:, 0] = True
        steps = Transitions(*map(in_order, zip(*map(Transitions.of, batches), strict=True)))
        return cls(steps.at(valid), np.diff(starts[valid].nonzero()[0], append=valid.sum()))

    def plain(self, spec: EnvSpec) -> "Trajectories":
        return self._replace(steps=self.steps.plain(spec))

    def draw(self, trajectories: int, steps: int, rng: np.random.Generator) -> Transitions:
        """Draw [trajectory, step, ...] steps, each of which has the same chance."""
        chosen = rng.choice(
            len(self.lengths), (trajectories, 1), p=self.lengths / self.lengths.sum()
        )
        starts = (self.lengths.cumsum() - self.lengths)[chosen]
        lengths = self.lengths[chosen]
        return self.steps.at(starts + rng.integers(lengths, size=(trajectories, steps)))


class Relabeller(Stateful, ABC):
    """A learned reward. It stays on the CPU, and logs and scores keep the environment's rewards."""

    @abstractmethod
    def rewards(self, steps: Transitions) -> np.ndarray:
        """The rewards of steps with any leading dimensions, as float32."""

    @abstractmethod
    def learn(self, played: Trajectories, rng: np.random.Generator) -> dict[str, float]:
        """Learn from an epoch's steps, at its end."""

    def relabelled(self, batch: EpisodeBatch) -> EpisodeBatch:
        rewards = self.rewards(Transitions.of(batch)) * batch.valid
        return dataclasses.replace(batch, rewards=rewards)


def action_vectors(spec: EnvSpec, actions: np.ndarray) -> Tensor:
    """Actions as they were played, in units. Discrete ones are one-hot."""
    return torch.from_numpy(spec.action_layout.vectors(actions))
