"""The journal of the files that make up a snapshot's replay.

Replay is too large to write every time, so a snapshot adds a file of the transitions that are new.
Small files are merged as they pile up: their number grows with the logarithm of a run's length, and
so does the number of times that a transition is written.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from metarl.learners.replay import Replay

News = dict[str, dict[str, np.ndarray]]  # each replay's, by its name

_GROWTH = 4  # a file is written again only into one this many times its size
_MOST_MERGED_BYTES = 64_000_000  # merging copies them in memory, and holds training up


@dataclass(frozen=True)
class _Part:
    """For each ring of each replay, the counts of transitions between which a file reaches."""

    start: dict[str, np.ndarray]
    end: dict[str, np.ndarray]
    n_bytes: int

    def is_overwritten(self, replays: Mapping[str, Replay]) -> bool:
        reached = {name: end * (end > self.start[name]) for name, end in self.end.items()}
        return not any(replays[name].still_holds(reached[name]) for name in replays)


class ReplayJournal:
    def __init__(self) -> None:
        self._parts: dict[int, _Part] = {}  # by the epoch that wrote each, oldest first

    @property
    def epochs(self) -> list[int]:
        return list(self._parts)

    def note(self, epoch: int, news: Mapping[str, Any]) -> None:
        self._parts[epoch] = _Part(
            start={name: own["added"] - own["counts"] for name, own in news.items()},
            end={name: own["added"] for name, own in news.items()},
            n_bytes=sum(own["rows"].nbytes for own in news.values()),
        )

    def advance(
        self, epoch: int, replays: Mapping[str, Replay], *, kept_until: int, to_keep: bool
    ) -> News:
        """Enter this epoch's file, and return the transitions that it is to hold.

        Files up to the epoch `kept_until` belong to snapshots that stay, so merging them would
        save nothing. A snapshot `to_keep` is the last chance to merge those since.
        """
        written = self._parts[max(self._parts)].end if self._parts else {}
        news = {name: replay.news(written.get(name)) for name, replay in replays.items()}
        self.note(epoch, news)
        while len(self._parts) > 1 and self._parts[self.epochs[0]].is_overwritten(replays):
            del self._parts[self.epochs[0]]

        first = self._first_to_merge(kept_until, 1 if to_keep else _GROWTH)
        if first < epoch:
            start = self._parts[first].start
            news = {name: replay.news(start[name]) for name, replay in replays.items()}
            self._parts = {old: part for old, part in self._parts.items() if old < first}
            self.note(epoch, news)
        return news

    def _first_to_merge(self, kept_until: int, growth: int) -> int:
        first = max(self._parts)
        total = 0
        for epoch, part in reversed(self._parts.items()):
            total += part.n_bytes
            if epoch <= kept_until or total > _MOST_MERGED_BYTES:
                break
            if growth * part.n_bytes <= total:
                first = epoch
        return first
