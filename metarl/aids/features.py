"""Engineered features of observations that hold positions, orientations or two frames."""

import itertools
from collections.abc import Sequence

import numpy as np

from metarl.aids.base import Aid
from metarl.envs.features import History
from metarl.envs.spec import EnvSpec
from metarl.errors import InputError

# Offsets count in full up to about this many metres, and by their logarithm beyond.
_FINE_OFFSET = 0.02

_KEPT = 0.75  # of the older moves' weight in the slope's fit, at each new move
_RIDGE = 0.02
_SHORT_MOVE = 0.002  # metres
_STEEPEST = 20.0  # reward a metre. Beyond it lie the jumps that a bonus makes
_FLAT = 0.05  # a slope this gentle has only half a direction
# Each of these counts in full up to this size, and by its logarithm beyond.
_FINE_SLOPE, _FINE_REWARD, _FINE_CHANGE = 0.1, 0.05, 1 / 300


def offsets(positions: Sequence[np.ndarray]) -> np.ndarray:
    """For each pair of [..., 3] positions: the vector between them, then its length."""
    vectors = np.stack([a - b for a, b in itertools.combinations(positions, 2)], axis=-2)
    lengths = np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True))
    compressed = np.arcsinh(np.concatenate([vectors, lengths], axis=-1) / _FINE_OFFSET)
    return compressed.reshape(*vectors.shape[:-2], 4 * vectors.shape[-2])


def positions_in(observations: np.ndarray, starts: Sequence[int]) -> list[np.ndarray]:
    return [observations[..., start : start + 3] for start in starts]


class Offsets(Aid):
    """Adds the offsets between the observed positions.

    A grasp turns on millimetres, which a network is slow to find in the difference of two inputs
    that each range over a table.
    """

    def __init__(self, spec: EnvSpec) -> None:
        if len(spec.positions) < 2:
            raise InputError("offsets needs a benchmark whose spec has at least two positions")
        self._starts = spec.positions

    def features(self, observations: np.ndarray, history: History) -> np.ndarray:
        added = offsets(positions_in(observations, self._starts))
        return np.concatenate([observations, added], axis=-1)


class HiddenOrientations(Aid):
    """Sets the objects' quaternions to 0, since a new family's are unlike any in training."""

    def __init__(self, spec: EnvSpec) -> None:
        self._starts = spec.orientations

    def features(self, observations: np.ndarray, history: History) -> np.ndarray:
        for start in self._starts:
            observations[..., start : start + 4] = 0
        return observations


class FrameDifferences(Aid):
    """Replaces an observation's previous frame with the change since then."""

    def __init__(self, spec: EnvSpec) -> None:
        self._size = spec.frame_size

    def features(self, observations: np.ndarray, history: History) -> np.ndarray:
        now, before = slice(self._size), slice(self._size, 2 * self._size)
        observations[..., before] = observations[..., now] - observations[..., before]
        return observations

    def restore(self, observations: np.ndarray) -> np.ndarray:
        return self.features(observations, {})  # it is its own inverse


class RewardSlope(Aid):
    """Adds the direction in which the reward rises as the hand moves, and how steeply.

    It is a least-squares fit to the last few moves. A recurrent network has to learn to multiply
    each move by the change in reward, which takes it longer than learning to grasp. The hand is the
    spec's first position. A repeated action's reward belongs to the hand's mean place under it.
    """

    def __init__(self, spec: EnvSpec, action_repeat: int, fit: str) -> None:
        needs = "positions" if fit == "mean" else "positions and frames"
        if not spec.positions or not (spec.frame_size or fit == "mean"):
            raise InputError(f"reward_slope needs a benchmark whose spec has {needs}")
        self._starts = spec.positions[0], spec.positions[0] + spec.frame_size
        self._repeat, self._fit = action_repeat, fit
        self._reward_type = np.float64 if fit == "mean" else np.float32

    def features(self, observations: np.ndarray, history: History) -> np.ndarray:
        return np.concatenate([observations, slope(history["sums"])], axis=-1)

    def begin_history(self, observations: np.ndarray) -> History:
        hand, slots = positions_in(observations, self._starts)[0], len(observations)
        return {
            "sums": np.zeros((slots, 3, 4), np.float32),
            "hand": hand.copy(),
            "place": self._place(observations, hand),
            "reward": np.zeros(slots, self._reward_type),
            "rewarded": np.zeros(slots, bool),
        }

    def extend_history(
        self, history: History, observations: np.ndarray, rewards: np.ndarray, steps: np.ndarray
    ) -> History:
        place, rewarded = self._place(observations, history["hand"]), history["rewarded"]
        moves = place - history["place"]
        if self._fit == "mean":
            rewards, moves = rewards / np.maximum(steps, 1), moves * rewarded[:, None]
        elif self._fit == "log":
            rewards = np.arcsinh(rewards / _FINE_REWARD)
        changes = self._rounded((rewards - history["reward"]) * rewarded)
        return {
            "sums": with_move(history["sums"], moves, changes).astype(np.float32),
            "hand": positions_in(observations, self._starts)[0].copy(),
            "place": place,
            "reward": rewards.astype(self._reward_type),
            "rewarded": np.ones_like(rewarded),
        }

    def _place(self, observations: np.ndarray, last_hand: np.ndarray) -> np.ndarray:
        """The hand's mean place under the last action."""
        hand, a_step_ago = positions_in(observations, self._starts)
        if self._fit == "mean":
            return hand - (self._repeat - 1) / (2 * self._repeat) * (hand - last_hand)
        return hand - (self._repeat - 1) / 2 * (hand - a_step_ago)

    def _rounded(self, changes: np.ndarray) -> np.ndarray:
        """The changes in reward, at the precision that the fit is defined with.

        Contacts magnify the last bit of an input, so a policy's score depends on this.
        """
        if self._fit == "log":
            return np.sinh(np.arcsinh(changes / _FINE_CHANGE).astype(np.float32)) * _FINE_CHANGE
        return changes.astype(np.float32) if self._fit == "sum" else changes


def with_move(sums: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """The normal equations [slot, 3, 3 + 1], after one more move and its change in reward."""
    lengths = np.sqrt(np.square(moves).sum(axis=-1, keepdims=True)) + _SHORT_MOVE
    directions, slopes = moves / lengths, (changes[:, None] / lengths).clip(-_STEEPEST, _STEEPEST)
    return _KEPT * sums + directions[:, :, None] * np.hstack([directions, slopes])[:, None]


def slope(sums: np.ndarray) -> np.ndarray:
    """Solve the normal equations for [slot, 4]: the direction uphill, and how steep it is."""
    gradients = np.linalg.solve(sums[..., :3] + _RIDGE * np.eye(3), sums[..., 3:])[..., 0]
    sizes = np.sqrt(np.square(gradients).sum(axis=-1, keepdims=True))
    uphill = np.hstack([gradients / (sizes + _FLAT), np.arcsinh(sizes / _FINE_SLOPE)])
    return uphill.astype(np.float32)
