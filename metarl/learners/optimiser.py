"""A gradient step."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from metarl.errors import DivergenceError

Gradients = list[Tensor]


def require_finite(name: str, value: float) -> None:
    if not math.isfinite(value):
        raise DivergenceError(f"{name} is {value}")


class ClippedAdam:
    """Fused Adam in its functional form. The class imports the compiler, over a second's wait."""

    def __init__(
        self, module: nn.Module, loss_name: str, max_grad_norm: float | None, eps: float = 1e-5
    ) -> None:
        self._parameters, self._loss_name = list(module.parameters()), loss_name
        self._max_grad_norm, self._eps = max_grad_norm, eps
        self._state = {
            "exp_avgs": [torch.zeros_like(parameter) for parameter in self._parameters],
            "exp_avg_sqs": [torch.zeros_like(parameter) for parameter in self._parameters],
            "state_steps": [parameter.new_zeros(()) for parameter in self._parameters],
        }

    def gradients(self, loss: Tensor) -> Gradients:
        """Safe to call from several threads at once."""
        require_finite(self._loss_name, loss.item())
        return [g.contiguous() for g in torch.autograd.grad(loss, self._parameters)]

    @torch.no_grad()
    def step(self, parts: Sequence[Gradients], learning_rate: float) -> None:
        """Descend the sum of the parts' gradients."""
        gradients = [functools.reduce(torch.add, shares) for shares in zip(*parts, strict=True)]
        excess = None
        if self._max_grad_norm is not None:
            norm = nn.utils.get_total_norm(gradients)
            excess = (norm / self._max_grad_norm).clamp(min=1)
        adam(
            list[Tensor](self._parameters),
            gradients,
            self._state["exp_avgs"],
            self._state["exp_avg_sqs"],
            [],
            self._state["state_steps"],
            fused=True,
            grad_scale=excess,  # gradients are divided by this
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=self._eps,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, tensors in self._state.items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)
