"""Minibatches of runs of time steps."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from metarl import ranks
from metarl.learners.on_policy.surrogate import Part


def shuffled_parts(
    size: int, minibatches: int, parts: int, rng: np.random.Generator, device: torch.device
) -> list[tuple[Tensor, ...]]:
    """One pass over `size` indices: for each minibatch, its `parts`. None is empty.

    Minibatches are drawn from all the ranks' rows, and each rank gets those that are its own. Where
    it has none, it gets the index `size`, of a spare row.
    """
    first, total = ranks.place(size)
    order = torch.from_numpy(rng.permutation(total) - first).to(device)
    drawn: Sequence[Tensor] = order.tensor_split(min(minibatches, total))
    if ranks.count > 1:
        drawn = [rows[(rows >= 0) & (rows < size)] for rows in drawn]
        drawn = [rows if len(rows) else rows.new_tensor([size]) for rows in drawn]
    return [rows.tensor_split(min(parts, len(rows))) for rows in drawn]


def with_spare(rows: Tensor, axis: int = 0, *, weighs: bool = True) -> Tensor:
    """One more row: a copy of the first, or zeros."""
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
        length = length or max(ranks.everyones(int(age.max()))) + 1
        offsets = torch.arange(min(length, time), device=valid.device)[:, None]
        if staggered and length < max(ranks.everyones(time)):
            before, every = ranks.place(slots)
            shifts = (before + torch.arange(slots, device=valid.device)[:, None]) * length // every
            age = torch.where(age < shifts, age, age - shifts)
        slot, first = (age % length == 0).nonzero().T
        # [time, chunk]. Steps past a reset have no weight, nor has the last one where it repeats.
        rows = slot * time + (first + offsets).clamp(max=time - 1)
        counted = valid.ravel()[rows] & (age.ravel()[rows] == age[slot, first] + offsets)
        kept = counted.any(0)
        self._rows, self._weights = rows[:, kept], counted[:, kept].float()
        self._count = self._rows.shape[1]
        if ranks.count > 1:
            self._rows = with_spare(self._rows, 1)
            self._weights = with_spare(self._weights, 1, weighs=False)
        self._tensors = {
            name: tensor.reshape(slots * time, *tensor.shape[2:])
            for name, tensor in tensors.items()
        }

    def minibatches(self, count: int, parts: int, rng: np.random.Generator) -> Iterator[list[Part]]:
        """One shuffled pass. Tensors are [time, chunk, ...]; a minibatch's "weights" sum to 1.

        "starts" are the chunks' first steps, as places in a flattened [slot, time].
        """
        return self._gather(shuffled_parts(self._count, count, parts, rng, self._rows.device))

    def sample(self, share: float, rng: np.random.Generator) -> Part:
        chosen = torch.from_numpy(rng.permutation(self._count)[: math.ceil(share * self._count)])
        return next(self._gather([(chosen.to(self._rows.device),)]))[0]

    def revise(self, change: Callable[[Part], dict[str, Tensor]], parts: int) -> None:
        """Replace entries by those that `change` makes of each part, at the steps that weigh."""
        every = torch.arange(self._rows.shape[1], device=self._rows.device)
        shares = every.tensor_split(min(parts, len(every)))
        for chunks, part in zip(shares, next(self._gather([shares])), strict=True):
            weighs = part["weights"] > 0
            rows = self._rows[:, chunks][weighs]
            for name, values in change(part).items():
                self._tensors[name] = self._tensors[name].index_put((rows,), values[weighs])

    def _gather(self, plan: list[tuple[Tensor, ...]]) -> Iterator[list[Part]]:
        # One gather for the pass; each part is a view of it.
        rows = [self._rows[:, chunks].ravel() for shares in plan for chunks in shares]
        order, sizes = torch.cat(rows), list(map(len, rows))
        views = {
            name: iter(tensor.index_select(0, order).split(sizes))
            for name, tensor in self._tensors.items()
        }
        length = len(self._rows)
        totals = torch.stack([self._weights[:, torch.cat(shares)].sum() for shares in plan])
        for shares, total in zip(plan, ranks.summed(totals), strict=True):
            yield [
                {
                    "starts": self._rows[:1, chunks],
                    "weights": self._weights[:, chunks] / total,
                    **{name: next(view).unflatten(0, (length, -1)) for name, view in views.items()},
                }
                for chunks in shares
            ]
