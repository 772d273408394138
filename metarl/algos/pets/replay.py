"""Replay that knows which of its transitions come from one trial."""

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.learners.replay import Replay, Transitions
from metarl.sampling.batch import EpisodeBatch

_RING = np.zeros(1, int)


class TrialReplay:
    """Trials lie end to end in one ring. `bounds` count the transitions before each, and in all."""

    def __init__(self, spec: EnvSpec, capacity: int) -> None:
        self.ring, self._capacity = Replay(spec, 1, capacity), capacity
        self.bounds = np.zeros(1, int)

    def add(self, batch: EpisodeBatch) -> None:
        """Each slot is a trial."""
        steps = Transitions.of(batch)
        for slot, valid in enumerate(batch.valid):
            self.ring.extend(0, steps.at((slot, valid)))
        lengths = batch.valid.sum(axis=1).clip(max=self._capacity)
        bounds = np.append(self.bounds, self.bounds[-1] + lengths.cumsum())
        self.bounds = np.unique(bounds.clip(min=bounds[-1] - self._capacity))

    def sample(
        self, count: int, length: int, rng: np.random.Generator
    ) -> tuple[Transitions, Transitions]:
        """Both [count, length]: a stretch of a trial, and steps from anywhere in the same one.

        A stretch that reaches its trial's end goes on from the start.
        """
        firsts = rng.integers(self.bounds[0], self.bounds[-1], (count, 1))
        trials = self.bounds.searchsorted(firsts, side="right")
        starts, stops = self.bounds[trials - 1], self.bounds[trials]
        stretches = starts + (firsts - starts + np.arange(length)) % (stops - starts)
        return self._at(stretches), self._at(rng.integers(starts, stops, (count, length)))

    def _at(self, places: np.ndarray) -> Transitions:
        return self.ring.at(_RING, places % self._capacity)
