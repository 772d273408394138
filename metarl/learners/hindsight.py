"""Hindsight experience replay (Andrychowicz et al. 2017, algorithm 1)."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from metarl.envs.spec import EnvSpec
from metarl.learners.config import HindsightSettings
from metarl.learners.replay import Transitions
from metarl.sampling.batch import EpisodeBatch

# From achieved goals, desired goals and the real terminations: rewards and terminations.
Judge = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def with_achieved_goals(
    episode: Transitions,
    spec: EnvSpec,
    config: HindsightSettings,
    judge: Judge,
    rng: np.random.Generator,
) -> Transitions:
    """Copies of an episode's steps, as if their goal had been where some step of it led."""
    length, desired = len(episode.rewards), spec.columns("desired_goal")
    achieved = episode.next_observations[:, spec.columns("achieved_goal")]
    times = np.arange(length).repeat(1 if config.hindsight == "final" else config.hindsight_goals)
    earliest = {"future": times, "final": 0 * times + length - 1, "episode": 0 * times}
    goals, copies = achieved[rng.integers(earliest[config.hindsight], length)], episode.at(times)
    copies.observations[:, desired] = copies.next_observations[:, desired] = goals
    rewards, terminated = judge(achieved[times], goals, copies.terminated)
    return copies._replace(rewards=rewards, terminated=terminated)


class EpisodesUnderway:
    """Keeps each slot's steps until its episode is whole."""

    def __init__(self, slots: int) -> None:
        self._pieces: list[list[Transitions]] = [[] for _ in range(slots)]

    def completed_by(self, batch: EpisodeBatch) -> Iterator[tuple[int, Transitions]]:
        """Slots, and their episodes. `batch` has no padding."""
        steps, done = Transitions.of(batch), batch.done
        for slot, pieces in enumerate(self._pieces):
            if batch.first_steps[slot] == 0:
                pieces.clear()
            start = 0
            for stop in done[slot].nonzero()[0] + 1:
                yield slot, Transitions.joined([*pieces, steps.at(np.s_[slot, start:stop])])
                pieces.clear()
                start = stop
            pieces.append(steps.at(np.s_[slot, start:]))

    def state_dict(self) -> dict[str, Any]:
        return {"slots": [list(Transitions.joined(own)) if own else [] for own in self._pieces]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._pieces = [[Transitions(*own)] if own else [] for own in state["slots"]]
