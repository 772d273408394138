"""DQN's network."""

import numpy as np
import torch
from torch import Tensor, nn

from metarl.envs.spec import EnvSpec
from metarl.nets.conditioning import UNCONDITIONED, Conditioning
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import FORBIDDEN, masked
from metarl.nets.feed_forward import FeedForward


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
        for layer in (*self.body.children(), self.readout):
            if isinstance(layer, nn.Linear):
                layer.reset_parameters()
        self._dueling = dueling
        self._mask = spec.action_mask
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
        exploring = rng.random(len(outputs)) < self.epsilon.numpy()
        return np.where(exploring, lots.argmax(-1), outputs.argmax(-1))

    def learner_actions(self, actions: np.ndarray) -> Tensor:
        return torch.from_numpy(actions).long()
