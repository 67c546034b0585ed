"""On a CPU, the LSTM is one large product for the inputs of all real steps, and a kernel for the recurrence."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.cpu_kernels import lstm as kernels
from seqwright.ops.cpu_kernels.matmul import panels_of
from seqwright.ops.cpu_kernels.simd import FLOAT_LANES, Integers, whole_vectors
from seqwright.ops.dispatch import Function
from seqwright.ops.parallel_for import map_jobs, thread_count
from seqwright.ops.rnn_base import Activation, Direction, Packing, State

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
    """Return the outputs and the final (h, c), as `LSTM.forward` gives them."""
    size = directions[0].hidden_weight.shape[1]
    codes = kernels.ACTIVATION_CODES
    cell = codes[activations[0]], codes[activations[1]], float(clip or math.inf)
    packing = Packing(lengths, x)
    inputs, state = packing.pack(x), tuple(packing.sort(part) for part in state)
    steps = np.stack([packing.counts.cumsum() - packing.counts, packing.counts], 1)

    results = []
    for index, direction in enumerate(directions):
        h, c = (_widened(part[:, index * size : (index + 1) * size]) for part in state)
        reading = steps[::-1].copy() if index else steps
        peepholes = _widened(h.new_empty(0, size) if direction.peepholes is None else direction.peepholes.view(3, size))
        result = _Direction.apply(inputs, *_weights(direction), peepholes, h, c, reading, packing.lengths, cell)
        results.append([part if part.shape[1] == size else part[:, :size] for part in result])
    rows, h, c = (torch.cat(parts, 1) if len(parts) > 1 else parts[0] for parts in zip(*results, strict=True))
    return packing.unpack(rows), (packing.unsort(h), packing.unsort(c))


def _widened(tensor: Tensor) -> Tensor:
    """Return `tensor` with zeros that bring the last axis to whole vectors. The extra hidden units have no weights, so
    no effect.
    """
    extra = whole_vectors(tensor.shape[-1], FLOAT_LANES) - tensor.shape[-1]
    return F.pad(tensor, (0, extra)) if extra else tensor


def _weights(direction: Direction) -> list[Tensor]:
    """Return the input weight, the hidden weight and one bias, for the widened hidden size."""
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
    """This function maps the inputs (rows, channels) and the initial state to the outputs (rows, hidden) and the final
    state.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        input_weight: Tensor,
        hidden_weight: Tensor,
        bias: Tensor,
        peepholes: Tensor,
        h: Tensor,
        c: Tensor,
        steps: Integers,
        lengths: Integers,
        cell: _Cell,
    ) -> tuple[Tensor, Tensor, Tensor]:
        gates = torch.addmm(bias, inputs, input_weight.T)
        trace, outputs = h.new_empty(3, len(inputs), h.shape[1]), h.new_empty(len(inputs), h.shape[1])
        h, c = _copy(h), _copy(c)
        _recur(kernels.forward, steps, lengths, cell, hidden_weight.T, peepholes, gates, trace, outputs, h, c)
        ctx.save_for_backward(inputs, input_weight, hidden_weight, peepholes, gates, trace)
        ctx.constants = steps, lengths, cell
        return outputs, h, c

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_outputs: Tensor, grad_h: Tensor, grad_c: Tensor) -> tuple[Tensor | None, ...]:
        inputs, input_weight, hidden_weight, peepholes, gates, trace = ctx.saved_tensors
        steps, lengths, cell = ctx.constants
        grad_gates, grad_h, grad_c = torch.empty_like(gates), _copy(grad_h), _copy(grad_c)
        tensors = peepholes, gates, trace, grad_outputs.contiguous(), grad_gates, grad_h, grad_c
        _recur(kernels.backward, steps, lengths, cell, hidden_weight, *tensors)
        needed = ctx.needs_input_grad
        return (
            _product(grad_gates, input_weight) if needed[0] else None,
            _product(grad_gates.T, inputs) if needed[1] else None,
            grad_gates.T @ trace[0] if needed[2] else None,
            grad_gates.sum(0) if needed[3] else None,
            _peephole_gradient(gates, grad_gates, trace[1], cell[2]) if needed[4] else None,
            grad_h,
            grad_c,
            *[None] * 3,
        )


def _peephole_gradient(gates: Tensor, grad_gates: Tensor, old_c: Tensor, clip: float) -> Tensor:
    (i, f, g, _), (grad_i, grad_f, _, grad_o) = gates.chunk(4, 1), grad_gates.chunk(4, 1)
    new_c = (f * old_c + i * g).clamp(-clip, clip)
    return torch.stack([(grad * c).sum(0) for grad, c in ((grad_i, old_c), (grad_f, old_c), (grad_o, new_c))])


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Return the matrix product, computed transposed where that is faster.

    MKL is several times slower when a result has few columns, as with few input channels, than few rows.
    """
    return (right.T @ left.T).T.contiguous() if right.shape[1] < FLOAT_LANES else left @ right


def _copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
