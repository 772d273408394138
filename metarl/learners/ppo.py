"""Proximal policy optimisation (Schulman et al. 2017)."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.errors import InputError
from metarl.learners.aux_losses import AuxLoss
from metarl.learners.device import device_of
from metarl.learners.gradient_rules import FamilyOptimiser, rule_of
from metarl.learners.minibatches import Minibatch, PolicyBatch, PolicyUpdate, log_ratios_of
from metarl.learners.optimiser import ClippedAdam
from metarl.nets.policy import Policy
from metarl.system import distributed


def clipped_surrogate_loss(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """Each step's clipped surrogate loss: minus equation 7. All tensors have one shape."""
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(ratios * advantages, clipped * advantages)


class PPOUpdate(PolicyUpdate):
    """Several passes of Adam over a batch, on the clipped surrogate."""

    def __init__(
        self,
        policy: Policy,
        config: Any,
        families: int = 1,
        aux_losses: Sequence[AuxLoss] = (),
    ) -> None:
        self._head = policy.actions
        self._config = config
        self._device = device_of(policy)
        self.aux_losses = nn.ModuleList(aux_losses).to(self._device)
        trained = nn.ModuleList([policy, self.aux_losses])
        rule = rule_of(config, critic=False)
        adam = ClippedAdam(trained, "the policy's loss", config.max_grad_norm)
        self._optimiser = FamilyOptimiser(adam, rule, families, axis=1)
        self.needs = {need for loss in aux_losses for need in loss.needs}
        self.needs |= {"families"} if rule else set()

    def improve(
        self, batch: PolicyBatch, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        config = self._config
        optimiser = self._optimiser
        rate = config.learning_rate_at(progress)
        entropy_bonus = config.entropy_bonus_at(progress)
        split = config.parts_of(batch.steps / config.minibatches)
        for passes_left in reversed(range(config.passes)):
            loss = functools.partial(self._loss, batch, entropy_bonus, passes_left == 0)
            figures = [
                optimiser.minimise(loss, minibatch, rate, rng)
                for minibatch in batch.minibatches(config.minibatches, split, rng)
            ]
        return _means(figures) | {"LearningRate": rate}

    def rows_at_once(self, steps: int) -> float:
        rows = steps / self._config.minibatches
        return rows / self._config.parts_of(rows)

    def state_dict(self) -> dict[str, Any]:
        weights = {"aux_losses": self.aux_losses.state_dict()} if self.aux_losses else {}
        return self._optimiser.state_dict() | weights

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state)
        if self.aux_losses:
            self.aux_losses.load_state_dict(state["aux_losses"])

    def _loss(
        self, batch: PolicyBatch, entropy_bonus: float, logged: bool, part: Minibatch
    ) -> dict[str, Tensor]:
        """Each step's "loss", and the figures for the log if this pass is `logged`."""
        config = self._config
        head = self._head
        distributions, features = batch.read(part)
        log_ratios = log_ratios_of(head, distributions, part)
        entropies = head.entropy(distributions)
        loss = (
            clipped_surrogate_loss(log_ratios, part["advantages"], config.clip_range)
            - entropy_bonus * entropies
            + config.overshoot_penalty * head.overshoot(distributions)
        )
        further = {}
        for aux_loss in self.aux_losses:
            for name, values in aux_loss(features, part).items():
                if values.shape not in (loss.shape, ()):
                    raise InputError(
                        f"{type(aux_loss).__name__} must give a {name} for each step, of shape "
                        f"{list(loss.shape)}; got {list(values.shape)}"
                    )
                further[name] = values
                loss = loss + values
        if not logged:
            return {"loss": loss}
        changes = log_ratios.detach().expm1()
        kl = changes - log_ratios.detach()
        clipped = changes.abs() > config.clip_range
        return {"Entropy": entropies, "KL": kl, "ClipFraction": clipped, **further, "loss": loss}


def _means(figures: Sequence[Sequence[dict[str, Tensor]]]) -> dict[str, float]:
    """Each figure's mean over minibatches, whose parts each hold a share of it."""
    parts = [part for minibatch in figures for part in minibatch]
    names = [name for name in parts[0] if name != "loss"]
    totals = torch.stack([torch.stack([part[name] for part in parts]).sum() for name in names])
    means = distributed.all_reduce(totals) / len(figures)
    return dict(zip(names, means.tolist(), strict=True))
