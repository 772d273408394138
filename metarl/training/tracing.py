"""Turning a function that mixes NumPy and PyTorch into a program for `torch.export`."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

Size = int | Sequence[int] | None


def traced(function: Callable[..., Any], examples: tuple[Any, ...]) -> torch.export.ExportedProgram:
    """The program of a function whose results are all tensors that it made itself.

    Only TorchDynamo follows NumPy code. `torch.export` can run it with `strict=True`, but then
    saves zeros in place of every array that an object or a module holds. So its graph is taken
    from `torch.compile`, and exported with those arrays as buffers.
    """
    calls = []

    def backend(graph: torch.fx.GraphModule, _: Any) -> Callable[..., Any]:
        def run(*inputs: Tensor) -> Any:
            calls.append((graph, inputs, outputs := graph(*inputs)))
            return outputs

        return run

    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=False)
    options = {"allow_rnn": True, "capture_scalar_outputs": True}
    # A network may ask `torch.compiler.is_exporting()` whether its shapes have to be fixed.
    exporting = mock.patch.object(torch.compiler, "_is_exporting_flag", True)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about the tensors that stand in for arrays
        with torch._dynamo.config.patch(options), exporting:
            results = compiled(*examples)
        [(graph, inputs, outputs)] = calls
        return torch.export.export(_Bound(graph, inputs, outputs, examples, results), examples)


class _Bound(nn.Module):
    """A flat graph with its function's arguments and results. Its other inputs are buffers."""

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        arguments: Any,
        results: Any,
    ) -> None:
        super().__init__()
        self.graph = graph
        passed = {id(tensor): place for place, tensor in enumerate(pytree.tree_leaves(arguments))}
        self._inputs = [passed.get(id(tensor)) for tensor in inputs]
        for index, tensor in enumerate(inputs):
            if id(tensor) not in passed:
                self.register_buffer(f"held_{index}", tensor.detach().clone())
        made = {id(tensor): place for place, tensor in enumerate(outputs)}
        leaves, self._structure = pytree.tree_flatten(results)
        self._outputs = [made[id(tensor)] for tensor in leaves]

    def forward(self, *arguments: Any) -> Any:
        passed = pytree.tree_leaves(arguments)
        inputs = (
            self.get_buffer(f"held_{index}") if place is None else passed[place]
            for index, place in enumerate(self._inputs)
        )
        outputs = self.graph(*inputs)
        return pytree.tree_unflatten([outputs[place] for place in self._outputs], self._structure)


class TorchGenerator:
    """The common draws of a `np.random.Generator`, made with PyTorch's global generator."""

    def random(self, size: Size = None, dtype: Any = np.float64) -> np.ndarray:
        return torch.rand(_shape(size), dtype=torch.float64).numpy().astype(dtype)

    def standard_normal(self, size: Size = None, dtype: Any = np.float64) -> np.ndarray:
        return torch.randn(_shape(size), dtype=torch.float64).numpy().astype(dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> np.ndarray:
        return low + (high - low) * self.random(_shape(size, low, high))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> np.ndarray:
        return loc + scale * self.standard_normal(_shape(size, loc, scale))

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> np.ndarray:
        return loc - scale * np.log(-np.log(self.random(_shape(size, loc, scale))))

    def integers(
        self, low: Any, high: Any = None, size: Size = None, dtype: Any = np.int64
    ) -> np.ndarray:
        if high is None:
            low, high = 0, low
        return np.floor(self.uniform(low, high, size)).astype(dtype)

    def choice(self, a: Any, size: Size = None, *, p: Any = None) -> np.ndarray:
        options = np.arange(a) if isinstance(a, int) else np.asarray(a)
        scores = self.gumbel(size=(*_shape(size), len(options)))
        places = (scores if p is None else scores + np.log(np.asarray(p))).argmax(-1)
        return options[places[None]][0]  # the tracer would read a lone index as a Python int


def _shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    """A draw's shape: `size`, or else that of its distribution's parameters."""
    if size is None:
        return tuple(torch.broadcast_shapes(*(np.asarray(each).shape for each in parameters)))
    return (size,) if isinstance(size, int) else tuple(size)
