"""MAML's meta-objective (Finn et al. 2017, algorithm 3), batched over tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.algos.maml.config import MAMLSettings
from metarl.algos.maml.inner_loop import InnerLoop, InnerRule
from metarl.algos.maml.rounds import summing_to_one
from metarl.errors import notices
from metarl.learners.actor_critic import Estimates
from metarl.learners.critics import Critic
from metarl.learners.device import CPU, DeviceCopy, moved
from metarl.learners.minibatches import (
    Experience,
    Minibatch,
    PolicyBatch,
    PolicyUpdate,
    shuffled_parts,
)
from metarl.nets.policy import Policy
from metarl.state import Stateful

_STEPS_AT_ONCE = 10_000
# The KL by which the learner's adapted policy may miss the workers': this share of the inner steps'
# own, plus rounding.
_MOST_DISAGREEMENT, _ROUNDING = 0.01, 1e-6


class MetaPolicy(nn.Module):
    """What the outer step trains: a policy's first weights, and its inner rule's own."""

    def __init__(self, policy: Policy, rule: InnerRule) -> None:
        super().__init__()
        self.policy, self.rule, self.actions = policy, rule, policy.actions


class MetaBatch(PolicyBatch):
    """MAML's outer batch: the last of `rounds`, under weights adapted on the earlier ones.

    With `every_round` it is all of them, each under the weights that played it, which is the
    multi-step loss of Antoniou et al. 2019.
    """

    def __init__(
        self, trained: MetaPolicy, rounds: Sequence[Minibatch], config: MAMLSettings
    ) -> None:
        self._policy, self._rule = trained.policy, trained.rule
        self._rounds = rounds
        self._device = rounds[0]["weights"].device
        self._first_order = config.first_order
        self._first_counted = 0 if config.every_round else len(rounds) - 1
        self._tasks = len(rounds[-1]["weights"])
        self.steps = sum(steps["weights"].numel() for steps in rounds[self._first_counted :])

    def distributions(self, part: Minibatch, *, second_order: bool = False) -> Tensor:
        loop = InnerLoop(self._policy, self._rule, threaded=True)
        weights = loop.start(len(part["weights"]))
        counted = []
        for index, steps in enumerate(part["rounds"]):
            if index >= self._first_counted:
                counted.append(loop.distributions(weights, steps["inputs"]))
            if steps is not part["rounds"][-1]:
                weights = loop.step(weights, steps, second_order=not self._first_order)
        return torch.cat(counted, dim=1)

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
                self._joined([{k: v[tasks] for k, v in r.items()} for r in self._rounds], total)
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
            rounds.append(some | {"weights": summing_to_one(some["weights"])})
        return self._joined(rounds, self._tasks)

    def _joined(self, rounds: Sequence[Minibatch], tasks: int) -> Minibatch:
        """The rounds that count, end to end, as a part of a minibatch of so many `tasks`."""
        counted = rounds[self._first_counted :]
        rows = {name: torch.cat([steps[name] for steps in counted], 1) for name in counted[0]}
        return rows | {
            "rounds": rounds,
            "advantages": rows["outer_advantages"],
            "weights": rows["weights"] / (tasks * len(counted)),
        }


class MetaLearner(Stateful):
    """Improves the policy's first weights by how well they do after the inner steps."""

    saved = ("policy_update", "critic")

    def __init__(
        self,
        policy: Policy,
        rule: InnerRule,
        make_policy_update: Callable[[Any], PolicyUpdate],
        make_critic: Callable[[Policy], Critic],
        config: MAMLSettings,
        device: torch.device = CPU,
    ) -> None:
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._trained = self._device_copy.of(MetaPolicy(policy, rule))
        self._config = config
        self._has_warned = False
        self.policy_update = make_policy_update(self._trained)
        self.critic = make_critic(self._trained.policy) if config.critic == "neural" else None

    def criticise(
        self, experience: Experience, progress: float, rng: np.random.Generator
    ) -> Estimates:
        """Estimate a batch's advantages by the neural critic, and then fit that to the batch."""
        assert self.critic
        estimates = Estimates.of(self.critic, experience.to(self._device), self._config)
        rate = self._config.learning_rate_at(progress)
        self.critic.fit(estimates.situations, estimates.returns, rate, rng)
        return estimates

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
        return MetaBatch(self._trained, rounds, self._config)

    def _check_agreement(self, disagreement: float, inner_kl: float) -> None:
        if disagreement > _MOST_DISAGREEMENT * inner_kl + _ROUNDING and not self._has_warned:
            self._has_warned = True
            notices.warning(
                "the workers adapted otherwise than the meta-gradient does, by a KL of %.2g, so it "
                "trains another adaptation than is played. Change the inner step through "
                "--inner-rule alone, with a rule that mixes no tasks and draws no random numbers",
                disagreement,
            )
