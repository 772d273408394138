"""Takes, side by side under their captions, as a file."""

from collections.abc import Mapping
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from metarl.evaluation.trained_agent import Episode
from metarl.reporting.filming import FRAMES_A_SECOND, Take


def outcome(episode: Episode) -> str:
    verdict = {None: "", True: "success, ", False: "no success, "}[episode.success]
    return f"{verdict}return {episode.total_return:.4g}"


def write_video(path: Path, takes: Mapping[str, Take]) -> None:
    """A take that ends early holds its last frame."""
    height = len(next(iter(takes.values())).frames[0])
    captions = [
        _caption([title, outcome(take.episode)], take.frames[0].shape[1], 2 * (height // 16))
        for title, take in takes.items()
    ]
    frames = [
        np.hstack(
            [
                np.vstack([caption, take.frames[min(index, len(take.frames) - 1)]])
                for caption, take in zip(captions, takes.values(), strict=True)
            ]
        )
        for index in range(max(len(take.frames) for take in takes.values()))
    ]
    if path.suffix.lower() == ".gif":
        _write_gif(path, frames)
    else:
        iio.imwrite(path, frames, plugin="pyav", codec="libx264", fps=FRAMES_A_SECOND)


def _caption(lines: list[str], width: int, height: int) -> np.ndarray:
    strip = Image.new("RGB", (width, height), "white")
    font = ImageFont.load_default(0.36 * height)
    for index, line in enumerate(lines):
        centre = width / 2, (0.28 + 0.44 * index) * height
        ImageDraw.Draw(strip).text(centre, line, "#444444" if index else "black", font, anchor="mm")
    return np.asarray(strip)


def _write_gif(path: Path, frames: list[np.ndarray]) -> None:
    # One palette and no dithering, so that a frame stores only what moved.
    sample = Image.fromarray(np.vstack([frames[0], frames[len(frames) // 2], frames[-1]]))
    palette = sample.quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE)
        for frame in frames
    )
    first.save(path, save_all=True, append_images=rest, duration=1000 / FRAMES_A_SECOND, loop=0)
