"""MAML (Finn et al. 2017), with TRPO or PPO outside."""

from typing import Any, ClassVar

import torch

from metarl.algos.base import (
    Algorithm,
    EpochResult,
    adaptation_statistics,
    require_batch_fits,
    require_scored_by_episode,
    require_vectors,
)
from metarl.algos.curiosity import add_vime
from metarl.algos.maml.agent import MAMLAgent
from metarl.algos.maml.config import MAMLConfig, MAMLPPOConfig, MAMLSettings
from metarl.algos.maml.meta_gradient import MetaBatch
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.learners.device import moved
from metarl.learners.minibatches import Minibatch, PolicyUpdate
from metarl.learners.ppo import PPOUpdate
from metarl.learners.relabeller import Trajectories
from metarl.learners.trpo import TRPOUpdate
from metarl.nets.policy import Policy
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.outcomes import Outcomes
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import draw_tasks


class MAML(Algorithm[MAMLSettings]):
    """Trains weights from which a few gradient steps solve a new task."""

    name = "maml"
    config_type: ClassVar[type] = MAMLConfig
    agent: MAMLAgent
    learner: PolicyUpdate

    def build(self) -> None:
        config, spec = self.config, self.benchmark.spec
        require_scored_by_episode(self.name, self.benchmark)
        require_vectors(self.name, self.benchmark)
        require_batch_fits(
            trials=config.trials,
            episodes_per_step=config.episodes_per_step,
            horizon=config.episode_actions(spec),
            rounds=config.inner_steps + 1,
        )
        self.agent = MAMLAgent(spec, config)
        if vime := add_vime(self, config, config.discount):
            self.agent.curiosity = vime.curiosity
        self._start_learning()

    def _make_learner(self) -> PolicyUpdate:
        self._policy = self._mirror.of(self.agent.policy)
        return self._policy_update(self._policy, self.config)

    def _policy_update(self, policy: Policy, config: Any) -> PolicyUpdate:
        return TRPOUpdate(policy, config)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        batches = self._collect(sampler)
        with self._mirror.learning():
            statistics = self.learner.improve(self._meta_batch(batches), progress, self.rng)
        for batch in batches:
            self.agent.update_normaliser(batch.observations[batch.valid])
        if self._relabeller:  # only now, because the update must repeat the workers' inner steps
            statistics |= self._relabeller.learn(Trajectories.of(batches), self.rng)

        outcomes = [Outcomes.of(batch, self.config.episodes_per_step) for batch in batches]
        statistics |= adaptation_statistics(outcomes[0], outcomes[-1])
        steps = sum(batch.n_steps for batch in batches)
        return EpochResult(steps, Outcomes.in_sequence(outcomes), statistics)

    def footprint(self) -> Footprint:
        config, spec, rounds = self.config, self.agent.spec, self.config.inner_steps + 1
        slots = config.trials * config.episodes_per_step
        steps = slots * config.episode_actions(spec)
        # An inner step keeps its backward pass.
        rows = 2 * rounds * self.learner.rows_at_once(steps)
        update = update_bytes(self.agent, rows, copies=config.trials)
        return Footprint(slots, batch_bytes(spec, rounds * steps), update)

    def _collect(self, sampler: Sampler) -> list[EpisodeBatch]:
        """A batch before each inner step, and one after the last."""
        config, batches = self.config, []
        tasks = draw_tasks(self.benchmark.train, config.trials)
        shards = sampler.start(self.agent, tasks, self.rng)
        for step in range(config.inner_steps + 1):
            batch, shards = sampler.collect(
                self.agent,
                shards,
                width=config.episodes_per_step,
                episode_length=config.episode_length,
                adapt=step < config.inner_steps,
            )
            batches.append(batch)
        return batches

    def _meta_batch(self, batches: list[EpisodeBatch]) -> MetaBatch:
        config, policy = self.config, self._policy

        def as_sampled(batch: EpisodeBatch) -> Minibatch:
            steps = self.agent.steps_by_task(batch, config.trials)
            sampled = torch.from_numpy(batch.agent_infos["distribution"])
            sampled = sampled.view(*steps["weights"].shape, -1)
            log_probs = policy.actions.log_prob(sampled, steps["actions"])
            return moved(steps | {"distributions": sampled, "log_probs": log_probs}, self.device)

        rounds = [as_sampled(batch) for batch in batches]
        return MetaBatch(policy, rounds, config.inner_learning_rate, first_order=config.first_order)


class MAMLPPO(MAML):
    name = "maml-ppo"
    config_type = MAMLPPOConfig

    def _policy_update(self, policy: Policy, config: Any) -> PolicyUpdate:
        return PPOUpdate(policy, config)
