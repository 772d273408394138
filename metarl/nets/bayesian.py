"""A network with a factorised Gaussian belief over its weights (Blundell et al. 2015)."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

_PRIOR_STD = 0.5
_FIRST_STD = 0.05


class BayesianNetwork(nn.Module):
    """An MLP with a Gaussian belief over each weight.

    A layer's weights are [input, output], and its last input is a 1 for the bias.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.means, self.log_stds = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in itertools.pairwise(sizes):
            self.means.append(torch.randn(inputs + 1, outputs) / math.sqrt(inputs + 1))
            self.log_stds.append(torch.full((inputs + 1, outputs), math.log(_FIRST_STD)))

    def sample(self, inputs: Tensor, rng: np.random.Generator) -> Tensor:
        """Outputs, with weights drawn afresh for each row (Kingma et al. 2015)."""
        for layer in range(len(self.means)):
            mean, variance = self._moments(layer, inputs)
            noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32))
            inputs = mean + variance.sqrt() * noise
        return inputs

    def divergence_from_prior(self) -> Tensor:
        means, log_stds = (torch.cat([x.ravel() for x in xs]) for xs in (self.means, self.log_stds))
        log_ratios = log_stds - math.log(_PRIOR_STD)
        return (0.5 * ((means / _PRIOR_STD).square() + (2 * log_ratios).expm1()) - log_ratios).sum()

    def information_gain(self, inputs: Tensor, losses: Callable[[Tensor], Tensor]) -> Tensor:
        """For each row, how far one Newton step on its loss would move the belief, in KL.

        Houthooft et al. 2016, equation 17, at the mean weights: half the sum of each weight's
        variance times its squared gradient. Such a gradient is an input times an output's gradient,
        so the sum needs no gradient for each row.
        """
        with torch.enable_grad():
            moments = []
            for layer in range(len(self.means)):
                moments.append(self._moments(layer, inputs))
                inputs = moments[-1][0]
            slopes = torch.autograd.grad(losses(inputs).sum(), [mean for mean, _ in moments])
        terms = [g.square() * v.detach() for g, (_, v) in zip(slopes, moments, strict=True)]
        return 0.5 * torch.cat(terms, dim=-1).sum(-1)

    def _moments(self, layer: int, inputs: Tensor) -> tuple[Tensor, Tensor]:
        inputs = functional.pad(inputs.relu() if layer else inputs, (0, 1), value=1)
        return inputs @ self.means[layer], inputs.square() @ (2 * self.log_stds[layer]).exp()
