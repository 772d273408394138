"""How many cores there are, and how many PyTorch may use."""

import contextlib
import os
from collections.abc import Iterator

from metarl.quotas import granted_cores


def available_cores() -> int:
    # Affinity is what taskset and cpusets grant; macOS and Windows don't have the call.
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(usable or 1, granted_cores()))


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
