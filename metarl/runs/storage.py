"""Files of tensors and plain values, which load without running any code."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from metarl.errors import InputError, MetaRLError
from metarl.runs.directory import replacing

_ARRAY = "__ndarray__"
_MOST_BITS = 2039  # a longer integer takes an instruction that `weights_only` lacks


class DamagedFile(InputError):
    pass


def write(path: Path, state: dict[str, Any]) -> None:
    # Through memory, because PyTorch reports a full disk as an obscure RuntimeError.
    contents = io.BytesIO()
    torch.save(encoded(state, path.name), contents)
    with replacing(path) as partial:
        partial.write_bytes(contents.getbuffer())


def read(path: Path) -> dict[str, Any]:
    if not path.is_file():  # nor is a link to a device, which may never end
        raise DamagedFile(f"{path} is missing")
    try:
        return _parsed(path.read_bytes(), path)
    except MemoryError:
        raise MetaRLError(
            f"there isn't enough memory to read {path}; free some, or ask for more, and try again"
        ) from None


def _parsed(data: bytes, path: Path) -> dict[str, Any]:
    contents = io.BytesIO(data)
    try:
        # PyTorch writes checksums, but never checks them.
        if zipfile.ZipFile(contents).testzip() is None:
            contents.seek(0)
            with torch.serialization.safe_globals([bytes]):  # b"" is pickled as a call of it
                return dict(_decoded(torch.load(contents, map_location="cpu", weights_only=True)))
    except Exception as error:  # which one depends on where the bytes stop making sense
        if is_out_of_memory(error):
            raise MemoryError from None
    raise DamagedFile(f"{path} is damaged, or is not a metarl snapshot")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an allocation failed. PyTorch reports that of the CPU as a plain RuntimeError."""
    on_the_cpu = isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    return on_the_cpu or isinstance(error, MemoryError | torch.OutOfMemoryError)


def encoded(value: Any, where: str) -> Any:
    """A value with its arrays as marked tensors, since `weights_only` loading rejects NumPy's."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, torch.Tensor):  # without a subclass or attributes, which wouldn't load
        return value.detach().cpu().as_subclass(torch.Tensor)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        native = value.dtype.newbyteorder("=")
        return {_ARRAY: torch.from_numpy(np.require(value, native, requirements=["C", "W"]))}
    if type(value) is int and value.bit_length() > _MOST_BITS:
        raise InputError(f"a snapshot holds integers of up to {_MOST_BITS} bits; {where} has more")
    if isinstance(value, dict):
        if _ARRAY in value:
            raise InputError(f"{where} has the key {_ARRAY}, which snapshots use; rename it")
        return {encoded(k, where): encoded(v, f"{where}/{k}") for k, v in value.items()}
    if isinstance(value, list | tuple):
        items = [encoded(item, where) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    raise InputError(
        f"a snapshot holds numbers, strings, arrays, and lists and dicts of them, but {where} is "
        f"a {type(value).__name__}"
    )


def tensors_in(state: Any, path: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor in nested dicts, lists and tuples, after its path."""
    if isinstance(state, torch.Tensor):
        yield path[1:], state
    elif isinstance(state, dict | list | tuple):
        for key, value in state.items() if isinstance(state, dict) else enumerate(state):
            if not isinstance(value, int | float | str):  # a list may hold very many
                yield from tensors_in(value, f"{path}/{key}")


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        if _ARRAY in value:
            return value[_ARRAY].numpy()
        return {key: _decoded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_decoded, value))
    return value
