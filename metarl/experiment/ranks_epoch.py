"""What the ranks tell each other at the end of an epoch."""

import contextlib
import logging.handlers
import sys
import zlib
from collections.abc import Iterator
from typing import Any

from metarl import ranks
from metarl.algos.base import EpochResult
from metarl.errors import WorkerError, notices
from metarl.evaluation.outcomes import Outcomes
from metarl.experiment.storage import tensors_in

_unsent = logging.handlers.BufferingHandler(capacity=sys.maxsize)


@contextlib.contextmanager
def forwarding_notices() -> Iterator[None]:
    """To the log of the rank that writes."""
    notices.addHandler(_unsent)
    try:
        yield
    finally:
        notices.removeHandler(_unsent)


def of_all_ranks(result: EpochResult, state: dict[str, Any]) -> EpochResult:
    """Also checks that the ranks still share one algorithm, which a user's part could undo."""
    if ranks.count == 1:
        return result
    shared = {name: state[name] for name in ("agent", "learner")}
    sums = {name: zlib.crc32(x.cpu().numpy().tobytes()) for name, x in tensors_in(shared)}
    sums["rng"] = zlib.crc32(repr(state["rng"]).encode())
    said = [record.getMessage() for record in _unsent.buffer]
    _unsent.flush()
    for rank, (theirs, messages) in list(enumerate(ranks.to_writer((sums, said))))[1:]:
        for message in messages:
            notices.warning("%s", message)
        for name in (name for name in sums if sums[name] != theirs[name]):
            raise WorkerError(
                f"learners 0 and {rank} no longer agree on {name}: something changes it by one "
                "rank's own data, or they run on different kinds of processor"
            )
    steps, outcomes = ranks.total(result.steps), Outcomes.of_all_ranks(result.outcomes)
    return EpochResult(steps, outcomes, result.statistics)
