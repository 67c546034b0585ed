"""This module finds the few largest of many scores, several times sooner than `torch.topk` does on a CPU."""

from functools import partial

import torch
from torch import Tensor

from seqwright.ops.dispatch import kernels_apply
from seqwright.ops.parallel_for import for_ranges

_LEAST_GAIN = 32  # columns for each one that is wanted
_NANOSECONDS_PER_SCORE = 0.3


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `scores.topk(k)` for `scores` (rows, columns), but for the order of equal ones and of NaN."""
    rows, columns = scores.shape
    if not kernels_apply(scores) or scores.requires_grad or scores.stride(1) != 1 or columns < _LEAST_GAIN * k:
        return tuple(scores.topk(k))  # type: ignore[return-value]
    from seqwright.ops.cpu_kernels.top_k import top_k

    best, places = scores.new_empty(rows, k), scores.new_empty(rows, k, dtype=torch.int64)
    work = partial(top_k, scores.numpy(), best.numpy(), places.numpy())
    for_ranges(work, rows, scores.numel() * _NANOSECONDS_PER_SCORE)
    return best, places
