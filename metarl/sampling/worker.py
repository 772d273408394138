"""The code that runs inside a worker."""

import contextlib
import dataclasses
import logging.handlers
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection

from metarl.errors import MetaRLError, WorkerError, notices
from metarl.system.imports import loading

SAFE_PATH = "PYTHONSAFEPATH"
SAFE_PATH_OURS = "metarl"
# Halves a worker's claim on a core. Workers can share one and catch up, and a learner can't.
_NICENESS = 3


class Service:
    def __init__(self) -> None:
        with loading():
            from metarl.sampling.rollout import ShardRunner

        self._runner = ShardRunner()
        self._notices = logging.handlers.BufferingHandler(capacity=sys.maxsize)
        notices.addHandler(self._notices)

    def answer(self, agent: bytes, job: bytes) -> bytes:
        """Play a pickled (shard, request). Returns the result or error, and notices, pickled."""
        if not job:
            return b""
        try:
            with loading():  # the first job imports its simulator
                arguments = pickle.loads(agent), *pickle.loads(job)
            batch, shard = self._runner.collect(*arguments)
            # The trainer has the tasks already, and they may hold closures.
            reply: object = batch, dataclasses.replace(shard, tasks=[])
        except MetaRLError as error:
            reply = error
        except Exception:
            reply = WorkerError(f"a worker failed:\n{traceback.format_exc().rstrip()}")
        said = [record.getMessage() for record in self._notices.buffer]
        self._notices.flush()
        return pickle.dumps((reply, said), pickle.HIGHEST_PROTOCOL)

    def close(self) -> None:
        notices.removeHandler(self._notices)
        self._runner.close()


def serve(connection: Connection, inherited: Sequence[Connection]) -> None:
    """A worker process: answer jobs until the pipe closes."""
    for other in inherited:
        other.close()
    if os.environ.get(SAFE_PATH) == SAFE_PATH_OURS:  # not for what a user's environment starts
        del os.environ[SAFE_PATH]
    # Ctrl-C reaches the whole process group, and it is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with contextlib.closing(Service()) as service, contextlib.suppress(EOFError, OSError):
        while True:
            connection.send_bytes(service.answer(connection.recv_bytes(), connection.recv_bytes()))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
