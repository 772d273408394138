"""SAC, on one task or on many."""

import math
from typing import Any

import numpy as np
import torch

from metarl.algos.algorithm import Algorithm, EpochResult
from metarl.algos.config import SACConfig
from metarl.algos.footprint import Footprint, batch_bytes, update_bytes
from metarl.algos.multitask_agent import MultiTaskAgent
from metarl.algos.requirements import (
    require_batch_fits,
    require_bounded_actions,
    require_scored_by_episode,
)
from metarl.algos.stream import Stream
from metarl.learners.replay import Replay
from metarl.learners.sac import SoftActorCritic, SoftBatch
from metarl.nets.soft import SquashedPolicy
from metarl.sampling.sampler import Sampler


class SAC(Algorithm[SACConfig]):
    """Each family has its own replay, temperature and reward scale, and an equal batch share."""

    name = "sac"
    config_type = SACConfig
    agent: MultiTaskAgent[SquashedPolicy]
    learner: SoftActorCritic

    def build(self) -> None:
        config, benchmark, spec = self.config, self.benchmark, self.benchmark.spec
        families = len(benchmark.train.families)
        require_scored_by_episode(self.name, benchmark)
        require_bounded_actions(self.name, benchmark, instead="ppo")
        require_batch_fits(
            families=families,
            slots_per_family=config.slots_per_family,
            slot_steps=config.slot_steps,
        )
        self._stream = Stream(benchmark.train, families * config.slots_per_family)
        self._replay = Replay(spec, families, math.ceil(config.replay_size / families))
        self.replays["replay"], self._steps = self._replay, 0
        self.agent = MultiTaskAgent(
            benchmark, config, lambda inputs, told: SquashedPolicy(inputs, spec, config, told)
        )
        self.learner = SoftActorCritic(
            self._mirror.of(self.agent.policy),
            config,
            activation=config.activation,
            families=families,
        )

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        steps_before = self._steps
        for _ in range(self.config.collections):
            self._collect(sampler)
            if self._steps > self.config.warmup_steps:
                with self._mirror.learning():
                    for _ in range(self.config.updates):
                        self._update()
        statistics = self.learner.take_statistics()
        return EpochResult(self._steps - steps_before, self._stream.take_outcomes(), statistics)

    def footprint(self) -> Footprint:
        config = self.config
        slots = len(self.benchmark.train.families) * config.slots_per_family
        networks = torch.nn.ModuleList([self.agent, self.learner.critics])
        batch = batch_bytes(self.agent.spec, slots * config.slot_steps)
        return Footprint(slots, batch, update_bytes(networks, config.batch_size))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"stream": self._stream.state_dict(), "steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._stream.load_state_dict(state["stream"])
        self._steps = state["steps"]

    def _collect(self, sampler: Sampler) -> None:
        batch = self._stream.collect(sampler, self.agent, self.config.slot_steps, self.rng)
        families = np.array(self.benchmark.train.family_indices(batch.families))
        self._replay.add(families, batch)
        self.learner.reward_scales.update(families, batch.rewards, batch.valid)
        self.agent.update_normaliser(batch.observations[batch.valid])
        self._steps += batch.n_steps

    def _update(self) -> None:
        agent, families = self.agent, self._replay.filled_rings
        share = math.ceil(self.config.batch_size / len(families))
        steps = self._replay.sample(families, share, self.rng)
        inputs, next_inputs = (
            agent.policy_inputs(observations, torch.from_numpy(families)[:, None])
            for observations in (steps.observations, steps.next_observations)
        )
        batch = SoftBatch.of(steps, inputs, next_inputs, families, agent.policy)
        self.learner.update(batch, self.rng)
