"""`--learners`: starting the other ranks on this machine, or meeting those that torchrun did."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.sampling.config import SamplerConfig
from metarl.system import distributed
from metarl.system.child import start_child
from metarl.system.imports import loading

_MEETING = "METARL_LEARNERS_MEET_IN"  # a folder, if the first rank started the others
# A rank that is stuck in an environment reports its own timeout, with a traceback, in this time.
_SECONDS_OF_GRACE = 10
_SECONDS_TO_START = 300
_SECONDS_TO_EXIT = 2


def follows(count: int) -> bool:
    """Whether this process is a rank that doesn't write."""
    return count > 1 and _launched() and int(os.environ["RANK"]) > 0


@contextlib.contextmanager
def learners(config: SamplerConfig, device: str, words: Sequence[str]) -> Iterator[str]:
    """Join the run's ranks, and start them if nothing has. Each runs the command `words`.

    Yields the device for this rank to learn on.
    """
    if config.learners == 1:
        yield device_of_learners(config, device)
    elif _launched():
        device = device_of_learners(config, device)
        rank, place = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
        folder = Path(os.environ[_MEETING]) if _MEETING in os.environ else None
        if folder:
            (folder / f"{place}.ready").touch()
        with _joined(config, device, rank, place, folder):
            yield device
    else:
        with (
            tempfile.TemporaryDirectory() as name,
            _leading(Path(name), config, device, words) as chosen,
        ):
            yield chosen


def _launched() -> bool:
    return os.environ.keys() >= {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"}


def device_of_learners(config: SamplerConfig, device: str) -> str:
    """The device that all ranks take: for "auto", GPUs only if there is one for each.

    Refuses a count of learners that torchrun didn't start, or that has too few GPUs for "cuda".
    """
    if _launched() and (size := int(os.environ["WORLD_SIZE"])) != config.learners:
        raise InputError(f"torchrun started {size} ranks, so give --learners {size}")
    if config.learners == 1:
        return device
    with loading():
        from metarl.learners.device import choose_device

    here = int(os.environ["LOCAL_WORLD_SIZE"]) if _launched() else config.learners
    return choose_device(device, learners=here).type


def _joined(
    config: SamplerConfig, device: str, rank: int, place: int, folder: Path | None
) -> contextlib.AbstractContextManager[None]:
    """Join the group as the rank at `place` on this machine, which also takes its GPU."""
    import torch

    backend = "gloo"
    if device == "cuda":
        torch.cuda.set_device(place)
        backend = "cpu:gloo,cuda:nccl"
    seconds = config.timeout + _SECONDS_OF_GRACE
    return distributed.joined(rank, config.learners, seconds, backend=backend, folder=folder)


@contextlib.contextmanager
def _leading(
    folder: Path, config: SamplerConfig, device: str, words: Sequence[str]
) -> Iterator[str]:
    size = config.learners
    others: dict[int, subprocess.Popen[bytes]] = {}
    try:
        for rank in range(1, size):
            others[rank] = _start(folder, rank, size, words)
        device = device_of_learners(config, device)
        _wait_until_ready(folder, others)
        with _joined(config, device, 0, 0, folder):
            try:
                yield device
            except distributed.LostLearner as error:
                raise distributed.LostLearner(_cause(folder, others) or str(error)) from None
            except BaseException:
                _stop(others)  # or they would wait for this one, and it for them
                raise
        _wait_for_exits(others)
    finally:
        _stop(others)


def _start(folder: Path, rank: int, size: int, words: Sequence[str]) -> subprocess.Popen[bytes]:
    places: dict[str, Any] = {"RANK": rank, "LOCAL_RANK": rank, _MEETING: folder}
    places |= {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size}
    with (folder / f"{rank}.errors").open("wb") as errors:
        return start_child(
            words,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            env=os.environ | {name: str(value) for name, value in places.items()},
            start_new_session=True,  # Ctrl-C is the first rank's to act on
        )


def _wait_until_ready(folder: Path, others: dict[int, subprocess.Popen[bytes]]) -> None:
    """Wait for the ranks here, since PyTorch would wait out its timeout for one that had died."""
    deadline = time.monotonic() + _SECONDS_TO_START
    while not all((folder / f"{rank}.ready").exists() for rank in others):
        if time.monotonic() > deadline or any(p.poll() is not None for p in others.values()):
            raise distributed.LostLearner(_cause(folder, others))
        time.sleep(0.02)


def _wait_for_exits(others: dict[int, subprocess.Popen[bytes]]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_EXIT
    for process in others.values():
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))


def _cause(folder: Path, others: dict[int, subprocess.Popen[bytes]]) -> str:
    """Why the first rank to fail did. The rest only report having lost it."""
    _wait_for_exits(others)
    silent = []
    for rank, process in others.items():
        said = (folder / f"{rank}.errors").read_text("utf-8", errors="replace").strip()
        if distributed.LOST in said:
            continue
        if (status := process.poll()) and status < 0:
            return f"learner {rank} was killed by {signal.Signals(-status).name}"
        if said and (status or "metarl: " in said or "Traceback" in said):
            return f"learner {rank} failed: {said.rpartition('metarl: ')[2]}"
        if status is not None:
            return f"learner {rank} exited with {status}"
        silent.append(str(rank))
    return f"learner {' or '.join(silent)} hasn't answered within the timeout" if silent else ""


def _stop(others: dict[int, subprocess.Popen[bytes]]) -> None:
    """Kill the other ranks. They have nothing to save, and their workers exit with them."""
    while others:
        process = others.popitem()[1]
        process.kill()
        process.communicate()
