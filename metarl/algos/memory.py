"""The memory that an algorithm takes, and the refusal of networks that can't fit."""

import contextlib
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from metarl.config import flat_keys
from metarl.config.unused import cause_of_no_effect
from metarl.envs.spec import EnvSpec
from metarl.nets.images import ImageEncoder
from metarl.system.resources import BYTES_A_PROCESS, limited_to, require_room, too_large

_FLOAT = 4
# A step passes through a worker's tape, its reply, the joined batch and the learner's gathers.
_COPIES_OF_A_BATCH = 5
# A layer's output, its activation, and a gradient of each.
_COPIES_OF_A_LAYER = 4


class Footprint(NamedTuple):
    slots: int
    batch_bytes: int
    update_bytes: int


def batch_bytes(spec: EnvSpec, steps: int, extra_floats: int = 0) -> int:
    observation = spec.observation_size // (_FLOAT if spec.image else 1)
    floats = observation + 3 * spec.action_size + spec.goal_size + 6 + extra_floats
    return steps * floats * _FLOAT * _COPIES_OF_A_BATCH


def update_bytes(network: nn.Module, rows: float, copies: int = 1) -> int:
    """The bytes of `rows` inputs' activations, and of `copies` of weights and optimiser state."""
    weights = sum(tensor.numel() for tensor in network.parameters())
    # Every unit has a bias. Stacked networks keep theirs as [network, 1, unit].
    units = sum(t.numel() for t in network.parameters() if t.ndim == 1 or t.shape[-2] == 1)
    units += sum(each.activations for each in network.modules() if isinstance(each, ImageEncoder))
    return int((rows * units + copies * weights) * _FLOAT * _COPIES_OF_A_LAYER)


_COPIES_OF_A_WEIGHT = 4  # itself, its gradient, and Adam's two moments
_LAYERS = ("policy_sizes", "critic_sizes", "encoder_sizes", "head_sizes", "reward_sizes")
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)


@contextlib.contextmanager
def building_within_memory(config: Any, device: torch.device) -> Iterator[None]:
    """Refuse networks that can't fit: by the settings first, as wide layers initialise slowly."""
    copies = _COPIES_OF_A_WEIGHT if device.type == "cpu" else 1
    try:
        with limited_to(None), _Counting(copies):
            _require_room_for(copies * _FLOAT * _fewest_weights(config))
            yield
    except MemoryError as error:
        raise too_large(f"more memory than there is ({error})") from None


def _fewest_weights(config: Any) -> int:
    own = flat_keys.own_settings(type(config))
    values = flat_keys.to_flat(config)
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
    """Checks that each new tensor fits before it is allocated, in users' networks as in ours."""

    def __init__(self, copies: int) -> None:
        super().__init__()
        self._copies = copies
        self._alive = weakref.WeakSet[torch.UntypedStorage]()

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
