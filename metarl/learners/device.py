"""Learning on one device while the agent acts on the CPU."""

import contextlib
import copy
import functools
import os
from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import nn

from metarl.errors import InputError, require_choice
from metarl.learners.config import DEVICES

Module = TypeVar("Module", bound=nn.Module)
CPU = torch.device("cpu")


def choose_device(name: str, *, learners: int = 1) -> torch.device:
    """The device of each of this machine's `learners`, who can't share a GPU.

    Choosing a GPU makes PyTorch's kernels deterministic, for the rest of the process.
    """
    name = require_choice("device", name, DEVICES)
    if name == "cpu":
        return CPU
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if gpus >= learners:
        _use_deterministic_kernels()
        return torch.device("cuda")
    if name == "auto":
        return CPU
    if not gpus:
        raise InputError(f"the device is cuda, but PyTorch {torch.__version__} finds no GPU")
    raise InputError(
        f"{learners} learners on this machine need a GPU each, and it has {gpus}; pass --device cpu"
    )


def _use_deterministic_kernels() -> None:
    """Without these, sums on a GPU depend on timing, and neither a seed nor a resume repeats."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuDNN's LSTM needs it
    torch.backends.cudnn.benchmark = False  # it picks a convolution by timing several
    # Not `warn_only`, under which attention keeps its nondeterministic backward pass. A user whose
    # layer has no deterministic kernel can ask for that beforehand.
    if not torch.are_deterministic_algorithms_enabled():
        torch.use_deterministic_algorithms(True)


@contextlib.contextmanager
def quick_products() -> Iterator[None]:
    """Multiply matrices with oneDNN's kernels, on a processor where they keep float32's precision.

    PyTorch's usual library, MKL, leaves half the width of a recent AMD processor unused.
    """
    with _products_in("bf16") if _onednn_is_precise() else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def _products_in(precision: str) -> Iterator[None]:
    """Allowing bfloat16 is what sends float32 products to oneDNN, which may or may not round."""
    products = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, products.fp32_precision = products.fp32_precision, precision
    try:
        yield
    finally:
        products.fp32_precision = before


@functools.cache
def _onednn_is_precise() -> bool:
    finer_than_bfloat16 = torch.full((256, 256), 1 + 2**-12)
    with _products_in("bf16"):
        return torch.equal(finer_than_bfloat16 @ torch.eye(256), finer_than_bfloat16)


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
    def learning(self, *, quick: bool = True) -> Iterator[None]:
        """A block in which to learn: the copies start from the agent's weights, and end in them.

        `quick` asks for `quick_products`, which are several times slower inside fused attention.
        """
        with torch.no_grad():
            for own, twin in self._pairs:
                twin.copy_(own)
        with quick_products() if quick else contextlib.nullcontext():
            yield
        with torch.no_grad():
            for own, twin in self._pairs:
                own.copy_(twin)
