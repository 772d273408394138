"""Means and variances over the rows of every rank."""

import torch
from torch import Tensor

from metarl.system import distributed


def moments_by_group(values: Tensor, groups: Tensor) -> dict[int, tuple[Tensor, Tensor]]:
    """For each group that any rank has: the mean, and the mean square, in float64."""
    values = values.double()
    if distributed.count == 1:
        rows = {group: values[groups == group] for group in groups.unique().tolist()}
        return {group: (own.mean(), own.square().mean()) for group, own in rows.items()}
    size, powers = max(distributed.all_gather(int(groups.max()))) + 1, torch.arange(3).to(values)
    sums = values.new_zeros(size, 3).index_add_(0, groups, values[:, None] ** powers)
    totals = enumerate(distributed.all_reduce(sums))
    return {group: (first / rows, second / rows) for group, (rows, first, second) in totals if rows}


def variance(values: Tensor) -> Tensor:
    if distributed.count == 1:
        return values.var(correction=0)
    [(mean, square)] = moments_by_group(values, torch.zeros_like(values).long()).values()
    return (square - mean.square()).clamp(min=0).to(values)
