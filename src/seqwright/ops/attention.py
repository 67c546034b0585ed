"""This module computes multi-head attention, between the projections that go in and the one that comes out."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.dispatch import Function, array_of, kernels_apply
from seqwright.ops.lengths import check_lengths, check_shape, within
from seqwright.ops.parallel_for import for_ranges

# The kernel keeps every weight and does not tile, so torch's flash attention takes the longer sequences.
_MOST_STEPS = 128
_NANOSECONDS_PER_PRODUCT = 0.1  # for each query, key and channel


def attention(
    queries: Tensor, keys_values: Tensor, heads: int, lengths: Tensor | None = None, causal: bool = False
) -> Tensor:
    """Return scaled dot-product attention, with the heads side by side: (batch, queries, size), as `queries` are.

    `keys_values` is (batch, keys, 2 * size): each step's keys, then its values. A query sees the keys within
    `lengths` (batch,), and if `causal` none at a later position than its own. With no key to see it gives zero.
    """
    check_shape("queries", queries, batch=None, queries=None, size=None)
    check_shape("keys_values", keys_values, batch=queries.shape[0], keys=None, channels=2 * queries.shape[2])
    if heads < 1 or queries.shape[2] % heads:
        raise ValueError(f"`heads` must divide the size of {queries.shape[2]}, but is {heads}")
    if lengths is not None:
        check_lengths("lengths", lengths, keys_values)

    if not (kernels_apply(queries, keys_values) and _kernel_wins(queries, keys_values, heads)):
        return _plain(queries, keys_values, heads, lengths, causal)
    if lengths is None:
        lengths = torch.full((len(queries),), keys_values.shape[1], device="cpu")
    return cast(Tensor, _Attention.apply(queries, keys_values, heads, lengths.long().cpu(), bool(causal)))


def has_kernel_for_steps(weight: Tensor, heads: int) -> bool:
    """Tell whether `DecoderBlocks` take an attention whose queries this `weight` makes."""
    return kernels_apply(weight) and _heads_fill_vectors(len(weight), heads)


def _kernel_wins(queries: Tensor, keys_values: Tensor, heads: int) -> bool:
    return _heads_fill_vectors(queries.shape[2], heads) and max(queries.shape[1], keys_values.shape[1]) <= _MOST_STEPS


def _heads_fill_vectors(size: int, heads: int) -> bool:
    from seqwright.ops.cpu_kernels.simd import FLOAT_LANES

    return size // heads % FLOAT_LANES == 0


def _plain(queries: Tensor, keys_values: Tensor, heads: int, lengths: Tensor | None, causal: bool) -> Tensor:
    visible = None if lengths is None else within(lengths, keys_values)[:, None, None, :]
    if causal and visible is not None:  # torch takes a mask or the flag, not both
        own, other = (torch.arange(each.shape[1], device=each.device) for each in (queries, keys_values))
        visible, causal = visible & (other <= own[:, None]), False
    keys, values = keys_values.unflatten(2, (2, heads, -1)).unbind(2)
    queries, keys, values = (each.transpose(1, 2) for each in (queries.unflatten(2, (heads, -1)), keys, values))
    return F.scaled_dot_product_attention(queries, keys, values, visible, is_causal=causal).transpose(1, 2).flatten(2)


class _Attention(Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys_values: Tensor, heads: int, lengths: Tensor, causal: bool) -> Tensor:
        from seqwright.ops.cpu_kernels.attention import attend
        from seqwright.ops.cpu_kernels.simd import FLOAT_LANES, whole_vectors

        batch, keys, _ = keys_values.shape
        weights = queries.new_empty(batch, heads, keys, whole_vectors(queries.shape[1], FLOAT_LANES))
        out = queries.new_empty(queries.shape)
        given = array_of(queries), array_of(keys_values), array_of(lengths)
        work = partial(attend, *given, causal, weights.numpy(), out.numpy())
        for_ranges(work, batch, queries.numel() * keys * _NANOSECONDS_PER_PRODUCT)
        ctx.save_for_backward(queries, keys_values, lengths, weights)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from seqwright.ops.cpu_kernels.attention import attend_backward

        queries, keys_values, lengths, weights = ctx.saved_tensors
        grads = queries.new_empty(queries.shape), keys_values.new_empty(keys_values.shape)
        given = array_of(queries), array_of(keys_values), array_of(lengths), array_of(weights), array_of(grad)
        work = partial(attend_backward, *given, grads[0].numpy(), grads[1].numpy())
        for_ranges(work, len(grad), 2 * grad.numel() * keys_values.shape[1] * _NANOSECONDS_PER_PRODUCT)
        return *grads, None, None, None
