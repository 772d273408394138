"""Scout's scripted moves: following the way to a task's best reward, and retreating.

A trail has a row for each action: a waypoint, which is what was observed, then the action and
its reward. On another goal it is carried by the object's displacement.
"""

import numpy as np

from metarl.envs.metaworld.suites import FRAME_SIZE, HAND, OBJECT
from metarl.sampling.batch import EpisodeBatch

_HAND = slice(3)
_GRIP = 3
_OBJECT = slice(4, 7)
_SPEED = slice(7, 10)
_ACTION = slice(10, 14)
_REWARD = 14
ROW_SIZE = 15

_STIFFNESS, _DAMPING = 150.0, 250.0  # steps of full action for a metre, and for a metre a step
_GRIP_GAIN = 10.0
_WITH_OBJECT = 0.5  # the share of the object's offset that the hand goes along with
_LATE, _LOST, _STILL = 0.006, 0.05, 1e-4  # metres
_OVERRUN = 4  # actions kept past the peak
_NEAR_HAND = 0.04
_NEAR_OBJECT = 0.01
_OPEN = 0.8
_AT_START, _TOUCHED = 0.05, 0.003  # metres
_SHORTFALL = 0.3  # of the trail's reward


def waypoints(observations: np.ndarray) -> np.ndarray:
    hand, before = (observations[:, at : at + 3] for at in (HAND, HAND + FRAME_SIZE))
    grip = observations[:, HAND + 3, None]
    thing = observations[:, OBJECT : OBJECT + 3]
    return np.hstack([hand, grip, thing, hand - before])


def trail_of(
    observations: np.ndarray, actions: np.ndarray, rewards: np.ndarray, peak: int
) -> np.ndarray:
    """One episode up to its `peak`, without the attempts that left everything as it began."""
    columns = waypoints(observations), actions.clip(-1, 1), rewards[:, None]
    rows = np.hstack(columns, dtype=np.float32)
    moved = rows[: peak + 1] - rows[0]
    as_it_began = (
        (np.linalg.norm(moved[:, _HAND], axis=1) < _NEAR_HAND)
        & (np.linalg.norm(moved[:, _OBJECT], axis=1) < _NEAR_OBJECT)
        & (rows[: peak + 1, _GRIP] > _OPEN)
    )
    returns = np.flatnonzero(as_it_began[1:] & ~as_it_began[:-1]) + 1
    return rows[returns.max(initial=0) : peak + _OVERRUN]


def best_trails(batch: EpisodeBatch, longest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each slot's trail to its highest reward, padded; the trails' lengths; and those rewards."""
    rewards = np.where(batch.valid, batch.rewards, -np.inf)
    ages = batch.episode_steps
    trails = np.zeros((len(rewards), longest, ROW_SIZE), np.float32)
    lengths = np.zeros(len(rewards), int)
    for slot, peak in enumerate(rewards.argmax(axis=1)):
        episode = slice(peak - ages[slot, peak], peak + 1 + batch.done[slot, peak:].argmax())
        seen, played = batch.observations[slot, episode], batch.actions[slot, episode]
        trail = trail_of(seen, played, rewards[slot, episode], ages[slot, peak])[:longest]
        trails[slot, : len(trail)], lengths[slot] = trail, len(trail)
    return trails, lengths, rewards.max(axis=1)


def displacements(trails: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """How far each object lies from where it lay at its trail's start."""
    return observations[:, OBJECT : OBJECT + 3] - trails[:, 0, _OBJECT]


def moved_back(observations: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Observations with the hand and the object where they would be without a displacement."""
    moved = observations.copy()
    for at in (HAND, HAND + FRAME_SIZE, OBJECT):
        moved[:, at : at + 3] -= by
    return moved


def is_far_from_start(trails: np.ndarray, observations: np.ndarray) -> np.ndarray:
    way = trails[:, 0, _HAND] - observations[:, HAND : HAND + 3]
    return np.linalg.norm(way, axis=1) > _AT_START


def falls_short(trails: np.ndarray, due: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    """Whether the action before the one that is `due` earned far less than it did on the trail.

    Until the object moves, a reward says nothing of where this goal wants it.
    """
    rows = trails[np.arange(len(due)), np.maximum(due - 1, 0)]
    touched = np.linalg.norm(rows[:, _OBJECT] - trails[:, 0, _OBJECT], axis=1) > _TOUCHED
    return touched & (rows[:, _REWARD] - rewards > _SHORTFALL * np.abs(rows[:, _REWARD]))


def follow(
    trails: np.ndarray,
    due: np.ndarray,
    may_wait: np.ndarray,
    observations: np.ndarray,
    action_repeat: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steer along the trails.

    Returns the actions, which trials wait for a late hand, and which have lost the object.
    An action at its bound has nothing to catch up with, so the waypoint before is played again.
    """
    now = waypoints(observations)
    trials = np.arange(len(due))
    rows = trails[trials, due]
    way = rows[:, _HAND] - now[:, _HAND]
    speeds = rows[:, _SPEED]
    lags = (way * speeds).sum(axis=1) / (np.linalg.norm(speeds, axis=1) + _STILL)
    waits = may_wait & (due > 0) & (lags > _LATE)

    rows = trails[trials, due - waits]
    gaps = rows[:, : _ACTION.start] - now
    actions = rows[:, _ACTION]
    strayed = -gaps[:, _OBJECT]
    way = gaps[:, _HAND] + _WITH_OBJECT * strayed
    actions[:, :3] += (_STIFFNESS * way + _DAMPING * gaps[:, _SPEED]) / action_repeat
    actions[:, 3] -= _GRIP_GAIN * gaps[:, _GRIP]
    return actions, waits, np.linalg.norm(strayed, axis=1) > _LOST


_RELEASE, _LIFT, _LONGEST = 2, 6, 50  # simulated steps into a retreat
_SLOW_WITHIN, _HOME_WITHIN, _TOO_LOW = 0.03, 0.035, 0.04  # metres
_CAUTION = 0.3  # of the speed across the table, while the hand may still sweep things off it


def retreat(
    homes: np.ndarray, steps: np.ndarray, observations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The actions `steps` into a retreat, and whether it is over."""
    way = homes - observations[:, HAND : HAND + 3]
    moves = (way / _SLOW_WITHIN).clip(-1, 1)
    moves[way[:, 2] > _TOO_LOW, :2] *= _CAUTION
    moves[steps < _LIFT] = 0, 0, 1
    moves[steps < _RELEASE] = 0
    home = (steps > _LIFT) & (np.linalg.norm(way, axis=1) < _HOME_WITHIN)
    return np.hstack([moves, -np.ones_like(moves[:, :1])]), home | (steps >= _LONGEST)
