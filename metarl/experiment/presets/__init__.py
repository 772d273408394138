"""Each algorithm's settings for each kind of benchmark. Quick to import: no PyTorch.

A preset holds only what differs from the config's defaults. Fields that an algorithm lacks are
dropped, so that its PPO and TRPO forms can share one.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metarl.tasks.benchmark import Benchmark

# Fields of the algorithm's config, of TrainConfig and of TaskSamplerOptions.
Preset = dict[str, Any]

_LARGE_IMAGE = 36  # pixels each way


def evaluation_goals(families: int) -> Preset:
    return {"evaluation_goals": 20 if families == 1 else 4 if families <= 10 else 1}


def curriculum(families: int) -> Preset:
    return {"task_sampler": "unsolved"} if families > 1 else {}


def whole_rounds(trials: int, families: int) -> int:
    """Whole rounds of the families, so that each is in every batch."""
    return max(trials // families, 1) * families


def has_large_images(benchmark: "Benchmark") -> bool:
    image = benchmark.spec.image
    return image is not None and min(image.height, image.width) >= _LARGE_IMAGE


def convolutions(benchmark: "Benchmark") -> Preset:
    """The defaults are for large images (Mnih et al. 2013)."""
    if not benchmark.spec.image or has_large_images(benchmark):
        return {}
    return {"conv_channels": (8, 16), "conv_kernels": (3, 3), "conv_strides": (1, 1)}
