"""The entry point of a child command, which stops when its parent's end closes its input."""

import os
import signal
import sys
import threading
import time

from metarl.cli.main import main

_SECONDS_TO_STOP = 10


def _stop_at_the_end_of(descriptor: int) -> None:
    os.read(descriptor, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(_SECONDS_TO_STOP)
    os._exit(128 + signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_at_the_end_of, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # or code that asks for input would wait for ever
    sys.exit(main())
