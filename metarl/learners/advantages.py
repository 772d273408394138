"""Returns and advantages, as pure functions of [slot, time] tensors."""

import torch
from torch import Tensor


def discounted_sums(terms: Tensor, ends: Tensor, factor: float) -> Tensor:
    """Each step's term, plus `factor` times the next step's sum unless the step is an end."""
    # NumPy, time-major: a thousand tiny operations cost a tenth of what they do in PyTorch.
    sums = terms.cpu().numpy().T.copy()
    carried = (factor * ~ends).cpu().numpy().T.copy()
    for time in range(len(sums) - 2, -1, -1):
        sums[time] += carried[time] * sums[time + 1]
    return torch.from_numpy(sums.T.copy()).to(terms.device)


def generalised_advantages(
    rewards: Tensor,
    values: Tensor,
    ends: Tensor,
    end_values: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """Schulman et al. 2016, equation 16.

    `end_values` is what follows each end: 0 after termination, and the value of the true final
    observation after truncation.
    """
    next_values = torch.where(ends, end_values, values.roll(-1, dims=1))
    errors = rewards + discount * next_values - values
    return discounted_sums(errors, ends, discount * gae_lambda)


def standardised_by_group(values: Tensor, groups: Tensor) -> Tensor:
    """Zero mean and unit variance within each group of a flat tensor."""
    result = torch.empty_like(values)
    for group in groups.unique():
        members = groups == group
        std, mean = torch.std_mean(values[members], correction=0)
        result[members] = (values[members] - mean) / (std + 1e-8)
    return result
