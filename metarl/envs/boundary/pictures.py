"""Which arrays are images, and which of their axes are the sides."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

_SMALLEST_SIDE = 7  # anything less is a table of numbers


class Image(NamedTuple):
    """An image's dimensions. Stacked frames and colours both count as channels."""

    channels: int
    height: int
    width: int
    colours_last: bool


class Picture(NamedTuple):
    """An image among an observation's columns."""

    columns: slice
    image: Image
    shape: tuple[int, ...]  # which ends with the sides, and then the colours if they come last
    brightest: float


def picture_in(space: Any, columns: slice) -> Picture | None:
    """The picture that a space holds, if any.

    That takes bytes on two axes or more, or numbers from 0 to 1 or to 255 on three axes or more.
    """
    if not isinstance(space, spaces.Box) or len(space.shape) < 2 or not space.high.size:
        return None
    brightest = float(space.high.max())
    shape = space.shape
    like_pixels = not space.low.any() and space.high.min() == brightest and brightest in (1, 255)
    if space.dtype != np.uint8 and not (like_pixels and len(shape) > 2):
        return None
    if len(shape) > 3 and shape[-2] < _SMALLEST_SIDE <= min(shape[-4:-2]):
        shape = *shape[:-2], shape[-2] * shape[-1]  # both frames and colours follow the sides
    return picture_of(columns, shape, _colours_come_last(shape), brightest or 1)


def _colours_come_last(shape: tuple[int, ...]) -> bool:
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if min(first, last) < _SMALLEST_SIDE:
        return last < _SMALLEST_SIDE
    if middle in (first, last):  # two equal neighbours are the sides
        return middle != last
    return last < first


def picture_of(
    columns: slice, shape: tuple[int, ...], colours_last: bool, brightest: float
) -> Picture | None:
    """The picture with this layout, unless its sides are too short for one."""
    height, width = shape[-3:-1] if colours_last else shape[-2:]
    if min(height, width) < _SMALLEST_SIDE:
        return None
    image = Image(math.prod(shape) // (height * width), height, width, colours_last)
    return Picture(columns, image, shape, brightest)
