"""The share of the machine that a container or Slurm grants this process. Quick to import."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_MEGABYTE = 2**20  # Slurm's


def granted_cores() -> float:
    """Infinite if nothing limits them."""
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
    """Infinite if nothing limits them."""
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
    """To Slurm, 0 means all that there is."""
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() and int(text) else math.inf
