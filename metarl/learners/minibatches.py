"""An on-policy batch as a learner sees it, and its minibatches."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metarl.learners.device import moved
from metarl.nets.cores import State
from metarl.nets.distributions import ActionHead
from metarl.state import Stateful
from metarl.system import distributed


@dataclass(frozen=True, kw_only=True)
class Situations:
    """A critic's inputs before each action, with any leading dimensions."""

    inputs: Tensor  # the policy's, normalised
    # For critics only:
    states: Tensor  # what is stored of the policy's state, end to end
    goals: Tensor  # of no columns, unless the critic sees the goal
    families: Tensor  # indices
    steps: Tensor  # taken since the return being estimated began

    def __getitem__(self, index: Tensor) -> "Situations":
        return Situations(**{name: tensor[index] for name, tensor in vars(self).items()})

    def to(self, device: torch.device) -> "Situations":
        return Situations(**moved(vars(self), device))


@dataclass(frozen=True, kw_only=True)
class Experience:
    """A batch for an on-policy learner, as tensors of shape [slot, time, ...]."""

    situations: Situations
    actions: Tensor
    distributions: Tensor  # the parameters that the actions were drawn with
    rewards: Tensor
    valid: Tensor
    acted: Tensor  # the policy learns from the valid steps marked here, and the critic from all
    ends: Tensor  # no credit flows back past the end of these steps
    resets: Tensor  # the recurrent state was wiped before these steps
    cut_short: Tensor  # the ends where a time limit or the batch's end, not the task, stopped play
    after_cuts: Situations  # [cut, ...], in the order of `cut_short.nonzero()`
    # The policy's state before each step. If its core replays from the start, it is [slot, ...]
    # before the first step, or empty where that is the initial state.
    states: State
    needed: dict[str, Tensor]  # what the policy's update asked for

    def to(self, device: torch.device) -> "Experience":
        return Experience(**moved(vars(self), device))


# Some steps of a batch: their "actions", "advantages" and "weights", the "distributions" and
# "log_probs" that they were sampled with, and whatever gives their distributions now.
Minibatch = dict[str, Any]


class PolicyBatch(ABC):
    """Steps to learn from, and how their action distributions depend on the policy's weights."""

    steps: int

    @abstractmethod
    def distributions(self, part: Minibatch, *, second_order: bool = False) -> Tensor:
        """The part's action distributions now. Several threads may call this at once."""

    def read(self, part: Minibatch) -> tuple[Tensor, Tensor | None]:
        """The distributions, and the policy's features if auxiliary losses can learn from them."""
        return self.distributions(part), None

    @abstractmethod
    def minibatches(
        self, count: int, parts: int, rng: np.random.Generator
    ) -> Iterator[list[Minibatch]]:
        """One shuffled pass, with each minibatch split into `parts`. Its weights sum to 1."""

    @abstractmethod
    def sample(self, share: float, rng: np.random.Generator) -> Minibatch:
        """A random share of the steps, with weights that sum to 1."""


class PolicyUpdate(Stateful, ABC):
    needs: Collection[str] = ()  # further entries of a part, as `AuxLoss.needs` names them

    @abstractmethod
    def improve(
        self, batch: PolicyBatch, progress: float, rng: np.random.Generator
    ) -> dict[str, float]:
        """Change the policy's weights. `progress` runs from 0 to 1 and drives the schedules."""

    @abstractmethod
    def rows_at_once(self, steps: int) -> float:
        """The number of a batch's steps whose activations the update holds at once."""


def log_ratios_of(head: ActionHead, distributions: Tensor, part: Minibatch) -> Tensor:
    log_ratios = head.log_prob(distributions, part["actions"]) - part["log_probs"]
    # Padding holds anything, and an overflow there would survive its zero weight.
    return torch.where(part["weights"] > 0, log_ratios, 0)


def shuffled_parts(
    size: int, minibatches: int, parts: int, rng: np.random.Generator, device: torch.device
) -> list[tuple[Tensor, ...]]:
    """One pass over `size` indices: for each minibatch, its `parts`. None is empty.

    Minibatches are drawn from all the ranks' rows, and each rank gets those that are its own. Where
    it has none, it gets the index `size`, of a spare row.
    """
    first, total = distributed.place(size)
    order = torch.from_numpy(rng.permutation(total) - first).to(device)
    drawn: Sequence[Tensor] = order.tensor_split(min(minibatches, total))
    if distributed.count > 1:
        drawn = [rows[(rows >= 0) & (rows < size)] for rows in drawn]
        drawn = [rows if len(rows) else rows.new_tensor([size]) for rows in drawn]
    return [rows.tensor_split(min(parts, len(rows))) for rows in drawn]


