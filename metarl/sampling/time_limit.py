"""Interrupting a collection that takes too long, wherever it is stuck."""

import contextlib
from collections.abc import Iterator

from metarl import watchdog
from metarl.sampling.shard import Shard


def overdue(shard: Shard, seconds: float) -> str:
    return watchdog.overdue("a collection", seconds, f"; its shard held {shard}")


@contextlib.contextmanager
def time_limit(shard: Shard, seconds: float) -> Iterator[None]:
    with watchdog.time_limit(seconds, lambda: overdue(shard, seconds)), watchdog.refusing_exits():
        yield
