"""Sampling on worker processes."""

import dataclasses
import multiprocessing
import signal
import time
import weakref
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING, Any

import cloudpickle

from metarl.cores import available_cores
from metarl.errors import InputError, WorkerError
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.config import SamplerConfig
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import Request, Shard
from metarl.sampling.worker import serve

if TYPE_CHECKING:
    from metarl.sampling.agent import Agent

_SECONDS_TO_EXIT = 1.0


class MultiprocessingSampler(Sampler):
    """Hands shards to whichever worker is free. Workers start at once and live until `close`.

    They are spawned, so a script needs the usual `if __name__ == "__main__":` guard.
    """

    def __init__(self, *, workers: int | None = None, shards: int | None = None) -> None:
        self.workers = SamplerConfig(workers=workers).workers or available_cores()
        super().__init__(shards=max(self.workers, available_cores()) if shards is None else shards)
        self._pool: list[_Worker] = []
        self._stop = weakref.finalize(self, _stop_all, self._pool)
        self._pool.extend(_Worker() for _ in range(min(self.workers, self.shards)))

    def _run(
        self, agent: "Agent", shards: Sequence[Shard], request: Request
    ) -> list[tuple[EpisodeBatch, Shard]]:
        if not self._pool:
            raise InputError("this sampler is closed")
        try:
            return self._dispatch(cloudpickle.dumps(agent), shards, request)
        except BaseException:
            # Replies still under way would be taken for those of the next call.
            self.close()
            raise

    def _dispatch(
        self, agent: bytes, shards: Sequence[Shard], request: Request
    ) -> list[tuple[EpisodeBatch, Shard]]:
        waiting, idle = list(enumerate(shards))[::-1], self._pool[::-1]
        busy: dict[Any, tuple[int, _Worker]] = {}
        results = {}
        while waiting or busy:
            while waiting and idle:
                (index, shard), worker = waiting.pop(), idle.pop()
                worker.send(agent, shard, request)
                busy[worker.connection] = index, worker
            for connection in wait(busy):
                index, worker = busy.pop(connection)
                results[index] = worker.receive(shards[index])
                idle.append(worker)
        return [results[index] for index in range(len(shards))]

    def close(self) -> None:
        self._stop()


class _Worker:
    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection: Connection
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=serve, args=(far_end,), daemon=True)
        self.process.start()
        far_end.close()

    def send(self, agent: bytes, shard: Shard, request: Request) -> None:
        job = cloudpickle.dumps((shard, request))
        try:
            self.connection.send_bytes(agent)
            self.connection.send_bytes(job)
        except OSError:
            raise self._death(shard) from None

    def receive(self, shard: Shard) -> tuple[EpisodeBatch, Shard]:
        try:
            reply = self.connection.recv()
        except (EOFError, OSError):
            raise self._death(shard) from None
        if isinstance(reply, Exception):
            raise reply
        batch, after = reply
        return batch, dataclasses.replace(after, tasks=shard.tasks)

    def _death(self, shard: Shard) -> WorkerError:
        self.process.join(_SECONDS_TO_EXIT)
        code = self.process.exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        tasks = ", ".join(map(str, shard.tasks[:5])) + (", ..." if len(shard.tasks) > 5 else "")
        return WorkerError(f"worker {self.process.pid} {how}; its shard held {tasks}")


def _stop_all(pool: list[_Worker]) -> None:
    for worker in pool:
        worker.connection.close()
    deadline = time.monotonic() + _SECONDS_TO_EXIT
    while pool:
        process = pool.pop().process
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        process.close()
