"""Bonuses that a learner gets on top of the environment's rewards."""

from collections.abc import Sequence

import numpy as np
import torch

from metarl.aids.base import Aid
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


class SuccessBonus(Aid):
    """Pays for each simulated step of an action that succeeded."""

    def __init__(self, bonus: float) -> None:
        self._bonus = bonus

    def rewards(self, batch: EpisodeBatch) -> np.ndarray:
        succeeded = batch.env_infos["success"] > 0
        return batch.rewards + self._bonus * succeeded * batch.simulated_steps


class ObjectBonus(Aid):
    """Pays for being near the object, and for moving it where it has seldom been.

    Many manipulation rewards are flat until the object is grasped and moving, and noise alone
    seldom gets that far. This is one formula for every family, and it knows nothing of any goal.
    The hand is the spec's first position, and the object its second.
    """

    saved = ("visits",)

    def __init__(self, spec: EnvSpec, families: Sequence[str], weight: float) -> None:
        if len(spec.positions) < 2:
            raise InputError("object_bonus needs a benchmark whose spec has at least two positions")
        self._hand, self._object = (slice(at, at + 3) for at in spec.positions[:2])
        self._rows = {family: row for row, family in enumerate(families)}
        self._weight = weight
        self.visits = torch.zeros(len(families), _SIDE**3)

    def rewards(self, batch: EpisodeBatch) -> np.ndarray:
        """Add the bonus, and count the batch's visits."""
        after = batch.next_observations
        gaps = np.linalg.norm(after[..., self._object] - after[..., self._hand], axis=-1)
        counted = batch.valid & (gaps < _WITHIN_REACH)
        cells = _cells(after[..., self._object] - self._first_places(batch))
        rows = np.array([self._rows[family] for family in batch.families])
        visits = self._visit(rows[:, None] * _SIDE**3 + cells, counted)
        bonus = _NEARNESS_SHARE * np.exp(-gaps / _NEARNESS_SCALE) + counted / np.sqrt(visits)
        return batch.rewards + self._weight * bonus * batch.simulated_steps

    def _first_places(self, batch: EpisodeBatch) -> np.ndarray:
        """Where the object lay when each step's episode began."""
        places = batch.observations[..., self._object].copy()
        places[:, 0] = batch.first_observations[:, self._object]
        firsts = np.maximum.accumulate(np.arange(places.shape[1]) * batch.episode_starts, axis=1)
        return np.take_along_axis(places, firsts[..., None], 1)

    def _visit(self, places: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """Each step's count of its cell, this batch's visits included."""
        new = torch.from_numpy(np.bincount(places[counted], minlength=self.visits.numel()))
        self.visits = _KEPT * self.visits + distributed.all_reduce(new).view_as(self.visits)
        return self.visits.numpy().ravel()[places].clip(min=1)


def _cells(moves: np.ndarray) -> np.ndarray:
    along = np.round(_CELLS_A_UNIT * np.arcsinh(moves / _FINE_SCALE)).astype(int)
    return (along.clip(-_FARTHEST_CELL, _FARTHEST_CELL) + _FARTHEST_CELL) @ _SIDE ** np.arange(3)
