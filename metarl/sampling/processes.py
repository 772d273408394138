"""Sampling on worker processes."""

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from multiprocessing.connection import Connection
from typing import Any

from metarl.errors import InputError
from metarl.sampling.config import SamplerConfig
from metarl.sampling.pool import PoolSampler, Worker
from metarl.sampling.worker import SAFE_PATH, SAFE_PATH_OURS, serve
from metarl.system.resources import available_cores

_SECONDS_TO_EXIT = 1.0
_MAX_WORKERS = 256


class MultiprocessingSampler(PoolSampler):
    """Samples on worker processes, which start at once and live until `close`.

    They are spawned, so a script needs the usual `if __name__ == "__main__":` guard.
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        shards: int | None = None,
        timeout: float = SamplerConfig.timeout,
    ) -> None:
        config = SamplerConfig(workers=workers, shards=shards)
        self.workers = config.workers or available_cores()
        self._workers_given = config.workers
        if workers and self.workers > _MAX_WORKERS:
            raise InputError(
                f"workers must be at most {_MAX_WORKERS} on one machine, got {workers}"
            )
        super().__init__(shards=shards, timeout=timeout)
        config.warn_of_spare(config.workers)
        self.local_workers = config.workers_of(self.workers)
        self._open_pool(self.local_workers)

    def _new_worker(self) -> Worker:
        return _Process()


class ForkingSampler(MultiprocessingSampler):
    """A sampler whose first workers are forked, so they needn't load any library again.

    That is safe only on Linux, and before PyTorch has computed anything or a thread has started.
    """

    def _open_pool(self, size: int) -> None:
        # All are forked before the first is spoken to, which takes a thread.
        self._forked: list[_Process] = []
        for _ in range(size):
            self._forked.append(_Process([each._connection for each in self._forked]))
        super()._open_pool(size)

    def _new_worker(self) -> Worker:
        return self._forked.pop() if self._forked else _Process()


class _Process(Worker):
    def __init__(self, siblings: Sequence[Connection] | None = None) -> None:
        """Spawn a worker, or fork it if given its `siblings`' connections, which it must close."""
        context: Any = multiprocessing.get_context("spawn" if siblings is None else "fork")
        self._connection: Connection
        self._connection, far_end = context.Pipe()
        inherited = [] if siblings is None else [*siblings, self._connection]
        self._process = context.Process(target=serve, args=(far_end, inherited), daemon=True)
        with _safe_path():
            self._process.start()
        far_end.close()
        self._reply: Future[bytes] | None = None
        self._deadline = 0.0

    def submit(self, agent: bytes, job: bytes) -> Future[bytes]:
        # On a thread, because either end of the exchange blocks for good on a frozen worker.
        reply: Future[bytes] = Future()
        threading.Thread(target=self._exchange, args=(agent, job, reply), daemon=True).start()
        self._reply = reply
        return reply

    def _exchange(self, agent: bytes, job: bytes, reply: Future[bytes]) -> None:
        try:
            self._connection.send_bytes(agent)
            self._connection.send_bytes(job)
            reply.set_result(self._connection.recv_bytes())
        except Exception as error:
            reply.set_exception(error)

    def fate(self, error: BaseException) -> str:
        self._process.join(_SECONDS_TO_EXIT)
        code = self._process.exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        return f"worker {self._process.pid} {how}"

    def dismiss(self) -> None:
        if self._reply is None or self._reply.done():
            self._connection.close()
            self._deadline = time.monotonic() + _SECONDS_TO_EXIT

    def stop(self) -> None:
        self._process.join(max(self._deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.join()
        self._process.close()
        if self._reply is not None:
            wait([self._reply], _SECONDS_TO_EXIT)  # its thread is using the connection
        self._connection.close()


@contextlib.contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the current folder off a spawned Python's path, where it would come first."""
    added = SAFE_PATH not in os.environ
    os.environ.setdefault(SAFE_PATH, SAFE_PATH_OURS)
    try:
        yield
    finally:
        if added:
            del os.environ[SAFE_PATH]
