"""MAML's inner loop, which the workers and the meta-gradient both run, and its rule's base."""

import copy
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

from metarl.errors import InputError
from metarl.learners.minibatches import Minibatch, log_ratios_of
from metarl.nets.policy import Policy

Weights = dict[str, Tensor]  # by the names of the policy's parameters


class InnerRule(nn.Module, ABC):
    """How MAML adapts. The workers call it, and the meta-gradient goes through the same calls.

    The outer step trains its parameters, and the saved policy keeps them.
    """

    def start(self, weights: Weights) -> Weights:
        """Return what a task keeps of its own: by default, all of the policy's `weights`.

        An entry under a new name, such as a momentum, is passed from step to step too.
        """
        return weights

    @abstractmethod
    def step(self, weights: Weights, batch: "InnerBatch") -> Weights:
        """Return those of the [task, ...] `weights` that one step changes.

        A task's result must follow from its own rows alone, with no random numbers.
        """


class InnerBatch:
    """The episodes of one inner step, as [task, row, ...] tensors."""

    def __init__(self, loop: "InnerLoop", steps: Minibatch, *, differentiable: bool) -> None:
        self._loop, self._steps, self._differentiable = loop, steps, differentiable
        self.inputs, self.actions = steps["inputs"], steps["actions"]
        self.advantages = steps["advantages"]  # standardised within each task
        self.shares = steps["weights"]  # a task's sum to 1, and its padding has none
        self.head: Any = loop.policy.actions

    def gradient(self, weights: Weights) -> Weights:
        """Each task's policy gradient at `weights`, which points uphill."""
        with torch.enable_grad():
            # New nodes, so that each slope is a partial one even if an entry was made from another.
            live = {
                name: tensor.view_as(tensor)
                if self._differentiable and tensor.requires_grad
                else tensor.detach().requires_grad_()
                for name, tensor in weights.items()
            }
            ratios = self.ratios(self._loop.distributions(live, self.inputs))
            # Summed over tasks, so that each one's gradient is its own whatever their number.
            gain = (ratios * self.advantages * self.shares).sum()
            slopes = torch.autograd.grad(
                gain, list(live.values()), create_graph=self._differentiable, materialize_grads=True
            )
        return dict(zip(live, slopes, strict=True))

    def read(self, weights: Weights) -> tuple[Tensor, Tensor]:
        """The action distributions under `weights`, and the features that the last layer reads."""
        with torch.set_grad_enabled(self._differentiable):
            return self._loop.read(weights, self.inputs)

    def ratios(self, distributions: Tensor) -> Tensor:
        """Each action's likelihood under `distributions`, over that with which it was played."""
        steps = self._steps
        if "log_probs" not in steps:  # a worker has just sampled them
            steps = steps | {"log_probs": self.head.log_prob(distributions.detach(), self.actions)}
        return log_ratios_of(self.head, distributions, steps).exp()


class InnerLoop:
    """A policy under each task's own weights, and the steps that change those.

    A functional call swaps a module's weights while it runs. So a loop that is `threaded`, which
    others may run beside, calls a copy of the policy.
    """

    def __init__(self, policy: Policy, rule: InnerRule, *, threaded: bool = False) -> None:
        self.policy, self._rule = copy.deepcopy(policy) if threaded else policy, rule
        self._shared: Weights = dict(policy.named_parameters())

    def start(self, tasks: int) -> Weights:
        own = self._rule.start(dict(self._shared))
        if not (isinstance(own, dict) and own.keys() & self._shared.keys()):
            raise InputError(
                f"{type(self._rule).__name__}.start must return a dict with at least one of the "
                f"policy's weights: {', '.join(self._shared)}"
            )
        return {name: tensor.expand(tasks, *tensor.shape) for name, tensor in own.items()}

    def step(self, weights: Weights, steps: Minibatch, *, second_order: bool = False) -> Weights:
        batch = InnerBatch(self, steps, differentiable=second_order and torch.is_grad_enabled())
        changed, method = self._rule.step(dict(weights), batch), f"{type(self._rule).__name__}.step"
        if not isinstance(changed, dict):
            raise InputError(f"{method} must return a dict, got a {type(changed).__name__}")
        for name, tensor in changed.items():
            if name not in weights:
                raise InputError(f"{method} returned {name!r}, which its start didn't")
            if tensor.shape != weights[name].shape:
                raise InputError(
                    f"{method} must keep the shape of {name}, here {list(weights[name].shape)}; "
                    f"it gave {list(tensor.shape)}"
                )
        return weights | changed

    def distributions(self, weights: Weights, inputs: Tensor) -> Tensor:
        """The action distributions of each task's [row, input], under its own weights."""
        return self._call(self.policy, "", weights, inputs)

    def read(self, weights: Weights, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self._call(_Reader(self.policy), "policy.", weights, inputs)

    def _call(self, module: nn.Module, prefix: str, weights: Weights, inputs: Tensor) -> Any:
        def one_task(own: Weights, rows: Tensor) -> Any:
            every = {prefix + name: own.get(name, tensor) for name, tensor in self._shared.items()}
            return torch.func.functional_call(module, every, rows)

        return torch.vmap(one_task)(weights, inputs)


class _Reader(nn.Module):
    """`Policy.read` as a `forward`, the only method that a functional call runs."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy.read(inputs, None)
