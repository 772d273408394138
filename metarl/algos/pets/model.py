"""The ensemble. Its tensors are standardised, and their first axis is the member."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_LOG_STD_RANGE = (-6.0, 1.0)
_ENDING_OFFSET = 5.0  # an untrained model expects play to go on


class StackedMLP(nn.Module):
    """One network a member, run as one: [member, row, input] to [member, row, output]."""

    def __init__(self, members: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in itertools.pairwise(sizes):
            self.weights.append(torch.randn(members, inputs, outputs) * inputs**-0.5)
            self.biases.append(torch.zeros(members, 1, outputs))

    def forward(self, rows: Tensor) -> Tensor:
        *hidden, last = zip(self.biases.parameters(), self.weights.parameters(), strict=True)
        for bias, weight in hidden:
            rows = functional.silu(torch.baddbmm(bias, rows, weight), inplace=True)
        return torch.baddbmm(last[0], rows, last[1])


class Prediction(NamedTuple):
    """The ensemble's prediction of an outcome: the observation's change, then the reward."""

    mean: Tensor  # [..., outcome]
    log_std: Tensor
    ending: Tensor  # [...]: the logit of termination

    def errors(self, outcomes: Tensor, terminated: Tensor) -> dict[str, Tensor]:
        """The prediction's losses, by name.

        The standard deviation learns from a fixed mean, because a joint likelihood gives up on what
        is hard to predict.
        """
        squares = (self.mean - outcomes).square()
        surprise = 0.5 * squares.detach() * (-2 * self.log_std).exp() + self.log_std
        return {
            "ObservationError": squares[..., :-1].mean(),
            "RewardError": squares[..., -1].mean(),
            "SpreadLoss": surprise.mean(),
            "EndingLoss": functional.binary_cross_entropy_with_logits(self.ending, terminated),
        }


class Ensemble(nn.Module):
    def __init__(
        self, observations: int, actions: int, members: int, sizes: Sequence[int], latent: int
    ) -> None:
        super().__init__()
        inputs = observations + actions
        self._outcomes = observations + 1
        self.dynamics = StackedMLP(members, [inputs + latent, *sizes, 2 * self._outcomes + 1])
        self.encoder = None
        if latent:
            self.encoder = StackedMLP(members, [inputs + self._outcomes, *sizes, 2 * latent])

    def forward(self, observations: Tensor, actions: Tensor, contexts: Tensor) -> Prediction:
        outputs = self.dynamics.forward(torch.cat([observations, actions, contexts], dim=-1))
        mean, raw_std, ending = outputs.split([self._outcomes, self._outcomes, 1], dim=-1)
        low, high = _LOG_STD_RANGE
        log_std = low + (high - low) * raw_std.sigmoid()
        return Prediction(mean, log_std, ending[..., 0] - _ENDING_OFFSET)

    def evidence(self, observations: Tensor, actions: Tensor, outcomes: Tensor) -> Tensor:
        """What each transition says of its task, in a form that adds up over a trial."""
        if self.encoder is None:
            return observations[..., :0]
        rows = torch.cat([observations, actions, outcomes], dim=-1)
        guesses, confidence = self.encoder(rows).chunk(2, dim=-1)
        weights = functional.softplus(confidence)
        return torch.cat([weights * guesses, weights], dim=-1)


def context_of(evidence: Tensor) -> Tensor:
    """The weighted mean of the transitions' guesses and of one guess of 0."""
    size = evidence.shape[-1] // 2
    return evidence[..., :size] / (1 + evidence[..., size:])
