"""This module says when the tuned kernels apply, and how they join autograd."""

from typing import TYPE_CHECKING, Any

import torch
from numpy.typing import NDArray
from torch import Tensor


class Function(torch.autograd.Function):
    """This is torch's `Function`, with the annotation that its `apply` lacks."""

    if TYPE_CHECKING:

        @classmethod
        def apply(cls, *args: Any, **kwargs: Any) -> Any: ...


def is_tracing() -> bool:
    """Return whether torch records a graph or applies a `torch.func` transform. Neither can hold a kernel of ours."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        or torch._C._are_functorch_transforms_active()
    )


def is_exporting_onnx() -> bool:
    """Return whether torch records a graph for ONNX. Only then is it worth importing `torch.onnx` to ask."""
    return is_tracing() and torch.onnx.is_in_onnx_export()


def is_autocasting(tensor: Tensor) -> bool:
    """Return whether autocast is on for the device of `tensor`."""
    device = tensor.device.type
    return torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)


def kernels_apply(*tensors: Tensor | None) -> bool:
    """Return whether all the given tensors are plain float32 on the CPU, with something in them, and torch runs
    eagerly.
    """
    # Tracing comes first: under it, even looking at a size would fix that size in the graph.
    if is_tracing() or torch.is_autocast_enabled("cpu"):
        return False
    return all(
        type(t) in (Tensor, torch.nn.Parameter) and t.is_cpu and t.dtype == torch.float32 and t.numel() > 0
        for t in tensors
        if t is not None
    )


def array_of(tensor: Tensor) -> NDArray[Any]:
    """Return `tensor` as kernels take it: contiguous, and in the same memory if it already is."""
    return tensor.detach().contiguous().numpy()
