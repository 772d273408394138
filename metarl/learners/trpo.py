"""Trust region policy optimisation (Schulman et al. 2015, appendix C)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.learners.config import TRPOSettings
from metarl.learners.minibatches import Minibatch, PolicyBatch, PolicyUpdate, log_ratios_of
from metarl.learners.optimiser import require_finite, trainable
from metarl.nets.policy import Policy

_BACKTRACKS = 15  # steps that the line search tries
_STEPS_AT_ONCE = 10_000  # keeps activations small, and memory level for any batch size


def conjugate_gradient(
    product: Callable[[Tensor], Tensor], target: Tensor, iterations: int
) -> Tensor:
    """Solve `product(x) = target`, for a symmetric positive-definite product."""
    solution = torch.zeros_like(target)
    residual = target
    direction = target
    error = first_error = residual @ residual
    for _ in range(iterations):
        if error <= 1e-10 * first_error:
            break
        curved = product(direction)
        length = error / (direction @ curved)
        solution = solution + length * direction
        residual = residual - length * curved
        error, last_error = residual @ residual, error
        direction = residual + error / last_error * direction
    return solution


def flat_gradient(output: Tensor, parameters: Sequence[Tensor], *, keep: bool = False) -> Tensor:
    """The gradient as one vector. With `keep`, it can be differentiated again."""
    gradients = torch.autograd.grad(
        output, parameters, retain_graph=True, create_graph=keep, materialize_grads=True
    )
    return torch.cat([gradient.ravel() for gradient in gradients])


class TRPOUpdate(PolicyUpdate):
    def __init__(self, policy: Policy, config: TRPOSettings) -> None:
        self._head = policy.actions
        self._config = config
        self._parameters = list(trainable(policy).values())

    def improve(
        self, batch: PolicyBatch, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        config = self._config
        entropy_bonus = self._config.entropy_bonus_at(progress)
        count = math.ceil(batch.steps / (config.steps_at_once or _STEPS_AT_ONCE))
        [parts] = batch.minibatches(1, count, rng)

        slopes = []
        figures = []
        for part in parts:
            measured = self._measure(batch, part, entropy_bonus)
            slopes.append(flat_gradient(measured[0], self._parameters))
            figures.append(measured.detach())
        loss, _, entropy = torch.stack(figures).sum(0).tolist()
        require_finite("the policy's loss", loss)
        full_step = self._natural_step(batch, torch.stack(slopes).sum(0), rng)
        require_finite("the policy's natural gradient", full_step.sum().item())

        statistics = {"Entropy": entropy, "KL": 0.0, "Improvement": 0.0, "StepFraction": 0.0}
        start = torch.nn.utils.parameters_to_vector(self._parameters).detach()
        with torch.no_grad():
            for fraction in config.backtrack_ratio ** np.arange(_BACKTRACKS):
                self._move_to(start + fraction * full_step)
                figures = [self._measure(batch, part, entropy_bonus) for part in parts]
                new_loss, kl, _ = torch.stack(figures).sum(0).tolist()
                if new_loss < loss and kl <= config.max_kl:
                    gains = {"KL": kl, "Improvement": loss - new_loss}
                    return statistics | gains | {"StepFraction": float(fraction)}
            self._move_to(start)
        return statistics

    def rows_at_once(self, steps: int) -> float:
        part = min(steps, self._config.steps_at_once or _STEPS_AT_ONCE)
        return max(part, 2 * self._config.fisher_share * steps)

    def _measure(self, batch: PolicyBatch, part: Minibatch, entropy_bonus: float) -> Tensor:
        """The loss, the divergence from the policy that sampled, and the entropy."""
        head = self._head
        distributions = batch.distributions(part)
        entropies = head.entropy(distributions)
        losses = (
            -log_ratios_of(head, distributions, part).exp() * part["advantages"]
            - entropy_bonus * entropies
            + self._config.overshoot_penalty * head.overshoot(distributions)
        )
        divergences = head.divergence(part["distributions"], distributions.detach())
        return (torch.stack([losses, divergences, entropies]) * part["weights"]).flatten(1).sum(1)

    def _natural_step(self, batch: PolicyBatch, slope: Tensor, rng: np.random.Generator) -> Tensor:
        """The step downhill whose divergence, to second order, is `max_kl`."""
        config = self._config
        product = self.fisher_product(batch, batch.sample(config.fisher_share, rng))
        direction = conjugate_gradient(product, -slope, config.cg_iterations)
        # Conjugate gradient keeps x.Fx equal to x.target, which saves a product.
        curvature = (direction @ -slope).clamp(min=1e-20)
        return direction * (2 * config.max_kl / curvature).sqrt()

    def fisher_product(self, batch: PolicyBatch, part: Minibatch) -> Callable[[Tensor], Tensor]:
        """A function that multiplies by the damped Hessian of the KL from the current policy."""
        distributions = batch.distributions(part, second_order=True)
        divergences = self._head.divergence(distributions.detach(), distributions)
        slope = flat_gradient((divergences * part["weights"]).sum(), self._parameters, keep=True)
        damping = self._config.cg_damping
        return lambda vector: flat_gradient(slope @ vector, self._parameters) + damping * vector

    def _move_to(self, flat: Tensor) -> None:
        pieces = flat.split([parameter.numel() for parameter in self._parameters])
        for parameter, piece in zip(self._parameters, pieces, strict=True):
            parameter.copy_(piece.view_as(parameter))
