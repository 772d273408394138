"""progress.csv. Unlike dowel's CsvOutput: it is never emptied, and columns keep their order."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.experiment.run_directory import PROGRESS, replacing

_KEEP_BYTES = "surrogateescape"  # a kill can cut a character in half


def read_rows(directory: Path) -> tuple[list[str], list[list[str]]]:
    """The header, and the rows that were written whole."""
    path = directory / PROGRESS
    if not path.exists():
        return [], []
    with path.open(newline="", encoding="utf-8-sig", errors=_KEEP_BYTES) as file:
        header, *rows = list(csv.reader(file)) or [[]]
    rows = [row for row in rows if row and len(row) == len(header)]
    if header[:1] not in ([], ["Epoch"]) or not all(row[0].isdecimal() for row in rows):
        raise InputError(f"{path} is damaged: its first column isn't Epoch, in whole numbers")
    return header, rows


def drop_rows_after(directory: Path, epoch: int) -> None:
    """Columns that only the dropped rows had go too."""
    header, rows = read_rows(directory)
    rows = [row for row in rows if int(row[0]) <= epoch]
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    _rewrite(directory, [[row[index] for index in used] for row in [header, *rows] if used])


class ProgressWriter:
    def __init__(self, directory: Path) -> None:
        self._directory, self._columns = directory, read_rows(directory)[0]

    def append(self, values: Mapping[str, Any]) -> None:
        """A value that isn't given is blank."""
        cells = {as_text(name): as_text(value) for name, value in values.items()}
        if new := [name for name in cells if name not in self._columns]:
            rows = [row + [""] * len(new) for row in read_rows(self._directory)[1]]
            _rewrite(self._directory, [self._columns + new, *rows])
            self._columns += new
        with (self._directory / PROGRESS).open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerow(cells.get(name, "") for name in self._columns)
            file.flush()
            os.fsync(file.fileno())  # a snapshot must never reach the disk before its row


def _rewrite(directory: Path, lines: list[list[str]]) -> None:
    with (
        replacing(directory / PROGRESS) as new,
        new.open("w", newline="", encoding="utf-8", errors=_KEEP_BYTES) as file,
    ):
        csv.writer(file).writerows(lines)


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from reading a user's name for something as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell
