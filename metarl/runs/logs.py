"""A run's log and progress bar. dowel takes a second to import, so it is loaded late."""

import contextlib
import functools
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from metarl.errors import notices

if TYPE_CHECKING:
    from metarl.runs.outputs import DowelOutputs

_KEY_FIGURES = {
    "Average/SuccessRate": "success {:.0%}",
    "Average/AverageReturn": "return {:.4g}",
    "MetaTest/Average/SuccessRate": "test success {:.0%}",
    "MetaTest/Average/AverageReturn": "test return {:.4g}",
    "MetaValidation/Average/SuccessRate": "validation success {:.0%}",
    "MetaValidation/Average/AverageReturn": "validation return {:.4g}",
    "Evaluation/Average/SuccessRate": "evaluation success {:.0%}",
    "Evaluation/Average/AverageReturn": "evaluation return {:.4g}",
}
_BAR = "{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, ETA {remaining}{postfix}"


class Terminal:
    """A progress bar with a few key figures; when redirected, one plain line an epoch."""

    def __init__(self, steps: int, total_steps: int) -> None:
        self._latest: dict[str, str] = {}
        self._bar = tqdm(
            initial=steps,
            total=total_steps,
            bar_format=_BAR,
            unit_scale=True,
            file=sys.stdout,
            disable=None,
            dynamic_ncols=True,
            smoothing=0,
        )

    def say(self, message: str) -> None:
        self._bar.write(message, file=sys.stdout)
        sys.stdout.flush()

    def show(self, row: dict[str, Any]) -> None:
        steps = row["TotalEnvSteps"]
        figures = {key: text.format(row[key]) for key, text in _KEY_FIGURES.items() if key in row}
        if self._bar.disable:
            self.say(", ".join([f"epoch {row['Epoch']}", f"{steps:,} steps", *figures.values()]))
        else:
            self._latest |= figures  # the last evaluation stays in view until the next
            # A line has no room for an evaluation's return beside its success.
            shown = dict(self._latest)
            for prefix in ("MetaTest/", "MetaValidation/", "Evaluation/"):
                if f"{prefix}Average/SuccessRate" in shown:
                    shown.pop(f"{prefix}Average/AverageReturn", None)
            self._bar.set_postfix_str(", ".join(shown.values()), refresh=False)
            self._bar.update(min(steps, self._bar.total) - self._bar.n)

    def close(self) -> None:
        self._bar.close()


class RunLog(logging.Handler):
    """A run's log. While it is open, it also takes the package's notices."""

    def __init__(self, directory: Path, steps: int, total_steps: int, heading: str) -> None:
        super().__init__()
        self._directory = directory
        self._heading = heading
        self._terminal = Terminal(steps, total_steps)
        self._terminal.say(heading)
        self._said: set[str] = set()
        notices.addHandler(self)
        # Code that has imported dowel may log through it from the start.
        if "dowel" in sys.modules:
            _ = self.outputs

    @functools.cached_property
    def outputs(self) -> "DowelOutputs":
        from metarl.runs.outputs import DowelOutputs

        return DowelOutputs(self._directory, self._terminal, self._heading)

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:  # each worker notices for itself
            self._said.add(message)
            self.outputs.text(message)

    def last_words(self, message: str) -> None:
        """Print to the terminal alone, and never fail: the disk may be full, or the pipe shut."""
        with contextlib.suppress(OSError):
            self._terminal.say(message)

    def close(self) -> None:
        if self in notices.handlers:  # logging closes every handler again at exit
            notices.removeHandler(self)
            with contextlib.closing(self._terminal):
                self.outputs.close()
        super().close()
