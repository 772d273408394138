"""Handing shards to workers that may die or hang, wherever they run."""

import dataclasses
import pickle
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cloudpickle

from metarl.errors import InputError, WorkerError, notices
from metarl.sampling.batch import EpisodeBatch
from metarl.sampling.config import SamplerConfig
from metarl.sampling.sampler import Result, Sampler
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


@dataclass(eq=False)
class _Job:
    agent: Any
    shard: Shard
    request: RolloutRequest
    attempts: int = 0
    seconds: float = 0.0  # of this attempt
    result: tuple[EpisodeBatch, Shard] | None = None


class PoolSampler(Sampler):
    """Gives each shard to a worker that is free, and to another if that one is lost.

    Several threads may play at once. Their shards wait in one queue, which any of them moves on.
    """

    works_elsewhere = True
    _workers_given: int | None  # by the user, who is told if some would have no shard

    def _open_pool(self, size: int) -> None:
        self._pool: list[Worker] = []
        self._lock = threading.Lock()
        self._stop = weakref.finalize(self, _stop_all, self._pool, self._lock)
        self._failed_starts: Counter[int] = Counter()
        self._queue: list[_Job] = []
        self._running: dict[int, tuple[_Job, Future[bytes]]] = {}  # by the worker's place
        self._background: list[Future[Any]] = []
        self._failure: Exception | None = None
        self._resize(size)

    def _resize(self, size: int) -> None:
        wait(self._background)
        _stop_all(self._pool[size:], self._lock)
        del self._pool[size:]
        while len(self._pool) < size:
            self._pool.append(self._new_worker())
            self._pool[-1].probe()

    def adopt(self, shards: int) -> None:
        if self.shards_given:
            return
        self._require_open()
        self.shards = shards
        SamplerConfig(shards=shards).warn_of_spare(self._workers_given)
        size = min(self.workers, shards)
        self._resize(size)
        self.local_workers = self.local_workers and size

    @abstractmethod
    def _new_worker(self) -> Worker: ...

    def _share(self, agent: bytes) -> Any:
        """The pickled agent, in the form that this pool's workers take it."""
        return agent

    def in_background(self, playing: Callable[[], Result]) -> Callable[[], Result]:
        played: Future[Result] = Future()

        def play() -> None:
            try:
                played.set_result(playing())
            except BaseException as error:
                played.set_exception(error)

        self._background = [*(each for each in self._background if not each.done()), played]
        threading.Thread(target=play, daemon=True).start()
        return played.result

    def _run(
        self, agent: "Agent", shards: Sequence[Shard], request: RolloutRequest
    ) -> list[tuple[EpisodeBatch, Shard]]:
        self._require_open()
        try:
            shared = self._share(cloudpickle.dumps(agent))
            return self._finish([_Job(shared, shard, request) for shard in shards])
        except BaseException as error:
            self._failure = self._failure or (error if isinstance(error, Exception) else None)
            self._stop()  # workers may be in the middle of shards that nobody wants
            raise

    def _require_open(self) -> None:
        if self._failure and self._background:  # another thread met it, and this one may report it
            raise self._failure
        if not self._pool:
            raise InputError("this sampler is closed")

    def _finish(self, jobs: list[_Job]) -> list[tuple[EpisodeBatch, Shard]]:
        with self._lock:
            self._queue += jobs
        seconds = stalled = 0.0
        while True:
            with self._lock:
                self._require_open()
                self._take_replies()
                self._count_seconds(jobs, seconds)
                starting = [worker.ready for worker in self._pool if not worker.ready.done()]
                self._hand_out()
                replies = [reply for _, reply in self._running.values()]
                if all(job.result for job in jobs):
                    return [job.result for job in jobs if job.result]
            seconds = _wait_a_moment(starting + replies)
            stalled = 0.0 if replies else stalled + seconds
            if stalled > _SECONDS_TO_START:
                raise WorkerError(f"no worker has started in {_SECONDS_TO_START} s")

    def _take_replies(self) -> None:
        for place, (job, reply) in list(self._running.items()):
            if not reply.done():
                continue
            del self._running[place]
            if error := reply.exception():
                job.attempts += 1
                self._recover(place, error, job)
                self._queue.insert(0, job)
            else:
                job.result = _unpacked(reply.result(), job.shard)

    def _count_seconds(self, jobs: list[_Job], seconds: float) -> None:
        for job, _ in self._running.values():
            job.seconds += seconds if job in jobs else 0
            if job.seconds > job.request.timeout + _SECONDS_OF_GRACE:
                raise WorkerError(overdue(job.shard, job.request.timeout))

    def _hand_out(self) -> None:
        for place in range(len(self._pool)):
            if place in self._running or not self._queue or not self._is_ready(place):
                continue
            if job := next((job for job in self._queue if self._may_take(place, job)), None):
                self._queue.remove(job)
                job.seconds = 0.0
                pickled = cloudpickle.dumps((job.shard, job.request))
                self._running[place] = job, self._pool[place].submit(job.agent, pickled)

    def _may_take(self, place: int, job: _Job) -> bool:
        """Whether a worker may have a job. One that stops mid-episode keeps to its own worker.

        Another would first have to bring its simulators to the same point.
        """
        own = job.shard.index % len(self._pool)
        return not job.request.steps or place == own or not self._pool[own].ready.done()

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

    def _recover(self, place: int, error: BaseException, job: _Job) -> None:
        loss = f"{self._pool[place].fate(error)}; its shard held {job.shard}"
        if job.attempts == _ATTEMPTS:
            raise WorkerError(f"{loss}. That shard has lost {_ATTEMPTS} workers in a row")
        notices.warning("%s. Replacing it, and running the shard again", loss)
        # Idle workers may have gone with it, and mustn't use up the shard's attempts.
        for other, worker in enumerate(self._pool):
            if other != place and other not in self._running and worker.ready.done():
                worker.probe()
        self._replace(place)

    def _replace(self, place: int) -> None:
        self._pool[place].stop()
        self._pool[place] = self._new_worker()
        self._pool[place].probe()

    def close(self) -> None:
        """Let what plays in the background finish, and stop the workers."""
        try:
            wait(self._background)
        finally:
            self._stop()

    def __exit__(self, *exception: object) -> None:
        if any(exception):
            self._stop()
        self.close()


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


def _stop_all(pool: list[Worker], lock: threading.Lock) -> None:
    with lock:
        for worker in pool:
            worker.dismiss()
        while pool:
            pool.pop().stop()
