"""Training the ensemble, from a replay that knows which transitions come from one trial."""

import math
import statistics

import numpy as np
import torch
from torch import Tensor

from metarl.algos.pets.agent import PETSAgent
from metarl.algos.pets.config import PETSConfig
from metarl.algos.pets.model import context_of
from metarl.envs.spec import EnvSpec
from metarl.learners.device import CPU, DeviceCopy
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.replay import Replay, Transitions
from metarl.sampling.batch import EpisodeBatch
from metarl.state import Stateful

_RING = np.zeros(1, int)
_STRETCH = 16  # a context learns from up to this many transitions
# The deviation's loss has steep gradients where errors are small, and shares the mean's layers.
_WEIGHTS = {"ObservationError": 1.0, "RewardError": 1.0, "SpreadLoss": 0.01, "EndingLoss": 1.0}


class TrialReplay(Stateful):
    """A replay of trials, end to end in one ring.

    `bounds` count the transitions before each trial, and in all.
    """

    saved = ("bounds",)

    def __init__(self, spec: EnvSpec, capacity: int) -> None:
        self.ring = Replay(spec, 1, capacity)
        self._capacity = capacity
        self.bounds = np.zeros(1, int)

    def add(self, batch: EpisodeBatch) -> None:
        """Add each slot of the batch as a trial."""
        steps = Transitions.of(batch)
        for slot, valid in enumerate(batch.valid):
            self.ring.extend(0, steps.at((slot, valid)))
        lengths = batch.valid.sum(axis=1).clip(max=self._capacity)
        bounds = np.append(self.bounds, self.bounds[-1] + lengths.cumsum())
        self.bounds = np.unique(bounds.clip(min=bounds[-1] - self._capacity))

    def sample(
        self, count: int, length: int, rng: np.random.Generator
    ) -> tuple[Transitions, Transitions]:
        """Draw [count, length] stretches of trials, and as many steps from anywhere in them.

        A stretch that reaches its trial's end goes on from the start.
        """
        firsts = rng.integers(self.bounds[0], self.bounds[-1], (count, 1))
        trials = self.bounds.searchsorted(firsts, side="right")
        starts, stops = self.bounds[trials - 1], self.bounds[trials]
        stretches = starts + (firsts - starts + np.arange(length)) % (stops - starts)
        return self._at(stretches), self._at(rng.integers(starts, stops, (count, length)))

    def _at(self, places: np.ndarray) -> Transitions:
        return self.ring.at(_RING, places % self._capacity)


class ModelLearner(Stateful):
    """Fits the agent's ensemble to replay."""

    saved = ("_optimiser",)

    def __init__(self, agent: PETSAgent, config: PETSConfig, device: torch.device = CPU) -> None:
        self._agent = agent
        self._config = config
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._model = self._device_copy.of(agent.model)
        self._optimiser = ClippedAdam(self._model, "the model's loss", max_grad_norm=1.0, eps=1e-8)

    def update(self, replay: TrialReplay, rng: np.random.Generator) -> dict[str, float]:
        """Take an epoch's gradient steps.

        The learning rate falls, so that the planner gets a settled model.
        """
        first = self._config.learning_rate
        updates = self._config.updates
        with self._device_copy.learning():
            records = [
                self._step(replay, first * (1 - done / updates), rng) for done in range(updates)
            ]
        return {name: statistics.fmean(each[name] for each in records) for name in _WEIGHTS}

    def _step(
        self, replay: TrialReplay, learning_rate: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Take one step, each member on its own batch.

        A trial's nth target gets a context of n transitions.
        """
        config = self._config
        length = _STRETCH if self._config.latent_size else 1
        count = config.members * math.ceil(config.batch_size / length)
        stretches, targets = replay.sample(count, length, rng)
        observations, actions, outcomes = self._by_member(*self._agent.standardised(targets))
        contexts = observations[..., :0]
        if config.latent_size:
            evidence = self._model.evidence(*self._by_member(*self._agent.standardised(stretches)))
            evidence = evidence.unflatten(1, (-1, length))
            contexts = context_of(evidence.cumsum(2) - evidence).flatten(1, 2)
        [terminated] = self._by_member(torch.from_numpy(targets.terminated))
        errors = self._model(observations, actions, contexts).errors(outcomes, terminated)
        loss = torch.stack([_WEIGHTS[name] * error for name, error in errors.items()]).sum()
        self._optimiser.step([self._optimiser.gradients(loss)], learning_rate)
        return {name: error.item() for name, error in errors.items()}

    def _by_member(self, *tensors: Tensor) -> list[Tensor]:
        """Reshape [trial, step, ...] tensors to [member, row, ...]."""
        members = self._config.members
        return [x.reshape(members, -1, *x.shape[2:]).to(self._device) for x in tensors]
