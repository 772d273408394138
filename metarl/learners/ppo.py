"""Proximal policy optimisation (Schulman et al. 2017)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.learners.config import PPOSettings
from metarl.learners.device import device_of
from metarl.learners.lanes import open_lanes
from metarl.learners.optimiser import ClippedAdam, Gradients
from metarl.learners.surrogate import Part, PolicyBatch, PolicyOptimiser, log_ratios_of
from metarl.nets.policy import Policy


def clipped_surrogate_loss(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """Minus equation 7, for each step."""
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratios * advantages, clipped * advantages)


class PPOOptimiser(PolicyOptimiser):
    def __init__(self, policy: Policy, config: PPOSettings) -> None:
        self._head, self._config = policy.actions, config
        self._adam = ClippedAdam(policy, "the policy's loss", config.max_grad_norm)
        self._device = device_of(policy)

    def improve(
        self, batch: PolicyBatch, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        config, head = self._config, self._head
        rate, entropy_bonus = config.learning_rate_at(progress), config.entropy_bonus_at(progress)

        def gradients(part: Part) -> tuple[Gradients, Tensor]:
            distributions, weights = batch.distributions(part), part["weights"]
            log_ratios = log_ratios_of(head, distributions, part)
            entropies = head.entropy(distributions)
            losses = (
                clipped_surrogate_loss(log_ratios, part["advantages"], config.clip_range)
                - entropy_bonus * entropies
                + config.overshoot_penalty * head.overshoot(distributions)
            )
            record = torch.stack([log_ratios.detach(), entropies.detach(), weights]).flatten(1)
            return self._adam.gradients((losses * weights).sum()), record

        with open_lanes(self._device) as lanes:
            split = config.parts_of(batch.steps / config.minibatches, lanes.count)
            for _ in range(config.passes):
                last_pass: list[Tensor] = []
                for parts in batch.minibatches(config.minibatches, split, rng):
                    shares, records = zip(*lanes.map(gradients, parts), strict=True)
                    self._adam.step(shares, rate)
                    last_pass += records

        log_ratios, entropies, weights = torch.cat(last_pass, dim=-1)
        per_step = {
            "Entropy": entropies,
            "KL": log_ratios.expm1() - log_ratios,
            "ClipFraction": log_ratios.expm1().abs() > config.clip_range,
        }
        means = {name: ((x * weights).sum() / weights.sum()).item() for name, x in per_step.items()}
        return means | {"LearningRate": rate}

    def state_dict(self) -> dict[str, Any]:
        return self._adam.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._adam.load_state_dict(state)
