"""PPO, TRPO, A2C and ACKTR, on one task or on many."""

import dataclasses
import statistics
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.base import require_bounded_actions
from metarl.algos.curiosity import add_vime
from metarl.algos.memory import Footprint
from metarl.algos.policy_gradient import PolicyGradient
from metarl.algos.ppo.config import (
    A2CConfig,
    ACKTRConfig,
    OnPolicyMultiTaskSettings,
    PPOConfig,
    TRPOConfig,
)
from metarl.algos.ppo.kfac import KFAC
from metarl.algos.ppo.random_starts import RandomStarts
from metarl.algos.ppo.team import SharedTeam, by_member
from metarl.algos.streaming.agent import MultiTaskAgent, RecurrentAgent
from metarl.algos.streaming.algorithm import Streaming
from metarl.algos.streaming.play import Played
from metarl.errors import InputError
from metarl.learners.a2c import A2CUpdate
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.config import VIMESettings
from metarl.learners.minibatches import Experience, PolicyUpdate
from metarl.learners.optimiser import ClippedRMSprop, Optimiser
from metarl.learners.trpo import TRPOUpdate
from metarl.nets.policy import Policy
from metarl.sampling.agent import Memory
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.system import distributed


class OnPolicy(Streaming[Any], PolicyGradient):
    config_type: ClassVar[type]
    config: OnPolicyMultiTaskSettings
    agent: Any  # a MultiTaskAgent, or a SharedTeam of one
    learner: ActorCritic
    _trains_shared_teams = True

    @property
    def _actor(self) -> MultiTaskAgent[Policy]:
        return self.agent.member if isinstance(self.agent, SharedTeam) else self.agent

    def build(self) -> None:
        super().build()
        config, spec = self.config, self.benchmark.spec
        if config.random_start_steps:
            require_bounded_actions("random_start_steps", self.benchmark, "0")
        length = min(spec.max_episode_length, config.episode_length or spec.max_episode_length)
        if config.random_start_steps >= length:
            raise InputError(
                f"random_start_steps is {config.random_start_steps}, but an episode has only "
                f"{length} steps"
            )
        own = spec.member or spec
        self.agent = (MultiTaskAgent if config.core == "mlp" else RecurrentAgent)(
            dataclasses.replace(self.benchmark, spec=own),
            config,
            lambda inputs, told: Policy(inputs, own, config, told, config.episode_actions(spec)),
        )
        if spec.member:
            if config.random_start_steps or getattr(config, "vime", "off") != "off":
                raise InputError("a shared team takes neither random_start_steps nor vime")
            self.agent = SharedTeam(spec, self.agent)
        self._start_learning()
        self._records: list[dict[str, float]] = []
        if isinstance(config, VIMESettings):
            add_vime(self, config, config.discount)

    def footprint(self) -> Footprint:
        slots = self._slots * getattr(self.agent, "members", 1)
        return self._footprint(slots, self.config.slot_steps, self._families)

    def _order(self, sampler: Sampler, agent: Any) -> Callable[[], Played]:
        most_steps = self.config.random_start_steps
        return super()._order(sampler, RandomStarts(agent, most_steps) if most_steps else agent)

    def _learn(self, batch: EpisodeBatch, progress: float) -> None:
        if isinstance(self.agent, SharedTeam):
            batch = self.agent.split(batch)
        experience = self._experience(self._relabelled(batch))
        if self.config.random_start_steps:
            # Held steps come first in an episode, so no chosen step's return includes one.
            chosen = torch.from_numpy(batch.valid & batch.agent_infos["chosen"])
            experience = dataclasses.replace(experience, valid=chosen)
        if distributed.total(int(experience.valid.any())) == distributed.count:
            with self._mirror.learning():
                self._records.append(self.learner.update(experience, progress, self.rng))
        self._actor.update_normaliser(batch.observations[batch.valid])

    def _take_statistics(self) -> dict[str, float]:
        records, self._records = self._records, []
        names = records[0] if records else ()
        return {name: statistics.fmean(each[name] for each in records) for name in names}

    def _experience(self, batch: EpisodeBatch) -> Experience:
        ends, steps, resets = batch.done, batch.episode_steps, batch.episode_starts
        ends[:, -1] = True  # the critic stands in for the rest of an episode that is under way
        memory: Memory = {}
        if self._actor.policy.replays_from_start:
            shards = self._first_memory
            memory = {name: np.concatenate([each[name] for each in shards]) for name in shards[0]}
        memory = by_member(memory) if isinstance(self.agent, SharedTeam) else memory
        return self._assemble(batch, ends=ends, steps=steps, resets=resets, first_memory=memory)

    def _inputs(self, batch: EpisodeBatch, families: Tensor) -> Tensor:
        return self._actor.policy_inputs(batch.observations, families)

    def _inputs_after(self, batch: EpisodeBatch, steps: np.ndarray, families: Tensor) -> Tensor:
        return self._actor.policy_inputs(batch.next_observations[steps], families)


class PPO(OnPolicy):
    name = "ppo"
    config_type = PPOConfig

    def _most_learners(self) -> int:
        if self._relabeller:
            raise InputError("vime trains its model on one learner, so it can't go with --learners")
        return self._slots


class TRPO(OnPolicy):
    name = "trpo"
    config_type = TRPOConfig
    config: TRPOConfig

    def _policy_update(self, policy: Policy) -> PolicyUpdate:
        return TRPOUpdate(policy, self.config)


class _OneStep(OnPolicy):
    def _policy_update(self, policy: Policy) -> PolicyUpdate:
        return A2CUpdate(policy, self.config, self._descent(policy, "the policy's loss"))


class A2C(_OneStep):
    name = "a2c"
    config_type = A2CConfig
    config: A2CConfig

    def _descent(self, module: nn.Module, loss_name: str) -> Optimiser:
        config = self.config
        return ClippedRMSprop(module, loss_name, config.max_grad_norm, config.rmsprop_decay)


class ACKTR(_OneStep):
    name = "acktr"
    config_type = ACKTRConfig
    config: ACKTRConfig

    def _descent(self, module: nn.Module, loss_name: str) -> Optimiser:
        return KFAC(module, loss_name, self.config.max_grad_norm, self.config)
