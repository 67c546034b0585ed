"""These kernels compute attention over short sequences, straight from the layout of the projections.

Scores are held as (keys, queries), with a query in each lane, so the softmax never sums across a vector.
`queries` are (batch, queries, size) and `keys_values` (batch, keys, 2 * size). `weights` are (batch, heads, keys,
queries rounded up to whole vectors). A head's size is a whole number of vectors.
"""

import math

import numpy as np

from seqwright.ops.cpu_kernels.matmul import add_product, set_product
from seqwright.ops.cpu_kernels.simd import (
    FLOAT_LANES,
    Floats,
    Integers,
    element,
    exp,
    floats,
    if_less,
    lane_max,
    lane_sum,
    load,
    maximum,
    prefetch,
    store,
)
from seqwright.ops.jit import borrowing_kernel, inline, kernel


@kernel("attention")
def attend(
    queries: Floats,
    keys_values: Floats,
    lengths: Integers,
    causal: bool,
    weights: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill `weights` and `out` for the examples from `start` to `stop`."""
    size, heads, lanes = queries.shape[2], weights.shape[1], weights.shape[3]
    width = size // heads
    transposed = np.zeros((width, lanes), np.float32)
    last_visible = np.empty(lanes, np.float32)
    for query in range(lanes):
        last_visible[query] = query if causal else math.inf

    for example in range(start, stop):
        length = lengths[example]
        for head in range(heads):
            low, high = head * width, (head + 1) * width
            _prefetch_part(queries, example + 1, head, heads)
            _prefetch_part(keys_values, example + 1, head, heads)
            _prefetch_part(out, example + 1, head, heads)
            scores = weights[example, head, :length]
            _transpose(transposed, queries[example, :, low:high])
            set_product(scores, keys_values[example, :length, low:high], transposed)
            _softmax(scores, last_visible, 1 / math.sqrt(width))
            values = keys_values[example, :length, size + low : size + high]
            set_product(out[example, :, low:high], scores.T, values)


@kernel("the gradient of attention")
def attend_backward(
    queries: Floats,
    keys_values: Floats,
    lengths: Integers,
    weights: Floats,
    grad: Floats,
    grad_queries: Floats,
    grad_keys_values: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill both gradients for the examples from `start` to `stop`."""
    size, heads, lanes = queries.shape[2], weights.shape[1], weights.shape[3]
    width = size // heads
    transposed = np.zeros((width, lanes), np.float32)
    scratch = np.empty(weights.shape[2:], np.float32)

    for example in range(start, stop):
        length = lengths[example]
        grad_keys_values[example, length:] = 0.0
        memory, grad_memory = keys_values[example, :length], grad_keys_values[example, :length]
        grad_scores = scratch[:length]
        for head in range(heads):
            low, high = head * width, (head + 1) * width
            for array in queries, keys_values, grad, grad_queries, grad_keys_values:
                _prefetch_part(array, example + 1, head, heads)
            shares, grad_out = weights[example, head, :length], grad[example, :, low:high]
            set_product(grad_memory[:, size + low : size + high], shares, grad_out)
            _transpose(transposed, grad_out)
            set_product(grad_scores, memory[:, size + low : size + high], transposed)
            _softmax_backward(grad_scores, shares, 1 / math.sqrt(width))
            set_product(grad_memory[:, low:high], grad_scores, queries[example, :, low:high])
            set_product(grad_queries[example, :, low:high], grad_scores.T, memory[:, low:high])


@kernel("a decoder's attention")
def attend_to_rows(
    queries: Floats, pool: Floats, rows: Integers, heads: int, out: Floats, start: int, stop: int
) -> None:
    """Fill `out` for the examples from `start` to `stop`. Each has one query, and sees its `rows` of the `pool`."""
    size, length = queries.shape[1], rows.shape[1]
    width = size // heads
    scale = np.float32(1 / math.sqrt(width))
    weights = np.empty((heads, length + FLOAT_LANES), np.float32)
    for example in range(start, stop):
        for time in range(length):
            row = rows[example, time]
            for head in range(heads):
                products = floats(0.0)
                for channel in range(head * width, (head + 1) * width, FLOAT_LANES):
                    products += load(queries, (example, channel)) * load(pool, (row, channel))
                    prefetch(pool, (row, size + channel))
                weights[head, time] = lane_sum(products) * scale
        for head in range(heads):
            _softmax_of_row(weights[head], length)
            for channel in range(head * width, (head + 1) * width, FLOAT_LANES):
                total = floats(0.0)
                for time in range(length):
                    total += load(pool, (rows[example, time], size + channel)) * element(weights, (head, time))
                store(out, (example, channel), total)


@borrowing_kernel("a decoder's attention to its source")
def attend_to_panels(
    queries: Floats,
    keys: Floats,
    values: Floats,
    lengths: Integers,
    examples: Integers,
    weights: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Fill `out` (rows, size) and `weights` (rows, heads, time in whole vectors), for a query in each row.

    `keys` are the panels of (width, time) for each head and example, and `values` those of (time, width). `start` and
    `stop` count all rows of the first head, then those of the next. Neighbouring rows of one of the `examples`, such
    as its beams, read its panels together.
    """
    rows, width = len(queries), keys.shape[3]
    scale = 1 / math.sqrt(width)
    while start < stop:
        head, first = divmod(start, rows)
        example, last = examples[first], first + 1
        while last < min(rows, first + stop - start) and examples[last] == examples[first]:
            last += 1
        start += last - first

        length, low, high = lengths[example], head * width, (head + 1) * width
        scores, attended = weights[first:last, head], out[first:last, low:high]
        _clear(scores)
        add_product(scores, queries[first:last, low:high], keys[head, example, : -(-length // FLOAT_LANES)])
        for row in range(len(scores)):
            for time in range(0, length, FLOAT_LANES):
                store(scores, (row, time), load(scores, (row, time)) * scale)
            _softmax_of_row(weights[first + row, head], length)
        _clear(attended)
        add_product(attended, scores, values[head, example, :, :length])


@inline
def _clear(matrix: Floats) -> None:
    for row in range(len(matrix)):
        for column in range(0, matrix.shape[1], FLOAT_LANES):
            store(matrix, (row, column), 0.0)


@inline
def _softmax_of_row(scores: Floats, length: int) -> None:
    """Take the softmax of the first scores in place, and leave zeros after them."""
    for time in range(length, length + -length % FLOAT_LANES):
        scores[time] = -math.inf
    peaks, sums = floats(-math.inf), floats(0.0)
    for time in range(0, length, FLOAT_LANES):
        peaks = maximum(peaks, load(scores, time))
    peak = lane_max(peaks)
    for time in range(0, length, FLOAT_LANES):
        odds = exp(load(scores, time) - peak)
        store(scores, time, odds)
        sums += odds
    inverse = 1.0 / lane_sum(sums)
    for time in range(0, length, FLOAT_LANES):
        store(scores, time, load(scores, time) * inverse)


@inline
def _prefetch_part(array: Floats, example: int, part: int, parts: int) -> None:
    """Prefetch one part of an example.

    A head reads short pieces of many rows, in an order that the CPU does not foresee.
    """
    steps = array.shape[1]
    for step in range(steps * part // parts, steps * (part + 1) // parts):
        for channel in range(0, array.shape[2], FLOAT_LANES):
            prefetch(array, (example, step, channel))


@inline
def _transpose(out: Floats, matrix: Floats) -> None:
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            out[column, row] = matrix[row, column]


@inline
def _softmax(scores: Floats, last_visible: Floats, scale: float) -> None:
    """Take the softmax in place, down each column of `scale * scores`, as far as its last visible key."""
    for column in range(0, scores.shape[1], FLOAT_LANES):
        peak, total, last = floats(-math.inf), floats(0.0), load(last_visible, column)
        for key in range(len(scores)):
            score = if_less(last, key, -math.inf, load(scores, (key, column)))
            store(scores, (key, column), score)
            peak = maximum(peak, score)
        for key in range(len(scores)):
            odds = exp((load(scores, (key, column)) - peak) * scale)
            store(scores, (key, column), odds)
            total += odds
        inverse = 1.0 / total
        for key in range(len(scores)):
            store(scores, (key, column), load(scores, (key, column)) * inverse)


@inline
def _softmax_backward(grad: Floats, weights: Floats, scale: float) -> None:
    """Turn the gradient of the weights into that of the scores, in place."""
    for column in range(0, grad.shape[1], FLOAT_LANES):
        mean = floats(0.0)
        for key in range(len(grad)):
            mean += load(grad, (key, column)) * load(weights, (key, column))
        for key in range(len(grad)):
            store(grad, (key, column), (load(grad, (key, column)) - mean) * load(weights, (key, column)) * scale)
