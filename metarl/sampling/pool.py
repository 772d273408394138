"""Handing shards to workers that may die or hang, wherever they run."""

import dataclasses
import pickle
import time
import weakref
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cloudpickle

from metarl.errors import InputError, WorkerError, notices
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.sampler import Sampler
from metarl.sampling.shard import RolloutRequest, Shard, overdue

if TYPE_CHECKING:
    from metarl.sampling.agent import Agent

_ATTEMPTS = 3
_SECONDS_TO_START = 300
# A worker reports its own timeout, with a traceback. One that can't is given this much longer.
_SECONDS_OF_GRACE = 10


class Worker(ABC):
    """Runs `Service.answer` somewhere else. A future fails only if the worker is lost."""

    ready: Future[bytes]

    @abstractmethod
    def submit(self, agent: Any, job: bytes) -> Future[bytes]: ...

    @abstractmethod
    def fate(self, error: BaseException) -> str:
        """Say what became of the lost worker, as a clause."""

    def dismiss(self) -> None:  # noqa: B027
        """Tell the worker to tidy up and exit, without waiting for that."""

    @abstractmethod
    def stop(self) -> None: ...

    def probe(self) -> None:
        """Send the worker an empty job. It gets no more work until it has answered."""
        self.ready = self.submit(b"", b"")


@dataclass
class _Job:
    shard: int
    reply: Future[bytes]
    seconds: float = 0.0


class PoolSampler(Sampler):
    """Gives each shard to whichever worker is free, and to another if that one is lost."""

    works_elsewhere = True

    def _open_pool(self, size: int) -> None:
        self._pool: list[Worker] = []
        self._stop = weakref.finalize(self, _stop_all, self._pool)
        self._failed_starts: Counter[int] = Counter()
        for _ in range(size):
            self._pool.append(self._new_worker())
            self._pool[-1].probe()

    @abstractmethod
    def _new_worker(self) -> Worker: ...

    def _share(self, agent: bytes) -> Any:
        """The pickled agent, in the form that this pool's workers take it."""
        return agent

    def _run(
        self, agent: "Agent", shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[EpisodeBatch, Shard]]:
        if not self._pool:
            raise InputError("this sampler is closed")
        try:
            return self._dispatch(self._share(cloudpickle.dumps(agent)), shards, request)
        except BaseException:
            self.close()  # workers may be in the middle of shards that nobody wants
            raise

    def _dispatch(
        self, agent: Any, shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[EpisodeBatch, Shard]]:
        waiting = deque(range(len(shards)))
        attempts = Counter[int]()
        jobs: dict[int, _Job] = {}  # by the worker's place in the pool
        results: dict[int, tuple[EpisodeBatch, Shard]] = {}
        stalled = 0.0
        while len(results) < len(shards):
            starting = [worker.ready for worker in self._pool if not worker.ready.done()]
            for place in range(len(self._pool)):
                if waiting and place not in jobs and self._is_ready(place):
                    index = waiting.popleft()
                    job = cloudpickle.dumps((shards[index], request))
                    jobs[place] = _Job(index, self._pool[place].submit(agent, job))

            seconds = _wait_a_moment([*starting, *(job.reply for job in jobs.values())])
            stalled = 0.0 if jobs else stalled + seconds
            if stalled > _SECONDS_TO_START:
                raise WorkerError(f"no worker has started in {_SECONDS_TO_START} s")
            for place, running in list(jobs.items()):
                shard = shards[running.shard]
                running.seconds += seconds
                if not running.reply.done():
                    if running.seconds > request.timeout + _SECONDS_OF_GRACE:
                        raise WorkerError(overdue(shard, request.timeout))
                    continue
                del jobs[place]
                if error := running.reply.exception():
                    attempts[running.shard] += 1
                    self._recover(place, error, shard, attempts[running.shard], busy=jobs)
                    waiting.append(running.shard)
                else:
                    results[running.shard] = _unpacked(running.reply.result(), shard)
        return [results[index] for index in range(len(shards))]

    def _is_ready(self, place: int) -> bool:
        worker = self._pool[place]
        if not worker.ready.done():
            return False
        error = worker.ready.exception()
        if error is None:
            del self._failed_starts[place]
            return True
        self._failed_starts[place] += 1
        if self._failed_starts[place] == _ATTEMPTS:
            raise WorkerError(f"{_ATTEMPTS} workers in a row failed to start; {worker.fate(error)}")
        notices.warning("%s; replacing it", worker.fate(error))
        self._replace(place)
        return False

    def _recover(
        self, place: int, error: BaseException, shard: Shard, attempts: int, busy: dict[int, _Job]
    ) -> None:
        loss = f"{self._pool[place].fate(error)}; its shard held {shard}"
        if attempts == _ATTEMPTS:
            raise WorkerError(f"{loss}. That shard has lost {_ATTEMPTS} workers in a row")
        notices.warning("%s. Replacing it, and running the shard again", loss)
        # Idle workers may have gone with it, and mustn't use up the shard's attempts.
        for other, worker in enumerate(self._pool):
            if other != place and other not in busy and worker.ready.done():
                worker.probe()
        self._replace(place)

    def _replace(self, place: int) -> None:
        self._pool[place].stop()
        self._pool[place] = self._new_worker()
        self._pool[place].probe()

    def close(self) -> None:
        self._stop()


def _wait_a_moment(futures: list[Future[bytes]]) -> float:
    """Wait up to a second for any future, and return the seconds waited.

    Those leave out any time for which this process was suspended.
    """
    began = time.monotonic()
    wait(futures, timeout=1, return_when=FIRST_COMPLETED)
    return min(time.monotonic() - began, 1)


def _unpacked(reply: bytes, shard: Shard) -> tuple[EpisodeBatch, Shard]:
    result, said = pickle.loads(reply)
    for notice in said:
        notices.warning("%s", notice)
    if isinstance(result, Exception):
        raise result
    batch, after = result
    return batch, dataclasses.replace(after, tasks=shard.tasks)


def _stop_all(pool: list[Worker]) -> None:
    for worker in pool:
        worker.dismiss()
    while pool:
        pool.pop().stop()
