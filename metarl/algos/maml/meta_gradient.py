"""MAML's meta-objective (Finn et al. 2017, algorithm 3), batched over tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.maml.config import MAMLSettings
from metarl.algos.maml.inner_loop import InnerLoop, InnerRule
from metarl.errors import notices
from metarl.learners.advantages import (
    discounted_sums,
    generalised_advantages,
    linear_baseline,
)
from metarl.learners.config import PolicyGradientSettings
from metarl.learners.device import CPU, DeviceCopy, moved
from metarl.learners.minibatches import Minibatch, PolicyBatch, PolicyUpdate, shuffled_parts
from metarl.nets.policy import Policy
from metarl.sampling.batch import EpisodeBatch
from metarl.state import Stateful

_STEPS_AT_ONCE = 10_000
# The KL by which the learner's adapted policy may miss the workers': this share of the inner steps'
# own, plus rounding.
_MOST_DISAGREEMENT, _ROUNDING = 0.01, 1e-6


def steps_by_task(
    batch: EpisodeBatch, inputs: Tensor, tasks: int, config: PolicyGradientSettings
) -> Minibatch:
    """A batch of one episode a slot as [task, row] tensors, with each task's own advantages.

    Episodes end where the [slot, time, input] `inputs` do.
    """
    length = inputs.shape[1]

    def cut(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array[:, :length])

    def by_task(tensor: Tensor) -> Tensor:
        return tensor.unflatten(0, (tasks, -1)).flatten(1, 2)

    rewards, valid, steps = cut(batch.rewards).float(), cut(batch.valid), cut(batch.episode_steps)
    ends = cut(batch.done)
    ends[:, -1] |= valid[:, -1]
    returns = discounted_sums(rewards, ends, config.discount)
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
        "actions": by_task(cut(batch.actions)),
        "advantages": advantages,
        "weights": weights,
    }


class MetaPolicy(nn.Module):
    """What the outer step trains: a policy's first weights, and its inner rule's own."""

    def __init__(self, policy: Policy, rule: InnerRule) -> None:
        super().__init__()
        self.policy, self.rule, self.actions = policy, rule, policy.actions


class MetaBatch(PolicyBatch):
    """MAML's outer batch: the last of `rounds`, under weights adapted on the earlier ones."""

    def __init__(
        self, trained: MetaPolicy, rounds: Sequence[Minibatch], *, first_order: bool
    ) -> None:
        self._policy, self._rule = trained.policy, trained.rule
        self._rounds = rounds
        self._device = rounds[0]["weights"].device
        self._first_order = first_order
        self._tasks = len(rounds[-1]["weights"])
        self.steps = rounds[-1]["weights"].numel()

    def distributions(self, part: Minibatch, *, second_order: bool = False) -> Tensor:
        loop = InnerLoop(self._policy, self._rule, threaded=True)
        weights = loop.start(len(part["weights"]))
        for steps in part["inner"]:
            weights = loop.step(weights, steps, second_order=not self._first_order)
        return loop.distributions(weights, part["inputs"])

    @torch.no_grad()
    def divergences(self) -> list[float]:
        """Each inner step's KL on its own states, then the KL of their result from the workers'.

        Tasks are grouped otherwise than in shards, so that a rule which mixes them shows.
        """
        loop = InnerLoop(self._policy, self._rule)
        groups = min(max(math.ceil(self.steps / _STEPS_AT_ONCE), 2), self._tasks)
        totals = np.zeros(len(self._rounds))
        for group in range(groups):
            rounds = [{k: v[group::groups] for k, v in steps.items()} for steps in self._rounds]
            weights = loop.start(len(rounds[0]["weights"]))
            for index, steps in enumerate(rounds):
                if steps is not rounds[-1]:
                    weights = loop.step(weights, steps)
                now = loop.distributions(weights, steps["inputs"])
                divergences = self._policy.actions.divergence(steps["distributions"], now)
                totals[index] += (divergences * steps["weights"])[steps["weights"] > 0].sum().item()
        return (totals / self._tasks).tolist()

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
        rule: InnerRule,
        make_policy_update: Callable[[Any], PolicyUpdate],
        config: MAMLSettings,
        device: torch.device = CPU,
    ) -> None:
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._trained = self._device_copy.of(MetaPolicy(policy, rule))
        self._config = config
        self._has_warned = False
        self.policy_update = make_policy_update(self._trained)

    def update(
        self, rounds: Sequence[Minibatch], progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        with self._device_copy.learning():
            batch = self.meta_batch(rounds)
            *inner, disagreement = batch.divergences()
            self._check_agreement(disagreement, sum(inner))
            statistics = self.policy_update.improve(batch, progress, rng)
        return statistics | {"InnerKL": sum(inner) / len(inner)}

    def meta_batch(self, rounds: Sequence[Minibatch]) -> MetaBatch:
        rounds = [moved(steps, self._device) for steps in rounds]
        return MetaBatch(self._trained, rounds, first_order=self._config.first_order)

    def _check_agreement(self, disagreement: float, inner_kl: float) -> None:
        if disagreement > _MOST_DISAGREEMENT * inner_kl + _ROUNDING and not self._has_warned:
            self._has_warned = True
            notices.warning(
                "the workers adapted otherwise than the meta-gradient does, by a KL of %.2g, so it "
                "trains another adaptation than is played. Change the inner step through "
                "--inner-rule alone, with a rule that mixes no tasks and draws no random numbers",
                disagreement,
            )


def _joined(rounds: Sequence[Minibatch], tasks: int) -> Minibatch:
    return rounds[-1] | {"inner": rounds[:-1], "weights": rounds[-1]["weights"] / tasks}


def _summing_to_one(weights: Tensor) -> Tensor:
    return weights / weights.sum(1, keepdim=True).clamp(min=1e-30)
