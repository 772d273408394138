"""Optimisers that clip a gradient and step along it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.rmsprop import rmsprop

from metarl.errors import DivergenceError

Gradients = list[Tensor]


def trainable(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in module.named_parameters() if tensor.requires_grad}


def require_finite(name: str, value: float) -> None:
    if not math.isfinite(value):
        raise DivergenceError(f"{name} is {value}")


class Optimiser(ABC):
    """An optimiser that clips the sum of some gradients, and takes a step along it."""

    _state: dict[str, list[Tensor]]

    def __init__(self, module: nn.Module, loss_name: str, max_grad_norm: float | None) -> None:
        self.module = module
        self.loss_name = loss_name
        self._max_grad_norm = max_grad_norm
        self._parameters = list(trainable(module).values())

    def gradients(self, loss: Tensor) -> Gradients:
        """The loss's gradients. Several threads may call this at once."""
        require_finite(self.loss_name, loss.item())
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        return [gradient.contiguous() for gradient in gradients]

    def measure_curvature(self, log_likelihoods: Callable[[], Tensor]) -> None:  # noqa: B027
        """Update any estimate of curvature, from each row's log-likelihood of a drawn output."""

    @torch.no_grad()
    def step(self, parts: Sequence[Gradients], learning_rate: float) -> None:
        gradients = list(parts[0])
        excess = None
        for part in parts[1:]:
            gradients = list(torch._foreach_add(gradients, part))
        if self._max_grad_norm is not None:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            excess = (norm / self._max_grad_norm).clamp(min=1)
        self._follow(gradients, excess, learning_rate)

    @abstractmethod
    def _follow(self, gradients: Gradients, excess: Tensor | None, learning_rate: float) -> None:
        """Take a step along the gradients, divided by `excess` to clip them."""

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensors in self._state.items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)


class ClippedAdam(Optimiser):
    """Adam by its fused kernel, since `torch.optim` is slow to load and slows small steps."""

    def __init__(
        self, module: nn.Module, loss_name: str, max_grad_norm: float | None, eps: float = 1e-5
    ) -> None:
        super().__init__(module, loss_name, max_grad_norm)
        self._eps = eps
        self._state = {
            "exp_avgs": [torch.zeros_like(parameter) for parameter in self._parameters],
            "exp_avg_sqs": [torch.zeros_like(parameter) for parameter in self._parameters],
            "state_steps": [parameter.new_zeros(()) for parameter in self._parameters],
        }

    def _follow(self, gradients: Gradients, excess: Tensor | None, learning_rate: float) -> None:
        torch._foreach_add_(self._state["state_steps"], 1)
        torch._fused_adam_(
            self._parameters,
            gradients,
            self._state["exp_avgs"],
            self._state["exp_avg_sqs"],
            [],
            self._state["state_steps"],
            grad_scale=excess,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=self._eps,
            maximize=False,
        )


class ClippedRMSprop(Optimiser):
    def __init__(self, module: nn.Module, loss_name: str, max_grad_norm: float) -> None:
        super().__init__(module, loss_name, max_grad_norm)
        self._state = {
            "square_avgs": [torch.zeros_like(parameter) for parameter in self._parameters],
            "state_steps": [torch.zeros(()) for _ in self._parameters],
        }

    def _follow(self, gradients: Gradients, excess: Tensor | None, learning_rate: float) -> None:
        assert excess is not None
        rmsprop(
            self._parameters,
            list(torch._foreach_div(gradients, excess)),
            self._state["square_avgs"],
            [],
            [],
            self._state["state_steps"],
            foreach=True,
            lr=learning_rate,
            alpha=0.99,
            eps=1e-5,
            weight_decay=0,
            momentum=0,
            centered=False,
        )
