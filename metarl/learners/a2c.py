"""One policy-gradient step on a whole batch (Mnih et al. 2016), by RMSprop or K-FAC."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.learners.config import OptimiserSettings
from metarl.learners.minibatches import PolicyBatch, PolicyUpdate
from metarl.learners.optimiser import Optimiser
from metarl.nets.policy import Policy


class A2CUpdate(PolicyUpdate):
    def __init__(self, policy: Policy, config: OptimiserSettings, optimiser: Optimiser) -> None:
        self._head = policy.actions
        self._config = config
        self._optimiser = optimiser

    def improve(
        self, batch: PolicyBatch, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        config = self._config
        head = self._head
        rate = config.learning_rate_at(progress)
        entropy_bonus = config.entropy_bonus_at(progress)
        [parts] = batch.minibatches(1, config.parts_of(batch.steps), rng)

        def log_likelihoods() -> Tensor:
            """The log-probabilities of the batch's actions, which this very policy drew."""
            log_probs = head.log_prob(batch.distributions(parts[0]), parts[0]["actions"])
            return log_probs[parts[0]["weights"] > 0]

        self._optimiser.measure_curvature(log_likelihoods)
        shares = []
        entropy = 0.0
        for part in parts:
            distributions = batch.distributions(part)
            weights = part["weights"]
            entropies = head.entropy(distributions)
            losses = (
                -head.log_prob(distributions, part["actions"]) * part["advantages"]
                - entropy_bonus * entropies
                + config.overshoot_penalty * head.overshoot(distributions)
            )
            shares.append(self._optimiser.gradients((losses * weights).sum()))
            entropy += torch.sum(entropies.detach() * weights).item()
        self._optimiser.step(shares, rate)
        return {"Entropy": entropy, "LearningRate": rate}

    def rows_at_once(self, steps: int) -> float:
        return steps / self._config.parts_of(steps)

    def state_dict(self) -> dict[str, Any]:
        return self._optimiser.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state)
