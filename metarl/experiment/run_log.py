"""A run's log. dowel takes a second to import, so the first epoch doesn't wait for it."""

import contextlib
import functools
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from metarl.errors import notices
from metarl.experiment.terminal import Terminal

if TYPE_CHECKING:
    from metarl.experiment.outputs import DowelOutputs


class RunLog(logging.Handler):
    """While it is open, it also takes the package's notices."""

    def __init__(self, directory: Path, steps: int, total_steps: int, heading: str) -> None:
        super().__init__()
        self._directory, self._heading = directory, heading
        self._terminal = Terminal(steps, total_steps)
        self._terminal.say(heading)
        self._said: set[str] = set()
        notices.addHandler(self)
        # Code that has imported dowel may log through it from the start.
        if "dowel" in sys.modules:
            _ = self.outputs

    @functools.cached_property
    def outputs(self) -> "DowelOutputs":
        from metarl.experiment.outputs import DowelOutputs

        return DowelOutputs(self._directory, self._terminal, self._heading)

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:  # each worker notices for itself
            self._said.add(message)
            self.outputs.text(message)

    def last_words(self, message: str) -> None:
        """To the terminal alone, and at any cost: the disk may be full, or the pipe closed."""
        with contextlib.suppress(OSError):
            self._terminal.say(message)

    def close(self) -> None:
        if self in notices.handlers:  # logging closes every handler again at exit
            notices.removeHandler(self)
            with contextlib.closing(self._terminal):
                self.outputs.close()
        super().close()
