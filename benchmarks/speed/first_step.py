"""`metarl`, except that a worker prints a line when it has taken an environment step."""

import os
import sys
from typing import Any

MARK = "first step taken"


def announce_first_step() -> None:
    """It loads only what a worker would load next anyway, and in the same way."""
    from metarl.system.imports import loading

    with loading():
        import metarl.sampling.rollout  # noqa: F401
        from metarl.sampling.rollout import Tape

    plain_record = Tape.record_endings

    def announced_record(*arguments: Any) -> None:
        Tape.record_endings = plain_record  # type: ignore[method-assign]
        print(MARK, flush=True)
        plain_record(*arguments)

    Tape.record_endings = announced_record  # type: ignore[assignment, method-assign]


if __name__ == "__main__":
    from metarl.cli.main import main

    os.register_at_fork(after_in_child=announce_first_step)
    sys.exit(main())

if __name__ == "__mp_main__":  # as which a spawned worker imports its parent's script
    announce_first_step()
