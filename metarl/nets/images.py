"""Convolutions over the pixels that a network's inputs begin with."""

import torch
from torch import Tensor, nn

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.nets.config import ImageSettings
from metarl.settings import Settings


class ImageEncoder(nn.Module):
    """Replaces pixels with features. With no image it has no weights, and changes nothing."""

    def __init__(self, spec: EnvSpec, config: Settings) -> None:
        super().__init__()
        self._image, self._shape = spec.image, spec.observation_space.shape or ()
        self._pixels = self._features = self.activations = spec.observation_size * bool(spec.image)
        if not spec.image:
            return
        assert isinstance(config, ImageSettings)
        self._motion_gain = config.motion_gain
        self.layers, (channels, height, width, _) = nn.Sequential(), spec.image
        for outputs, kernel, stride in config.convolutions:
            if kernel > min(height, width):
                raise InputError(
                    f"conv_kernels {config.conv_kernels} with conv_strides {config.conv_strides} "
                    f"don't fit an image of {spec.image.height} by {spec.image.width}"
                )
            layer = nn.Conv2d(channels, outputs, kernel, stride)
            nn.init.orthogonal_(layer.weight, nn.init.calculate_gain("relu"))
            nn.init.zeros_(layer.get_parameter("bias"))
            self.layers.extend([layer, nn.ReLU(inplace=True)])
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            channels, self._features = outputs, outputs * height * width
            self.activations += self._features

    def size_after(self, inputs: int) -> int:
        return inputs - self._pixels + self._features

    def forward(self, inputs: Tensor) -> Tensor:
        if not self._image:
            return inputs
        images = inputs[..., : self._pixels].reshape(-1, *self._shape)
        if self._image.colours_last:
            images = images.movedim(-1, 1)
        images = images.reshape(-1, *self._image[:3]) / 255
        if self._motion_gain:  # a ball of two pixels is otherwise lost in the scenery
            images[:, :-1] = self._motion_gain * images.diff(dim=1)
        features = self.layers(images)
        features = features.reshape(*inputs.shape[:-1], self._features)
        return torch.cat([features, inputs[..., self._pixels :]], dim=-1)
