"""What the algorithms that train on a data set share."""

from collections.abc import Mapping
from typing import ClassVar, TypeVar

import numpy as np

from metarl.algos.base import ModularAlgorithm, require_vectors
from metarl.config.parts import TASK_SAMPLERS
from metarl.errors import InputError
from metarl.offline.config import DatasetSettings
from metarl.offline.dataset import Dataset, Steps

Config = TypeVar("Config", bound=DatasetSettings)

_NO_PLAY = "it plays no episodes in training"


class OfflineAlgorithm(ModularAlgorithm[Config]):
    """Trains on `self.dataset`, and simulates nothing. Its steps are those that it reads."""

    refuses_aids: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("tasks", "explore", "rewards", "reward_features"), _NO_PLAY),
        **dict.fromkeys(("action_repeat", "episode_length"), _NO_PLAY),
        **dict.fromkeys(("coarse_physics", "task_sampler"), _NO_PLAY),
    }
    dataset: Dataset

    def build(self) -> None:
        require_vectors(self.name, self.benchmark)
        curriculum = self.aids.record()["task_sampler"]
        if curriculum != "even" and curriculum in TASK_SAMPLERS.built_in:
            raise InputError(f"{self.name} can't take the aid task_sampler: {_NO_PLAY}")
        super().build()

    def prepare(self) -> None:
        if hasattr(self, "dataset"):
            return
        if not self.config.dataset:
            raise InputError(f"{self.name} needs --dataset NAME, which `metarl collect` writes")
        self.dataset = self.open_dataset(self.config.dataset)

    def open_dataset(self, name: str) -> Dataset:
        return Dataset(name, self.benchmark, task_key=self.config.task_key)

    def draw_tasks(self, count: int) -> np.ndarray:
        """Places among the data set's tasks, each as likely as any other."""
        return self.rng.integers(len(self.dataset.tasks), size=count)

    def draw_windows(self, count: int, length: int) -> Steps:
        return self.dataset.windows(self.draw_tasks(count), length, self.rng)
