"""What the learners that work from replay share."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl.learners.config import OffPolicySettings
from metarl.learners.device import device_of, moved
from metarl.learners.gradient_rules import FamilyOptimiser, Terms, rule_of
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.replay import Transitions
from metarl.nets.feed_forward import FeedForward
from metarl.system import distributed

_MIN_REWARD_SIZE = 1e-2


class ReplayBatch(NamedTuple):
    """Tensors of [row, ...]."""

    inputs: Tensor  # the critics' loss flows back through these to an encoder, if there is one
    actions: Tensor  # indices, or from -1 to 1
    rewards: Tensor  # raw
    next_inputs: Tensor
    terminated: Tensor
    families: Tensor

    @classmethod
    def of(
        cls,
        steps: Transitions,
        inputs: Tensor,
        next_inputs: Tensor,
        families: np.ndarray,
        policy: FeedForward,
    ) -> "ReplayBatch":
        """From [ring, row, ...], and each ring's family."""
        return cls(
            inputs.flatten(0, 1),
            policy.learner_actions(steps.actions).flatten(0, 1),
            torch.from_numpy(steps.rewards.ravel()),
            next_inputs.flatten(0, 1),
            torch.from_numpy(steps.terminated.ravel()),
            torch.from_numpy(families.repeat(inputs.shape[1])),
        )

    def targets(self, next_values: Tensor, discount: float) -> Tensor:
        return self.rewards + discount * (1 - self.terminated) * next_values


class Share(NamedTuple):
    """Which rows of a batch this rank has, out of `total`."""

    places: np.ndarray
    total: int


class RewardScales(nn.Module):
    """The root mean square of each family's rewards so far."""

    count: Tensor
    squares: Tensor

    def __init__(self, families: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(families, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(families, dtype=torch.float64))

    def forward(self, families: Tensor) -> Tensor:
        return (self.squares / self.count).sqrt().clamp(min=_MIN_REWARD_SIZE).float()[families]

    def update(self, families: np.ndarray, rewards: np.ndarray, valid: np.ndarray) -> None:
        """From [slot] families and [slot, time] rewards."""
        # Only one rank's sums start from the totals so far, so that those count once.
        sums = torch.stack([self.count, self.squares]) * distributed.writes()
        np.add.at(sums.numpy().T, families, np.stack([valid, np.square(rewards)]).sum(2).T)
        self.count[:], self.squares[:] = distributed.all_reduce(sums)


class OffPolicyLearner:
    """A subclass puts its networks in `networks`, and gets its optimisers from `_adam`."""

    def __init__(self, policy: FeedForward, config: OffPolicySettings, families: int) -> None:
        self._settings, self._device, self._families = config, device_of(policy), families
        self.learning_rate, self.updates = config.learning_rate, 0
        self.reward_scales = RewardScales(families)  # on the CPU, where rewards arrive
        self.networks = nn.ModuleDict({"reward_scales": self.reward_scales})
        self._optimisers: dict[str, FamilyOptimiser] = {}
        self._followers: list[Tensor] = []
        self._leaders: list[Tensor] = []
        self._records: dict[str, Tensor] = {}

    def take_statistics(self) -> dict[str, float]:
        """Means over the updates since the last call."""
        records, self._records = self._records, {}
        return {name: distributed.all_reduce(own.mean()).item() for name, own in records.items()}

    def state_dict(self) -> dict[str, Any]:
        optimisers = {name: adam.state_dict() for name, adam in self._optimisers.items()}
        return {"networks": self.networks.state_dict(), "updates": self.updates, **optimisers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.updates = state.get("updates", 0)  # SAC's earliest snapshots have no count
        for name, adam in self._optimisers.items():
            adam.load_state_dict(state[name])

    def _adam(
        self,
        name: str,
        module: nn.Module,
        max_grad_norm: float | None = None,
        *,
        unshared: int = 0,
    ) -> FamilyOptimiser:
        """`name` is "actor" or "critic"."""
        adam = ClippedAdam(module, f"the {name}'s loss", max_grad_norm, eps=1e-8)
        rule = rule_of(self._settings, critic=name == "critic")
        descent = FamilyOptimiser(adam, rule, self._families, unshared=unshared)
        self._optimisers[f"{name}_optimiser"] = descent
        return descent

    def _target_of(self, network: nn.Module, name: str) -> Any:
        target = self.networks[name] = copy.deepcopy(network).requires_grad_(False)
        self._followers += target.parameters()
        self._leaders += network.parameters()
        return target

    def _begin_update(self, batch: ReplayBatch) -> ReplayBatch:
        """The batch on the device, with its rewards scaled."""
        self.updates += 1
        rewards = self._settings.reward_scale * batch.rewards
        if self._settings.normalise_rewards:
            rewards /= self.reward_scales(batch.families)
        return ReplayBatch(**moved(batch._asdict() | {"rewards": rewards}, self._device))

    def _descend(self, adam: FamilyOptimiser, loss: Tensor) -> None:
        """For a learner that has no gradient rule."""
        adam.descent.step([adam.descent.gradients(loss)], self.learning_rate)

    def _descend_on(
        self, adam: FamilyOptimiser, terms: Terms, rng: np.random.Generator, **rows: Tensor
    ) -> None:
        """`rows` have their "weights". Terms other than the loss are recorded."""
        gradients, means = adam.gradients(terms, rows)
        adam.step([gradients], self.learning_rate, rng)
        self._record(**{name: mean for name, mean in means.items() if name != "loss"})

    @torch.no_grad()
    def _move_targets(self, share: float) -> None:
        torch._foreach_lerp_(self._followers, self._leaders, share)

    def _record(self, **figures: Tensor) -> None:
        # One tensor a name: a small one kept from each update pins the heap between activations.
        for name, values in figures.items():
            mean = values.detach().mean()[None]
            self._records[name] = torch.cat([self._records.get(name, mean[:0]), mean])
