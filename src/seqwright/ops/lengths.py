"""These functions mask padded batches and check arguments. The kernels index memory by what is checked here."""

import torch
from torch import Tensor

from seqwright.ops.devices import upload
from seqwright.ops.dispatch import is_tracing


def within(lengths: Tensor, padded: Tensor) -> Tensor:
    """Return a (batch, time) mask that is true at the real steps of `padded`, which is (batch, time, ...)."""
    return torch.arange(padded.shape[1], device=padded.device) < upload(lengths, padded.device)[:, None]


def zero_padding(padded: Tensor, lengths: Tensor) -> Tensor:
    """Return `padded` (batch, time, channels) with zeros past each length, whatever was there, NaN included."""
    return torch.where(within(lengths, padded)[..., None], padded, 0.0)


def check_shape(name: str, tensor: Tensor, **axes: int | None) -> None:
    """Raise unless `tensor` has exactly these axes. A size of None allows any."""
    if tensor.dim() != len(axes) or any(
        size is not None and size != actual for size, actual in zip(axes.values(), tensor.shape, strict=True)
    ):
        expected = ", ".join(axis if size is None else f"{axis}={size}" for axis, size in axes.items())
        raise ValueError(f"`{name}` must have the shape ({expected}), but has {tuple(tensor.shape)}")


def check_range(name: str, values: Tensor, highest: int) -> None:
    """Raise unless `values` are integers from 0 to `highest`.

    Those on a GPU are not read, as that would wait for all the work before. None of our kernels runs there.
    """
    if values.is_floating_point() or values.dtype == torch.bool:
        raise TypeError(f"`{name}` must hold integers, but is {values.dtype}")
    if is_tracing() or not values.is_cpu or values.numel() == 0:
        return
    low, high = (int(bound) for bound in values.aminmax())
    if low < 0 or high > highest:
        raise ValueError(f"`{name}` must be from 0 to {highest}, but holds {low if low < 0 else high}")


def check_lengths(name: str, lengths: Tensor, padded: Tensor) -> None:
    """Raise unless `lengths` has one length for each example of `padded`, and each fits."""
    check_shape(name, lengths, batch=padded.shape[0])
    check_range(name, lengths, padded.shape[1])


def checked_targets(scores: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """Check a loss's arguments. Returns the targets as int64, with zeros as their padding."""
    check_shape("scores", scores, batch=None, time=None, classes=None)
    check_shape("targets", targets, batch=scores.shape[0], length=None)
    check_lengths("lengths", lengths, scores)
    check_lengths("target_lengths", target_lengths, targets)
    targets = targets.masked_fill(~within(target_lengths, targets), 0)
    check_range("targets", targets, scores.shape[2] - 1)
    return targets.to(scores.device, torch.int64)


def example_weights(grad: Tensor, losses: Tensor) -> Tensor:
    """Return the factor (batch, 1, 1) on each example's saved gradient.

    It is zero at an impossible target, whatever came from upstream. A loss of NaN stays visible in the gradient.
    """
    return grad.masked_fill(losses.isposinf(), 0.0).masked_fill(losses.isnan(), torch.nan)[:, None, None]
