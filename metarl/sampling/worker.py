"""A sampling process, seen from inside."""

import dataclasses
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from multiprocessing.connection import Connection

from metarl.errors import MetaRLError, WorkerError
from metarl.startup import loading


def serve(connection: Connection) -> None:
    """Answer each (agent, shard, request) with a result or an error, until the pipe closes."""
    # Ctrl-C reaches the whole process group, and it is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with loading():
        from metarl.sampling.collector import Collector

    collector = Collector()
    while True:
        try:
            agent, job = connection.recv_bytes(), connection.recv_bytes()
        except EOFError:
            collector.close()
            return
        try:
            with loading():  # the first job imports its simulator
                arguments = pickle.loads(agent), *pickle.loads(job)
            batch, shard = collector.collect(*arguments)
            # The parent has the tasks already, and they may hold closures.
            reply: object = batch, dataclasses.replace(shard, tasks=[])
        except MetaRLError as error:
            reply = error
        except Exception:
            reply = WorkerError(f"a worker failed:\n{traceback.format_exc().rstrip()}")
        connection.send_bytes(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
