"""The policy network of the on-policy learners."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metarl.envs.spec import EnvSpec
from metarl.nets.conditioning import UNCONDITIONED, Conditioning, FamilyInput
from metarl.nets.config import PolicyConfig
from metarl.nets.distributions import ActionHead, CategoricalHead, GaussianHead, masked
from metarl.nets.images import ImageEncoder
from metarl.nets.mlp import hidden_layers
from metarl.nets.recurrent import GRUCore, LSTMCore

_CORES = {"gru": GRUCore, "lstm": LSTMCore}


class Policy(nn.Module):
    """An encoder, a recurrent core if there is one, and a head on the two joined."""

    def __init__(
        self,
        inputs: int,
        spec: EnvSpec,
        config: PolicyConfig,
        conditioning: Conditioning = UNCONDITIONED,
    ) -> None:
        super().__init__()
        self.images, self._mask = ImageEncoder(spec, config), spec.action_mask
        self.family_input = FamilyInput(self.images.size_after(inputs), conditioning)
        self.encoder, width = hidden_layers(
            self.family_input.size, config.encoder_sizes, config.activation
        )
        self.core: Any = None
        self.state_size = 0
        if config.core in _CORES:
            self.core = _CORES[config.core](width, config.core_size)
            self.state_size = self.core.state_size
            width += config.core_size
        self.head, width = hidden_layers(width, config.head_sizes, config.activation)
        space: Any = spec.action_space
        self.actions: ActionHead = (
            CategoricalHead(width, spec.action_size, conditioning.heads)
            if spec.discrete
            else GaussianHead(width, space.low, space.high, config.initial_std, conditioning.heads)
        )

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One time step: the action distribution's parameters, and the next state."""
        features, families = self.family_input(self.images(inputs))
        features = self.encoder(features)
        if self.core is not None:
            recalled, state = self.core.step(features, state)
            features = torch.cat([features, recalled], dim=-1)
        return self._distributions(features, families, inputs), state

    def forward(
        self, inputs: Tensor, state: Tensor | None = None, *, second_order: bool = False
    ) -> Tensor:
        """`step` over [time, batch, input], from the state before the first of them.

        With no core, inputs have any leading dimensions. `second_order` allows a second derivative.
        """
        features, families = self.family_input(self.images(inputs))
        features = self.encoder(features)
        if self.core is not None:
            recalled = (self._unrolled if second_order else self.core)(features, state)
            features = torch.cat([features, recalled], dim=-1)
        return self._distributions(features, families, inputs)

    def choose(self, distributions: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
        return self.actions.choose(distributions, rng)

    def log_prob(self, distributions: Tensor, actions: np.ndarray) -> Tensor:
        return self.actions.log_prob(distributions, torch.from_numpy(actions))

    def _distributions(self, features: Tensor, families: Tensor | None, inputs: Tensor) -> Tensor:
        distributions = self.actions(self.head(features), families)
        if self._mask is None:
            return distributions
        return masked(distributions, inputs[..., self._mask]).log_softmax(-1)

    def _unrolled(self, features: Tensor, state: Tensor | None) -> Tensor:
        outputs = []
        with torch.backends.cudnn.flags(enabled=False):  # cuDNN has no second derivatives
            for step in features:
                output, state = self.core.step(step, state)
                outputs.append(output)
        return torch.stack(outputs)
