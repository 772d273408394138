"""What the ranks of a run exchange at the end of an epoch: results, notices and replay."""

import contextlib
import logging.handlers
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from metarl.algos.base import Algorithm, EpochResult
from metarl.errors import InputError, WorkerError, notices
from metarl.learners.replay import Replay
from metarl.runs.snapshots import Snapshots
from metarl.runs.storage import tensors_in
from metarl.sampling.outcomes import Outcomes
from metarl.system import distributed

_unsent = logging.handlers.BufferingHandler(capacity=sys.maxsize)


def require_learners_fit(algorithm: Algorithm[Any], learners: int) -> None:
    """Refuse a count of learners among which the algorithm's epochs can't be shared."""
    if learners == 1:
        return
    if not algorithm.data_parallel:
        raise InputError(
            f"{algorithm.name} trains on one learner; --learners takes ppo, rl2, scout and sac"
        )
    if getattr(algorithm, "relabeller", None):
        raise InputError("vime trains its model on one learner, so it can't go with --learners")
    if getattr(algorithm, "hindsight", None):
        raise InputError("hindsight runs on one learner, so --learners needs --hindsight none")
    if learners > (most := algorithm.footprint().slots // getattr(algorithm.agent, "members", 1)):
        raise InputError(
            f"{learners} learners need an environment each, and these settings play {most} at "
            "once; raise --trials or --slots-per-family"
        )


@contextlib.contextmanager
def forwarding_notices() -> Iterator[None]:
    """Keep this rank's notices, so that they reach rank 0's log at the epoch's end."""
    notices.addHandler(_unsent)
    try:
        yield
    finally:
        notices.removeHandler(_unsent)


def of_all_ranks(result: EpochResult, state: dict[str, Any]) -> EpochResult:
    """Combine the ranks' results, and check that their algorithms still agree."""
    if distributed.count == 1:
        return result
    shared = {name: state[name] for name in ("agent", "learner")}
    sums = {name: zlib.crc32(x.cpu().numpy().tobytes()) for name, x in tensors_in(shared)}
    sums["rng"] = zlib.crc32(repr(state["rng"]).encode())
    said = [record.getMessage() for record in _unsent.buffer]
    _unsent.flush()
    for rank, (theirs, messages) in list(enumerate(distributed.gather((sums, said))))[1:]:
        for message in messages:
            notices.warning("%s", message)
        if differing := [name for name in sums if sums[name] != theirs[name]]:
            raise WorkerError(
                f"learners 0 and {rank} no longer agree on {differing[0]}: something changes it by "
                "one rank's own data, or they run on different kinds of processor"
            )
    steps = distributed.total(result.steps)
    outcomes = Outcomes.of_all_ranks(result.outcomes)
    return EpochResult(steps, outcomes, result.statistics)


class RanksReplay:
    """Every rank's replay. Rank 0 keeps copies, to which each snapshot adds what is new."""

    def __init__(self, own: Mapping[str, Replay]) -> None:
        self._own = own
        self._all = self._empty(distributed.count) | self._mine()
        self._sent: dict[str, np.ndarray] = {}

    def gathered(self) -> tuple[Mapping[str, Replay], dict[str, Any]]:
        """The replays for a snapshot, and what it must record to be read by another count."""
        facts = {"replay_ranks": distributed.count}
        if distributed.count == 1 or not self._own:
            return self._own, facts
        news = {}
        if not distributed.writes():
            for name, replay in self._own.items():
                news[_name(name, distributed.index)] = sent = replay.news(self._sent.get(name))
                self._sent[name] = sent["added"]
        for theirs in distributed.gather(news)[1:]:
            for name, rows in theirs.items():
                self._all[name].take_in(rows)
        return self._all, facts

    def load(self, snapshots: Snapshots, which: str | int) -> dict[str, Any]:
        """Load a snapshot. If another count of ranks wrote it, its replay is dealt out anew."""
        then = snapshots.load(which)["replay_ranks"] if self._own else distributed.count
        if then == distributed.count:
            state = snapshots.load(which, self._all if distributed.writes() else self._mine())
            self._sent = {name: replay.added for name, replay in self._own.items()}
            return state
        saved = self._empty(then)
        state = snapshots.load(which, saved)
        snapshots.forget_replay()
        for name, replay in self._own.items():
            replay.deal_from([saved[_name(name, rank)] for rank in range(then)])
        return state

    def _mine(self) -> dict[str, Replay]:
        return {_name(name, distributed.index): replay for name, replay in self._own.items()}

    def _empty(self, count: int) -> dict[str, Replay]:
        return {
            _name(name, rank): replay.shared_by(count)
            for name, replay in self._own.items()
            for rank in range(count)
        }


def _name(name: str, rank: int) -> str:
    return f"{name} of rank {rank}" if rank else name
