"""The LSTM on a CPU: one large product for the inputs of all real steps, and a kernel for the recurrence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.activations import Activation
from seqwright.ops.dispatch import Function
from seqwright.ops.kernels import lstm as kernels
from seqwright.ops.kernels.product import panels_of
from seqwright.ops.kernels.simd import FLOAT_LANES, Integers, whole_vectors
from seqwright.ops.recurrent import Direction, State
from seqwright.ops.threads import map_jobs, thread_count

_NANOSECONDS_PER_PRODUCT = 0.03

_Cell = tuple[int, int, float]  # the two activations' codes, and the clip


def run(
    directions: Sequence[Direction],
    activations: tuple[Activation, Activation],
    clip: float | None,
    x: Tensor,
    lengths: Tensor,
    state: State,
) -> tuple[Tensor, State]:
    """The outputs and the final (h, c), as `LSTM.forward` gives them."""
    batch, time, _ = x.shape
    size = directions[0].hidden_weight.shape[1]
    codes = kernels.ACTIVATION_CODES
    cell = codes[activations[0]], codes[activations[1]], float(clip or math.inf)
    layout = _Layout.of(lengths, time)
    inputs = x.flatten(0, 1).index_select(0, layout.positions)

    results = []
    for index, direction in enumerate(directions):
        h, c = (_widened(part[layout.order, index * size : (index + 1) * size]) for part in state)
        steps = layout.steps[::-1].copy() if index else layout.steps
        result = _Direction.apply(inputs, *_weights(direction), h, c, steps, layout.lengths, cell)
        results.append([part if part.shape[1] == size else part[:, :size] for part in result])
    rows, h, c = (torch.cat(parts, 1) if len(parts) > 1 else parts[0] for parts in zip(*results, strict=True))

    outputs = rows.new_zeros(batch * time, rows.shape[1]).index_add_(0, layout.positions, rows)
    unsorted = layout.order.argsort()
    return outputs.unflatten(0, (batch, time)), (h.index_select(0, unsorted), c.index_select(0, unsorted))


@dataclass(frozen=True)
class _Layout:
    """Which steps of a padded batch are real, in the order that the kernels want them."""

    order: Tensor  # (batch,): the examples from the longest down
    lengths: Integers  # (batch,), in that order
    steps: Integers  # (time, 2): each time step's first row, and its number of rows
    positions: Tensor  # (rows,): each row's index among batch * time

    @classmethod
    def of(cls, lengths: Tensor, time: int) -> "_Layout":
        unsorted = lengths.cpu().numpy().astype(np.int64)
        order = np.argsort(-unsorted, kind="stable")
        times = np.arange(time)[:, None]
        real = times < unsorted[order]
        counts = real.sum(1)
        steps = np.stack([counts.cumsum() - counts, counts], 1)
        return cls(torch.from_numpy(order), unsorted[order], steps, torch.from_numpy((order * time + times)[real]))


def _widened(tensor: Tensor) -> Tensor:
    """With zeros that bring the last axis to whole vectors. The extra hidden units have no weights, so no effect."""
    extra = whole_vectors(tensor.shape[-1], FLOAT_LANES) - tensor.shape[-1]
    return F.pad(tensor, (0, extra)) if extra else tensor


def _weights(direction: Direction) -> list[Tensor]:
    """The input weight, the hidden weight and one bias, for the widened hidden size."""
    bias = direction.input_bias if direction.hidden_bias is None else direction.input_bias + direction.hidden_bias
    tensors = [direction.input_weight, _widened(direction.hidden_weight), bias]
    if tensors[1] is direction.hidden_weight:
        return tensors
    return [_widened(t.unflatten(0, (4, -1)).movedim(1, -1)).movedim(-1, 1).flatten(0, 1) for t in tensors]


def _recur(
    kernel: Callable[..., None], steps: Integers, lengths: Integers, cell: _Cell, weight: Tensor, *tensors: Tensor
) -> None:
    """Give each thread a range of examples with an equal share of the steps. They never wait for one another."""
    work = partial(kernel, steps, cell, panels_of(weight), *(tensor.detach().numpy() for tensor in tensors))
    ends = lengths.cumsum()
    nanoseconds = int(ends[-1]) * weight.numel() * _NANOSECONDS_PER_PRODUCT
    parts = thread_count(nanoseconds)
    bounds = sorted({0, *ends.searchsorted(ends[-1] * np.arange(1, parts) / parts, "right").tolist(), len(lengths)})
    map_jobs([partial(work, start, stop) for start, stop in pairwise(bounds)], nanoseconds)


class _Direction(Function):
    """Maps the inputs (rows, channels) and the initial state to the outputs (rows, hidden) and the final state."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        input_weight: Tensor,
        hidden_weight: Tensor,
        bias: Tensor,
        h: Tensor,
        c: Tensor,
        steps: Integers,
        lengths: Integers,
        cell: _Cell,
    ) -> tuple[Tensor, Tensor, Tensor]:
        gates = torch.addmm(bias, inputs, input_weight.T)
        trace, outputs = h.new_empty(3, len(inputs), h.shape[1]), h.new_empty(len(inputs), h.shape[1])
        h, c = _copy(h), _copy(c)
        _recur(kernels.forward, steps, lengths, cell, hidden_weight.T, gates, trace, outputs, h, c)
        ctx.save_for_backward(inputs, input_weight, hidden_weight, gates, trace)
        ctx.constants = steps, lengths, cell
        return outputs, h, c

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor, grad_h: Tensor, grad_c: Tensor) -> tuple[Tensor | None, ...]:
        inputs, input_weight, hidden_weight, gates, trace = ctx.saved_tensors
        steps, lengths, cell = ctx.constants
        grad_gates, grad_h, grad_c = torch.empty_like(gates), _copy(grad_h), _copy(grad_c)
        tensors = gates, trace, grad_outputs.contiguous(), grad_gates, grad_h, grad_c
        _recur(kernels.backward, steps, lengths, cell, hidden_weight, *tensors)
        needed = ctx.needs_input_grad
        return (
            grad_gates @ input_weight if needed[0] else None,
            grad_gates.T @ inputs if needed[1] else None,
            grad_gates.T @ trace[0] if needed[2] else None,
            grad_gates.sum(0) if needed[3] else None,
            grad_h,
            grad_c,
            *[None] * 3,
        )


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
