"""Sampling on a Ray cluster that the user has started."""

import contextlib
import importlib.util
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from metarl.errors import InputError
from metarl.sampling.config import SamplerConfig
from metarl.sampling.pool import PoolSampler, Worker
from metarl.sampling.worker import Service

_SECONDS_TO_CONNECT = 5


class RaySampler(PoolSampler):
    """Samples on Ray actors, by default one for each of the cluster's CPUs, up to one a shard.

    `address` is the head's HOST:PORT or "auto", and defaults to $RAY_ADDRESS. A program that has
    called `ray.init` itself keeps that connection.
    """

    local_workers = None

    def __init__(
        self,
        *,
        address: str | None = None,
        workers: int | None = None,
        shards: int | None = None,
        timeout: float = SamplerConfig.timeout,
    ) -> None:
        config = SamplerConfig(workers=workers, shards=shards, timeout=timeout, ray_address=address)
        self._owns_connection = _connect(config.ray_address or os.environ.get("RAY_ADDRESS"))
        import ray

        self.workers = config.workers or max(int(ray.cluster_resources().get("CPU", 0)), 1)
        self._workers_given = self.workers
        config.warn_of_spare(self.workers)
        super().__init__(shards=shards, timeout=timeout)
        self.flags = ["--sampler", "ray", *(["--ray-address", address] if address else [])]
        self._actor_class = ray.remote(num_cpus=1)(Service)
        self._open_pool(config.workers_of(self.workers))

    def _new_worker(self) -> Worker:
        return _Actor(self._actor_class.remote())

    def _share(self, agent: bytes) -> Any:
        """Through the object store, so that it reaches each node once."""
        import ray

        return ray.put(agent)

    def close(self) -> None:
        import ray

        super().close()
        if self._owns_connection:
            self._owns_connection = False
            ray.shutdown()


class _Actor(Worker):
    """A worker on Ray. One with nowhere to run is never ready, and others take its share."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def submit(self, agent: Any, job: bytes) -> Future[bytes]:
        return self._handle.answer.remote(agent, job).future()

    def fate(self, error: BaseException) -> str:
        return f"a Ray actor was lost ({type(error).__name__}: {' '.join(str(error).split())})"

    def stop(self) -> None:
        import ray

        if ray.is_initialized():  # any other call would start a cluster
            ray.kill(self._handle)


def _connect(address: str | None) -> bool:
    """Join a running cluster, and return whether the connection is a new one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return False
    # Given no address, or "local", Ray would start a cluster of its own.
    if not address:
        raise InputError(
            "metarl never starts a Ray cluster: start one, and give its address as --ray-address "
            "or $RAY_ADDRESS"
        )
    if address != "auto":
        _require_listening(address)
    if importlib.util.find_spec("ray") is None:
        raise InputError('Ray isn\'t installed; in a clone of metarl, run pip install ".[ray]"')
    import ray

    try:
        with _as_it_was():
            os.environ.pop("RAY_ADDRESS", None)  # which Ray would take over "auto", even as "local"
            ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise InputError(f"can't join the Ray cluster at {address}: {error}") from None
    return True


@contextlib.contextmanager
def _as_it_was() -> Iterator[None]:
    """Puts back $RAY_ADDRESS, and the handler of SIGTERM: Ray's exits with 15, and not 143."""
    address = os.environ.get("RAY_ADDRESS")
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        os.environ.update({} if address is None else {"RAY_ADDRESS": address})
        if signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


def _require_listening(address: str) -> None:
    """Refuse an address where nothing listens, which Ray itself would retry for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port) or parts.path:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _SECONDS_TO_CONNECT).close()
    except ValueError:
        raise InputError(f"a Ray address is HOST:PORT or auto, got {address!r}") from None
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
