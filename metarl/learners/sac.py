"""Soft actor-critic with twin critics and a learned temperature (Haarnoja et al. 2018).

With discrete actions, a sum over them takes the place of each sample (Christodoulou 2019).
"""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl.backprop.networks import Found
from metarl.backprop.sac import SACBackprop
from metarl.config.parts import TRUNKS
from metarl.errors import InputError
from metarl.learners.config import SACSettings
from metarl.learners.device import CPU
from metarl.learners.gradient_rules import FamilyOptimiser, Rows, rule_of
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch
from metarl.learners.optimiser import require_finite, trainable
from metarl.nets.distributions import FORBIDDEN
from metarl.nets.feed_forward import (
    CategoricalPolicy,
    DiscreteCritics,
    SquashedPolicy,
    StackedCritics,
    TrunkCritics,
    mean_and_log_std,
    squashed_sample,
)
from metarl.nets.trunks import TrunkMaker


def soft_targets(
    batch: ReplayBatch, next_values: Tensor, next_costs: Tensor, discount: float
) -> Tensor:
    """The critics' targets (equations 3 and 5).

    They come from both critics' values and the temperature times the log-density.
    """
    return batch.targets(next_values.amin(0) - next_costs, discount)


class Encoded(NamedTuple):
    """The last `size` inputs came from an encoder, whose `gradients` follow from their slopes."""

    size: int
    gradients: Callable[[Tensor], Found]


