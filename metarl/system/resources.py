"""The cores and memory that this process may use. Quick to import."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

from metarl.errors import InputError

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_MEGABYTE = 2**20  # Slurm's


def granted_cores() -> float:
    """The cores that Slurm and cgroups grant, or infinity if neither sets a limit."""
    limits = [_variable("SLURM_CPUS_PER_TASK")]
    for folder in _cgroups("cpu"):
        quota = _numbers(folder / "cpu.max") or [
            *_numbers(folder / "cpu.cfs_quota_us"),
            *_numbers(folder / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2:  # "max" and -1, which mean no limit, leave the period alone
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def granted_bytes() -> float:
    """The bytes of memory that Slurm and cgroups grant, or infinity if neither sets a limit."""
    limits = [
        _MEGABYTE * _variable("SLURM_MEM_PER_NODE"),
        _MEGABYTE * _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE"),
    ]
    for folder in _cgroups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def _cgroups(controller: str) -> Iterator[Path]:
    """This process's group, and those above it, whose limits bind it too.

    Version 2 has one tree, on a line that names no controller. Version 1 has a tree for each.
    """
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = PurePosixPath(name.lstrip("/"))
            tree = _CGROUPS / (controller if controllers else "")
            yield from (tree / each for each in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # another system, or a group that a container can't see
        return ""


def _variable(name: str) -> float:
    """The limit in one of Slurm's environment variables, where 0 means no limit."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() and int(text) else math.inf


def available_cores() -> int:
    try:
        usable = len(os.sched_getaffinity(0))  # what taskset and cpusets grant
    except (
        AttributeError,
        OSError,
    ):  # macOS and Windows lack the call, and a sandbox may refuse it
        usable = os.cpu_count() or 1
    return int(min(usable, granted_cores()))


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


BYTES_A_PROCESS = 300_000_000  # Python, PyTorch and MuJoCo

_limit: ContextVar[float | None] = ContextVar("memory limit", default=None)


def _address_space() -> float:
    """The bytes that `ulimit -v` allows."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def available_bytes() -> float:
    import psutil

    return min(psutil.virtual_memory().total, granted_bytes(), _address_space())


@contextlib.contextmanager
def limited_to(gb: float | None) -> Iterator[None]:
    """Set the memory limit that `require_room` checks. None leaves it as it is."""
    token = _limit.set(gb * 1e9 if gb else _limit.get() or available_bytes())
    try:
        yield
    finally:
        _limit.reset(token)


def require_room(parts: Mapping[str, int], certainty: str = "about") -> None:
    """Refuse a need for more memory than the limit. `parts` are bytes, by what takes them."""
    needed = sum(parts.values()) / 1e9
    limit = (_limit.get() or available_bytes()) / 1e9
    if needed > limit:
        largest = sorted(parts, key=lambda name: -parts[name])[:3]
        shares = ", ".join(f"{name} {parts[name] / 1e9:,.1f}" for name in largest)
        raise too_large(
            f"{certainty} {needed:,.1f} GB of memory ({shares}), and there is {limit:,.1f}"
        )


def too_large(need: str) -> InputError:
    return InputError(
        f"these settings need {need}; make them smaller, or give another limit as --memory-gb"
    )
