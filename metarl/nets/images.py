"""Convolutions over the images among a network's inputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from metarl.config.settings import Settings
from metarl.envs.boundary.observations import Image, Picture
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.nets.config import ImageSettings

Convolutions = Sequence[tuple[int, int, int]]  # for each layer: channels, kernel and stride

_FIT_ANY_IMAGE: Convolutions = ((8, 3, 1), (16, 3, 1))


def convolved(spec: EnvSpec, config: Settings) -> list[Picture]:
    """The images that convolutions read.

    An algorithm that has no settings for convolutions takes pixels for plain numbers.
    """
    return spec.pictures if isinstance(config, ImageSettings) else []


class ImageEncoder(nn.Module):
    """Gives each image's features, and then the other inputs. With no image it changes nothing."""

    def __init__(self, spec: EnvSpec, config: Settings) -> None:
        super().__init__()
        self._pictures = convolved(spec, config)
        self._growth = 0
        self.activations = 0
        if not self._pictures:
            return
        assert isinstance(config, ImageSettings)
        self._motion_gain = config.motion_gain
        images = [each.image for each in self._pictures]
        if not any(_fit(config.convolutions, image) for image in images):
            raise InputError(
                f"conv_kernels {config.conv_kernels} with conv_strides {config.conv_strides} "
                f"don't fit an image of {images[0].height} by {images[0].width}"
            )
        # The first is apart, because saved weights are keyed by name.
        self.layers, *others = (self._stack(config.convolutions, image) for image in images)
        self.others = nn.ModuleList(others)

    def size_after(self, inputs: int) -> int:
        return inputs + self._growth

    def forward(self, inputs: Tensor) -> Tensor:
        if not self._pictures:
            return inputs
        features = []
        rest = []
        start = 0
        for picture, layers in zip(self._pictures, (self.layers, *self.others), strict=True):
            found = layers(self._images(inputs, picture))
            features.append(found.reshape(*inputs.shape[:-1], found.shape[1:].numel()))
            rest.append(inputs[..., start : picture.columns.start])
            start = picture.columns.stop
        return torch.cat([*features, *rest, inputs[..., start:]], dim=-1)

    def _images(self, inputs: Tensor, picture: Picture) -> Tensor:
        """An image as [row, channel, height, width] values from 0 to 1."""
        images = inputs[..., picture.columns].reshape(-1, *picture.shape)
        if picture.image.colours_last:
            images = images.movedim(-1, 1)
        images = images.reshape(-1, *picture.image[:3]) / picture.brightest
        if self._motion_gain:  # a ball of two pixels is otherwise lost in the scenery
            images[:, :-1] = self._motion_gain * images.diff(dim=1)
        return images

    def _stack(self, convolutions: Convolutions, image: Image) -> nn.Sequential:
        layers = nn.Sequential()
        channels, height, width, _ = image
        pixels = channels * height * width
        self.activations += pixels
        for outputs, kernel, stride in (
            convolutions if _fit(convolutions, image) else _FIT_ANY_IMAGE
        ):
            layer = nn.Conv2d(channels, outputs, kernel, stride)
            nn.init.orthogonal_(layer.weight, nn.init.calculate_gain("relu"))
            nn.init.zeros_(layer.get_parameter("bias"))
            layers.extend([layer, nn.ReLU(inplace=True)])
            height, width = ((side - kernel) // stride + 1 for side in (height, width))
            channels = outputs
            self.activations += channels * height * width
        self._growth += channels * height * width - pixels
        return layers


def _fit(convolutions: Convolutions, image: Image) -> bool:
    side = min(image.height, image.width)
    for _, kernel, stride in convolutions:
        if kernel > side:
            return False
        side = (side - kernel) // stride + 1
    return True
