"""A round of MAML's episodes as [task, row] tensors, with each task's own advantages."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from metarl.algos.maml.config import MAMLSettings
from metarl.algos.maml.inner_rules import ridge_regression
from metarl.learners.advantages import discounted_sums, generalised_advantages, linear_baseline
from metarl.learners.minibatches import Minibatch
from metarl.learners.signals import value_signals
from metarl.sampling.batch import EpisodeBatch

# An action shows in the next few changes of a dense reward, and later ones are mostly noise.
_CHANGE_DECAY = 0.4
_CHANGE_RIDGE = 0.03
_LEAST_CHANGE = 1e-6


class Round:
    """A batch of one episode a slot. Episodes end where the [slot, time, input] `inputs` do."""

    def __init__(
        self, batch: EpisodeBatch, inputs: Tensor, tasks: int, config: MAMLSettings
    ) -> None:
        self._batch, self._inputs, self._tasks, self._config = batch, inputs, tasks, config
        self._valid = self._cut(batch.valid)
        self._ends = self._cut(batch.done).clone()
        self._ends[:, -1] |= self._valid[:, -1]
        self._weights = summing_to_one(self.rows(batch.valid).float())

    def rows(self, by_slot: np.ndarray | Tensor) -> Tensor:
        """[slot, time, ...] values as [task, row, ...]."""
        return self._cut(by_slot).unflatten(0, (self._tasks, -1)).flatten(1, 2)

    def inner_steps(self, rewards: np.ndarray) -> Minibatch:
        """What an inner step learns from."""
        by_changes = self._config.inner_advantages == "reward-changes"
        return {
            "inputs": self.rows(self._inputs),
            "actions": self.rows(self._batch.actions),
            "advantages": (self.reward_changes if by_changes else self.advantages)(rewards),
            "weights": self._weights,
        }

    def advantages(self, rewards: np.ndarray) -> Tensor:
        """Generalised advantages, under a linear feature baseline that is fitted to each task."""
        config, earned = self._config, self._cut(rewards).float()
        values = self._baseline(earned)
        advantages = generalised_advantages(
            earned, values, self._ends, torch.zeros_like(values), config.discount, config.gae_lambda
        )
        return self._standardised(self.rows(advantages))

    def signals(self) -> dict[str, np.ndarray]:
        """What that baseline tells a task sampler of each step."""
        earned = self._cut(self._batch.rewards).float()
        values = self._baseline(earned)
        return value_signals(earned, values, self._ends, torch.zeros_like(values), self._config)

    def reward_changes(self, rewards: np.ndarray) -> Tensor:
        """How much more the reward rose after each action than its inputs predict.

        Changes count by their logarithm beyond the task's median, or one grasp would drown the
        slope that leads to the goal.
        """
        earned = self._cut(rewards).float()
        changes = earned.diff(prepend=earned[:, :1]) * self._valid
        sizes = self.rows(changes.abs().masked_fill(~self._valid, torch.nan))
        typical = sizes.nanmedian(1).values.repeat_interleave(len(changes) // self._tasks)
        compressed = (changes / (typical[:, None] + _LEAST_CHANGE)).asinh()
        rises = self.rows(discounted_sums(compressed, self._ends, _CHANGE_DECAY))[..., None]
        inputs = functional.pad(self.rows(self._inputs), (0, 1), value=1.0)
        fit = ridge_regression(inputs, rises, self._weights[..., None], _CHANGE_RIDGE)
        return self._standardised((rises - inputs @ fit)[..., 0])

    def _baseline(self, earned: Tensor) -> Tensor:
        returns = discounted_sums(earned, self._ends, self._config.discount)
        inputs, steps = self.rows(self._inputs), self.rows(self._batch.episode_steps)
        values = linear_baseline(inputs, steps, self.rows(returns), self.rows(self._valid))
        return values.view_as(earned)

    def _standardised(self, advantages: Tensor) -> Tensor:
        if not self._config.standardise_advantages:
            return advantages
        centred = advantages - (advantages * self._weights).sum(1, keepdim=True)
        return centred / ((centred.square() * self._weights).sum(1, keepdim=True).sqrt() + 1e-8)

    def _cut(self, by_slot: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(by_slot[:, : self._inputs.shape[1]])


def summing_to_one(weights: Tensor) -> Tensor:
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-30)
