"""The linear feature baseline of Duan et al. 2016 (arXiv 1604.06778)."""

import torch
from torch import Tensor

_RIDGE = 1e-5


def linear_baseline(inputs: Tensor, steps: Tensor, returns: Tensor, valid: Tensor) -> Tensor:
    """Least-squares fits to `returns`, one for each [..., row]; `inputs` are [..., row, input].

    It models returns up to the time limit, so nothing is left to bootstrap from there.
    """
    inputs, time = inputs.double(), steps[..., None].double() / 100
    features = torch.cat(
        [inputs, inputs.square(), time ** torch.arange(4, device=time.device)], dim=-1
    )
    features *= valid[..., None]
    gram = features.mT @ features
    # A ridge that grows with the entries: raw inputs can be large enough to round a fixed one away.
    gram.diagonal(dim1=-2, dim2=-1).mul_(1 + 1e-12).add_(_RIDGE)
    weights = torch.linalg.solve(gram, features.mT @ returns.double()[..., None])
    return (features @ weights)[..., 0].to(returns.dtype)
