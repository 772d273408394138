"""How agents turn observations into their networks' inputs."""

import numpy as np
import torch
from torch import Tensor

from metarl.envs.spec import EnvSpec
from metarl.nets.config import NetworkSettings
from metarl.nets.normaliser import RunningNormaliser
from metarl.sampling.agent import Agent


class ObservingAgent(Agent):
    def __init__(self, spec: EnvSpec, config: NetworkSettings, extra_inputs: int = 0) -> None:
        super().__init__(spec)
        self._frame_size = spec.frame_size if config.frame_differences else 0
        self.input_size = spec.observation_size + extra_inputs
        self.normaliser = RunningNormaliser(self.input_size) if config.normalise_inputs else None

    def raw_inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        inputs, size = np.concatenate([observations, *extras], axis=-1), self._frame_size
        if size:
            inputs[..., size : 2 * size] = inputs[..., :size] - inputs[..., size : 2 * size]
        return torch.from_numpy(inputs)

    def inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        raw = self.raw_inputs(observations, *extras)
        return raw if self.normaliser is None else self.normaliser(raw)

    def update_normaliser(self, observations: np.ndarray, *extras: np.ndarray) -> None:
        """Take in [row, ...]. An on-policy learner must first see them as the policy saw them."""
        if self.normaliser is not None:
            self.normaliser.update(self.raw_inputs(observations, *extras))