def with_spare(rows: Tensor, axis: int = 0, *, weighs: bool = True) -> Tensor:
    """The rows with one more, which is a copy of the first, or zeros."""
    first = rows.narrow(axis, 0, 1)
    return torch.cat([rows, first if weighs else torch.zeros_like(first)], axis)


class Chunks:
    """Cuts [slot, time, ...] tensors at the state's `resets`, and into `length` steps if given.

    With `staggered`, each slot's first chunk has another length, so that no time is always a cut.
    """

    def __init__(
        self,
        valid: Tensor,
        length: int | None,
        resets: Tensor | None = None,
        staggered: bool = False,
        **tensors: Tensor,
    ) -> None:
        slots, time = valid.shape
        age = torch.arange(time, device=valid.device).expand(slots, -1)
        if resets is not None:
            age = age - (age * resets).cummax(1).values
        length = length or max(distributed.all_gather(int(age.max()))) + 1
        offsets = torch.arange(min(length, time), device=valid.device)[:, None]
        if staggered and length < max(distributed.all_gather(time)):
            before, every = distributed.place(slots)
            shifts = (before + torch.arange(slots, device=valid.device)[:, None]) * length // every
            age = torch.where(age < shifts, age, age - shifts)
        slot, first = (age % length == 0).nonzero().T
        # [time, chunk]. Steps past a reset have no weight, nor has the last one where it repeats.
        rows = slot * time + (first + offsets).clamp(max=time - 1)
        counted = valid.ravel()[rows] & (age.ravel()[rows] == age[slot, first] + offsets)
        kept = counted.any(0)
        self._rows = rows[:, kept]
        self._weights = counted[:, kept].float()
        self._count = self._rows.shape[1]
        if distributed.count > 1:
            self._rows = with_spare(self._rows, 1)
            self._weights = with_spare(self._weights, 1, weighs=False)
        self._tensors = {
            name: tensor.reshape(slots * time, *tensor.shape[2:])
            for name, tensor in tensors.items()
        }

    def minibatches(
        self, count: int, parts: int, rng: np.random.Generator
    ) -> Iterator[list[Minibatch]]:
        """One shuffled pass. Tensors are [time, chunk, ...]; a minibatch's "weights" sum to 1.

        "starts" are the chunks' first steps, as places in a flattened [slot, time].
        """
        return self._gather(shuffled_parts(self._count, count, parts, rng, self._rows.device))

    def sample(self, share: float, rng: np.random.Generator) -> Minibatch:
        chosen = torch.from_numpy(rng.permutation(self._count)[: math.ceil(share * self._count)])
        return next(self._gather([(chosen.to(self._rows.device),)]))[0]

    def revise(self, change: Callable[[Minibatch], dict[str, Tensor]], parts: int) -> None:
        """Overwrite the weighted steps' entries with those that `change` makes of each part."""
        every = torch.arange(self._rows.shape[1], device=self._rows.device)
        shares = every.tensor_split(min(parts, len(every)))
        for chunks, part in zip(shares, next(self._gather([shares])), strict=True):
            weighs = part["weights"] > 0
            rows = self._rows[:, chunks][weighs]
            for name, values in change(part).items():
                self._tensors[name] = self._tensors[name].index_put((rows,), values[weighs])

    def _gather(self, plan: list[tuple[Tensor, ...]]) -> Iterator[list[Minibatch]]:
        # One gather for the pass; each part is a view of it.
        rows = [self._rows[:, chunks].ravel() for shares in plan for chunks in shares]
        order = torch.cat(rows)
        sizes = list(map(len, rows))
        views = {
            name: iter(tensor.index_select(0, order).split(sizes))
            for name, tensor in self._tensors.items()
        }
        length = len(self._rows)
        totals = torch.stack([self._weights[:, torch.cat(shares)].sum() for shares in plan])
        for shares, total in zip(plan, distributed.all_reduce(totals), strict=True):
            yield [
                {
                    "starts": self._rows[:1, chunks],
                    "weights": self._weights[:, chunks] / total,
                    **{name: next(view).unflatten(0, (length, -1)) for name, view in views.items()},
                }
                for chunks in shares
            ]
