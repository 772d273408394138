"""PPO (Schulman et al. 2017), on one task or on many, and its kin TRPO, A2C and ACKTR.

An update estimates advantages and fits the critic (`learners/actor_critic.py`), and then makes its
passes over minibatches of the clipped surrogate (`learners/ppo.py`).
"""

import dataclasses
import statistics
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from metarl.algos.base import require_vectors
from metarl.algos.memory import Footprint
from metarl.algos.multi_task.agent import MultiTaskAgent, RecurrentAgent
from metarl.algos.multi_task.algorithm import MultiTask
from metarl.algos.on_policy import OnPolicy
from metarl.algos.ppo.config import A2CConfig, ACKTRConfig, PPOConfig, TRPOConfig
from metarl.algos.ppo.team import SharedTeam, by_member
from metarl.errors import InputError
from metarl.learners.a2c import KFAC, A2CUpdate
from metarl.learners.config import VIMESettings
from metarl.learners.minibatches import Experience, PolicyUpdate
from metarl.learners.optimiser import ClippedRMSprop, Optimiser
from metarl.learners.trpo import TRPOUpdate
from metarl.learners.vime import VIME
from metarl.nets.policy import Policy
from metarl.sampling.agent import Agent, Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.collectors import Played


class MultiTaskActorCritic(MultiTask[Any], OnPolicy):
    """Learns from each collection as it comes, with a critic for unfinished episodes."""

    trains_shared_teams = True

    def build(self) -> None:
        super().build()
        self._records: list[dict[str, float]] = []
        config = self.config
        spec = self.benchmark.spec
        if isinstance(config, VIMESettings) and config.vime != "off":
            if spec.member:
                raise InputError("a shared team can't take vime")
            require_vectors("vime", self.benchmark)
            self.relabeller = vime = VIME(spec, config, self.config.discount)
            self.replays["dynamics"] = vime.replay

    def make_agent(self) -> Agent:
        config = self.config
        spec = self.benchmark.spec
        own = spec.member or spec
        agent = (MultiTaskAgent if config.core == "mlp" else RecurrentAgent)(
            dataclasses.replace(self.benchmark, spec=own),
            config,
            lambda inputs, told: Policy(inputs, own, config, told, self.aids.episode_actions),
        )
        return SharedTeam(spec, agent) if spec.member else agent

    @property
    def actor(self) -> MultiTaskAgent[Policy]:
        return self.agent.member if isinstance(self.agent, SharedTeam) else self.agent

    def update(self, played: Played, progress: float) -> None:
        batch = played.batch
        if isinstance(self.agent, SharedTeam):
            batch = self.agent.split(batch)
        if self.relabeller:
            batch = self.relabeller.relabelled(batch)
        experience = self.experience(batch, played.first_memory)
        self._records.append(self.learner.update(experience, progress, self.rng))
        self.actor.update_normaliser(batch.observations[batch.valid])

    def take_statistics(self) -> dict[str, float]:
        records, self._records = self._records, []
        return {name: statistics.fmean(each[name] for each in records) for name in records[0]}

    def experience(self, batch: EpisodeBatch, first_memory: list[Memory]) -> Experience:
        """A collection as the learner takes it, given each shard's memory when it began."""
        ends = batch.done
        steps = batch.episode_steps
        resets = batch.episode_starts
        ends[:, -1] = True  # the critic stands in for the rest of an episode that is under way
        memory: Memory = {}
        if self.actor.policy.replays_from_start:
            memory = {
                k: np.concatenate([each[k] for each in first_memory]) for k in first_memory[0]
            }
        if isinstance(self.agent, SharedTeam):
            memory = by_member(memory)
        return self.experience_of(batch, ends=ends, steps=steps, resets=resets, first_memory=memory)

    def policy_inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        return self.actor.policy_inputs(batch.observations, families)

    def next_inputs(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        return self.actor.policy_inputs(batch.next_observations[steps], families)

    def footprint(self) -> Footprint:
        slots = self.collector.slots * getattr(self.agent, "members", 1)
        families = len(self.benchmark.train.families)
        return self.footprint_of(slots, self.config.slot_steps, families)


class PPO(MultiTaskActorCritic):
    """Proximal policy optimisation."""

    name = "ppo"
    config_type: ClassVar[type] = PPOConfig
    data_parallel = True


class TRPO(MultiTaskActorCritic):
    """Trust region policy optimisation (Schulman et al. 2015)."""

    name = "trpo"
    config_type = TRPOConfig

    def make_policy_update(self, policy: Policy) -> PolicyUpdate:
        return TRPOUpdate(policy, self.config)


class A2C(MultiTaskActorCritic):
    """Advantage actor-critic (Mnih et al. 2016): one step of RMSprop on each collection."""

    name = "a2c"
    config_type: ClassVar[type] = A2CConfig

    def make_policy_update(self, policy: Policy) -> PolicyUpdate:
        return A2CUpdate(policy, self.config, self.make_optimiser(policy, "the policy's loss"))

    def make_optimiser(self, module: nn.Module, loss_name: str) -> Optimiser:
        return ClippedRMSprop(module, loss_name, self.config.max_grad_norm)


class ACKTR(A2C):
    """A2C with K-FAC's natural gradient (Wu et al. 2017)."""

    name = "acktr"
    config_type = ACKTRConfig

    def make_optimiser(self, module: nn.Module, loss_name: str) -> Optimiser:
        return KFAC(module, loss_name, self.config.max_grad_norm, self.config)
