"""Saving and restoring what an object holds, with no hand-written `state_dict`."""

import copy
import random
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch

from metarl.errors import notices

# How far the search for modules goes, so that a user's own replay isn't searched at every epoch.
_MOST_DEPTH = 3
_MOST_ITEMS = 100  # in a row that have no state


class Stateful:
    """An object whose state is the attributes that `saved` names."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): state_of(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, restored(getattr(self, name), state[name.lstrip("_")]))


def held_state(owner: Any, skipped: Collection[str] = ()) -> dict[str, Any]:
    """The state of every module, optimiser and generator that an object holds, by its path.

    They may be its attributes, or lie in lists, dicts or objects of its author's own classes. Plain
    attributes count if one of its classes names them in `saved`.
    """
    plain = {name: state_of(vars(owner)[name]) for name in _named(owner) & vars(owner).keys()}
    return plain | {path: state_of(part) for path, part in _parts(owner, skipped).items()}


def load_held_state(owner: Any, state: Mapping[str, Any], skipped: Collection[str] = ()) -> None:
    parts = _parts(owner, skipped)
    for path, saved in state.items():
        if path in parts:
            restored(parts[path], saved)
        elif path in _named(owner):
            setattr(owner, path, copy.deepcopy(saved))
        else:
            notices.warning(
                "%s makes its %s during training, so that starts afresh; make it at the start",
                type(owner).__name__,
                path,
            )


def state_of(value: Any) -> Any:
    """A value as tensors, arrays and plain values."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, torch.Generator | np.random.RandomState):
        return value.get_state()
    if isinstance(value, random.Random):
        return value.getstate()
    if has_state_dict(value):
        return value.state_dict()
    return value.copy() if isinstance(value, np.ndarray) else value


def restored(value: Any, state: Any) -> Any:
    """What to hold in place of `value`. Whatever others may refer to is changed in place."""
    if not _is_part(value):
        return copy.deepcopy(state)
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, torch.Generator | np.random.RandomState):
        value.set_state(state)
    elif isinstance(value, random.Random):
        value.setstate(state)
    elif isinstance(value, torch.Tensor):
        value.detach().copy_(state)
    else:
        value.load_state_dict(state)
    return value


def has_state_dict(value: Any) -> bool:
    return hasattr(type(value), "load_state_dict")


def _named(owner: Any) -> set[str]:
    return {name for kind in type(owner).__mro__ for name in vars(kind).get("saved", ())}


def _is_part(value: Any) -> bool:
    """Whether a value has a state that can be restored in place."""
    if isinstance(value, torch.Tensor):
        return value.requires_grad and value.is_leaf
    generators = np.random.Generator | np.random.RandomState | torch.Generator | random.Random
    return isinstance(value, generators) or has_state_dict(value)


def _parts(owner: Any, skipped: Collection[str]) -> dict[str, Any]:
    authors = {kind.__module__.partition(".")[0] for kind in type(owner).__mro__}
    authors -= {"metarl", "builtins", "typing", "abc"}

    def members(value: Any) -> Any:
        if isinstance(value, dict):
            return value.items()
        if isinstance(value, list | tuple):
            return enumerate(value)
        theirs = type(value).__module__.partition(".")[0] in authors
        is_record = theirs or isinstance(value, SimpleNamespace)
        return getattr(value, "__dict__", {}).items() if is_record else ()

    def search(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if value is owner:
            return
        if _is_part(value):
            yield path, value
        elif depth < _MOST_DEPTH:
            fruitless = 0
            for key, item in members(value):
                found = list(search(f"{path}/{key}", item, depth + 1))
                yield from found
                fruitless = 0 if found else fruitless + 1
                if fruitless == _MOST_ITEMS:
                    break

    held = ((name, value) for name, value in vars(owner).items() if name not in skipped)
    return {path: part for name, value in held for path, part in search(name, value, 0)}
