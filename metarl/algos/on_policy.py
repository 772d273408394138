"""PPO, TRPO, A2C and ACKTR, on one task or on many. They differ in their config alone."""

import dataclasses
import statistics
from typing import ClassVar

import numpy as np
import torch

from metarl.algos import config as configs
from metarl.algos.curiosity import add_vime
from metarl.algos.footprint import Footprint, batch_bytes, rows_at_once, update_bytes
from metarl.algos.multitask_agent import MultiTaskAgent, RecurrentAgent
from metarl.algos.random_starts import RandomStarts
from metarl.algos.requirements import require_bounded_actions
from metarl.algos.streaming import Streaming
from metarl.errors import InputError
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.config import VIMESettings
from metarl.learners.critics import NeuralCritic
from metarl.learners.experience import Experience, Situations
from metarl.nets.policy import Policy
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler


class OnPolicy(Streaming[configs.OnPolicyMultiTaskSettings]):
    config_type: ClassVar[type]
    agent: MultiTaskAgent[Policy]
    learner: ActorCritic

    def build(self) -> None:
        super().build()
        config, spec = self.config, self.benchmark.spec
        if config.random_start_steps:
            require_bounded_actions("random_start_steps", self.benchmark, "0")
        if config.random_start_steps >= spec.max_episode_length:
            raise InputError(
                f"random_start_steps is {config.random_start_steps}, but an episode has only "
                f"{spec.max_episode_length} steps"
            )
        self.agent = (MultiTaskAgent if config.core == "mlp" else RecurrentAgent)(
            self.benchmark,
            config,
            lambda inputs, told: Policy(inputs, spec, config.policy_config(), told),
        )
        policy = self.agent.policy
        critic = NeuralCritic(
            config,
            inputs=self.agent.policy_input_size,
            images=policy.images,
            states=policy.state_size * config.critic_sees_memory,
            goals=spec.goal_size,
            families=self._families,
            span=spec.max_episode_length,
            device=self.device,
        )
        self.learner = ActorCritic(self._mirror.of(policy), critic, config, config.chunk_length)
        self._records: list[dict[str, float]] = []
        if isinstance(config, VIMESettings):
            add_vime(self, config, config.discount)

    def footprint(self) -> Footprint:
        agent, steps = self.agent, self._slots * self.config.slot_steps
        batch = batch_bytes(agent.spec, steps, self._families + agent.policy.state_size)
        return Footprint(self._slots, batch, update_bytes(agent, rows_at_once(self.config, steps)))

    def _collect(self, sampler: Sampler) -> EpisodeBatch:
        most_steps = self.config.random_start_steps
        player = RandomStarts(self.agent, most_steps) if most_steps else self.agent
        return self._stream.collect(sampler, player, self.config.slot_steps, self.rng)

    def _learn(self, batch: EpisodeBatch, progress: float) -> None:
        experience = self._experience(self._relabelled(batch))
        if self.config.random_start_steps:
            # Held steps come first in an episode, so no chosen step's return includes one.
            chosen = torch.from_numpy(batch.valid & batch.agent_infos["chosen"])
            experience = dataclasses.replace(experience, valid=chosen)
        if experience.valid.any():
            with self._mirror.learning():
                self._records.append(self.learner.update(experience, progress, self.rng))
        self.agent.update_normaliser(batch.observations[batch.valid])

    def _take_statistics(self) -> dict[str, float]:
        records, self._records = self._records, []
        names = records[0] if records else ()
        return {name: statistics.fmean(each[name] for each in records) for name in names}

    def _experience(self, batch: EpisodeBatch) -> Experience:
        ends = batch.done
        ends[:, -1] = True  # the critic stands in for the rest of an episode that is under way
        families = torch.from_numpy(self._families_of(batch))[:, None]
        states = batch.agent_infos.get("state", np.empty((*ends.shape, 0), np.float32))
        situations = Situations(
            inputs=self.agent.policy_inputs(batch.observations, families),
            states=torch.from_numpy(states),
            goals=torch.from_numpy(batch.env_infos["goal"]),
            families=families.expand(ends.shape),
            steps=torch.from_numpy(batch.episode_steps),
        )
        return Experience.of(batch, situations, ends, self._after, episodes_reset=True)

    @torch.no_grad()
    def _after(
        self, batch: EpisodeBatch, cuts: np.ndarray, before: Situations
    ) -> tuple[torch.Tensor, torch.Tensor]:
        agent, states = self.agent, before.states
        if agent.policy.state_size and len(states):
            _, states = agent.policy.step(before.inputs, states)
        return agent.policy_inputs(batch.next_observations[cuts], before.families), states


class PPO(OnPolicy):
    name = "ppo"
    config_type = configs.PPOConfig


class TRPO(OnPolicy):
    name = "trpo"
    config_type = configs.TRPOConfig


class A2C(OnPolicy):
    name = "a2c"
    config_type = configs.A2CConfig


class ACKTR(OnPolicy):
    name = "acktr"
    config_type = configs.ACKTRConfig
