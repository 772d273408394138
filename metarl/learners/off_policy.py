"""What the learners that work from replay share."""

import contextlib
import copy
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from metarl.learners.config import OffPolicySettings
from metarl.learners.device import CPU, DeviceCopy, moved
from metarl.learners.gradient_rules import FamilyOptimiser, Terms, rule_of
from metarl.learners.optimiser import ClippedAdam
from metarl.learners.replay import Share, Transitions
from metarl.nets.feed_forward import FeedForward
from metarl.system import distributed

_NUMBERS_AT_ONCE = 2**18


def runs_of(updates: int, numbers_each: int) -> list[int]:
    """How many minibatches to prepare at a time, which is far quicker than one by one."""
    most = max(_NUMBERS_AT_ONCE // numbers_each, 1)
    return [min(most, updates - done) for done in range(0, updates, most)]


class ReplayBatch(NamedTuple):
    """A minibatch from replay, as tensors of [row, ...]."""

    inputs: Tensor  # the critics' loss flows back through these to an encoder, if there is one
    actions: Tensor  # indices, or from -1 to 1
    rewards: Tensor  # raw
    next_inputs: Tensor
    terminated: Tensor
    families: Tensor
    share: Share | None = None  # if other ranks have the rest of the batch

    @classmethod
    def of(
        cls,
        steps: Transitions,
        inputs: Tensor,
        next_inputs: Tensor,
        families: np.ndarray,
        policy: FeedForward,
        share: Share | None = None,
    ) -> "ReplayBatch":
        """A minibatch of [ring, row, ...] steps and their inputs, given each ring's family."""
        return cls(
            inputs.flatten(0, 1),
            policy.learner_actions(steps.actions).flatten(0, 1),
            torch.from_numpy(steps.rewards.ravel()),
            next_inputs.flatten(0, 1),
            torch.from_numpy(steps.terminated.ravel()),
            torch.from_numpy(families.repeat(inputs.shape[1])),
            share,
        )

    def split(self, sizes: Sequence[int], shares: Iterable[Share | None]) -> list["ReplayBatch"]:
        """The minibatches that lie end to end in this one."""
        fields = (field.split_with_sizes(sizes) for field in self[:-1])
        return [ReplayBatch(*parts) for parts in zip(*fields, shares, strict=True)]

    def targets(self, next_values: Tensor, discount: float) -> Tensor:
        going_on = next_values.addcmul(next_values, self.terminated, value=-1)
        return self.rewards.add(going_on, alpha=discount)


class RewardScales(nn.Module):
    """The root mean square of each family's rewards so far."""

    count: Tensor
    squares: Tensor

    def __init__(self, families: int, least: float = 1e-2) -> None:
        super().__init__()
        self._least = least
        self.register_buffer("count", torch.zeros(families, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(families, dtype=torch.float64))

    def forward(self, families: Tensor) -> Tensor:
        sizes = np.sqrt(self.squares.numpy() / np.maximum(self.count.numpy(), 1))
        return torch.from_numpy(np.maximum(sizes, self._least, dtype="f")[families.numpy()])

    def update(self, families: np.ndarray, rewards: np.ndarray, valid: np.ndarray) -> None:
        """Take in [slot, time] rewards, given each slot's family."""
        # Only one rank's sums start from the totals so far, so that those count once.
        sums = torch.stack([self.count, self.squares]) * distributed.writes()
        np.add.at(sums.numpy().T, families, np.stack([valid, np.square(rewards)]).sum(2).T)
        self.count[:], self.squares[:] = distributed.all_reduce(sums)


class OffPolicyLearner:
    """The base of learners that work from replay.

    A subclass trains `_policy`, puts its other networks in `networks`, and gets its optimisers from
    `_adam`. Its updates belong inside `updating`.
    """

    def __init__(
        self,
        policy: FeedForward,
        config: OffPolicySettings,
        families: int,
        device: torch.device = CPU,
    ) -> None:
        self._device = device
        self._device_copy = DeviceCopy(device)
        self._policy: Any = self._device_copy.of(policy)
        self._settings = config
        self._families = families
        self.learning_rate = config.learning_rate
        self.updates = 0
        # On the CPU, where rewards arrive.
        self.reward_scales = RewardScales(families, 10 * config.least_scale)
        self.networks = nn.ModuleDict({"reward_scales": self.reward_scales})
        self._optimisers: dict[str, FamilyOptimiser] = {}
        self._followers: list[Tensor] = []
        self._leaders: list[Tensor] = []
        self._records: dict[str, list[float]] = defaultdict(list)

    @contextlib.contextmanager
    def updating(self, progress: float) -> Iterator[None]:
        """A block for a run of updates, at the learning rate that `progress` gives."""
        self.learning_rate = self._settings.learning_rate_at(progress)
        with self._device_copy.learning():
            yield

    @torch.no_grad()
    def td_errors(self, batch: ReplayBatch) -> np.ndarray:
        """Each row's absolute TD error. Nothing is learned, and no generator of the run moves."""
        with self._device_copy.learning():
            return self._errors(self._prepared(batch)).abs().cpu().numpy()

    def reset_targets(self) -> None:
        """Make the target networks equal to their sources, as after loading other weights."""
        with self._device_copy.learning():
            self._move_targets(1.0)

    def take_statistics(self) -> dict[str, float]:
        """Means over the updates since the last call."""
        records, self._records = self._records, defaultdict(list)
        means = {name: torch.tensor(statistics.fmean(own)) for name, own in records.items()}
        return {name: distributed.all_reduce(own).item() for name, own in means.items()}

    def state_dict(self) -> dict[str, Any]:
        optimisers = {name: adam.state_dict() for name, adam in self._optimisers.items()}
        return {"networks": self.networks.state_dict(), "updates": self.updates, **optimisers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.networks.load_state_dict(state["networks"])
        self.updates = state["updates"]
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
        """An optimiser for the "actor" or the "critic", which snapshots keep."""
        adam = ClippedAdam(module, f"the {name}'s loss", max_grad_norm, eps=1e-8)
        rule = rule_of(self._settings, critic=name == "critic")
        optimiser = FamilyOptimiser(adam, rule, self._families, unshared=unshared)
        self._optimisers[f"{name}_optimiser"] = optimiser
        return optimiser

    def _target_of(self, network: nn.Module, name: str) -> Any:
        target = self.networks[name] = copy.deepcopy(network).requires_grad_(False)
        self._followers += target.parameters()
        self._leaders += network.parameters()
        return target

    def _errors(self, batch: ReplayBatch) -> Tensor:
        """The targets of a prepared batch, less its values."""
        raise NotImplementedError

    def _begin_update(self, batch: ReplayBatch) -> ReplayBatch:
        self.updates += 1
        return self._prepared(batch)

    def _prepared(self, batch: ReplayBatch) -> ReplayBatch:
        """The batch on the device, with its rewards scaled."""
        rewards = self._settings.reward_scale * batch.rewards
        if self._settings.normalise_rewards:
            rewards /= self.reward_scales(batch.families)
        batch = batch._replace(rewards=rewards)
        if self._device == CPU:
            return batch
        tensors = {name: x for name, x in batch._asdict().items() if name != "share"}
        return batch._replace(**moved(tensors, self._device))

    def _minimise(self, adam: FamilyOptimiser, loss: Tensor) -> None:
        """Take one step on a loss, for a learner that has no gradient rule."""
        adam.optimiser.step([adam.optimiser.gradients(loss)], self.learning_rate)

    def _minimise_terms(
        self, adam: FamilyOptimiser, terms: Terms, rng: np.random.Generator, **rows: Tensor
    ) -> None:
        """Take one step on `rows`, which have their "weights", and record the other terms."""
        [means] = adam.minimise(terms, [rows], self.learning_rate, rng)
        self._record(**{name: mean for name, mean in means.items() if name != "loss"})

    @torch.no_grad()
    def _move_targets(self, share: float) -> None:
        torch._foreach_lerp_(self._followers, self._leaders, share)

    def _record(self, **figures: Tensor | float) -> None:
        for name, values in figures.items():
            mean = values.mean().item() if isinstance(values, Tensor) else values
            self._records[name].append(mean)
