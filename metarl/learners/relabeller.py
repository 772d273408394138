"""Learning from other rewards than the environment's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Transitions
from metarl.sampling.batch import EpisodeBatch


class Trajectories(NamedTuple):
    steps: Transitions  # [step, ...], end to end
    lengths: np.ndarray

    @classmethod
    def of(cls, batches: Sequence[EpisodeBatch]) -> "Trajectories":
        """Batches that follow one another in the same slots. An episode may lack either end."""

        def in_order(parts: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate(parts, axis=1)

        valid, starts = (
            in_order([getattr(b, n) for b in batches]) for n in ("valid", "episode_starts")
        )
        starts[:, 0] = True
        steps = Transitions(*map(in_order, zip(*map(Transitions.of, batches), strict=True)))
        return cls(steps.at(valid), np.diff(starts[valid].nonzero()[0], append=valid.sum()))

    def draw(self, trajectories: int, steps: int, rng: np.random.Generator) -> Transitions:
        """[trajectory, step, ...]. Every step has the same chance."""
        chosen = rng.choice(
            len(self.lengths), (trajectories, 1), p=self.lengths / self.lengths.sum()
        )
        starts, lengths = (self.lengths.cumsum() - self.lengths)[chosen], self.lengths[chosen]
        return self.steps.at(starts + rng.integers(lengths, size=(trajectories, steps)))


class Relabeller(ABC):
    """It stays on the CPU, where rewards arrive. Logs and scores keep the environment's rewards."""

    @abstractmethod
    def rewards(self, steps: Transitions) -> np.ndarray:
        """Float32, for any leading dimensions."""

    @abstractmethod
    def learn(self, played: Trajectories, rng: np.random.Generator) -> dict[str, float]:
        """From an epoch's steps, at its end."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def as_played(spec: EnvSpec, actions: np.ndarray) -> np.ndarray:
    """Flat actions, within their bounds."""
    return spec.action_layout.as_played(actions)


def action_vectors(spec: EnvSpec, actions: np.ndarray) -> Tensor:
    """As they were played, in units. Discrete ones are one-hot."""
    return torch.from_numpy(spec.action_layout.vectors(actions))
