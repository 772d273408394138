"""The learners of a run, and what they tell each other. Quick to import: no PyTorch.

Every rank runs the same program with the same seed, on its own share of the data. So all of them
must make each of these calls, in the same order. With one rank, none of them does anything.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from metarl.errors import WorkerError

if TYPE_CHECKING:
    from torch import Tensor

Value = TypeVar("Value")

LOST = "a learner is gone, cut off, or stuck past the timeout"

# Ranks unpickle what their ports receive, so those that share a machine listen only on loopback,
# whatever has been exported for a cluster. None unsets a variable.
_ON_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "=lo",  # without the "=", it is a prefix
    "NCCL_NET": "Socket",  # a plugin chooses its own interfaces
    "NCCL_COMM_ID": None,  # an address for rank 0 to listen on
    "NCCL_RAS_ENABLE": "0",  # a service for diagnosis, with an address of its own
}

count, index = 1, 0


class LostLearner(WorkerError):
    """Another rank has gone, or hasn't answered in time."""


@contextlib.contextmanager
def joined(
    rank: int, size: int, seconds: float, *, backend: str, folder: Path | None
) -> Iterator[None]:
    """Join the ranks' process group.

    Ranks of one machine meet in a `folder`. Without one, they meet where torchrun says.
    """
    import datetime

    global count, index
    _schedule_as_batch()
    timeout = datetime.timedelta(seconds=seconds)
    # For the whole run, since NCCL opens its ports at its first exchange.
    with _variables(_ON_LOOPBACK if folder else {}):
        with _talking() as distributed:
            store = None
            if folder:  # not as a file URI, which PyTorch doesn't decode
                store = distributed.FileStore(os.fsencode(folder / "store"), size)
                store.set_timeout(timeout)
            distributed.init_process_group(
                backend, store=store, rank=rank, world_size=size, timeout=timeout
            )
        count, index = size, rank
        try:
            yield
            meet()  # or one that left early could cut off what another is still reading
        finally:
            count, index = 1, 0
            distributed.destroy_process_group()


def _schedule_as_batch() -> None:
    # Gloo's threads spin on a lock whose holder they have just pushed off its core. With a rank on
    # every core, that makes an exchange five times as slow. Batch threads push nobody off.
    with contextlib.suppress(OSError):  # some sandboxes refuse, which costs only speed
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


@contextlib.contextmanager
def _variables(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for the length of a block."""

    def assign(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    assign(values)
    try:
        yield
    finally:
        assign(before)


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
