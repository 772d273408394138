"""A device that computes on the CPU, and like a GPU refuses to mix with it or with NumPy."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

DEVICE, CPU = torch.device("meta"), torch.device("cpu")
aten = torch.ops.aten


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=DEVICE, **layout
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()


class PretendGPU(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return _run(function, args, kwargs or {})


def _run(function, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    there = any(isinstance(tensor, OnDevice) for tensor in tensors)
    if not there and kwargs.get("device") != DEVICE:
        return function(*args, **kwargs)
    here = [tensor for tensor in tensors if not isinstance(tensor, OnDevice) and tensor.ndim]
    if there and here and function is not aten.copy_.default:
        raise RuntimeError(f"{function} got tensors on two devices")
    plain = tree_map_only(OnDevice, lambda tensor: tensor.held, (args, kwargs))
    result = function(*plain[0], **plain[1] | ({"device": CPU} if "device" in kwargs else {}))
    if function is aten.copy_.default:
        return args[0]
    if kwargs.get("device") == CPU or result is None:
        return result
    wrapped = tree_map(lambda x: OnDevice(x) if isinstance(x, torch.Tensor) else x, result)
    return return_and_correct_aliasing(function, args, kwargs, wrapped)
