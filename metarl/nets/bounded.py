"""Policies that keep within the action bounds by a tanh.

The learner works with unit actions, from -1 to 1, and the environment with its own.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from metarl.envs.spec import EnvSpec
from metarl.nets.conditioning import UNCONDITIONED, Conditioning
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import HALF_LOG_TWO_PI
from metarl.nets.feed_forward import FeedForward

_LOG_STD_RANGE = (-10.0, 2.0)
_EDGE = 0.999  # an action on a bound has no finite density


class BoundedPolicy(FeedForward):
    _OUTPUTS_AN_ACTION = 1

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: FeedForwardSettings,
        conditioning: Conditioning = UNCONDITIONED,
    ) -> None:
        outputs = self._OUTPUTS_AN_ACTION * spec.action_size
        super().__init__(inputs, outputs, spec, config, conditioning)
        low, high = spec.action_layout.low, spec.action_layout.high
        self._centre, self._radius = np.float32((high + low) / 2), np.float32((high - low) / 2)

    def from_unit(self, actions: np.ndarray) -> np.ndarray:
        return self._centre + self._radius * actions

    def learner_actions(self, actions: np.ndarray) -> Tensor:
        # A dimension whose bounds meet has one action, and that counts as 0.
        return torch.from_numpy((actions - self._centre) / np.maximum(self._radius, 1e-12))


class DeterministicPolicy(BoundedPolicy):
    """A policy whose outputs are its actions, from -1 to 1."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs).tanh()

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.from_unit(outputs.clip(-1, 1))


class SquashedPolicy(BoundedPolicy):
    """A Gaussian passed through tanh. Outputs are its means, then its log standard deviations."""

    _OUTPUTS_AN_ACTION = 2

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        raw, log_std = outputs[..., : self.action_size], outputs[..., self.action_size :]
        if rng is not None:
            noise = rng.standard_normal(raw.shape, np.float32)
            raw = raw + np.exp(log_std.clip(*_LOG_STD_RANGE)) * noise
        return self.from_unit(np.tanh(raw))

    def noise(self, inputs: Tensor, rng: np.random.Generator) -> Tensor:
        shape = *inputs.shape[:-1], self.action_size
        return torch.from_numpy(rng.standard_normal(shape, np.float32)).to(inputs.device)

    def sample(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Reparameterised unit actions, and their log-densities."""
        mean, log_std = mean_and_log_std(self(inputs))
        raw = torch.addcmul(mean, log_std.exp(), noise)
        log_probs = _log_densities(raw, noise, log_std)
        return raw.tanh(), log_probs

    def log_prob(self, outputs: Tensor, actions: np.ndarray) -> Tensor:
        mean, log_std = mean_and_log_std(outputs)
        raw = self.learner_actions(actions).clamp(-_EDGE, _EDGE).atanh()
        return _log_densities(raw, (raw - mean) / log_std.exp(), log_std)


def mean_and_log_std(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_std = outputs.chunk(2, dim=-1)
    return mean, log_std.clamp(*_LOG_STD_RANGE)


def _log_densities(raw: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
    """The log-densities of squashed actions (Haarnoja et al. 2018, equation 26)."""
    # log(1 - tanh(x)^2) = log 4 - 2x - 2 softplus(-2x), which stays finite for any x.
    known = -0.5 * noise.square() - (HALF_LOG_TWO_PI + math.log(4))
    return (known - log_std + 2 * (raw + functional.softplus(-2 * raw))).sum(-1)
