"""PEARL's update: SAC's, with the encoder trained through the critics and towards the prior."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from metarl.algos.pearl.agent import PEARLAgent
from metarl.algos.pearl.config import PEARLConfig
from metarl.algos.pearl.encoders import MIN_VARIANCE, Product, encoded
from metarl.backprop.networks import Found, Network, is_plain, network_of
from metarl.learners.device import CPU
from metarl.learners.off_policy import ReplayBatch
from metarl.learners.replay import Transitions
from metarl.learners.sac import Encoded, SoftActorCritic


class PEARLLearner(SoftActorCritic):
    def __init__(
        self, agent: PEARLAgent, config: PEARLConfig, families: int, device: torch.device = CPU
    ) -> None:
        super().__init__(
            agent.policy,
            config,
            activation=config.activation,
            families=families,
            encoder=agent.encoder,
            output_penalty=config.output_penalty,
            device=device,
        )
        self._agent = agent
        self._meta_batch = config.meta_batch
        self._kl_weight = config.kl_weight
        self._goal_weight = config.goal_weight

    def update_tasks(
        self,
        steps: Transitions,
        context: Transitions,
        families: np.ndarray,
        goals: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        """Take a gradient step for each `meta_batch` of [task, row] steps.

        Each task's z comes from its `context`.
        """
        agent = self._agent
        device = self._device
        inputs, next_inputs = (
            agent.inputs(observations).to(device)
            for observations in (steps.observations, steps.next_observations)
        )
        by_task = agent.context(context), agent.noise(len(families), rng), torch.from_numpy(goals)
        contexts, noises, goal_sets = (x.to(device).split(self._meta_batch) for x in by_task)
        batches = ReplayBatch.of(steps, inputs, next_inputs, families, agent.policy).split(
            [len(noise) * inputs.shape[1] for noise in noises], [None] * len(noises)
        )
        for parts in zip(batches, contexts, noises, goal_sets, strict=True):
            if self._backprop and self._encoder_network:
                with self._without_autograd():
                    self._step_by_backprop(*parts, rng)
            else:
                self._step_by_autograd(*parts, rng)

    @torch.no_grad()
    def task_errors(
        self, steps: Transitions, context: Transitions, families: np.ndarray
    ) -> np.ndarray:
        """The absolute TD errors of [task, row] steps, with z at each posterior's mean."""
        agent = self._agent
        z = encoded(agent.encoder, agent.context(context)).times_prior().mean
        inputs = agent.inputs(steps.observations), agent.inputs(steps.next_observations)
        batch = ReplayBatch.of(steps, *inputs, families, agent.policy)
        return self.td_errors(_told(batch, z)).reshape(steps.rewards.shape)

    @functools.cached_property
    def _encoder_network(self) -> Network | None:
        encoder = self.encoder
        return network_of(encoder.body, encoder.factors) if is_plain(encoder, Product) else None

    def _step_by_autograd(
        self,
        batch: ReplayBatch,
        context: Tensor,
        noise: Tensor,
        goals: Tensor,
        rng: np.random.Generator,
    ) -> None:
        belief = encoded(self.encoder, context).times_prior()
        divergence = belief.divergence_from_prior().mean()
        penalty = self._kl_weight * divergence
        if self._goal_weight:
            penalty = penalty + self._goal_weight * belief.surprise(goals).mean()
        self.update(_told(batch, belief.sample(noise)), rng, penalty=penalty)
        self._record(PosteriorKL=divergence)

    def _step_by_backprop(
        self,
        batch: ReplayBatch,
        context: Tensor,
        noise: Tensor,
        goals: Tensor,
        rng: np.random.Generator,
    ) -> None:
        """The same step as by autograd. Beliefs are [task, 1, latent]."""
        network = self._encoder_network
        assert network
        tasks, size = noise.shape
        kept: list[Any] = []
        outputs = network(context.flatten(0, 1), kept).view(tasks, -1, 2 * size)
        means, raw_variances = (half.contiguous() for half in outputs.chunk(2, 2))
        precisions = functional.softplus(raw_variances).add_(MIN_VARIANCE).reciprocal_()
        precision = precisions.sum(1, keepdim=True).add_(1)
        variance = precision.reciprocal()
        mean = (means * precisions).sum(1, keepdim=True).mul_(variance)
        offset = variance.sqrt().mul_(noise.unsqueeze(1))

        def gradients(slopes: Tensor) -> Found:
            """From the slopes in z to those in the belief's mean and log-precision, and so on."""
            in_mean = slopes.view(tasks, -1, size).sum(1, keepdim=True)
            in_log = torch.rsub(variance, 1).mul_(self._kl_weight / tasks / 2)
            in_log.addcmul_(in_mean, offset, value=-0.5)
            in_mean.add_(mean, alpha=self._kl_weight / tasks)
            if weight := self._goal_weight / tasks:
                known = ..., slice(min(goals.shape[1], size))
                misses = mean[known] - goals.unsqueeze(1)[known]
                pulls = misses * precision[known]
                in_mean[known].add_(pulls, alpha=weight)
                in_log[known].addcmul_(pulls, misses, value=weight / 2).sub_(weight / 2)
            shares = precisions * variance  # each factor's, of the belief's precision
            in_logs = torch.addcmul(in_log, in_mean, means - mean).mul_(shares)
            in_raw_variances = in_logs.mul_(precisions).mul_(raw_variances.sigmoid()).neg_()
            in_outputs = torch.cat([shares.mul_(in_mean), in_raw_variances], 2)
            found: Found = {}
            network.backward(kept, in_outputs.flatten(0, 1), found)
            return found

        z = (mean + offset).squeeze(1)
        self._update_by_backprop(_told(batch, z), rng, Encoded(size, gradients))
        terms = precision.log().add_(variance).addcmul_(mean, mean).sum().item()
        self._record(PosteriorKL=(terms / tasks - size) / 2)


def _told(batch: ReplayBatch, z: Tensor) -> ReplayBatch:
    """A batch with each task's z after its rows' inputs."""
    z = z.unsqueeze(1).expand(-1, len(batch.inputs) // len(z), -1).flatten(0, 1)
    return batch._replace(
        inputs=torch.cat([batch.inputs, z], 1), next_inputs=torch.cat([batch.next_inputs, z], 1)
    )
