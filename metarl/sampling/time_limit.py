"""Interrupting a collection that takes too long, wherever it is stuck."""

import contextlib
import itertools
import signal
import threading
import traceback
from collections.abc import Iterator

from metarl.errors import WorkerError
from metarl.sampling.shard import Shard

# Time is counted in ticks, so a process that was suspended for hours loses one at most.
_TICKS = 4


class _OutOfTime(Exception):
    pass


def overdue(shard: Shard, seconds: float) -> str:
    return (
        f"a collection went past the timeout of {seconds:g} s; its shard held {shard}. "
        "If it is slow and not stuck, raise the timeout"
    )


@contextlib.contextmanager
def time_limit(shard: Shard, seconds: float) -> Iterator[None]:
    """Has no effect where no alarm can be set: on Windows, and outside the main thread."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return
    ticks = itertools.count(1)

    def tick(*_: object) -> None:
        if next(ticks) >= _TICKS:
            raise _OutOfTime

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds / _TICKS, seconds / _TICKS)
    try:
        yield
    except _OutOfTime as error:
        frames = traceback.format_tb(error.__traceback__)[:-1]  # the last is `tick`
        where = "".join([*frames, *getattr(error, "__notes__", [])]).rstrip()
        raise WorkerError(f"{overdue(shard, seconds)}. It was here:\n{where}") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
