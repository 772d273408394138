"""Searches for the actions, each from -1 to 1, that a function scores highest."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

Score = Callable[[Tensor], Tensor]  # from [slot, candidate, time, action] to [slot, candidate]

_ELITE_SHARE = 0.1
_FIRST_STD = 0.7
# Of the noise on consecutive actions. Independent noise cancels out over a plan, and goes nowhere.
# It fades from round to round, or the details of a plan would stop moving before they were right.
_CORRELATION = 0.8


def cem(
    score: Score, mean: Tensor, candidates: int, iterations: int, rng: np.random.Generator
) -> Tensor:
    """The cross-entropy method, from the [slot, time, action] plans `mean`.

    Slots share their draws, so no plan depends on what is planned beside it.
    """
    std = torch.full_like(mean, _FIRST_STD)
    slots = torch.arange(len(mean))[:, None]
    elites = max(round(_ELITE_SHARE * candidates), 2)
    for done in range(iterations):
        noise = _smooth_noise(rng, (candidates, *mean.shape[1:]), _CORRELATION ** (done + 1))
        noise[0] = 0  # the plan so far competes too
        plans = (mean[:, None] + std[:, None] * noise).clamp(-1, 1)
        std, mean = torch.std_mean(plans[slots, score(plans).topk(elites).indices], dim=1)
    return mean


def shooting(score: Score, shape: torch.Size, candidates: int, rng: np.random.Generator) -> Tensor:
    """The best of plans that are drawn evenly. `shape` is [slot, time, action]."""
    plans = torch.from_numpy(rng.uniform(-1, 1, (candidates, *shape[1:]))).float()
    return plans[score(plans.expand(shape[0], -1, -1, -1)).argmax(1)]


def _smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], correlation: float) -> Tensor:
    noise = rng.standard_normal(shape, np.float32)
    noise[:, 1:] *= (1 - correlation**2) ** 0.5  # which keeps every step's variance at 1
    for time in range(1, shape[1]):
        noise[:, time] += correlation * noise[:, time - 1]
    return torch.from_numpy(noise)
