"""A run's progress.csv and TensorBoard file, which a resume cuts back and adds to."""

import csv
import os
import struct
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from metarl.errors import InputError
from metarl.runs.csv_files import read_sheet
from metarl.runs.directory import EVENTS, PROGRESS, replacing

_ALWAYS_LOGGED = ("Epoch", "TotalEnvSteps", "Time/Total")


def read_rows(directory: Path) -> tuple[list[str], list[list[str]]]:
    """The header, and the rows that were written whole, as metarl writes them."""
    path = directory / PROGRESS
    sheet = read_sheet(path, lambda names: "Epoch" in names) if path.exists() else None
    if sheet is None:
        return [], []
    cells, known = sheet.cells, [name for name in _ALWAYS_LOGGED if name in sheet.cells]
    if list(cells)[:1] != ["Epoch"] or not all(map(str.isdecimal, cells["Epoch"])):
        raise InputError(f"{path} is damaged: its first column isn't Epoch, in whole numbers")
    if not sheet.is_plain(known):
        # Every column is needed, since the next row would mix two notations in it.
        numbers = sheet.numbers([*known, *sheet.numeric_columns()], "TotalEnvSteps")
        cells = cells | {
            name: [_rewritten(name, *each) for each in zip(cells[name], own, strict=True)]
            for name, own in numbers.items()
        }
    return [*map(as_text, cells)], [list(row) for row in zip(*cells.values(), strict=True)]


def _rewritten(column: str, text: str, number: float) -> str:
    if not text or text.removeprefix("-").isdecimal():
        return text
    return f"{number:.0f}" if column == "TotalEnvSteps" else repr(number)


def drop_rows_after(directory: Path, epoch: int) -> None:
    """Cut progress.csv back to an epoch, with the columns that only later rows had."""
    header, rows = read_rows(directory)
    rows = [row for row in rows if int(row[0]) <= epoch]
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    _rewrite(directory, [[row[index] for index in used] for row in [header, *rows] if used])


class ProgressWriter:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._columns = read_rows(directory)[0]

    def append(self, values: Mapping[str, Any]) -> None:
        """Add a row, and any new columns. A value that isn't given is blank."""
        cells = {as_text(name.strip()): as_text(value) for name, value in values.items()}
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
        new.open("w", newline="", encoding="utf-8") as file,
    ):
        csv.writer(file).writerows(lines)


def as_text(cell: Any) -> Any:
    """Keep a spreadsheet from reading a user's name for something as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell


_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")


class EventFile:
    """A run's one TensorBoard file. tensorboardX's writer starts a new one each time it opens.

    That one also writes on a thread, so a kill loses its last events and a full disk hangs it.
    """

    def __init__(self, directory: Path) -> None:
        from tensorboardX.proto.event_pb2 import Event

        new = directory / EVENTS.replace("*", f"{int(time.time())}.metarl")
        self._path = max(directory.glob(EVENTS), default=new)
        self._unwritten = bytearray()
        if not self._path.exists() or not self._path.stat().st_size:
            self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_event(self, event: Any) -> None:
        from tensorboardX.record_writer import masked_crc32c

        data = event.SerializeToString()
        for part in (_LENGTH.pack(len(data)), data):
            self._unwritten += part + _CHECKSUM.pack(masked_crc32c(part))

    def flush(self) -> None:
        data, self._unwritten = self._unwritten, bytearray()
        if data:
            with self._path.open("ab") as file:
                file.write(data)

    close = flush


def read_events(path: Path) -> Iterator[tuple[Any, int]]:
    """Each whole event, with the offset at which it ends."""
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    data = path.read_bytes()
    end = 0
    while end + _LENGTH.size <= len(data):
        start = end + _LENGTH.size + _CHECKSUM.size
        [length] = _LENGTH.unpack_from(data, end)
        end = start + length + _CHECKSUM.size
        if not length or end > len(data):
            return
        try:
            yield Event.FromString(data[start : start + length]), end
        except DecodeError:
            return


def drop_events_after(directory: Path, steps: int) -> None:
    for path in directory.glob(EVENTS):
        ends = (end for event, end in read_events(path) if event.step <= steps)
        os.truncate(path, max(ends, default=0))
