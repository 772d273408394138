"""PETS (Chua et al. 2018, algorithm 1), with a learned reward and a context."""

from collections.abc import Mapping
from typing import ClassVar

from metarl.algos.base import (
    EpochResult,
    ModularAlgorithm,
    require_batch_fits,
    require_bounded_actions,
    require_vectors,
)
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.pets.agent import PETSAgent
from metarl.algos.pets.config import PETSConfig
from metarl.algos.pets.learner import ModelLearner, TrialReplay
from metarl.learners.replay import Transitions
from metarl.sampling.collectors import TrialCollector
from metarl.sampling.sampler import Sampler


class PETS(ModularAlgorithm[PETSConfig]):
    """Learns an ensemble of dynamics models, and plans each action in it."""

    name = "pets"
    config_type = PETSConfig
    refuses_aids: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("rewards", "reward_features"), "its model predicts the environment's own rewards"
    )
    agent: PETSAgent
    learner: ModelLearner

    def build(self) -> None:
        config = self.config
        require_bounded_actions(self.name, self.benchmark, instead="ppo")
        require_vectors(self.name, self.benchmark)
        require_batch_fits(trials=config.trials, horizon=self.aids.episode_actions)
        self.collector = TrialCollector(self, config.trials, episodes=1)
        self.replay = TrialReplay(self.benchmark.spec, config.replay_size)
        self.replays = {"replay": self.replay.ring}
        super().build()

    def make_agent(self) -> PETSAgent:
        return PETSAgent(self.benchmark.spec, self.config)

    def make_learner(self) -> ModelLearner:
        return ModelLearner(self.agent, self.config, self.device)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        """Draw tasks, collect an episode on each by planning, and update the models."""
        with self.collector.collect(sampler, self.agent) as played:
            batch = played.batch
            self.replay.add(batch)
            self.agent.update_normalisers(Transitions.of(batch).at(batch.valid))
            return EpochResult.of(batch, self.learner.update(self.replay, self.rng))

    def footprint(self) -> Footprint:
        config = self.config
        model = self.agent.model
        batch = batch_bytes(self.agent.spec, config.trials * self.aids.episode_actions)
        planning = update_bytes(model.dynamics, config.trials * config.candidates)
        return Footprint(config.trials, batch + planning, update_bytes(model, config.batch_size))
