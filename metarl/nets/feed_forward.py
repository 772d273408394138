"""The networks of the off-policy learners: policies with no core, and critics of actions."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.envs.spec import EnvSpec
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import HALF_LOG_TWO_PI, OUTPUT_GAIN, masked
from metarl.nets.images import ImageEncoder
from metarl.nets.trunks import (
    UNCONDITIONED,
    Conditioning,
    FamilyInput,
    Readout,
    TrunkMaker,
    own_share,
)


class FeedForward(nn.Module, ABC):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        spec: EnvSpec,
        config: FeedForwardSettings,
        conditioning: Conditioning,
    ) -> None:
        super().__init__()
        self.input_size = inputs
        self.action_size = spec.action_size
        self.conditioning = conditioning
        self.images = ImageEncoder(spec, config)
        trunk = TrunkMaker(config)
        self.family_input = FamilyInput(
            self.images.size_after(inputs), conditioning, trunk.family_in_inputs
        )
        self.body, width = trunk(
            self.family_input.size, conditioning.families, config.policy_sizes, config.activation
        )
        self.readout = Readout(width, outputs, conditioning.heads, OUTPUT_GAIN)

    def forward(self, inputs: Tensor) -> Tensor:
        inputs, family, head = self.family_input.forward(self.images.forward(inputs))
        return self.readout(self.body(inputs, family), head)

    @abstractmethod
    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        """Actions for the environment, which are deterministic if there is no `rng`."""

    @abstractmethod
    def learner_actions(self, actions: np.ndarray) -> Tensor:
        """The environment's actions, as the learner takes them."""


class CategoricalPolicy(FeedForward):
    """A choice among discrete actions. Its outputs are their log-probabilities."""

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: FeedForwardSettings,
        conditioning: Conditioning = UNCONDITIONED,
    ) -> None:
        super().__init__(inputs, spec.action_size, spec, config, conditioning)
        self._mask = spec.action_mask

    def forward(self, inputs: Tensor) -> Tensor:
        logits = super().forward(inputs)
        if self._mask is not None:
            logits = masked(logits, inputs[..., self._mask])
        return logits.log_softmax(-1)

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        noise = 0 if rng is None else rng.gumbel(size=outputs.shape)
        return (outputs + noise).argmax(-1)

    def learner_actions(self, actions: np.ndarray) -> Tensor:
        return torch.from_numpy(actions).long()


LOG_STD_RANGE = (-10.0, 2.0)
_EDGE = 0.999  # an action on a bound has no finite density


