"""Every rank's replay, as the one rank that writes snapshots sees it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from metarl import ranks
from metarl.experiment.snapshots import Snapshots
from metarl.learners.off_policy.replay import Replay


class RanksReplay:
    """The writer keeps a copy of the others', to which each snapshot adds what is new."""

    def __init__(self, own: Mapping[str, Replay]) -> None:
        self._own = own
        self._all = self._empty(ranks.count) | self._mine()
        self._sent: dict[str, np.ndarray] = {}

    def gathered(self) -> tuple[Mapping[str, Replay], dict[str, Any]]:
        """The replays for a snapshot, and what it must record to be read by another count."""
        if ranks.count == 1 or not self._own:
            return self._own, {}
        news = {}
        for name, replay in () if ranks.writes() else self._own.items():
            news[_name(name, ranks.index)] = sent = replay.news(self._sent.get(name))
            self._sent[name] = sent["added"]
        for theirs in ranks.to_writer(news)[1:]:
            for name, rows in theirs.items():
                self._all[name].take_in(rows)
        return self._all, {"replay_ranks": ranks.count}

    def load(self, snapshots: Snapshots, which: str | int) -> dict[str, Any]:
        """A snapshot's state. If another count of ranks wrote it, its replay is dealt out anew."""
        header = snapshots.load(which) if self._own else {}
        if (then := header.get("replay_ranks", 1)) == ranks.count or not self._own:
            state = snapshots.load(which, self._all if ranks.writes() else self._mine())
            self._sent = {name: replay.added for name, replay in self._own.items()}
            return state
        saved = self._empty(then)
        state = snapshots.load(which, saved)
        snapshots.forget_replay()
        for name, replay in self._own.items():
            replay.deal_from([saved[_name(name, rank)] for rank in range(then)])
        return state

    def _mine(self) -> dict[str, Replay]:
        return {_name(name, ranks.index): replay for name, replay in self._own.items()}

    def _empty(self, count: int) -> dict[str, Replay]:
        return {
            _name(name, rank): replay.shared_by(count)
            for name, replay in self._own.items()
            for rank in range(count)
        }


def _name(name: str, rank: int) -> str:
    return f"{name} of rank {rank}" if rank else name
