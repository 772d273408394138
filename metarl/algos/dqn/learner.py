"""Deep Q-learning (Mnih et al. 2015), with double targets (van Hasselt et al. 2016)."""

import torch
from torch import Tensor
from torch.nn import functional

from metarl.algos.dqn.config import DQNSettings
from metarl.algos.dqn.network import QNetwork
from metarl.learners.device import CPU
from metarl.learners.off_policy import OffPolicyLearner, ReplayBatch


def value_of(values: Tensor, actions: Tensor) -> Tensor:
    return values.gather(-1, actions[:, None])[:, 0]


class QLearner(OffPolicyLearner):
    def __init__(
        self, network: QNetwork, config: DQNSettings, families: int, device: torch.device = CPU
    ) -> None:
        super().__init__(network, config, families, device)
        self._network = network = self._policy
        self._config = config
        self.target = self._target_of(network, "target")
        self._optimiser = self._adam("critic", network, config.max_grad_norm)

    def update(self, batch: ReplayBatch, weights: Tensor | None = None) -> Tensor:
        """Take one step on the rows' weighted Huber losses, and return their absolute errors."""
        config = self._config
        if config.clip_rewards:
            batch = batch._replace(rewards=batch.rewards.clamp(-1, 1))
        batch = self._begin_update(batch)
        with torch.no_grad():
            next_values = self.target(batch.next_inputs)
            chooser = self._network(batch.next_inputs) if config.double else next_values
            targets = batch.targets(value_of(next_values, chooser.argmax(-1)), config.discount)
        values = value_of(self._network(batch.inputs), batch.actions)
        losses = functional.huber_loss(values, targets, reduction="none")
        if weights is not None:
            losses = losses * weights.to(self._device)
        self._minimise(self._optimiser, losses.mean())
        if self.updates % config.target_interval == 0:
            self._move_targets(1.0)
        self._record(CriticLoss=losses, QValue=values)
        return (values.detach() - targets).abs().cpu()
