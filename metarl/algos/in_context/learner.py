"""Supervised learning of an action at every position of a window."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor

from metarl.algos.in_context.agent import InContextPolicy
from metarl.algos.in_context.config import InContextSettings
from metarl.learners.device import CPU, DeviceCopy
from metarl.learners.optimiser import ClippedAdam
from metarl.state import Stateful

_WARMUP_UPDATES = 50  # Adam's first steps are its largest, and can saturate attention


def action_loss(policy: InContextPolicy, tokens: Tensor, actions: Tensor, valid: Tensor) -> Tensor:
    """The mean negative log-likelihood of [window, time] actions, over the `valid` ones."""
    return -policy.actions.log_prob(policy(tokens), actions).where(valid, 0).sum() / valid.sum()


class ActionLearner(Stateful):
    saved = ("optimiser", "updates")

    def __init__(
        self, policy: InContextPolicy, config: InContextSettings, device: torch.device = CPU
    ) -> None:
        self._config = config
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._policy = self._device_copy.of(policy)
        self._learning_rate = config.learning_rate
        self.optimiser = ClippedAdam(self._policy, "the action loss", config.max_grad_norm)
        self.updates = 0

    @contextlib.contextmanager
    def updating(self, progress: float) -> Iterator[None]:
        """A block for a run of updates, at the learning rate that `progress` gives."""
        self._learning_rate = self._config.learning_rate_at(progress)
        with self._device_copy.learning(quick=False):
            yield

    def update(self, tokens: Tensor, actions: Tensor, valid: Tensor) -> float:
        self.updates += 1
        loss = action_loss(self._policy, *(x.to(self._device) for x in (tokens, actions, valid)))
        rate = self._learning_rate * min(self.updates / _WARMUP_UPDATES, 1)
        self.optimiser.step([self.optimiser.gradients(loss)], rate)
        return loss.item()
