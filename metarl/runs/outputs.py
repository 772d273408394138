"""A run's dowel outputs."""

import contextlib
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import dowel

from metarl.runs.directory import DEBUG_LOG
from metarl.runs.log_files import EventFile, ProgressWriter

if TYPE_CHECKING:
    from metarl.runs.logs import Terminal


class _ProgressCsv(dowel.LogOutput):
    types_accepted = (dowel.TabularInput,)

    def __init__(self, directory: Path) -> None:
        self._writer = ProgressWriter(directory)

    def record(self, data: dowel.TabularInput, prefix: str = "") -> None:
        self._writer.append(data.as_primitive_dict)
        data.mark_str()


class _TerminalOutput(dowel.LogOutput):
    types_accepted = (str, dowel.TabularInput)

    def __init__(self, terminal: "Terminal") -> None:
        self._terminal = terminal

    def record(self, data: str | dowel.TabularInput, prefix: str = "") -> None:
        if isinstance(data, str):
            self._terminal.say(prefix + data)
        elif "TotalEnvSteps" in data.as_dict:
            self._terminal.show(data.as_dict)


# dowel removes outputs by type, so ours need types that a user's outputs won't have.
class _DebugLog(dowel.TextOutput):
    pass


class _TensorBoard(dowel.TensorBoardOutput):
    def __init__(self, directory: Path) -> None:
        with tempfile.TemporaryDirectory() as unused:
            super().__init__(unused)
            self._writer.file_writer.event_writer.close()
        self._writer.file_writer.event_writer = EventFile(directory)


class DowelOutputs:
    """Adds the run's outputs to dowel's logger, beside any that the user has added."""

    def __init__(self, directory: Path, terminal: "Terminal", heading: str) -> None:
        debug_log = _DebugLog(str(directory / DEBUG_LOG))
        debug_log.record(heading)
        self._outputs: list[dowel.LogOutput] = [
            _TerminalOutput(terminal),
            debug_log,
            _ProgressCsv(directory),
            _TensorBoard(directory),
        ]
        for output in self._outputs:
            dowel.logger.add_output(output)

    def text(self, message: str) -> None:
        dowel.logger.log(message)
        dowel.logger.dump_all()

    def row(self, columns: dict[str, float]) -> None:
        """Log `columns`, with whatever users have put in `dowel.tabular` during the epoch."""
        table = dowel.TabularInput()
        for name, value in (columns | dowel.tabular.as_dict).items():
            table.record(name, value)
        dowel.logger.log(table)
        dowel.logger.dump_all(columns["TotalEnvSteps"])
        dowel.tabular.mark_all()
        dowel.tabular.clear()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:  # all of them, even if the disk is full
            for output in self._outputs:
                dowel.logger.remove_output_type(type(output))
                closing.callback(output.close)
