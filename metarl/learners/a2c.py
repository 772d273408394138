"""One policy-gradient step on a whole batch (Mnih et al. 2016), and K-FAC to take it with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.learners.config import KFACSettings, OptimiserSettings
from metarl.learners.minibatches import PolicyBatch, PolicyUpdate
from metarl.learners.optimiser import Gradients, Optimiser, trainable
from metarl.nets.cores import Core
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


_DAMPING = 0.01  # added to the Fisher matrix's diagonal
_DECAY = 0.95  # of the running means of its factors


class KFAC(Optimiser):
    """K-FAC (Martens and Grosse 2015; Grosse and Martens 2016), with ACKTR's trust region.

    A layer's block of the Fisher matrix is the Kronecker product of two second moments.
    One is of its inputs, and one of the gradients at its outputs. Other weights get a diagonal.
    """

    def __init__(
        self, module: nn.Module, loss_name: str, max_grad_norm: float | None, config: KFACSettings
    ) -> None:
        super().__init__(module, loss_name, max_grad_norm)
        self._config = config
        # A core's layers may run many times in a pass, or never by their own `forward`.
        in_cores = {
            x for core in module.modules() if isinstance(core, Core) for x in core.modules()
        }
        self._layers: list[Any] = [
            x for x in module.modules() if _factorises(x) and x not in in_cores
        ]
        factored = {weights for layer in self._layers for weights in layer.parameters()}
        self._others = [weights for weights in self._parameters if weights not in factored]
        # Two for each layer: its inputs with a 1 for the bias, then its outputs.
        sizes = [n for x in self._layers for n in (x.weight[0].numel() + 1, len(x.weight))]
        zeros = self._parameters[0].new_zeros
        self._state = {
            "factors": [zeros(size, size) for size in sizes],
            "eigenvalues": [zeros(size) for size in sizes],
            "eigenvectors": [zeros(size, size) for size in sizes],
            "diagonals": [torch.zeros_like(weights) for weights in self._others],
            "measurements": [torch.zeros((), dtype=torch.int64)],
        }

    def measure_curvature(self, log_likelihoods: Callable[[], Tensor]) -> None:
        seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

        def note(layer: nn.Module, inputs: tuple[Tensor, ...], outputs: Tensor) -> Tensor:
            seen[layer] = inputs[0].detach(), outputs
            return outputs.clone()  # the activation may work in place

        hooks = [layer.register_forward_hook(note) for layer in self._layers]
        try:
            scores = log_likelihoods()
        finally:
            for hook in hooks:
                hook.remove()
        outputs = [seen[layer][1] for layer in self._layers]
        slopes = torch.autograd.grad(scores.sum(), outputs + self._others)
        rows = scores.numel()
        moments = []
        for layer, slope in zip(self._layers, slopes, strict=False):
            inputs, slope = _as_rows(layer, seen[layer][0], slope)
            moments += [inputs.T @ inputs / len(inputs), slope.T @ slope / rows]
        # The rows' gradients are independent with mean 0, so their sum has their summed variance.
        moments += [slope.square() / rows for slope in slopes[len(outputs) :]]
        self._take_in(moments)

    def _take_in(self, moments: list[Tensor]) -> None:
        config = self._config
        state = self._state
        before = int(state["measurements"][0])
        state["measurements"][0] += 1
        for mean, moment in zip(state["factors"] + state["diagonals"], moments, strict=True):
            mean.lerp_(moment, max(1 - _DECAY, 1 / (before + 1)))
        if before % config.kfac_interval == 0:
            for index, factor in enumerate(state["factors"]):
                values, vectors = torch.linalg.eigh(factor.double())
                state["eigenvalues"][index].copy_(values.clamp(min=0))
                state["eigenvectors"][index].copy_(vectors)

    def _follow(self, gradients: Gradients, excess: Tensor | None, learning_rate: float) -> None:
        clipped = gradients if excess is None else [gradient / excess for gradient in gradients]
        slopes = dict(zip(self._parameters, clipped, strict=True))
        natural = self._natural(slopes)
        curvature = torch.stack([(natural[key] * slopes[key]).sum() for key in slopes]).sum().item()
        # Wu et al. 2017, section 3.2.
        length = min(learning_rate, (2 * self._config.max_kl / max(curvature, 1e-20)) ** 0.5)
        for weights, direction in natural.items():
            weights.sub_(direction, alpha=length)

    def _natural(self, slopes: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
        """The gradients over the damped Fisher matrix, which is diagonal in its eigenvectors."""
        state = self._state
        damping = _DAMPING
        natural = {
            weights: slopes[weights] / (diagonal + damping)
            for weights, diagonal in zip(self._others, state["diagonals"], strict=True)
        }
        values, vectors = iter(state["eigenvalues"]), iter(state["eigenvectors"])
        for layer in self._layers:
            inward = next(vectors)
            outward = next(vectors)
            scales = next(values)
            scales = next(values)[:, None] * scales + damping
            slope = torch.cat([slopes[layer.weight].flatten(1), slopes[layer.bias][:, None]], dim=1)
            solved = outward @ (outward.T @ slope @ inward / scales) @ inward.T
            natural[layer.weight] = solved[:, :-1].reshape_as(layer.weight)
            natural[layer.bias] = solved[:, -1]
        return natural


def _factorises(layer: nn.Module) -> bool:
    """Whether a layer is one linear map, which a readout with a head for each family isn't."""
    is_map = isinstance(layer, nn.Linear | nn.Conv2d) and getattr(layer, "heads", 1) == 1
    return is_map and len(trainable(layer)) == 2


def _as_rows(layer: Any, inputs: Tensor, slopes: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's inputs and gradients as rows.

    A convolution has one for each place in each image.
    """
    if isinstance(layer, nn.Conv2d):
        inputs = functional.unfold(inputs, layer.kernel_size, stride=layer.stride).mT
        slopes = slopes.flatten(2).mT
    return functional.pad(inputs.flatten(0, -2), (0, 1), value=1), slopes.flatten(0, -2)
