"""Statistics over the rows of every rank."""

import numpy as np
import torch
from torch import Tensor

from metarl.system import distributed


def moments_by_group(values: Tensor, groups: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each group's count, mean and mean square, in float64. An empty group has zeros."""
    size = max(distributed.all_gather(int(groups.max()))) + 1
    powers = values.double()[:, None] ** torch.arange(3, device=values.device)
    own = powers.new_zeros(size, 3).index_add_(0, groups, powers)
    counts, sums, squares = distributed.all_reduce(own).unbind(1)
    return counts, sums / counts.clamp(min=1), squares / counts.clamp(min=1)


def standardised_by_group(values: Tensor, groups: Tensor) -> Tensor:
    """A flat tensor with zero mean and unit variance within each group."""
    centred = values - moments_by_group(values, groups)[1][groups]
    deviations = moments_by_group(centred, groups)[2].sqrt()
    return (centred / (deviations[groups] + 1e-8)).to(values)


def variance(values: Tensor) -> Tensor:
    _, [mean], [square] = moments_by_group(values, torch.zeros_like(values).long())
    return (square - mean.square()).clamp(min=0).to(values)


def pooled(rows: np.ndarray) -> np.ndarray:
    """The rows of every rank, in order."""
    return np.concatenate(distributed.all_gather(rows))
