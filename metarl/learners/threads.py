"""Threads that take whole pieces of a learner's work, so their number changes no result.

PyTorch's own threads split every operation, which changes its rounding, and they wait for each
other at the end of each, which is ruinous when another program holds one of the cores.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

Result = TypeVar("Result")

_MOST = 7  # more would queue for the interpreter lock
_spare: ThreadPoolExecutor | None = None


@contextlib.contextmanager
def spare_threads(count: int) -> Iterator[None]:
    """A block in which `side_by_side` has up to so many threads beside its caller's."""
    global _spare
    if not count:
        yield
        return
    each = torch.get_num_threads()
    with ThreadPoolExecutor(min(count, _MOST), "learner", torch.set_num_threads, (each,)) as _spare:
        try:
            yield
        finally:
            _spare = None


def side_by_side(works: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results of some functions that share no state, in their order."""
    if _spare is None:
        return [work() for work in works]
    others = [_spare.submit(work) for work in works[1:]]
    try:
        results = [works[0]()]
        # Work that no spare thread has begun is done here, so a call within a call can't hang.
        for work, other in zip(works[1:], others, strict=True):
            results.append(work() if other.cancel() else other.result())
    finally:
        wait([other for other in others if not other.cancel()])
    return results
