"""A fake GPU runs any code on the CPU, holds it to a GPU's rules, and counts the reads back to the host.

Torch's own fake tensors have no values, and in a CPU build no backward pass. Here the tensors are real, and a mark on
their storage says that they are on the GPU. This finds tensors on the wrong device, waits, and what `mps` lacks. It
knows nothing of a real GPU's kernels, rounding, memory or speed, and sees only the calls made from Python.
"""

import sys
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

MEMORY = 2**34

_TO_PYTHON = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__index__", "__float__", "__format__"}
_SIZED_BY_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive", "bincount", "one_hot"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_TAKE_ANY_DEVICE = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "_parse_to"}
# The arguments that must lie on the CPU, by position; and those that are read back unless they do.
_PACKING = {"lstm": [1], "gru": [1], "rnn_relu": [1], "_pack_padded_sequence": [1], "_pad_packed_sequence": [1]}
_READ_ON_THE_HOST = {"ctc_loss": [2, 3]}
_NOT_ON_MPS = {"ctc_loss"}


def _tensors(value):
    if isinstance(value, Tensor):
        return [] if torch.nn.parameter.is_lazy(value) else [value]
    if isinstance(value, slice):
        value = value.start, value.stop
    return [tensor for each in value for tensor in _tensors(each)] if isinstance(value, list | tuple) else []


def _is_on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "is_on_gpu")


class FakeGpu(TorchFunctionMode):
    def __init__(self, kind):
        super().__init__()
        self.device = torch.device(kind, 0)
        self.reads = []  # where each was made
        self.random_state = torch.tensor([0])

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        given = _tensors([*args, *kwargs.values()])
        on_gpu = [each for each in given if _is_on_gpu(each)]
        if name == "__get__" and on_gpu and (attribute := function.__self__.__name__) in self._attributes:
            return self._attributes[attribute]
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *args, **kwargs)
        to_gpu = bool(on_gpu)
        if kwargs.get("device") is not None and name != "_parse_to":
            to_gpu = torch.device(kwargs["device"]).type == self.device.type
            kwargs["device"] = "cpu" if to_gpu else kwargs["device"]
        if on_gpu:
            self._check(name, args, given)
        result = function(*args, **kwargs)
        for tensor in _tensors(result) if to_gpu else ():
            if not any(tensor.untyped_storage() is each.untyped_storage() for each in given):
                self._place(tensor)
                if name == "_pack_padded_sequence":
                    break  # its second result, the sizes of the batches, stays on the CPU
        return result

    @property
    def _attributes(self):
        return {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}

    def _place(self, tensor):
        if tensor.dtype == torch.float64 and self.device.type == "mps":
            raise TypeError("mps has no float64")
        tensor.untyped_storage().is_on_gpu = True
        return tensor

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        like = args[0] if args and isinstance(args[0], Tensor) else None
        device, dtype, *_ = (name, None) if name in ("cpu", "cuda") else torch._C._nn._parse_to(*args, **kwargs)
        was_on_gpu = _is_on_gpu(tensor)
        to_gpu = was_on_gpu if device is None else torch.device(device).type == self.device.type
        to_gpu = to_gpu if like is None else _is_on_gpu(like)
        if was_on_gpu and not to_gpu:
            self._note_read()
        moved = tensor.to("cpu" if to_gpu else device, dtype, copy=copy or to_gpu != was_on_gpu)
        return self._place(moved) if to_gpu else moved

    def _check(self, name, args, given):
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert a {self.device} tensor to NumPy")
        if name in _NOT_ON_MPS and self.device.type == "mps":
            raise NotImplementedError(f"mps has no `{name}`")
        if name in _INDEXING:
            indices = _tensors(args[1])
            is_mixed = not _is_on_gpu(args[0]) and any(each.ndim for each in indices if _is_on_gpu(each))
            is_mixed |= name != "__getitem__" and _is_on_gpu(args[0]) != all(map(_is_on_gpu, _tensors(args[2])))
            is_read = any(_is_on_gpu(each) and (each.dtype == torch.bool or not each.ndim) for each in indices)
        else:
            sizes = _tensors([args[index] for index in _PACKING.get(name, ()) if isinstance(args[index], Tensor)])
            lengths = _tensors([args[index] for index in _READ_ON_THE_HOST.get(name, ())])
            others = [each for each in given if not any(each is own for own in (*sizes, *lengths))]
            is_mixed = any(map(_is_on_gpu, sizes)) or any(each.ndim and not _is_on_gpu(each) for each in others)
            is_read = name in _TO_PYTHON | _SIZED_BY_VALUES or any(map(_is_on_gpu, lengths))
            is_read |= name == "copy_" and not _is_on_gpu(args[0])
            is_read |= name == "repeat_interleave" and len(given) > 1
        if is_mixed and name not in _TAKE_ANY_DEVICE:
            raise RuntimeError(f"`{name}` expected all tensors on one device, but found {self.device} and cpu")
        if is_read:
            self._note_read()

    def _note_read(self):
        frame = sys._getframe()
        while frame.f_code.co_filename == __file__:
            frame = frame.f_back
        self.reads.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")


@contextmanager
def fake_gpu(kind):
    """Make torch find one GPU, `cuda` or `mps`, in this thread."""
    import torch._dynamo  # an optimizer would import it, and it must not get to know the fake

    gpu = FakeGpu(kind)
    functions = {
        "device_count": lambda: 1,
        "manual_seed": lambda seed: setattr(gpu, "random_state", torch.tensor([seed])),
        "get_rng_state": lambda *_: gpu.random_state,
        "set_rng_state": lambda state, *_: setattr(gpu, "random_state", state),
    }
    if kind == "cuda":
        functions |= dict.fromkeys(["memory_reserved", "memory_allocated", "max_memory_allocated"], lambda _: 0)
        functions |= {
            "is_available": lambda: True,
            "device": nullcontext,
            "get_device_name": lambda _: "Fake",
            "get_device_capability": lambda _: (7, 5),  # with no bfloat16, as CUDA's autocast passes it by
            "mem_get_info": lambda _: (MEMORY, MEMORY),
        }
    else:
        functions |= dict.fromkeys(["current_allocated_memory", "driver_allocated_memory"], lambda: 0)
        functions |= {"recommended_max_memory": lambda: MEMORY}
    with ExitStack() as stack:
        stack.enter_context(mock.patch.multiple(torch.get_device_module(kind), **functions))
        yield stack.enter_context(gpu)
