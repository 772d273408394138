"""The learners of a run, and what they tell each other. Quick to import: no PyTorch.

Every rank runs the same program with the same seed, on its own share of the data. So all of them
must make each of these calls, in the same order. With one rank, none of them does anything.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from metarl.errors import WorkerError

if TYPE_CHECKING:
    from torch import Tensor

Value = TypeVar("Value")

LOST = "a learner is gone, cut off, or stuck past the timeout"

count, index = 1, 0


class LostLearner(WorkerError):
    """Another rank has gone, or hasn't answered in time."""


@contextlib.contextmanager
def joined(rank: int, size: int, seconds: float, **where: Any) -> Iterator[None]:
    """Join the ranks' process group. `where` has the backend, and how they find each other."""
    import datetime

    global count, index
    # Gloo's threads spin on a lock whose holder they have just pushed off its core. With a rank on
    # every core, that makes an exchange five times as slow. Batch threads push nobody off.
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    with _talking() as distributed:
        timeout = datetime.timedelta(seconds=seconds)
        distributed.init_process_group(rank=rank, world_size=size, timeout=timeout, **where)
    count, index = size, rank
    try:
        yield
        meet()  # or one that left early could cut off what another is still reading
    finally:
        count, index = 1, 0
        distributed.destroy_process_group()


def writes() -> bool:
    """Whether this is the rank that writes the run."""
    return index == 0


def own(items: Sequence[Value]) -> Sequence[Value]:
    """This rank's share of the items. The ranks' shares, in order, are the whole."""
    return items[-(-len(items) * index // count) : -(-len(items) * (index + 1) // count)]


def all_reduce(tensor: "Tensor") -> "Tensor":
    """Sum a tensor over the ranks. Each gets the same sum, to the last bit."""
    if count > 1:
        tensor = tensor.clone()
        with _talking() as distributed:
            distributed.all_reduce(tensor)
    return tensor


def total(number: int) -> int:
    """Sum a number over the ranks."""
    return place(number)[1]


def place(size: int) -> tuple[int, int]:
    """Where this rank's `size` rows start among all the ranks', and how many those are."""
    if count == 1:
        return 0, size
    import torch

    sizes = all_reduce(size * (torch.arange(count) == index))
    return int(sizes[:index].sum()), int(sizes.sum())


def meet() -> None:
    """Wait until every rank is here."""
    total(0)


def all_gather(value: Value) -> list[Value]:
    """Gather every rank's value on every rank."""
    values = [value] * count
    if count > 1:
        with _talking() as distributed:
            distributed.all_gather_object(values, value)
    return values


def gather(value: Value) -> list[Value]:
    """Gather every rank's value on rank 0. The others get only their own."""
    values = [value] * (count if writes() else 1)
    if count > 1:
        with _talking() as distributed:
            distributed.gather_object(value, values if writes() else None)
    return values


def broadcast(value: Value) -> Value:
    """Broadcast rank 0's value to every rank."""
    values = [value]
    if count > 1:
        with _talking() as distributed:
            distributed.broadcast_object_list(values, src=0)
    return values[0]


@contextlib.contextmanager
def _talking() -> Iterator[Any]:
    import torch.distributed

    try:
        yield torch.distributed
    except RuntimeError as error:
        # Gloo's messages start with a place in its source, and end in advice for its developers.
        cause = str(error).split("\n")[0].rpartition(".cc:")[2].lstrip("0123456789] ")
        raise LostLearner(f"{LOST}: {cause.split('. ')[0]}") from None
