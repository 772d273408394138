"""What the single-task and multi-task algorithms that learn from replay share."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
import torch

from metarl.algos.base import EpochResult
from metarl.algos.memory import Footprint, batch_bytes, update_bytes
from metarl.algos.multi_task.algorithm import MultiTask
from metarl.algos.multi_task.config import OffPolicyMultiTaskSettings
from metarl.errors import InputError
from metarl.learners.config import HindsightSettings
from metarl.learners.hindsight import Hindsight
from metarl.learners.off_policy import ReplayBatch, runs_of
from metarl.learners.replay import EvenDraws, Replay, Share, Transitions, replay_by_family
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.collectors import Played
from metarl.sampling.sampler import Sampler
from metarl.tasks.sampler import as_chances

Config = TypeVar("Config", bound=OffPolicyMultiTaskSettings)


class OffPolicy(MultiTask[Config]):
    """Learns from a replay in which each family has its own ring.

    Families have equal shares of a batch, unless the task sampler gives others.
    """

    learner: Any  # an OffPolicyLearner
    hindsight: Hindsight | None = None
    _replay_weights: np.ndarray | None = None  # of the families, in this epoch

    def build(self) -> None:
        super().build()
        self.replay = self.replays["replay"] = self.make_replay()
        if isinstance(self.config, HindsightSettings) and self.config.hindsight != "none":
            self.hindsight = Hindsight(self.benchmark, self.config, self.collector.slots)
            spec = self.benchmark.spec
            if (
                spec.action_repeat > 1
                or spec.features.reads_rewards
                or self.aids.with_hook("rewards")
            ):
                raise InputError(
                    "hindsight asks the environment for each step's reward, so it can't go with "
                    "action_repeat, a bonus such as success_bonus, or features made of rewards"
                )

    def make_replay(self) -> Replay:
        families = len(self.benchmark.train.families)
        return replay_by_family(self.benchmark.spec, families, self.config.replay_size)

    def prepare(self) -> None:
        if self.hindsight:
            self.hindsight.prepare()

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        source = self.benchmark.train
        self._replay_weights = None
        if len(source.families) > 1 and (shares := source.replay_shares()) is not None:
            weights = [shares.get(family, 0) for family in source.families]
            self._replay_weights = as_chances(weights, len(weights), "replay_shares")
        return super().train_epoch(sampler, progress)

    def update(self, played: Played, progress: float) -> None:
        """Store a collection, and take gradient steps once the warm-up is over."""
        self.remember(played.batch)
        if self.wants_signals:
            self.report_signals(played.batch, td_error=self.td_errors(played.batch))
        if self.collector.steps > self.config.warmup_steps:
            self.learn_from_replay(progress)

    def learn_from_replay(self, progress: float) -> None:
        draws = EvenDraws(self.replay, self.config.batch_size, self._replay_weights)
        with self.learner.updating(progress):
            self.gradient_steps(draws, progress)

    def gradient_steps(self, draws: EvenDraws, progress: float) -> None:
        for batch in self.minibatches(draws):
            self.learner.update(batch, self.rng)

    def minibatches(self, draws: EvenDraws) -> Iterator[ReplayBatch]:
        """The minibatches of one collection's updates."""
        config = self.config
        runs = runs_of(config.updates, config.batch_size * self.agent.spec.observation_size)
        # A learned reward may depend on the policy, which each update changes.
        for count in [1] * config.updates if self.relabeller else runs:
            if count == 1:
                yield self.minibatch(*draws.draw(self.rng))
                continue
            steps, families, shares = zip(
                *(draws.draw(self.rng) for _ in range(count)), strict=True
            )
            joined = self.minibatch(Transitions.joined(steps), np.concatenate(families))
            yield from joined.split([each.rewards.size for each in steps], shares)

    def td_errors(self, batch: EpisodeBatch) -> np.ndarray:
        """The [slot, time] absolute TD errors of a collection."""
        families = np.array(self.benchmark.train.family_indices(batch.families))
        steps = self.minibatch(self.replay.as_stored(Transitions.of(batch)), families)
        return self.learner.td_errors(steps).reshape(batch.valid.shape)

    def take_statistics(self) -> dict[str, float]:
        return self.learner.take_statistics()

    def remember(self, batch: EpisodeBatch) -> None:
        """Add a batch to replay, and to the statistics of inputs and rewards."""
        families = np.array(self.benchmark.train.family_indices(batch.families))
        self.replay.add(families, batch)
        if self.hindsight:
            for slot, copies in self.hindsight.copies(batch, self.rng):
                self.replay.extend(families[slot], copies)
        rewards = (self.relabeller.relabelled(batch) if self.relabeller else batch).rewards
        self.learner.reward_scales.update(families, rewards, batch.valid)
        self.agent.update_normaliser(batch.observations[batch.valid])

    def minibatch(
        self, steps: Transitions, families: np.ndarray, share: Share | None = None
    ) -> ReplayBatch:
        """Steps from replay as the learner takes them. A learned reward is worked out afresh."""
        if self.relabeller:
            steps = steps._replace(rewards=self.relabeller.rewards(steps))
        inputs, next_inputs = (
            self.agent.policy_inputs(observations, torch.from_numpy(families)[:, None])
            for observations in (steps.observations, steps.next_observations)
        )
        return ReplayBatch.of(steps, inputs, next_inputs, families, self.agent.policy, share)

    def footprint(self) -> Footprint:
        config = self.config
        slots = self.collector.slots
        networks = torch.nn.ModuleList([self.agent, self.learner.networks])
        batch = batch_bytes(self.agent.spec, slots * config.slot_steps)
        return Footprint(slots, batch, update_bytes(networks, config.batch_size))
