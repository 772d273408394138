"""Saving and restoring what an object holds, with no hand-written `state_dict`."""

import copy
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
import torch

from metarl.errors import notices


class Stateful:
    """An object whose state is the attributes that `saved` names."""

    saved: ClassVar[tuple[str, ...]] = ()

    def state_dict(self) -> dict[str, Any]:
        return {name.lstrip("_"): state_of(getattr(self, name)) for name in self.saved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            setattr(self, name, restored(getattr(self, name), state[name.lstrip("_")]))


def held_state(owner: Any, skipped: Collection[str] = ()) -> dict[str, Any]:
    """The state of every module, optimiser and generator among an object's attributes.

    Lists and dicts of them count too, as do the plain values that its classes name in `saved`.
    """
    named = {name for kind in type(owner).__mro__ for name in vars(kind).get("saved", ())}
    return {
        name: state_of(value)
        for name, value in vars(owner).items()
        if name not in skipped and (name in named or _has_state(value))
    }


def load_held_state(owner: Any, state: Mapping[str, Any]) -> None:
    for name, saved in state.items():
        if name in vars(owner) and (vars(owner)[name] is not None or _is_named(owner, name)):
            setattr(owner, name, restored(vars(owner)[name], saved))
        else:
            notices.warning(
                "%s makes its %s during training, so that starts afresh; make it at the start",
                type(owner).__name__,
                name,
            )


def state_of(value: Any) -> Any:
    """A value as tensors, arrays and plain values."""
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, torch.Generator):
        return value.get_state()
    if hasattr(value, "state_dict"):
        return value.state_dict()
    if isinstance(value, dict):
        return {key: state_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [state_of(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


def restored(value: Any, state: Any) -> Any:
    """What to hold in place of `value`. Whatever others may refer to is changed in place."""
    if not _has_state(value):
        return copy.deepcopy(state)
    if isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, torch.Generator):
        value.set_state(state)
    elif isinstance(value, torch.Tensor):
        value.detach().copy_(state)
    elif hasattr(value, "state_dict"):
        value.load_state_dict(state)
    elif isinstance(value, dict):
        for key, item in value.items():
            restored(item, state[key])
    else:
        for item, saved in zip(value, state, strict=True):
            restored(item, saved)
    return value


def _is_named(owner: Any, name: str) -> bool:
    return any(name in vars(kind).get("saved", ()) for kind in type(owner).__mro__)


def _has_state(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.requires_grad and value.is_leaf
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return bool(items) and all(map(_has_state, items))
    if isinstance(value, np.random.Generator | torch.Generator):
        return True
    return hasattr(value, "load_state_dict") and not isinstance(value, type)
