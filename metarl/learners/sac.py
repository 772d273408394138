"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.config.parts import TRUNKS
from metarl.learners.config import SACSettings
from metarl.learners.device import CPU
from metarl.learners.gradient_rules import Rows
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch
from metarl.nets.feed_forward import SquashedPolicy, StackedCritics, TrunkCritics
from metarl.nets.trunks import TrunkMaker


def soft_targets(
    batch: ReplayBatch, next_values: Tensor, next_costs: Tensor, discount: float
) -> Tensor:
    """The critics' targets (equations 3 and 5).

    They come from both critics' values and the temperature times the log-density.
    """
    return batch.targets(next_values.amin(0) - next_costs, discount)


class SoftActorCritic(OffPolicyLearner):
    """SAC's update of twin critics, a policy, and a temperature for each family."""

    def __init__(
        self,
        policy: SquashedPolicy,
        config: SACSettings,
        *,
        activation: str,
        families: int,
        encoder: nn.Module | None = None,
        device: torch.device = CPU,
    ) -> None:
        """An `encoder` that makes part of the inputs is trained with the critics."""
        super().__init__(policy, config, families, device)
        self._config = config
        policy = self._policy
        self.encoder: Any = None if encoder is None else self._device_copy.of(encoder)
        self.critics: nn.Module = (
            StackedCritics(policy, config.critic_sizes, activation)
            if TRUNKS.chosen(config) == "mlp"
            else TrunkCritics(policy, config.critic_sizes, activation, TrunkMaker(config))
        ).to(self._device)
        self.targets = self._target_of(self.critics, "targets")
        first = torch.full((families,), math.log(config.temperature)).to(self._device)
        temperatures = self._temperatures = nn.ParameterList([nn.Parameter(first)])
        self.networks.update({"critics": self.critics, "temperatures": temperatures})
        critic_side = nn.ModuleList([self.critics])
        if self.encoder:
            critic_side.append(self.encoder)
        actor_side = nn.ModuleList([policy, *([temperatures] if config.learn_temperature else [])])
        self._critic_adam = self._adam("critic", critic_side)
        self._actor_adam = self._adam(
            "actor", actor_side, unshared=families * config.learn_temperature
        )

    @property
    def log_temperatures(self) -> Tensor:
        return self._temperatures[0]

    def update(
        self,
        batch: ReplayBatch,
        rng: np.random.Generator,
        penalty: Tensor | float = 0.0,
    ) -> None:
        """Take one step of the critics, and one of the policy if it is due.

        `penalty` is added to the critics' loss.

        A rank whose share of the batch is empty passes one row, which gets no weight.
        """
        config = self._config
        policy = self._policy
        batch = self._begin_update(batch)
        share = batch.share
        places, total = share or (np.arange(len(batch.rewards)), len(batch.rewards))
        weights = torch.full_like(batch.rewards, bool(len(places)) / total)

        def noise() -> Tensor:
            drawn = policy.noise(batch.inputs[:1].expand(total, -1), rng)
            return drawn[places.tolist() or [0]] if share else drawn

        with torch.no_grad():
            temperatures = self.log_temperatures[batch.families].exp()
            actions, log_probs = policy.sample(batch.next_inputs, noise())
            next_values = self.targets(batch.next_inputs, actions)
            targets = soft_targets(batch, next_values, temperatures * log_probs, config.discount)

        def critic_terms(rows: Rows) -> dict[str, Tensor]:
            errors = (
                (self.critics(rows["inputs"], rows["actions"]) - rows["targets"]).square().mean(0)
            )
            return {"loss": errors + penalty, "CriticLoss": errors}

        rows = {"inputs": batch.inputs, "families": batch.families, "weights": weights}
        self._minimise_terms(
            self._critic_adam, critic_terms, rng, **rows, actions=batch.actions, targets=targets
        )
        self._move_targets(config.target_smoothing)
        if self.updates % config.policy_delay == 0:
            rows |= {"inputs": batch.inputs.detach(), "noise": noise()}
            self._minimise_terms(self._actor_adam, self._actor_terms, rng, **rows)
            self._record(Temperature=temperatures * (len(places) / total))

    def _actor_terms(self, rows: Rows) -> dict[str, Tensor]:
        actions, log_probs = self._policy.sample(rows["inputs"], rows["noise"])
        values = self.critics(rows["inputs"], actions).amin(0)
        log_temperatures = self.log_temperatures[rows["families"]]
        shortfall = log_probs.detach() + self._config.target_entropy * self._policy.action_size
        # Equation 7, and equation 18 in the temperature's logarithm. They share no weights.
        losses = log_temperatures.detach().exp() * log_probs - values - log_temperatures * shortfall
        return {"loss": losses, "QValue": values, "Entropy": -log_probs}
