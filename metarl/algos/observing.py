"""How agents turn observations into their networks' inputs."""

import numpy as np
import torch
from torch import Tensor

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.nets.config import NetworkSettings
from metarl.nets.images import convolved
from metarl.nets.normaliser import RunningNormaliser
from metarl.nets.offsets import namespace, offsets, offsets_size
from metarl.sampling.agent import Agent


class ObservingAgent(Agent):
    def __init__(self, spec: EnvSpec, config: NetworkSettings, extra_inputs: int = 0) -> None:
        super().__init__(spec)
        self.action_repeat = getattr(config, "action_repeat", 1)
        self._frame_size = spec.frame_size if config.frame_differences else 0
        if config.offsets and len(spec.positions) < 2:
            raise InputError("offsets needs a benchmark whose spec has at least two positions")
        hidden = () if config.orientations else spec.orientations
        self._hidden = [start + part for start in hidden for part in range(4)]
        self._starts = spec.positions if config.offsets else ()
        self.input_size = spec.observation_size + extra_inputs + offsets_size(len(self._starts))
        normalises = config.normalise_inputs and not spec.image  # a network scales its own pixels
        self.normaliser = RunningNormaliser(self.input_size) if normalises else None
        self._kept_raw = [picture.columns for picture in convolved(spec, config)]
        self._kept_raw += [spec.action_mask] if spec.action_mask else []

    def positions(self, observations: np.ndarray) -> list[np.ndarray]:
        return [observations[..., start : start + 3] for start in self._starts]

    def raw_inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        if self._starts:
            extras = *extras, offsets(self.positions(observations))
        inputs = namespace(observations).concatenate([observations, *extras], axis=-1)
        size = self._frame_size
        if self._hidden:
            inputs[..., self._hidden] = 0
        if size:
            inputs[..., size : 2 * size] = inputs[..., :size] - inputs[..., size : 2 * size]
        return torch.as_tensor(inputs)

    def inputs(self, observations: np.ndarray, *extras: np.ndarray) -> Tensor:
        raw = self.raw_inputs(observations, *extras)
        if self.normaliser is None:
            return raw
        inputs = self.normaliser(raw)
        for columns in self._kept_raw:
            inputs[..., columns] = raw[..., columns]
        return inputs

    def update_normaliser(self, observations: np.ndarray, *extras: np.ndarray) -> None:
        """Take in [row, ...]. An on-policy learner must first see them as the policy saw them."""
        if self.normaliser is not None:
            self.normaliser.update(self.raw_inputs(observations, *extras))
