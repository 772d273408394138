"""Each algorithm's settings for each kind of benchmark. Quick to import: no PyTorch.

A preset holds only what differs from the config's defaults. Fields that an algorithm lacks are
dropped, so that its PPO and TRPO forms can share one.
"""

from typing import Any

Preset = dict[
    str, Any
]  # fields of the algorithm's config, of TrainConfig and of TaskSamplerOptions


def evaluation_goals(families: int) -> Preset:
    return {"evaluation_goals": 20 if families == 1 else 4 if families <= 10 else 1}


def curriculum(families: int) -> Preset:
    return {"task_sampler": "unsolved"} if families > 1 else {}


def whole_rounds(trials: int, families: int) -> int:
    """Whole rounds of the families, so that each is in every batch."""
    return max(trials // families, 1) * families
