"""An on-policy update: advantages from a critic, then a step of the policy's optimiser."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.learners.a2c import A2COptimiser
from metarl.learners.advantages import generalised_advantages, standardised_by_group
from metarl.learners.chunks import Chunks
from metarl.learners.config import (
    CriticSettings,
    DescentSettings,
    PolicyGradientSettings,
    PPOSettings,
    TRPOSettings,
)
from metarl.learners.critics import Critic
from metarl.learners.device import device_of
from metarl.learners.experience import Experience
from metarl.learners.ppo import PPOOptimiser
from metarl.learners.surrogate import Part, PolicyBatch, PolicyOptimiser
from metarl.learners.trpo import TRPOOptimiser
from metarl.nets.policy import Policy


def policy_optimiser(policy: Policy, config: PolicyGradientSettings) -> PolicyOptimiser:
    """The one whose settings `config` has."""
    if isinstance(config, PPOSettings):
        return PPOOptimiser(policy, config)
    if isinstance(config, TRPOSettings):
        return TRPOOptimiser(policy, config)
    assert isinstance(config, DescentSettings)
    return A2COptimiser(policy, config)


class ChunkedBatch(PolicyBatch):
    def __init__(
        self, policy: Policy, experience: Experience, advantages: Tensor, chunk_length: int
    ) -> None:
        self._policy, self.steps = policy, int(experience.valid.sum())
        self._chunks = Chunks(
            experience.valid,
            experience.situations.states,
            chunk_length if policy.state_size else 1,
            experience.resets,
            inputs=experience.situations.inputs,
            actions=experience.actions,
            distributions=experience.distributions,
            log_probs=policy.actions.log_prob(experience.distributions, experience.actions),
            advantages=advantages,
        )

    def distributions(self, part: Part, *, second_order: bool = False) -> Tensor:
        return self._policy(part["inputs"], part["states"], second_order=second_order)

    def minibatches(self, count: int, parts: int, rng: np.random.Generator) -> Iterator[list[Part]]:
        return self._chunks.minibatches(count, parts, rng)

    def sample(self, share: float, rng: np.random.Generator) -> Part:
        return self._chunks.sample(share, rng)


class ActorCritic:
    def __init__(
        self, policy: Policy, critic: Critic, config: CriticSettings, chunk_length: int = 1
    ) -> None:
        self.policy, self.critic = policy, critic
        self._config, self._chunk_length = config, chunk_length
        self._optimiser = policy_optimiser(policy, config)

    def update(
        self, experience: Experience, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Learn from one batch. `progress` runs from 0 to 1 and drives the schedules."""
        experience = experience.to(device_of(self.policy))
        config, valid = self._config, experience.valid
        values, after_cuts = self.critic.values(experience)
        end_values = torch.zeros_like(values).masked_scatter_(experience.cut_short, after_cuts)
        advantages = generalised_advantages(
            experience.rewards,
            values,
            experience.ends,
            end_values,
            config.discount,
            config.gae_lambda,
        )[valid]
        situations, returns = experience.situations[valid], values[valid] + advantages
        standardised = torch.zeros_like(values).masked_scatter_(
            valid, standardised_by_group(advantages, situations.families)
        )

        self.critic.fit(situations, returns, config.learning_rate_at(progress), rng)
        batch = ChunkedBatch(self.policy, experience, standardised, self._chunk_length)
        statistics = self._optimiser.improve(batch, progress, rng)
        unexplained = advantages.var(correction=0) / (returns.var(correction=0) + 1e-8)
        return statistics | {"ExplainedVariance": 1 - unexplained.item()}

    def state_dict(self) -> dict[str, Any]:
        return {"optimiser": self._optimiser.state_dict(), "critic": self.critic.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        self.critic.load_state_dict(state["critic"])
