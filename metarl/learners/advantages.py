"""Returns, advantages and the linear baseline, as pure functions of tensors."""

import torch
from torch import Tensor

from metarl.system import distributed

_RIDGE = 1e-5


def discounted_sums(terms: Tensor, ends: Tensor, factor: float) -> Tensor:
    """Discounted sums of [slot, time] terms, from each step to the next of the `ends`."""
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
    """Generalised advantage estimates (Schulman et al. 2016, equation 16), all [slot, time].

    `end_values` is what follows each end: 0 after termination, and the value of the true final
    observation after truncation.
    """
    next_values = torch.where(ends, end_values, values.roll(-1, dims=1))
    errors = rewards + discount * next_values - values
    return discounted_sums(errors, ends, discount * gae_lambda)


def linear_baseline(inputs: Tensor, steps: Tensor, returns: Tensor, valid: Tensor) -> Tensor:
    """Least-squares fits to `returns`, one for each [..., row]; `inputs` are [..., row, input].

    Duan et al. 2016 (arXiv 1604.06778). It models returns up to the time limit, so nothing is
    left to bootstrap from there.
    """
    inputs = inputs.double()
    time = steps[..., None].double() / 100
    features = torch.cat(
        [inputs, inputs.square(), time ** torch.arange(4, device=time.device)], dim=-1
    )
    features *= valid[..., None]
    gram = distributed.all_reduce(features.mT @ features)
    # A ridge that grows with the entries: raw inputs can be large enough to round a fixed one away.
    gram.diagonal(dim1=-2, dim2=-1).mul_(1 + 1e-12).add_(_RIDGE)
    weights = torch.linalg.solve(
        gram, distributed.all_reduce(features.mT @ returns.double()[..., None])
    )
    return (features @ weights)[..., 0].to(returns.dtype)