class SoftActorCritic(OffPolicyLearner):
    """SAC's update of twin critics, a policy, and a temperature for each family."""

    def __init__(
        self,
        policy: SquashedPolicy | CategoricalPolicy,
        config: SACSettings,
        *,
        activation: str,
        families: int,
        encoder: nn.Module | None = None,
        output_penalty: float = 0.0,
        device: torch.device = CPU,
    ) -> None:
        """An `encoder` that makes part of the inputs is trained with the critics.

        `output_penalty` weighs the mean squares of a Gaussian's means and log standard deviations.
        """
        super().__init__(policy, config, families, device)
        self._config = config
        self._output_penalty = output_penalty
        self._discrete = isinstance(policy, CategoricalPolicy)
        if self._discrete and config.learn_temperature and config.target_entropy >= 0:
            raise InputError(
                "with discrete actions, target_entropy is the logarithm of a share of the greatest "
                f"entropy, so it must be below 0; got {config.target_entropy:g}"
            )
        policy = self._policy
        self.encoder: Any = None if encoder is None else self._device_copy.of(encoder)
        self.critics: Any = self._new_critics(activation).to(self._device)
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
        self._trained = {
            adam: list(trainable(adam.optimiser.module).values())
            for adam in self._optimisers.values()
        }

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
        if self._backprop and self.encoder is None and not isinstance(penalty, Tensor):
            with self._without_autograd():
                self._update_by_backprop(batch, rng)
        else:
            self._update_by_autograd(batch, rng, penalty)

    def _new_critics(self, activation: str) -> nn.Module:
        config = self._config
        shape = self._policy, config.critic_sizes, activation
        if self._discrete:
            return DiscreteCritics(*shape)
        if TRUNKS.chosen(config) == "mlp":
            return StackedCritics(*shape)
        return TrunkCritics(*shape, TrunkMaker(config))

    @functools.cached_property
    def _backprop(self) -> SACBackprop | None:
        """The quick way to the gradients. It is chosen late, as a subclass may change networks."""
        if any(rule_of(self._config, critic=side) is not None for side in (False, True)):
            return None
        return SACBackprop.of(self._policy, self.critics, self.targets)

    def _without_autograd(self) -> AbstractContextManager[Any]:
        """Inference mode is quicker, but some devices' tensor subclasses can't take it."""
        return torch.inference_mode() if self._device == CPU else torch.no_grad()

    def _noise(self, batch: ReplayBatch, rng: np.random.Generator) -> Tensor:
        """Every rank draws the whole batch's noise, and keeps its own rows'."""
        places, total = batch.share or (None, len(batch.rewards))
        drawn = rng.standard_normal((total, self._policy.action_size), np.float32)
        own = drawn if places is None else drawn[places.tolist() or [0]]
        return torch.from_numpy(own).to(self._device)

    def _update_by_autograd(
        self, batch: ReplayBatch, rng: np.random.Generator, penalty: Tensor | float
    ) -> None:
        config = self._config
        batch = self._begin_update(batch)
        weights = torch.full_like(batch.rewards, _row_weight(batch))
        with torch.no_grad():
            temperatures = self.log_temperatures[batch.families].exp()
            next_values, log_probs = self._next_values(batch, rng)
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
            rows["inputs"] = batch.inputs.detach()
            if not self._discrete:
                rows["noise"] = self._noise(batch, rng)
            self._minimise_terms(self._actor_adam, self._actor_terms, rng, **rows)
            self._record(Temperature=temperatures @ weights)

    def _errors(self, batch: ReplayBatch) -> Tensor:
        next_values, log_probs = self._next_values(batch, np.random.default_rng(0))
        costs = self.log_temperatures[batch.families].exp() * log_probs
        targets = soft_targets(batch, next_values, costs, self._config.discount)
        return targets - self.critics(batch.inputs, batch.actions).mean(0)

    def _next_values(self, batch: ReplayBatch, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The [critic, row] targets' values of the policy's next actions, and the log-densities."""
        inputs = batch.next_inputs
        if self._discrete:
            values, log_probs = _expectations(self._policy(inputs), self.targets, inputs)
            return values[None], log_probs
        actions, log_probs = self._policy.sample(inputs, self._noise(batch, rng))
        return self.targets(inputs, actions), log_probs

    def _actor_terms(self, rows: Rows) -> dict[str, Tensor]:
        inputs, target = rows["inputs"], self._config.target_entropy
        outputs = self._policy(inputs)
        if self._discrete:
            values, log_probs = _expectations(outputs, self.critics, inputs)
            allowed = (outputs > FORBIDDEN / 2).sum(-1)
            return self._actor_losses(rows, values, log_probs, math.exp(target) * allowed.log())
        mean, log_std = mean_and_log_std(outputs)
        actions, log_probs = squashed_sample(mean, log_std, rows["noise"])
        values = self.critics(inputs, actions).amin(0)
        terms = self._actor_losses(rows, values, log_probs, target * self._policy.action_size)
        if self._output_penalty:
            terms["loss"] += self._output_penalty * (mean.square() + log_std.square()).mean(-1)
        return terms

    def _actor_losses(
        self, rows: Rows, values: Tensor, log_probs: Tensor, target_entropy: Tensor | float
    ) -> dict[str, Tensor]:
        log_temperatures = self.log_temperatures[rows["families"]]
        shortfall = log_probs.detach() + target_entropy
        # Equation 7, and equation 18 in the temperature's logarithm. They share no weights.
        losses = log_temperatures.detach().exp() * log_probs - values - log_temperatures * shortfall
        return {"loss": losses, "QValue": values, "Entropy": -log_probs}

    def _update_by_backprop(
        self, batch: ReplayBatch, rng: np.random.Generator, encoded: Encoded | None = None
    ) -> None:
        """The same update as by autograd, without its bookkeeping."""
        config = self._config
        backprop = self._backprop
        assert backprop
        batch = self._begin_update(batch)
        weight = _row_weight(batch)
        log_temperatures = self.log_temperatures
        temperatures = log_temperatures.exp().index_select(0, batch.families)
        next_values, log_probs = backprop.next_values(batch.next_inputs, self._noise(batch, rng))
        targets = soft_targets(batch, next_values, temperatures * log_probs, config.discount)

        found: Found = {}
        loss, slopes = backprop.critic_gradients(
            batch.inputs, batch.actions, targets, weight, found
        )
        if encoded:
            width = batch.inputs.shape[1]
            found |= encoded.gradients(
                backprop.input_slopes(slopes, slice(width - encoded.size, width))
            )
        self._descend(self._critic_adam, loss, found, rng)
        self._move_targets(config.target_smoothing)
        self._record(CriticLoss=loss)
        if self.updates % config.policy_delay:
            return

        noise = self._noise(batch, rng)
        values, log_probs = backprop.policy_gradients(
            batch.inputs, noise, temperatures, weight, found, self._output_penalty
        )
        shortfalls = log_probs + config.target_entropy * noise.shape[1]
        found[log_temperatures] = torch.zeros_like(log_temperatures).index_add_(
            0, batch.families, shortfalls, alpha=-weight
        )
        sums = torch.stack([values, log_probs, temperatures]).sum(1).tolist()
        value, log_prob, temperature = (weight * each for each in sums)
        self._descend(self._actor_adam, temperature * log_prob - value, found, rng)
        self._record(QValue=value, Entropy=-log_prob, Temperature=temperature)

    def _descend(
        self, adam: FamilyOptimiser, loss: float, found: Found, rng: np.random.Generator
    ) -> None:
        require_finite(adam.optimiser.loss_name, loss)
        adam.step([[found[each] for each in self._trained[adam]]], self.learning_rate, rng)


def _expectations(
    log_probs: Tensor, critics: DiscreteCritics, inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's expected value, by the lower critic of each action, and its log-probability."""
    with torch.no_grad():
        values = critics.of_every_action(inputs).amin(0)
    chances = log_probs.exp()
    return (chances * values).sum(-1), (chances * log_probs).sum(-1)


def _row_weight(batch: ReplayBatch) -> float:
    share = batch.share
    return bool(len(share.places)) / share.total if share else 1 / len(batch.rewards)
