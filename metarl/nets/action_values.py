"""Networks that value continuous actions."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from metarl.nets.bounded import BoundedPolicy
from metarl.nets.conditioning import FamilyInput, Readout, own_share
from metarl.nets.distributions import OUTPUT_GAIN
from metarl.nets.trunks import TrunkMaker


class StackedCritics(nn.Module):
    """Action-value MLPs, with their weights stacked to run as one."""

    def __init__(
        self, policy: BoundedPolicy, sizes: Sequence[int], activation: str, count: int = 2
    ) -> None:
        super().__init__()
        self._activation = activation
        self._count = count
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
        """The [critic, row] values of [row, action] actions on [row, input] inputs."""
        inputs, _, head = self.family_input.forward(self.images.forward(inputs))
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
        return own_share(torch.baddbmm(last_bias, features, last_weight), head)[..., 0]


class TrunkCritics(nn.Module):
    """Two action-value networks, each with a trunk of any kind."""

    def __init__(
        self, policy: BoundedPolicy, sizes: Sequence[int], activation: str, trunk: TrunkMaker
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
