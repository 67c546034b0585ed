"""Masks and argument checks for padded batches. The kernels index memory by what is checked here."""

import torch
from torch import Tensor

from seqwright.ops.dispatch import is_tracing


def within(lengths: Tensor, padded: Tensor) -> Tensor:
    """A (batch, time) mask that is true at the real steps of `padded`, which is (batch, time, ...)."""
    return torch.arange(padded.shape[1], device=padded.device) < lengths.to(padded.device)[:, None]


def zero_padding(padded: Tensor, lengths: Tensor) -> Tensor:
    """`padded` (batch, time, channels) with zeros past each length, whatever was there, NaN included."""
    return torch.where(within(lengths, padded)[..., None], padded, 0.0)


def check_shape(name: str, tensor: Tensor, **axes: int | None) -> None:
    """Raise unless `tensor` has exactly these axes. A size of None allows any."""
    if tensor.dim() != len(axes) or any(
        size is not None and size != actual for size, actual in zip(axes.values(), tensor.shape, strict=True)
    ):
        expected = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in axes.items())
        raise ValueError(f"`{name}` must have the shape ({expected}), but has {tuple(tensor.shape)}")


def check_range(name: str, values: Tensor, highest: int) -> None:
    """Raise unless `values` are integers from 0 to `highest`."""
    if values.is_floating_point() or values.dtype == torch.bool:
        raise TypeError(f"`{name}` must hold integers, but is {values.dtype}")
    if is_tracing() or values.is_meta or values.numel() == 0:
        return
    low, high = (int(bound) for bound in values.aminmax())
    if low < 0 or high > highest:
        raise ValueError(f"`{name}` must be from 0 to {highest}, but holds {low if low < 0 else high}")


def check_lengths(name: str, lengths: Tensor, padded: Tensor) -> None:
    """Raise unless `lengths` has one length for each example of `padded`, and each fits."""
    check_shape(name, lengths, batch=padded.shape[0])
    check_range(name, lengths, padded.shape[1])
