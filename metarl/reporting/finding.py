"""Finding the logs that a command's arguments name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from metarl.errors import InputError
from metarl.reporting.monitors import MONITOR, files_of_run
from metarl.runs.directory import (
    CONFIG,
    EVENTS,
    PROGRESS,
    SUPERSEDED,
    find_run,
    read_config,
)

_MOST_RUNS = 2000
_DEPTH = 4
_UNREAD = (EVENTS, "progress.json", "evaluations.npz")


def find_logs(arguments: Sequence[str]) -> list[tuple[Path, str | None]]:
    """A log for each run, with the label that its argument gave."""
    logs: dict[Path, tuple[Path, str | None]] = {}
    for argument in arguments:
        label, path = _labelled(argument)
        for found in _logs(path):
            log = files_of_run(found)[0]
            logs[log.resolve()] = log, label
    if len(logs) > _MOST_RUNS:
        raise InputError(f"there are {len(logs):,} runs, and the limit is {_MOST_RUNS:,}")
    return list(logs.values())


def _labelled(argument: str) -> tuple[str | None, Path]:
    splits = [(argument[:at], argument[at + 1 :]) for at, c in enumerate(argument) if c == "="]
    for label, text in [("", argument), *splits]:
        if text and find_run(text).exists():
            return label or None, find_run(text)
    return None, Path(argument).expanduser()


def _logs(path: Path) -> list[Path]:
    if path.is_file():
        return [path.with_name(PROGRESS) if path.name == CONFIG else path]
    if found := list(_logs_under(path, _DEPTH)):
        return found
    if not (path / CONFIG).exists():
        if loose := sorted(path.glob("*.[cC][sS][vV]")):
            return loose
        for unread in (file for pattern in _UNREAD for file in path.glob(pattern)):
            raise InputError(
                f"{path} has {unread.name}, but only {PROGRESS} and {MONITOR} are read. "
                'Stable-Baselines3 writes the first after set_logger(configure(FOLDER, ["csv"]))'
            )
    read_config(path)  # to say why there is none, and what is near
    return [path / PROGRESS]


def _logs_under(folder: Path, depth: int) -> Iterator[Path]:
    if (folder / PROGRESS).is_file():
        yield folder / PROGRESS
        # A baseline keeps its other seeds inside it.
        yield from sorted(folder.glob(f"seed-*/{PROGRESS}"))
    elif monitors := sorted(folder.glob(f"*{MONITOR}")):
        yield from monitors
    elif depth and folder.is_dir():
        for inner in sorted(folder.iterdir()):
            if inner.name != SUPERSEDED and not inner.name.startswith("."):
                yield from _logs_under(inner, depth - 1)
