"""The episodes of a stream that its figures are made of.

Those that end in an epoch are no fair sample: short ones end sooner and more often, and often they
are short because they succeeded, or fell. So a round counts one episode in each slot, the first to
begin there, and is reported when the last of them has ended.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from metarl.sampling.outcomes import Outcomes


class Ended(NamedTuple):
    """An episode that ended, as plain values."""

    time: int  # in its last batch
    slot: int
    family: str
    task_id: str
    total_reward: float
    success: float  # NaN if no step said
    final_infos: dict[str, float]


class Rounds:
    """Rounds over the slots of every rank. At first, each slot's episode counts."""

    def __init__(self) -> None:
        self._ended: dict[int, Ended] = {}  # in the round under way, by slot
        self._passed_over: set[int] = set()  # the slots whose episode began before that round
        self._over = False

    def add(self, episodes: Iterable[Ended], slots: int, *, once: bool) -> list[Ended]:
        """Take a batch's episodes, and return those of the rounds that they complete.

        With `once`, no round follows the first: the slots may get new tasks before another ends,
        which would then be reported only if its episodes were all short.
        """
        complete: list[Ended] = []
        for _, group in itertools.groupby(sorted(episodes), key=lambda episode: episode.time):
            if self._over:
                break
            now = {episode.slot: episode for episode in group}
            counted = {slot: now[slot] for slot in now.keys() - self._passed_over}
            self._ended = counted | self._ended
            self._passed_over -= now.keys()
            if len(self._ended) == slots:
                complete += [self._ended[slot] for slot in range(slots)]
                self._ended, self._passed_over = {}, set(range(slots)) - now.keys()
                self._over = once
        return complete

    def state_dict(self) -> dict[str, Any]:
        ended = [tuple(self._ended[slot]) for slot in sorted(self._ended)]
        return {"ended": ended, "passed_over": sorted(self._passed_over), "over": self._over}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ended = {each.slot: each for each in map(Ended._make, state["ended"])}
        self._passed_over, self._over = set(state["passed_over"]), state["over"]


def outcomes_of(episodes: list[Ended]) -> Outcomes | None:
    """Each episode as a trial of its own."""
    if not episodes:
        return None
    return Outcomes(
        np.array([episode.family for episode in episodes]),
        np.array([episode.task_id for episode in episodes]),
        np.array([[episode.total_reward] for episode in episodes]),
        np.array([[episode.success] for episode in episodes]),
    )