class BoundedPolicy(FeedForward):
    """A policy that a tanh keeps within bounds. Its learner works with actions from -1 to 1."""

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
            raw = raw + np.exp(log_std.clip(*LOG_STD_RANGE)) * noise
        return self.from_unit(np.tanh(raw))

    def noise(self, inputs: Tensor, rng: np.random.Generator) -> Tensor:
        shape = *inputs.shape[:-1], self.action_size
        return torch.from_numpy(rng.standard_normal(shape, np.float32)).to(inputs.device)

    def sample(self, inputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Reparameterised unit actions, and their log-densities."""
        return squashed_sample(*mean_and_log_std(self(inputs)), noise)

    def log_prob(self, outputs: Tensor, actions: np.ndarray) -> Tensor:
        mean, log_std = mean_and_log_std(outputs)
        raw = self.learner_actions(actions).clamp(-_EDGE, _EDGE).atanh()
        return _log_densities(raw, (raw - mean) / log_std.exp(), log_std)


def mean_and_log_std(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, log_std = outputs.chunk(2, dim=-1)
    return mean, log_std.clamp(*LOG_STD_RANGE)


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    raw = torch.addcmul(mean, log_std.exp(), noise)
    log_probs = _log_densities(raw, noise, log_std)
    return raw.tanh(), log_probs


def _log_densities(raw: Tensor, noise: Tensor, log_std: Tensor) -> Tensor:
    """The log-densities of squashed actions (Haarnoja et al. 2018, equation 26)."""
    # log(1 - tanh(x)^2) = log 4 - 2x - 2 softplus(-2x), which stays finite for any x.
    known = -0.5 * noise.square() - (HALF_LOG_TWO_PI + math.log(4))
    return (known - log_std + 2 * (raw + functional.softplus(-2 * raw))).sum(-1)


class StackedCritics(nn.Module):
    """Action-value MLPs, with their weights stacked to run as one."""

    def __init__(
        self, policy: FeedForward, sizes: Sequence[int], activation: str, count: int = 2
    ) -> None:
        super().__init__()
        self.activation = activation
        self._count = count
        self.images = copy.deepcopy(policy.images)
        self.family_input = FamilyInput(
            self.images.size_after(policy.input_size), policy.conditioning
        )
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        action_inputs, outputs = self._ends(policy.action_size)
        inputs = self.family_input.size + action_inputs
        for size in (*sizes, policy.conditioning.heads * outputs):
            bound = inputs**-0.5  # as `nn.Linear` starts
            self.weights.append(torch.empty(count, inputs, size).uniform_(-bound, bound))
            self.biases.append(torch.empty(count, 1, size).uniform_(-bound, bound))
            inputs = size

    def forward(self, inputs: Tensor, actions: Tensor, first_only: bool = False) -> Tensor:
        """The [critic, row] values of [row, action] actions on [row, input] inputs."""
        return self._outputs(inputs, [actions], first_only)[..., 0]

    @staticmethod
    def _ends(action_size: int) -> tuple[int, int]:
        """The number of inputs that an action takes up, and that of a head's outputs."""
        return action_size, 1

    def _outputs(self, inputs: Tensor, actions: list[Tensor], first_only: bool) -> Tensor:
        inputs, _, head = self.family_input.forward(self.images.forward(inputs))
        layers = list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))
        count = 1 if first_only else self._count
        *hidden, (last_weight, last_bias) = (
            layers if count == self._count else [(w[:count], b[:count]) for w, b in layers]
        )
        features = torch.cat([inputs, *actions], dim=-1).expand(count, -1, -1)
        for weight, bias in hidden:
            features = torch.baddbmm(bias, features, weight)
            if self.activation == "relu":
                features = functional.layer_norm(features, features.shape[-1:])
            features = features.tanh_() if self.activation == "tanh" else features.relu_()
        return own_share(torch.baddbmm(last_bias, features, last_weight), head)


class DiscreteCritics(StackedCritics):
    """Stacked critics with an output for each discrete action."""

    def forward(self, inputs: Tensor, actions: Tensor, first_only: bool = False) -> Tensor:
        """The [critic, row] values of each row's action, which is an index."""
        values = self._outputs(inputs, [], first_only)
        return (values * functional.one_hot(actions, values.shape[-1])).sum(-1)

    def of_every_action(self, inputs: Tensor) -> Tensor:
        """The [critic, row, action] values."""
        return self._outputs(inputs, [], first_only=False)

    @staticmethod
    def _ends(action_size: int) -> tuple[int, int]:
        return 0, action_size


class TrunkCritics(nn.Module):
    """Two action-value networks, each with a trunk of any kind."""

    def __init__(
        self, policy: FeedForward, sizes: Sequence[int], activation: str, trunk: TrunkMaker
    ) -> None:
        super().__init__()
        told = policy.conditioning
        self.images = copy.deepcopy(policy.images)
        self.family_input = FamilyInput(
            self.images.size_after(policy.input_size), told, trunk.family_in_inputs
        )
        self.bodies = nn.ModuleList()
        self.readouts = nn.ModuleList()
        for _ in range(2):
            inputs = policy.action_size + self.family_input.size
            body, width = trunk(inputs, told.families, sizes, activation)
            self.bodies.append(body)
            self.readouts.append(Readout(width, 1, told.heads, OUTPUT_GAIN))

    def forward(self, inputs: Tensor, actions: Tensor) -> Tensor:
        """The [critic, row] values of [row, action] actions on [row, input] inputs."""
        inputs, family, head = self.family_input(self.images(inputs))
        inputs = torch.cat([actions, inputs], dim=-1)
        pairs = zip(self.bodies, self.readouts, strict=True)
        return torch.stack([readout(body(inputs, family), head)[:, 0] for body, readout in pairs])
