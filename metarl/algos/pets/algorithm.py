"""PETS (Chua et al. 2018, algorithm 1), with a learned reward and a context."""

import math
import statistics
from typing import Any

import torch
from torch import Tensor

from metarl.algos.base import (
    Algorithm,
    EpochResult,
    require_batch_fits,
    require_bounded_actions,
    require_vectors,
)
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.pets.agent import PETSAgent
from metarl.algos.pets.config import PETSConfig
from metarl.algos.pets.model import context_of
from metarl.algos.pets.replay import TrialReplay
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.replay import Transitions
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import draw_tasks

_STRETCH = 16  # a context learns from up to this many transitions
# The spread's loss has steep gradients where errors are small, and shares the mean's layers.
_WEIGHTS = {"ObservationError": 1.0, "RewardError": 1.0, "SpreadLoss": 0.01, "EndingLoss": 1.0}


class PETS(Algorithm[PETSConfig]):
    """Learns an ensemble of dynamics models, and plans each action in it."""

    name = "pets"
    config_type = PETSConfig
    agent: PETSAgent
    learner: ClippedAdam

    def build(self) -> None:
        config, spec = self.config, self.benchmark.spec
        require_bounded_actions(self.name, self.benchmark, instead="ppo")
        require_vectors(self.name, self.benchmark)
        require_batch_fits(trials=config.trials, horizon=config.episode_actions(spec))
        self._replay = TrialReplay(spec, config.replay_size)
        self.replays = {"replay": self._replay.ring}
        self.agent = PETSAgent(spec, config)
        self._start_learning()

    def _make_learner(self) -> ClippedAdam:
        self._model = self._mirror.of(self.agent.model)
        return ClippedAdam(self._model, "the model's loss", max_grad_norm=1.0, eps=1e-8)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        config, agent = self.config, self.agent
        shards = sampler.start(agent, draw_tasks(self.benchmark.train, config.trials), self.rng)
        batch, _ = sampler.collect(agent, shards, episode_length=config.episode_length)
        self._replay.add(batch)
        agent.update_normalisers(Transitions.of(batch).at(batch.valid))
        with self._mirror.learning():
            # The step size falls within each epoch, so that the planner gets a settled model.
            records = [
                self._update(config.learning_rate * (1 - done / config.updates))
                for done in range(config.updates)
            ]
        means = {name: statistics.fmean(each[name] for each in records) for name in _WEIGHTS}
        return EpochResult.of(batch, means)

    def footprint(self) -> Footprint:
        config, spec, model = self.config, self.agent.spec, self.agent.model
        batch = batch_bytes(spec, config.trials * config.episode_actions(spec))
        planning = update_bytes(model.dynamics, config.trials * config.candidates)
        return Footprint(config.trials, batch + planning, update_bytes(model, config.batch_size))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"trial_bounds": self._replay.bounds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._replay.bounds = state["trial_bounds"]

    def _update(self, learning_rate: float) -> dict[str, float]:
        """Each member draws its own batch. A trial's nth target gets a context of n transitions."""
        config, length = self.config, _STRETCH if self.config.latent_size else 1
        count = config.members * math.ceil(config.batch_size / length)
        stretches, targets = self._replay.sample(count, length, self.rng)
        observations, actions, outcomes = self._by_member(*self.agent.standardised(targets))
        contexts = observations[..., :0]
        if config.latent_size:
            evidence = self._model.evidence(*self._by_member(*self.agent.standardised(stretches)))
            evidence = evidence.unflatten(1, (-1, length))
            contexts = context_of(evidence.cumsum(2) - evidence).flatten(1, 2)
        [terminated] = self._by_member(torch.from_numpy(targets.terminated))
        errors = self._model(observations, actions, contexts).errors(outcomes, terminated)
        loss = torch.stack([_WEIGHTS[name] * error for name, error in errors.items()]).sum()
        self.learner.step([self.learner.gradients(loss)], learning_rate)
        return {name: error.item() for name, error in errors.items()}

    def _by_member(self, *tensors: Tensor) -> list[Tensor]:
        """From [trial, step, ...] to [member, row, ...]."""
        members = self.config.members
        return [x.reshape(members, -1, *x.shape[2:]).to(self.device) for x in tensors]
