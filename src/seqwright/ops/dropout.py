"""This dropout stores no mask."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.dispatch import Function, array_of, kernels_apply
from seqwright.ops.parallel_for import for_ranges

_NANOSECONDS_PER_ELEMENT = 0.3


def dropout(x: Tensor, rate: float, training: bool, onto: Tensor | None = None) -> Tensor:
    """In training, zero each element with probability `rate` and scale the others to keep the mean.

    The mask follows from torch's global generator, so `torch.manual_seed` repeats it on any number of threads.
    The result is added to `onto`, if given, which saves a residual sum its own pass over memory.
    """
    if not 0 <= rate <= 1:
        raise ValueError(f"`rate` must be from 0 to 1, but is {rate}")
    if training and rate > 0:
        if rate < 1 and kernels_apply(x, onto) and (onto is None or onto.shape == x.shape):
            key = int(torch.randint(2**62, (), device="cpu"))
            return cast(Tensor, _Dropout.apply(x, onto, float(rate), key))
        x = F.dropout(x, rate)
    return x if onto is None else onto + x


class _Dropout(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, onto: Tensor | None, rate: float, key: int) -> Tensor:
        from seqwright.ops.cpu_kernels.dropout import drop

        ctx.mask = rate, key
        out = x.new_empty(x.shape)
        base = None if onto is None else array_of(onto).ravel()
        work = partial(drop, array_of(x).ravel(), base, out.numpy().ravel(), key, rate)
        for_ranges(work, x.numel(), x.numel() * _NANOSECONDS_PER_ELEMENT)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return _Dropout.apply(grad, None, *ctx.mask), grad if ctx.needs_input_grad[1] else None, None, None
