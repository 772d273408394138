"""A run's one TensorBoard file, which a resume cuts back and adds to."""

import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metarl.experiment.run_directory import EVENTS

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")


class EventFile:
    """Stands in for tensorboardX's writer, which starts a new file each time it is opened.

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

    data, end = path.read_bytes(), 0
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
