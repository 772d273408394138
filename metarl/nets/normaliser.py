"""Running standardisation of inputs."""

import torch
from torch import Tensor, nn

from metarl.system import distributed

_CLIP = 5.0


class RunningNormaliser(nn.Module):
    """Standardises inputs by running statistics, which only `update` changes.

    It is the identity until the first update. `least_std` and a clip keep an input that barely
    varied in training from swamping the others on a held-out task.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int, least_std: float = 1e-3) -> None:
        super().__init__()
        self._least_std = least_std
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def forward(self, inputs: Tensor) -> Tensor:
        std = self.variance.sqrt().clamp_(min=self._least_std)
        return (inputs - self.mean).div_(std).clamp_(-_CLIP, _CLIP)

    def update(self, rows: Tensor) -> None:
        """Add [row, input] rows to the statistics, by the formula of Chan et al. 1979."""
        size = distributed.total(len(rows))
        self.count += size
        share = size / self.count.item()
        own = len(rows) / size
        mean = _joint_mean(rows, own)
        variance = _joint_mean((rows - mean).square_(), own)
        shift = mean - self.mean
        self.mean += share * shift
        self.variance.lerp_(variance, share).add_(share * (1 - share) * shift.square())


def _joint_mean(rows: Tensor, share: float) -> Tensor:
    """The mean over every rank's rows.

    It is in float64, so that an input that never varies has a variance of exactly 0.
    """
    return distributed.all_reduce(share * rows.mean(0).double()).to(rows)
