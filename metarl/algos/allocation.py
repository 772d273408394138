"""Refusing networks that can't fit in memory, before they take it."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from metarl import configs
from metarl.memory_budget import BYTES_A_PROCESS, limited_to, require_room, too_large
from metarl.no_effect import cause_of_no_effect

_FLOAT = 4
_COPIES_OF_A_WEIGHT = 4  # itself, its gradient, and Adam's two moments
_LAYERS = ("policy_sizes", "critic_sizes", "encoder_sizes", "head_sizes", "reward_sizes")
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)


@contextlib.contextmanager
def building_within_memory(config: Any, device: torch.device) -> Iterator[None]:
    """Wide layers take a long time to initialise, so the settings alone are asked first."""
    copies = _COPIES_OF_A_WEIGHT if device.type == "cpu" else 1
    try:
        with limited_to(None), _Counting(copies):
            _require_room_for(copies * _FLOAT * _fewest_weights(config))
            yield
    except MemoryError as error:
        raise too_large(f"more memory than there is ({error})") from None


def _fewest_weights(config: Any) -> int:
    own, values = configs.own_settings(type(config)), configs.to_flat(config)
    built = [
        name
        for name in _LAYERS
        if name in own and own[name].many and not cause_of_no_effect(own[name], values)
    ]
    if values.get("trunk", "mlp") != "mlp":  # it may read its sizes in any way
        return 0
    return sum(a * b for name in built for a, b in itertools.pairwise(values[name] or ()))


def _require_room_for(n_bytes: int) -> None:
    require_room({"networks": n_bytes, "processes": BYTES_A_PROCESS}, "at least")


class _Counting(TorchFunctionMode):
    """Sees each new tensor before it is allocated, in users' networks as in ours."""

    def __init__(self, copies: int) -> None:
        super().__init__()
        self._copies, self._alive = copies, weakref.WeakSet[torch.UntypedStorage]()

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _FACTORIES:
            return func(*args, **kwargs)
        shape = [kwargs["size"]] if "size" in kwargs else args[:1] if func is torch.full else args
        wanted = torch.empty(*shape, dtype=kwargs.get("dtype"), device="meta").nbytes
        _require_room_for(self._copies * (wanted + sum(each.nbytes() for each in self._alive)))
        tensor = func(*args, **kwargs)
        self._alive.add(tensor.untyped_storage())
        return tensor
