"""PPO and TRPO, on one task or on many."""

from typing import Any

import numpy as np
import torch

from metarl.algos.algorithm import Algorithm, EpochResult
from metarl.algos.config import OnPolicyMultiTaskSettings, PPOConfig, TRPOConfig
from metarl.algos.footprint import Footprint, batch_bytes, rows_at_once, update_bytes
from metarl.algos.multitask_agent import MultiTaskAgent
from metarl.algos.requirements import require_batch_fits, require_scored_by_episode
from metarl.algos.stream import Stream
from metarl.learners.actor_critic import ActorCritic
from metarl.learners.critics import NeuralCritic
from metarl.learners.experience import Experience, Situations
from metarl.nets.policy import Policy
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler


class _OnPolicy(Algorithm[OnPolicyMultiTaskSettings]):
    agent: MultiTaskAgent[Policy]
    learner: ActorCritic

    def build(self) -> None:
        config, benchmark, spec = self.config, self.benchmark, self.benchmark.spec
        families = len(benchmark.train.families)
        require_scored_by_episode(self.name, benchmark)
        require_batch_fits(
            families=families,
            slots_per_family=config.slots_per_family,
            slot_steps=config.slot_steps,
        )
        self._stream = Stream(benchmark.train, families * config.slots_per_family)
        self.agent = MultiTaskAgent(
            benchmark,
            config,
            lambda inputs, told: Policy(inputs, spec, config.policy_config(), told),
        )
        critic = NeuralCritic(
            config,
            inputs=self.agent.policy_input_size,
            states=0,
            goals=spec.goal_size,
            families=families,
            span=spec.max_episode_length,
            device=self.device,
        )
        self.learner = ActorCritic(self._mirror.of(self.agent.policy), critic, config)

    def train_epoch(self, sampler: Sampler, progress: float) -> EpochResult:
        batch = self._stream.collect(sampler, self.agent, self.config.slot_steps, self.rng)
        with self._mirror.learning():
            statistics = self.learner.update(self._experience(batch), progress, self.rng)
        self.agent.update_normaliser(batch.observations[batch.valid])
        return EpochResult(batch.n_steps, self._stream.take_outcomes(), statistics)

    def footprint(self) -> Footprint:
        config, agent = self.config, self.agent
        families = len(self.benchmark.train.families)
        slots = families * config.slots_per_family
        steps = slots * config.slot_steps
        update = update_bytes(agent, rows_at_once(config, steps))
        return Footprint(slots, batch_bytes(agent.spec, steps, families), update)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"stream": self._stream.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._stream.load_state_dict(state["stream"])

    def _experience(self, batch: EpisodeBatch) -> Experience:
        ends = batch.done
        ends[:, -1] = True  # the critic stands in for the rest of an episode that is under way
        families = torch.tensor(self.benchmark.train.family_indices(batch.families))[:, None]
        situations = Situations(
            inputs=self.agent.policy_inputs(batch.observations, families),
            states=torch.empty(*ends.shape, 0),
            goals=torch.from_numpy(batch.env_infos["goal"]),
            families=families.expand(ends.shape),
            steps=torch.from_numpy(batch.episode_steps),
        )
        return Experience.of(batch, situations, ends, self._after)

    def _after(
        self, batch: EpisodeBatch, cuts: np.ndarray, before: Situations
    ) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = self.agent.policy_inputs(batch.next_observations[cuts], before.families)
        return inputs, before.states


class PPO(_OnPolicy):
    name = "ppo"
    config_type = PPOConfig


class TRPO(_OnPolicy):
    name = "trpo"
    config_type = TRPOConfig
