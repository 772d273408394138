"""MAML's inner step and its meta-objective (Finn et al. 2017, algorithm 3), batched over tasks."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from metarl.algos.maml.config import MAMLSettings
from metarl.learners.advantages import (
    discounted_sums,
    generalised_advantages,
    linear_baseline,
)
from metarl.learners.config import PolicyGradientSettings
from metarl.learners.device import CPU, DeviceCopy, moved
from metarl.learners.minibatches import (
    Minibatch,
    PolicyBatch,
    PolicyUpdate,
    log_ratios_of,
    shuffled_parts,
)
from metarl.nets.policy import Policy
from metarl.sampling.batch import EpisodeBatch
from metarl.state import Stateful

Weights = dict[str, Tensor]  # the policy's parameters by name, each [task, ...]


def stacked_weights(policy: Policy, tasks: int) -> Weights:
    return {name: tensor.expand(tasks, *tensor.shape) for name, tensor in policy.named_parameters()}


def stacked_distributions(policy: Policy, weights: Weights, inputs: Tensor) -> Tensor:
    """The action distributions of each task's [row, input], under its own weights.

    `policy` is in use until this returns.
    """
    return torch.vmap(lambda own, rows: torch.func.functional_call(policy, own, rows))(
        weights, inputs
    )


def steps_by_task(
    batch: EpisodeBatch, inputs: Tensor, tasks: int, config: PolicyGradientSettings
) -> Minibatch:
    """A batch of one episode a slot as [task, row] tensors, with each task's own advantages."""

    def by_task(tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (tasks, -1)).flatten(1, 2)

    rewards = torch.from_numpy(batch.rewards).float()
    valid = torch.from_numpy(batch.valid)
    ends = torch.from_numpy(batch.done)
    returns = discounted_sums(rewards, ends, config.discount)
    steps = torch.from_numpy(batch.episode_steps)
    values = linear_baseline(*map(by_task, (inputs, steps, returns, valid))).view_as(rewards)
    advantages = by_task(
        generalised_advantages(
            rewards, values, ends, torch.zeros_like(values), config.discount, config.gae_lambda
        )
    )
    weights = _summing_to_one(by_task(valid).float())
    advantages = advantages - (advantages * weights).sum(1, keepdim=True)
    advantages /= (advantages.square() * weights).sum(1, keepdim=True).sqrt() + 1e-8
    return {
        "inputs": by_task(inputs),
        "actions": by_task(torch.from_numpy(batch.actions)),
        "advantages": advantages,
        "weights": weights,
    }


def inner_step(
    policy: Policy, weights: Weights, steps: Minibatch, rate: float, *, differentiable: bool
) -> Weights:
    """One policy-gradient step on each task. Steps with no "log_probs" count as just sampled."""
    with torch.enable_grad():
        live = weights
        if not differentiable:
            live = {name: tensor.detach().requires_grad_() for name, tensor in weights.items()}
        distributions = stacked_distributions(policy, live, steps["inputs"])
        if "log_probs" not in steps:
            sampled = policy.actions.log_prob(distributions.detach(), steps["actions"])
            steps = steps | {"log_probs": sampled}
        ratios = log_ratios_of(policy.actions, distributions, steps).exp()
        # Summed over tasks, so that each one's gradient is its own whatever their number.
        gain = (ratios * steps["advantages"] * steps["weights"]).sum()
        slopes = torch.autograd.grad(gain, list(live.values()), create_graph=differentiable)
    return {
        name: tensor.add(slope, alpha=rate)
        for (name, tensor), slope in zip(weights.items(), slopes, strict=True)
    }


class MetaBatch(PolicyBatch):
    """MAML's outer batch: the last of `rounds`, under weights adapted on the earlier ones."""

    def __init__(
        self, policy: Policy, rounds: Sequence[Minibatch], rate: float, *, first_order: bool
    ) -> None:
        self._policy = policy
        self._rounds = rounds
        self._device = rounds[0]["weights"].device
        self._rate = rate
        self._first_order = first_order
        self._tasks = len(rounds[-1]["weights"])
        self.steps = rounds[-1]["weights"].numel()

    def distributions(self, part: Minibatch, *, second_order: bool = False) -> Tensor:
        weights = stacked_weights(self._policy, len(part["weights"]))
        # A functional call swaps a module's weights while it runs, so threads can't share one.
        policy = copy.deepcopy(self._policy)
        differentiable = torch.is_grad_enabled() and not self._first_order
        for steps in part["inner"]:
            weights = inner_step(policy, weights, steps, self._rate, differentiable=differentiable)
        return stacked_distributions(policy, weights, part["inputs"])

    def minibatches(
        self, count: int, parts: int, rng: np.random.Generator
    ) -> Iterator[list[Minibatch]]:
        """One shuffled pass, whose minibatches hold whole tasks."""
        for shares in shuffled_parts(self._tasks, count, parts, rng, self._device):
            total = sum(map(len, shares))
            yield [
                _joined([{k: v[tasks] for k, v in steps.items()} for steps in self._rounds], total)
                for tasks in shares
            ]

    def sample(self, share: float, rng: np.random.Generator) -> Minibatch:
        """Some steps of every round of every task."""
        rounds = []
        for steps in self._rounds:
            size = steps["weights"].shape[1]
            rows = torch.from_numpy(rng.permutation(size)[: math.ceil(share * size)]).to(
                self._device
            )
            some = {name: tensor[:, rows] for name, tensor in steps.items()}
            rounds.append(some | {"weights": _summing_to_one(some["weights"])})
        return _joined(rounds, self._tasks)


class MetaLearner(Stateful):
    """Improves the policy's first weights by how well they do after the inner steps."""

    saved = ("policy_update",)

    def __init__(
        self,
        policy: Policy,
        make_policy_update: Callable[[Policy], PolicyUpdate],
        config: MAMLSettings,
        device: torch.device = CPU,
    ) -> None:
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._policy = self._device_copy.of(policy)
        self._config = config
        self.policy_update = make_policy_update(self._policy)

    def update(
        self, rounds: Sequence[Minibatch], progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        with self._device_copy.learning():
            return self.policy_update.improve(self.meta_batch(rounds), progress, rng)

    def meta_batch(self, rounds: Sequence[Minibatch]) -> MetaBatch:
        config = self._config
        rounds = [moved(steps, self._device) for steps in rounds]
        rate = config.inner_learning_rate
        return MetaBatch(self._policy, rounds, rate, first_order=config.first_order)


def _joined(rounds: Sequence[Minibatch], tasks: int) -> Minibatch:
    return rounds[-1] | {"inner": rounds[:-1], "weights": rounds[-1]["weights"] / tasks}


def _summing_to_one(weights: Tensor) -> Tensor:
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-30)
