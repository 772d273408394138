"""An evaluation's episodes as one NumPy archive, which can be read back as demonstrations."""

from collections import defaultdict
from typing import Any, BinaryIO

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch

_MOST_BYTES = 2_000_000_000  # they are held in memory until the end


class EpisodeRecorder:
    """A listener for `MetaEvaluator.evaluate`. Steps lie end to end, and `lengths` cuts them."""

    def __init__(self, spec: EnvSpec, episodes: int) -> None:
        observation = spec.observation_size * np.dtype(spec.observation_dtype).itemsize
        size = episodes * spec.max_episode_length * (observation + 4 * (spec.action_size + 4))
        if size > _MOST_BYTES:
            raise InputError(
                f"{episodes:,} episodes take up to {size / 1e9:.1f} GB, and the limit for saving "
                f"is {_MOST_BYTES / 1e9:.0f} GB; ask for fewer goals or families"
            )
        self._parts: dict[str, list[np.ndarray]] = defaultdict(list)

    def __call__(self, batch: EpisodeBatch, phase: str, trials: np.ndarray) -> None:
        valid = batch.valid
        arrays = {
            "observations": batch.observations[valid],
            "actions": batch.actions[valid],
            "rewards": batch.rewards[valid],
            "successes": batch.env_infos["success"][valid].astype(np.float32),
            "terminated": batch.terminated[valid],
            "truncated": batch.truncated[valid],
            "lengths": valid.sum(axis=1),
            "final_observations": batch.final_observations,
            "families": batch.families,
            "task_ids": batch.task_ids,
            "trials": trials,
            "phases": np.full(len(trials), phase),
        }
        for name, array in arrays.items():
            self._parts[name].append(array)

    def write(self, file: BinaryIO) -> None:
        arrays: dict[str, Any] = {n: np.concatenate(self._parts.pop(n)) for n in list(self._parts)}
        np.savez_compressed(file, **arrays)
