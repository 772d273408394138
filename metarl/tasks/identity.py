"""Telling tasks apart by their whole content, and not by how they print."""

import copyreg
import hashlib
import numbers
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

from metarl.errors import InputError
from metarl.system import user_code

_EXACT_IN_A_FLOAT = 2**53
_MOST_AXES = 8
_DEEPEST = 150  # which Python's stack still holds
_LONGEST_TEXT = 40


def fingerprint(value: Any) -> str:
    """A short hash that equal values share, in any process.

    Numbers count by value, whatever their type, and a list equals the array of its numbers. The
    order of a dict or a set doesn't count. Any other object is its class and what it would pickle.
    """
    return _Hasher().of(value)[:16]


def label(keywords: Mapping[str, Any]) -> str:
    """Keywords as text that tells them apart: exactly if they are short, or else by a hash."""
    if not isinstance(keywords, Mapping):
        raise InputError(f"a task is a dict of the environment's keywords, got {keywords!r}")
    return ", ".join(f"{key}={_short(keywords[key])}" for key in sorted(keywords))


def referred_to(function: types.FunctionType) -> dict[str, Any]:
    """The values that a function's closure and the global names in its code stand for."""
    code = function.__code__
    found: dict[str, Any] = {}
    blocks = [code]
    for block in blocks:
        blocks += [each for each in block.co_consts if isinstance(each, types.CodeType)]
        found |= {n: function.__globals__[n] for n in block.co_names if n in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if cell != types.CellType():  # an empty one awaits its value
            found[name] = cell.cell_contents
    return found


def _short(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    is_scalar = value is None or type(value) in (bool, int, float, str)
    fits = is_scalar and len(repr(value)) <= _LONGEST_TEXT
    return repr(value) if fits else f"#{fingerprint(value)}"


def _plain(value: Any) -> Any:
    """A tensor as an array, and an array of no axes as a Python value."""
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    return value.item() if isinstance(value, np.ndarray | np.generic) and not value.ndim else value


def _is_numeric(value: Any, axes: int = _MOST_AXES) -> bool:
    """Whether it holds only numbers that a float keeps exactly."""
    if type(value) is np.ndarray:
        if value.dtype.kind in "iu":
            return bool((np.abs(value.astype(float)) < _EXACT_IN_A_FLOAT).all())
        return value.dtype.kind in "bf"
    if type(value) in (list, tuple):
        return axes > 0 and all(_is_numeric(each, axes - 1) for each in value)
    if isinstance(value, numbers.Integral):
        return abs(int(value)) < _EXACT_IN_A_FLOAT
    return isinstance(value, float | np.floating | np.bool_)


def _hashed(kind: str, contents: bytes | Iterable[str]) -> str:
    contents = contents if isinstance(contents, bytes) else " ".join(contents).encode()
    return hashlib.sha256(f"{kind}:".encode() + contents).hexdigest()


class _Hasher:
    def __init__(self) -> None:
        # Each with its object, which is kept alive so that no other takes its id.
        self._met: dict[int, tuple[Any, str]] = {}
        self._depth = 0

    def of(self, value: Any) -> str:
        if self._depth > _DEEPEST:
            return type(value).__name__
        if id(value) not in self._met:
            self._met[id(value)] = value, f"cycle of {type(value).__name__}"
            self._depth += 1
            self._met[id(value)] = value, self._new(_plain(value))
            self._depth -= 1
        return self._met[id(value)][1]

    def _new(self, value: Any) -> str:
        if _is_numeric(value):
            try:
                array = np.asarray(value, np.float64) + 0.0  # which makes -0.0 into 0.0
                return _hashed(f"numbers {array.shape}", array.tobytes())
            except ValueError:  # its rows differ in length
                pass
        if value is None or type(value) in (str, int, complex) or value is Ellipsis:
            return _hashed("text", ascii(value).encode())
        if type(value) in (bytes, bytearray):
            return _hashed("bytes", bytes(value))
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if type(value) in (list, tuple):
            return _hashed("list", map(self.of, value))
        if isinstance(value, set | frozenset):
            return _hashed("set", sorted(map(self.of, value)))
        if isinstance(value, dict | types.MappingProxyType) and not getattr(value, "__dict__", {}):
            return _hashed("dict", sorted(self.of(k) + self.of(x) for k, x in value.items()))
        return _hashed(type(value).__qualname__, map(self.of, _parts(value)))


def _parts(value: Any) -> list[Any]:
    """What an object that is no plain container is made of."""
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        name = user_code.name_of(value)
        # A script's class may come from a run's pickle, and then its name finds nothing.
        in_a_script = value.__module__ == "__main__" and "<" not in name
        if in_a_script or value.__module__ == "builtins" or user_code.names(name, value):
            return [name]
        return [name, value.__bases__, {k: x for k, x in vars(value).items() if k[:2] != "__"}]
    if isinstance(value, types.FunctionType):
        if "<" not in value.__code__.co_qualname:
            return [user_code.name_of(value)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, referred_to(value)]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, EzPickle):  # which pickles only its constructor's arguments
        return [type(value), vars(value)]
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # a lock or a C object, each of which refuses in a way of its own
        return [getattr(value, "__dict__", None)]
    if isinstance(reduced, str):
        return [reduced]
    # After the maker, its arguments and the state come iterators over a list's and a dict's items.
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
