"""Ways to show a new scene to the policy, so that it takes it for one that it has a skill for.

A view is a row of 15 numbers: a 3 by 3 turn, the shift after it, and how far off the object is
shown. Reaching for an object that is shown off its place grips it somewhere else.
"""

import numpy as np
import torch
from torch import Tensor, nn

from metarl.envs.metaworld.suites import FRAME_SIZE, HAND, OBJECT, SECOND_OBJECT

PLAIN_VIEW = np.r_[np.eye(3).ravel(), np.zeros(6)].astype(np.float32)

_COUNT = 128
_MISPLACEMENT = (0.02, 0.02, 0.014)  # metres
_MISPLACEMENT_SCALES = (0.4, 1.2, 2.2)
_STARTS = [frame + thing for frame in (0, FRAME_SIZE) for thing in (HAND, OBJECT, SECOND_OBJECT)]
_POINTS = np.array(_STARTS)[:, None] + np.arange(3)  # [point, axis] in an observation
_OBJECTS = _POINTS[1::3]


def _turns_of_the_table() -> Tensor:
    """The four quarter turns about the vertical, and their mirror images."""
    flips = [torch.tensor([x, y, 1.0]).diag() for x in (1, -1) for y in (1, -1)]
    return torch.stack([*flips, *(flip[[1, 0, 2]] for flip in flips)])


class ViewList(nn.Module):
    """The order in which views are tried. Each eight in a row hold every turn."""

    turns: Tensor
    misplacements: Tensor
    places: Tensor  # where the objects of the latest training trials lay

    def __init__(self) -> None:
        super().__init__()
        turns = _turns_of_the_table()
        order = torch.rand(_COUNT // len(turns), len(turns)).argsort(dim=1).ravel()
        self.register_buffer("turns", turns[order])
        self.register_buffer("misplacements", torch.randn(_COUNT, 3))
        self.register_buffer("places", torch.zeros(_COUNT, 3))

    def note_places(self, first_observations: np.ndarray) -> None:
        places = torch.from_numpy(first_observations[:, OBJECT : OBJECT + 3])
        self.places = torch.cat([places, self.places])[:_COUNT]

    def of(self, attempts: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Each attempt's view, which turns the scene and moves its object to a known place."""
        turns, places, misplacements = (
            each.numpy()[attempts % _COUNT]
            for each in (self.turns, self.places, self.misplacements)
        )
        shifts = places - (turns @ observations[:, OBJECT : OBJECT + 3, None])[..., 0]
        misplacements *= np.outer(
            np.take(_MISPLACEMENT_SCALES, attempts, mode="wrap"), _MISPLACEMENT
        )
        return np.hstack([turns.reshape(-1, 9), shifts, misplacements])


def recentred(views: np.ndarray, displacements: np.ndarray) -> np.ndarray:
    """Views that show a displaced object where they showed it before. A plain view stays plain."""
    moved = views.copy()
    moved[:, 9:12] -= (_turns(views) @ displacements[..., None])[..., 0]
    return np.where((views == PLAIN_VIEW).all(axis=1, keepdims=True), views, moved)


def seen_through(views: np.ndarray, observations: np.ndarray) -> np.ndarray:
    points = observations[:, _POINTS]
    seen = observations.copy()
    present = points.any(axis=-1, keepdims=True)  # an object that isn't there is all zeros
    seen[:, _POINTS] = (points @ _turns(views).swapaxes(1, 2) + views[:, None, 9:12]) * present
    seen[:, _OBJECTS] += views[:, None, 12:]
    return seen


def as_seen(views: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.hstack([(_turns(views) @ actions[:, :3, None])[..., 0], actions[:, 3:]])


def as_played(views: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.hstack([(actions[:, None, :3] @ _turns(views))[:, 0], actions[:, 3:]])


def _turns(views: np.ndarray) -> np.ndarray:
    return views[:, :9].reshape(-1, 3, 3)
