"""The run directory that a launcher gets."""

import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from metarl.runs.config import SnapshotConfig
from metarl.runs.directory import require_unused
from metarl.system.user_code import require_no_link_in_a_run

_DEFAULT_ROOT = Path("data/local")


class ExperimentContext:
    """The directory of a new run, and which snapshots it keeps."""

    def __init__(
        self,
        log_dir: str | Path,
        *,
        snapshot_mode: str = SnapshotConfig.snapshot_mode,
        snapshot_gap: int = SnapshotConfig.snapshot_gap,
    ) -> None:
        self._snapshots = SnapshotConfig(snapshot_mode=snapshot_mode, snapshot_gap=snapshot_gap)
        self.log_dir = Path(log_dir).expanduser()
        require_unused(self.log_dir)
        require_no_link_in_a_run(self.log_dir)


def new_log_dir(name: str) -> Path:
    """Create data/local/NAME, or NAME_1 and so on if that is taken."""
    directory = _DEFAULT_ROOT / name
    numbers = itertools.count(1)
    require_no_link_in_a_run(directory.parent)
    directory.parent.mkdir(parents=True, exist_ok=True)
    while True:
        try:
            directory.mkdir()  # atomic, so launches at the same moment get different folders
            return directory
        except FileExistsError:
            directory = _DEFAULT_ROOT / f"{name}_{next(numbers)}"


def wrap_experiment(
    function: Callable[..., Any] | None = None,
    *,
    name: str | None = None,
    log_dir: str | Path | None = None,
    snapshot_mode: str = SnapshotConfig.snapshot_mode,
    snapshot_gap: int = SnapshotConfig.snapshot_gap,
) -> Callable[..., Any]:
    """Decorate a function so that it gets an `ExperimentContext` as its first argument.

    Call it with keyword arguments. `log_dir=` in a call is the wrapper's, and overrides the
    decorator's. With neither, the run goes to a new folder under data/local.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def launch(*, log_dir: str | Path | None = log_dir, **arguments: Any) -> Any:
            context = ExperimentContext(
                log_dir or new_log_dir(name or function.__name__),
                snapshot_mode=snapshot_mode,
                snapshot_gap=snapshot_gap,
            )
            return function(context, **arguments)

        return launch

    return decorate(function) if function else decorate
