"""FOCAL's update: a loss on contexts for the encoder, and SAC kept near the data's behaviour."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.focal.agent import FOCALAgent
from metarl.algos.focal.config import FOCALConfig
from metarl.algos.pearl.encoders import encoded
from metarl.learners.device import CPU
from metarl.learners.gradient_rules import Rows
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.sac import SoftActorCritic
from metarl.nets.distributions import gaussian_kl
from metarl.nets.feed_forward import mean_and_log_std, squashed_sample
from metarl.nets.trunks import hidden_layers, linear

_WITHIN_FLOOR = 1e-3
_BETWEEN_FLOOR = 0.1
_EDGE = 0.99  # an action on a bound has no finite density


def distance_loss(z: Tensor) -> Tensor:
    """FOCAL's loss on [task, 2, latent] encodings: near within a task, and far from the others'."""
    tasks = len(z)
    within = ((z[:, 0] - z[:, 1]).square().mean(-1) + _WITHIN_FLOOR).sqrt().mean()
    squares = (z[:, None, :, None] - z[None, :, None]).square().mean(-1)  # [task, task, 2, 2]
    repulsions = (1 / (squares + _BETWEEN_FLOOR)).mean((2, 3))
    return within + repulsions.triu(1).sum() / max(tasks * (tasks - 1) / 2, 1)


def gaussian_divergence(outputs: Tensor, others: Tensor) -> Tensor:
    """Each row's KL divergence between two squashed policies, which squashing leaves as it is."""
    return gaussian_kl(*mean_and_log_std(outputs), *mean_and_log_std(others))


class FOCALLearner(SoftActorCritic):
    """SAC with BRAC's policy regularisation (Wu et al. 2019). No critic trains the encoder."""

    def __init__(self, agent: FOCALAgent, config: FOCALConfig, device: torch.device = CPU) -> None:
        super().__init__(
            agent.policy, config, activation=config.activation, families=1, device=device
        )
        self._meta = config
        self._context_encoder = self._device_copy.of(agent.encoder)
        self.behaviour = self.networks["behaviour"] = copy.deepcopy(self._policy)
        supervised = nn.ModuleList([self._context_encoder, self.behaviour])
        spec = agent.spec
        # A context's row has the observation and the action, and then what came of them.
        self._causes = spec.observation_size + spec.action_size
        self.decoder: Any = None
        if config.context_loss == "unicorn":
            inputs = self._causes + config.latent_size
            body, width = hidden_layers(inputs, config.encoder_sizes, config.activation)
            effects = 1 + agent.input_size * config.next_observation_in_context
            self.decoder = body.append(linear(width, effects, gain=1.0)).to(device)
            self.networks["decoder"] = self.decoder
            supervised.append(self.decoder)
        self._supervised_adam = self._adam("encoder", supervised)

    def update_tasks(self, batch: ReplayBatch, contexts: Tensor, rng: np.random.Generator) -> None:
        """Take one step on each task's rows in turn, and its two [task, 2, row, input] contexts."""
        device = self._device
        contexts = contexts.to(device)
        z = encoded(self._context_encoder, contexts.flatten(0, 1)).times_prior().mean
        z = z.unflatten(0, (-1, 2))
        told = z[:, 0].detach().repeat_interleave(len(batch.rewards) // len(z), dim=0)
        inputs, next_inputs = (
            torch.cat([each.to(device), told], 1) for each in (batch.inputs, batch.next_inputs)
        )
        context_loss = self.context_loss(z, contexts)
        behaviour_loss = self._cloning_loss(inputs, batch.actions.to(device))
        self._minimise(self._supervised_adam, context_loss + behaviour_loss)
        self._record(ContextLoss=context_loss, BehaviourLoss=behaviour_loss)
        self._update_by_autograd(batch._replace(inputs=inputs, next_inputs=next_inputs), rng, 0.0)

    def context_loss(self, z: Tensor, contexts: Tensor) -> Tensor:
        if self.decoder is None:
            return distance_loss(z)
        # From the task's other context, so that z has to describe the task and not these steps.
        others = z.flip(1)[:, :, None].expand(-1, -1, contexts.shape[2], -1)
        predicted = self.decoder(torch.cat([contexts[..., : self._causes], others], -1))
        errors = predicted - contexts[..., self._causes :]
        return errors.square().mean() + self._meta.distance_weight * distance_loss(z)

    def _cloning_loss(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """The negative log-likelihood of the data's actions, up to a constant."""
        mean, log_std = mean_and_log_std(self.behaviour(inputs))
        misses = (actions.clamp(-_EDGE, _EDGE).atanh() - mean) * (-log_std).exp()
        return (0.5 * misses.square() + log_std).sum(-1).mean()

    def _actor_terms(self, rows: Rows) -> dict[str, Tensor]:
        inputs, config = rows["inputs"], self._meta
        outputs = self._policy(inputs)
        actions, log_probs = squashed_sample(*mean_and_log_std(outputs), rows["noise"])
        values = self.critics(inputs, actions).amin(0)
        terms = self._actor_losses(
            rows, values, log_probs, config.target_entropy * actions.shape[1]
        )
        with torch.no_grad():
            cloned = self.behaviour(inputs)
        divergences = gaussian_divergence(outputs, cloned)
        loss = terms["loss"] + config.behaviour_weight * divergences
        return terms | {"loss": loss, "BehaviourKL": divergences}
