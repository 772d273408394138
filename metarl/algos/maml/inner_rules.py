"""The built-in rules of MAML's inner step."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.algos.maml.inner_loop import InnerBatch, InnerRule, Weights
from metarl.errors import InputError

_MEAN = ("actions.mean.weight", "actions.mean.bias")
# Under this KL a natural direction is rounding error, as where all rewards are equal. It then
# shrinks to nothing, and isn't scaled up.
_NO_SIGNAL = 1e-8


class Gradient(InnerRule):
    """Gradient ascent on all of the weights (Finn et al. 2017)."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__()
        self.learning_rate = learning_rate

    def step(self, weights: Weights, batch: InnerBatch) -> Weights:
        slopes = batch.gradient(weights)
        return {name: weights[name].add(slopes[name], alpha=self.learning_rate) for name in weights}


class ANIL(Gradient):
    """Gradient ascent on the last layer alone, with its standard deviations (Raghu et al. 2020)."""

    def start(self, weights: Weights) -> Weights:
        return {name: tensor for name, tensor in weights.items() if name.startswith("actions.")}


class MetaSGD(InnerRule):
    """Gradient ascent with a learned step size for each weight (Li et al. 2017)."""

    def __init__(self, weights: Weights, learning_rate: float) -> None:
        super().__init__()
        self._names, self._first_rate = list(weights), learning_rate
        self.rates = nn.ParameterList(torch.full_like(x, learning_rate) for x in weights.values())

    def step(self, weights: Weights, batch: InnerBatch) -> Weights:
        rates = dict(zip(self._names, self.rates, strict=True))
        return {
            # A layer that a subclass adds later has no learned rates.
            name: weights[name] + rates.get(name, self._first_rate) * slope
            for name, slope in batch.gradient(weights).items()
        }


class Natural(InnerRule):
    """A natural-gradient step of the last layer's means, whose KL on the step's states is `kl`.

    A Gaussian's natural gradient is a regression of advantage times noise on the layer's features.
    """

    def __init__(self, weights: Weights, kl: float, ridge: float) -> None:
        super().__init__()
        if "actions.log_std_change.weight" in weights:
            raise InputError("the inner rule natural can't take --bounded-gaussian; try anil")
        if _MEAN[0] not in weights:
            raise InputError("the inner rule natural needs continuous actions alone; try anil")
        self.kl, self.ridge = kl, ridge

    def start(self, weights: Weights) -> Weights:
        return {name: weights[name] for name in _MEAN}

    def step(self, weights: Weights, batch: InnerBatch) -> Weights:
        distributions, features = batch.read(weights)
        means, log_stds = distributions.chunk(2, dim=-1)
        noise = (batch.head.units.to_unit(batch.actions) - means) * (-log_stds).exp()
        targets = (batch.ratios(distributions) * batch.advantages)[..., None] * noise
        features, shares = functional.pad(features, (0, 1), value=1.0), batch.shares[..., None]
        direction = ridge_regression(features, targets, shares, self.ridge)  # in deviations
        kl = 0.5 * ((features @ direction).square() * shares).sum((1, 2), keepdim=True)
        change = (direction * (self.kl / (kl + _NO_SIGNAL)).sqrt() * log_stds[:, :1].exp()).mT
        matrix, bias = _MEAN
        return {matrix: weights[matrix] + change[..., :-1], bias: weights[bias] + change[..., -1]}


class Context(InnerRule):
    """Gradient ascent on a vector of further inputs, from 0 (CAVIA, Zintgraf et al. 2019).

    `columns` are the first layer's weights for those inputs, so the vector only shifts its biases.
    """

    def __init__(self, weights: Weights, size: int, rate: float) -> None:
        super().__init__()
        matrix = next(name for name in weights if name.endswith(".weight"))
        self._bias, self.rate = matrix.removesuffix("weight") + "bias", rate
        self.columns = nn.Parameter(nn.init.orthogonal_(torch.empty(len(weights[matrix]), size)))

    def start(self, weights: Weights) -> Weights:
        return {"context": torch.zeros_like(self.columns[0]), self._bias: weights[self._bias]}

    def step(self, weights: Weights, batch: InnerBatch) -> Weights:
        bias = {self._bias: weights[self._bias]}
        change = self.rate * batch.gradient(bias)[self._bias] @ self.columns
        return {
            "context": weights["context"] + change,
            self._bias: weights[self._bias] + change @ self.columns.T,
        }


def ridge_regression(features: Tensor, targets: Tensor, shares: Tensor, ridge: float) -> Tensor:
    """The [..., feature, target] coefficients of a fit to rows that count by their `shares`.

    Their first derivatives are exact, which is all that a meta-gradient or a Fisher product needs.
    """
    weighted = (features * shares).mT
    with torch.no_grad():
        gram = (weighted @ features).double()  # so that a small ridge isn't rounded away
        gram.diagonal(dim1=-2, dim2=-1).add_(ridge)
        # The form that doesn't raise, so that weights which have diverged are reported as that.
        factor = torch.linalg.cholesky_ex(gram).L
        fit = torch.cholesky_solve((weighted @ targets).double(), factor).to(features)
    # One round of refinement has the solution's derivatives, and spares those of the Gram matrix.
    residual = weighted @ (targets - features @ fit) - ridge * fit
    return fit + torch.cholesky_solve(residual.double(), factor).to(features)
