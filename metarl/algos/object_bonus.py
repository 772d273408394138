"""A training bonus for finding out what can be done with the object.

Many manipulation rewards are flat until the object is grasped and moving, and noise alone seldom
gets that far. This is one formula for every family, and it knows nothing of any goal.
"""

import dataclasses
from typing import Any

import numpy as np
import torch

from metarl.envs.spec import EnvSpec
from metarl.errors import InputError
from metarl.sampling.batch import EpisodeBatch
from metarl.system import distributed

_NEARNESS_SHARE, _NEARNESS_SCALE = 1 / 6, 0.1
_WITHIN_REACH = 0.09  # metres; an object that was knocked away earns nothing
# Cells are about a centimetre wide where the object began, and grow with the distance from there.
_FINE_SCALE, _CELLS_A_UNIT, _FARTHEST_CELL = 0.02, 1.5, 6
_SIDE = 2 * _FARTHEST_CELL + 1
_KEPT = 0.99  # of the older visits, at each new batch


class ObjectBonus:
    """The hand is the spec's first position, and the object its second."""

    def __init__(self, spec: EnvSpec, families: int, weight: float) -> None:
        if len(spec.positions) < 2:
            raise InputError("object_bonus needs a benchmark whose spec has at least two positions")
        self._hand, self._object = (slice(at, at + 3) for at in spec.positions[:2])
        self._weight, self.visits = weight, torch.zeros(families, _SIDE**3)

    def added_to(self, batch: EpisodeBatch, families: np.ndarray) -> EpisodeBatch:
        """Also counts the batch's visits. `families` are each slot's, as indices."""
        after, time = batch.next_observations, np.arange(batch.valid.shape[1])
        # Of each step's episode, or of the batch if the episode began before it.
        firsts = np.maximum.accumulate(time * batch.episode_starts, axis=1)
        began = np.take_along_axis(batch.observations[..., self._object], firsts[..., None], 1)
        gaps = np.linalg.norm(after[..., self._object] - after[..., self._hand], axis=-1)
        counted = batch.valid & (gaps < _WITHIN_REACH)
        visits = self._visit(families[:, None], _cells(after[..., self._object] - began), counted)
        bonus = _NEARNESS_SHARE * np.exp(-gaps / _NEARNESS_SCALE) + counted / np.sqrt(visits)
        earned = self._weight * bonus * batch._simulated
        return dataclasses.replace(batch, rewards=batch.rewards + earned)

    def state_dict(self) -> dict[str, Any]:
        return {"visits": self.visits}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.visits = state["visits"]

    def _visit(self, families: np.ndarray, cells: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Each step's count of its cell, this batch's visits included."""
        places = families * _SIDE**3 + cells
        new = torch.from_numpy(np.bincount(places[counted], minlength=self.visits.numel()))
        self.visits = _KEPT * self.visits + distributed.all_reduce(new).view_as(self.visits)
        return self.visits.numpy().ravel()[places].clip(min=1)


def _cells(moves: np.ndarray) -> np.ndarray:
    along = np.round(_CELLS_A_UNIT * np.arcsinh(moves / _FINE_SCALE)).astype(int)
    return (along.clip(-_FARTHEST_CELL, _FARTHEST_CELL) + _FARTHEST_CELL) @ _SIDE ** np.arange(3)
