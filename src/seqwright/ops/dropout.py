"""Dropout that stores no mask."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.dispatch import Function, kernels_apply
from seqwright.ops.threads import for_ranges

_NANOSECONDS_PER_ELEMENT = 0.3


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """In training, zero each element with probability `rate` and scale the others to keep the mean.

    The mask follows from torch's global generator, so `torch.manual_seed` repeats it on any number of threads.
    """
    if not 0 <= rate <= 1:
        raise ValueError(f"`rate` must be from 0 to 1, but is {rate}")
    if not training or rate == 0:
        return x
    if rate == 1 or not kernels_apply(x):
        return F.dropout(x, rate)
    key = int(torch.randint(2**62, (), device="cpu"))
    return cast(Tensor, _Dropout.apply(x, float(rate), key))


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, key: int) -> Tensor:
        from seqwright.ops.kernels.dropout import drop

        ctx.mask = rate, key
        out = x.new_empty(x.shape)
        work = partial(drop, x.detach().contiguous().numpy().ravel(), out.numpy().ravel(), key, rate)
        for_ranges(work, x.numel(), x.numel() * _NANOSECONDS_PER_ELEMENT)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Dropout.apply(grad, *ctx.mask), None, None
