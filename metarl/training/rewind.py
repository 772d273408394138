"""Taking a run directory back to one of its snapshots."""

import itertools
import shutil
from pathlib import Path

from metarl.runs.directory import PROGRESS, SNAPSHOTS, SUPERSEDED, copy_run
from metarl.runs.log_files import drop_events_after, drop_rows_after, read_rows
from metarl.runs.snapshots import Snapshots
from metarl.training.epochs import Position


def rewind(directory: Path, snapshots: Snapshots, position: Position) -> list[str]:
    """Returns what the log should say about it. Later snapshots go to a copy of the whole run."""
    notes = [f"after epoch {position.epoch}" if position.epoch >= 0 else "from the beginning"]
    for leftover in [*directory.glob(".*.partial"), *directory.glob(f"{SNAPSHOTS}/.*.partial")]:
        shutil.rmtree(
            leftover
        ) if leftover.is_dir() and not leftover.is_symlink() else leftover.unlink()
    if any(epoch > position.epoch for epoch in snapshots.epochs()):
        places = (directory / SUPERSEDED / str(number) for number in itertools.count(1))
        place = next(place for place in places if not place.exists())
        place.parent.mkdir(exist_ok=True)
        copy_run(directory, directory / ".copy.partial").rename(place)
        notes.append(f"the run as it stood is kept in {place}")
    snapshots.discard_after(position.epoch)
    drop_rows_after(directory, position.epoch)
    drop_events_after(directory, position.steps)
    logged = {int(row[0]) for row in read_rows(directory)[1]}
    if lost := [epoch for epoch in range(position.epoch + 1) if epoch not in logged]:
        which = f"{len(lost):,} epochs, from {lost[0]} to {lost[-1]}"
        notes.append(
            f"warning: {PROGRESS} is missing {which if lost[1:] else f'epoch {lost[0]}'}, "
            "which plots and reports will lack"
        )
    return notes
