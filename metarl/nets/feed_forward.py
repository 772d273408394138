"""What the acting networks of the off-policy learners share."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor, nn

from metarl.envs.spec import EnvSpec
from metarl.nets.conditioning import Conditioning, FamilyInput, Readout
from metarl.nets.config import FeedForwardSettings
from metarl.nets.distributions import OUTPUT_GAIN
from metarl.nets.images import ImageEncoder
from metarl.nets.trunks import TrunkMaker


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
