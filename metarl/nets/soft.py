"""SAC's networks."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.envs.spec import EnvSpec
from metarl.nets.conditioning import UNCONDITIONED, Conditioning, FamilyInput, Readout, own_share
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import HALF_LOG_TWO_PI, OUTPUT_GAIN
from metarl.nets.mlp import hidden_layers

_LOG_STD_RANGE = (-10.0, 2.0)


class SquashedPolicy(nn.Module):
    """A Gaussian passed through tanh. Parameters are its means, then its log standard deviations.

    The learner works with unit actions, from -1 to 1, and the environment with its own.
    """

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: FeedForwardSettings,
        conditioning: Conditioning = UNCONDITIONED,
    ) -> None:
        super().__init__()
        self.input_size, self.action_size, self.conditioning = (
            inputs,
            spec.action_size,
            conditioning,
        )
        self.family_input = FamilyInput(inputs, conditioning)
        self.body, width = hidden_layers(
            self.family_input.size, config.policy_sizes, config.activation
        )
        self.readout = Readout(width, 2 * spec.action_size, conditioning.heads, OUTPUT_GAIN)
        space: Any = spec.action_space
        self._centre = np.float32((space.high + space.low).ravel() / 2)
        self._radius = np.float32((space.high - space.low).ravel() / 2)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs, families = self.family_input(inputs)
        return self.readout(self.body(inputs), families)

    def choose(self, distributions: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        raw, log_std = (
            distributions[..., : self.action_size],
            distributions[..., self.action_size :],
        )
        if rng is not None:
            noise = rng.standard_normal(raw.shape, np.float32)
            raw = raw + np.exp(log_std.clip(*_LOG_STD_RANGE)) * noise
        return self._centre + self._radius * np.tanh(raw)

    def unit_actions(self, actions: np.ndarray) -> Tensor:
        # A dimension whose bounds meet has one action, and that counts as 0.
        return torch.from_numpy((actions - self._centre) / np.maximum(self._radius, 1e-12))

    def sample(self, inputs: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """Reparameterised unit actions and their log-densities (Haarnoja et al. 2018, eq. 26)."""
        mean, log_std = self(inputs).chunk(2, dim=-1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        noise = torch.from_numpy(rng.standard_normal(mean.shape, np.float32)).to(mean.device)
        raw = torch.addcmul(mean, log_std.exp(), noise)
        # log(1 - tanh(x)^2) = log 4 - 2x - 2 softplus(-2x), which stays finite for any x.
        known = -0.5 * noise.square() - (HALF_LOG_TWO_PI + math.log(4))
        log_probs = known - log_std + 2 * (raw + functional.softplus(-2 * raw))
        return raw.tanh(), log_probs.sum(-1)


class TwinCritics(nn.Module):
    """Two action-value networks, with their weights stacked so that they run as one."""

    def __init__(self, policy: SquashedPolicy, sizes: Sequence[int], activation: str) -> None:
        super().__init__()
        self._activation = activation
        self.family_input = FamilyInput(policy.input_size, policy.conditioning)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        inputs = self.family_input.size + policy.action_size
        for size in (*sizes, policy.conditioning.heads):
            bound = inputs**-0.5  # as `nn.Linear` starts
            self.weights.append(torch.empty(2, inputs, size).uniform_(-bound, bound))
            self.biases.append(torch.empty(2, 1, size).uniform_(-bound, bound))
            inputs = size

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """[row, input] and [row, action] to [2, row]."""
        inputs, families = self.family_input(inputs)
        features = torch.cat([inputs, actions], dim=-1).expand(2, -1, -1)
        *hidden, (last_weight, last_bias) = zip(
            self.weights.parameters(), self.biases.parameters(), strict=True
        )
        for weight, bias in hidden:
            features = torch.baddbmm(bias, features, weight)
            if self._activation == "relu":
                features = functional.layer_norm(features, features.shape[-1:])
            features = features.tanh_() if self._activation == "tanh" else features.relu_()
        return own_share(torch.baddbmm(last_bias, features, last_weight), families)[..., 0]
