"""Learning on one device while the agent acts on the CPU."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import nn

from metarl.errors import InputError, require_choice
from metarl.learners.config import DEVICES

Module = TypeVar("Module", bound=nn.Module)
CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    name = require_choice("device", name, DEVICES)
    if name == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(f"the device is cuda, but PyTorch {torch.__version__} finds no GPU")
    return torch.device("cpu")


def device_of(module: nn.Module) -> torch.device:
    return next(module.parameters()).device


def moved(fields: dict[str, Any], device: torch.device) -> dict[str, Any]:
    return {
        name: moved(value, device) if isinstance(value, dict) else value.to(device)
        for name, value in fields.items()
    }


class DeviceCopy:
    """The learner's copies of an agent's networks. On the CPU they are the networks themselves."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pairs: list[tuple[nn.Parameter, nn.Parameter]] = []

    def of(self, network: Module) -> Module:
        if self._device.type == "cpu":
            return network
        twin = copy.deepcopy(network).to(self._device)
        self._pairs += zip(network.parameters(), twin.parameters(), strict=True)
        return twin

    @contextlib.contextmanager
    def learning(self) -> Iterator[None]:
        """A block in which to learn: the copies start from the agent's weights, and end in them."""
        with torch.no_grad():
            for own, twin in self._pairs:
                twin.copy_(own)
        yield
        with torch.no_grad():
            for own, twin in self._pairs:
                own.copy_(twin)
