"""Networks that value actions."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.envs.spec import EnvSpec
from metarl.nets.bounded import BoundedPolicy
from metarl.nets.conditioning import UNCONDITIONED, Conditioning, FamilyInput, own_share
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import FORBIDDEN, masked
from metarl.nets.feed_forward import FeedForward


class StackedCritics(nn.Module):
    """Networks that value a continuous action, with their weights stacked to run as one."""

    def __init__(
        self, policy: BoundedPolicy, sizes: Sequence[int], activation: str, count: int = 2
    ) -> None:
        super().__init__()
        self._activation, self._count = activation, count
        self.images = copy.deepcopy(policy.images)
        self.family_input = FamilyInput(
            self.images.size_after(policy.input_size), policy.conditioning
        )
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        inputs = self.family_input.size + policy.action_size
        for size in (*sizes, policy.conditioning.heads):
            bound = inputs**-0.5  # as `nn.Linear` starts
            self.weights.append(torch.empty(count, inputs, size).uniform_(-bound, bound))
            self.biases.append(torch.empty(count, 1, size).uniform_(-bound, bound))
            inputs = size

    def forward(self, inputs: Tensor, actions: Tensor, first_only: bool = False) -> Tensor:
        """[row, input] and [row, action] to [critic, row]."""
        inputs, families = self.family_input(self.images(inputs))
        layers = list(zip(self.weights.parameters(), self.biases.parameters(), strict=True))
        count = 1 if first_only else self._count
        *hidden, (last_weight, last_bias) = (
            layers if count == self._count else [(w[:count], b[:count]) for w, b in layers]
        )
        features = torch.cat([inputs, actions], dim=-1).expand(count, -1, -1)
        for weight, bias in hidden:
            features = torch.baddbmm(bias, features, weight)
            if self._activation == "relu":
                features = functional.layer_norm(features, features.shape[-1:])
            features = features.tanh_() if self._activation == "tanh" else features.relu_()
        return own_share(torch.baddbmm(last_bias, features, last_weight), families)[..., 0]


class QNetwork(FeedForward):
    """Values each discrete action, and explores by taking a random one with chance `epsilon`."""

    epsilon: Tensor

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: FeedForwardSettings,
        conditioning: Conditioning = UNCONDITIONED,
        *,
        dueling: bool,
    ) -> None:
        super().__init__(inputs, spec.action_size + dueling, spec, config, conditioning)
        # With zero biases a ReLU network starts out worth nothing near the origin, and is slow to
        # learn the large constant that all values share. PyTorch's own first weights have biases.
        for layer in (*self.body, self.readout):
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
        self._dueling, self._mask = dueling, spec.action_mask
        self.register_buffer("epsilon", torch.ones(()))

    def forward(self, inputs: Tensor) -> Tensor:
        values = super().forward(inputs)
        if self._dueling:  # Wang et al. 2016, equation 9
            state_value, advantages = values[..., :1], values[..., 1:]
            values = state_value + advantages - advantages.mean(-1, keepdim=True)
        return values if self._mask is None else masked(values, inputs[..., self._mask])

    def choose(self, outputs: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        if rng is None:
            return outputs.argmax(-1)
        lots = np.where(outputs > FORBIDDEN, rng.random(outputs.shape), -1)
        exploring = rng.random(len(outputs)) < self.epsilon.item()
        return np.where(exploring, lots.argmax(-1), outputs.argmax(-1))

    def learner_actions(self, actions: np.ndarray) -> Tensor:
        return torch.from_numpy(actions).long()
