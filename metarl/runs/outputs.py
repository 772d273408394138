"""A run's dowel outputs: its files, the terminal, and Weights & Biases."""

import contextlib
import json
import os
import re
import sys
import tempfile
import uuid
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from metarl.errors import InputError, MetaRLError
from metarl.runs.directory import CONFIG, DEBUG_LOG, replacing
from metarl.runs.log_files import EventFile, ProgressWriter, read_rows
from metarl.system.imports import deferring
from metarl.system.user_code import run_holding

# dowel needs these only to log a figure or a distribution, and they take over a second to load.
with deferring("matplotlib.pyplot", "scipy.stats"):
    import dowel

if TYPE_CHECKING:
    from metarl.runs.logs import Terminal

_ID_FILE = "wandb-id.txt"
_STEPS = "TotalEnvSteps"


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
        elif _STEPS in data.as_dict:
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
        dowel.logger.dump_all(columns[_STEPS])
        dowel.tabular.mark_all()
        dowel.tabular.clear()

    def close(self) -> None:
        with contextlib.ExitStack() as closing:  # all of them, even if the disk is full
            for output in self._outputs:
                dowel.logger.remove_output_type(type(output))
                closing.callback(output.close)


def require_wandb() -> None:
    try:
        metadata.version("wandb")  # an import could find the folder in which it keeps its runs
    except metadata.PackageNotFoundError:
        raise InputError(
            'Weights & Biases needs wandb; in metarl\'s folder, run: pip install ".[wandb]"'
        ) from None
    if run := run_holding(Path.cwd()):
        raise InputError(
            f"Weights & Biases takes settings from the current folder, such as where to send your "
            f"key, and that lies in the run {run}; start from another folder"
        )


class WandbOutput(dowel.LogOutput):
    """A dowel output to Weights & Biases, set up by its own variables, such as WANDB_PROJECT."""

    types_accepted = (dowel.TabularInput,)

    def __init__(self, log_dir: str | Path) -> None:
        require_wandb()
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # nothing is sent but the log
        import wandb

        self._directory = Path(log_dir).expanduser().absolute()
        self._described = False
        name, parent = self._directory.name, self._directory.parent.name
        group = parent if re.fullmatch(r"seed-\d+", name) else None  # as a sweep names them
        earlier_id, rows_sent = self._earlier_launches()
        try:
            self._run = wandb.init(
                id=earlier_id or uuid.uuid4().hex[:16],
                resume="allow",
                reinit="create_new",
                name=os.environ.get("WANDB_NAME") or (f"{group}/{name}" if group else name),
                group=os.environ.get("WANDB_RUN_GROUP") or group,
                settings=wandb.Settings(console="off"),  # the progress bar keeps the terminal
            )
        except (wandb.Error, ValueError) as error:
            raise MetaRLError(
                f"Weights & Biases didn't start: {error} (WANDB_MODE=offline needs no account)"
            ) from None
        # Offline, W&B can't look up how far the run had got.
        self._rows_sent = max(rows_sent, self._run.step)
        # W&B's own steps can't go back, as a run does that resumes from an earlier snapshot.
        self._run.define_metric("*", step_metric=_STEPS)

    def record(self, data: dowel.TabularInput, prefix: str = "") -> None:
        if _STEPS not in (row := data.as_primitive_dict):
            return
        step, self._rows_sent = self._rows_sent, self._rows_sent + 1
        if (config := self._directory / CONFIG).is_file():  # only by the first row is it a run
            if not self._described:
                self._run.config.update(json.loads(config.read_bytes()), allow_val_change=True)
                self._described = True
            # Before the row is sent, so that no kill can lead to a step's being used twice.
            with replacing(self._directory / _ID_FILE) as partial:
                partial.write_text(f"{self._run.id}\n{self._rows_sent}\n")
        self._run.log(row, step=step, commit=True)

    def close(self) -> None:
        self._run.finish(exit_code=int(sys.exception() is not None))

    def _earlier_launches(self) -> tuple[str | None, int]:
        """The run's id at W&B, and a count of rows that is no less than those sent under it."""
        path = self._directory / _ID_FILE
        if path.is_symlink() or not path.is_file():
            return None, 0
        if not (found := re.fullmatch(rb"([0-9a-f]{16})\s*(\d{0,15})", path.read_bytes().strip())):
            return None, 0
        return found[1].decode(), max(int(found[2] or 0), len(read_rows(self._directory)[1]))
