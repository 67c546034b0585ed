"""These kernels compute cross-entropy, its gradient and log-softmax row by row, while each is in the nearest cache."""

import math

from seqwright.ops.cpu_kernels.simd import (
    FLOAT_LANES,
    Doubles,
    Floats,
    Integers,
    exp,
    floats,
    lane_max,
    lane_sum,
    load,
    maximum,
    store,
)
from seqwright.ops.jit import kernel


@kernel("cross-entropy")
def cross_entropy(
    products: Floats,
    bias: Floats,
    targets: Integers,
    vocabulary: int,
    smoothing: float,
    mean_bias: float,
    losses: Doubles,
    start: int,
    stop: int,
) -> None:
    """For the tokens from `start` to `stop`, fill in `losses` and replace `products` by the loss's gradient.

    The logits are `products` (tokens, width) plus `bias` (width,). The width is the vocabulary's size rounded up to
    whole vectors, and the bias is -inf in the extra columns.
    """
    width = products.shape[1]
    for token in range(start, stop):
        row, target = products[token], targets[token]
        for column in range(vocabulary, width):
            row[column] = 0.0

        peaks, sums = floats(-math.inf), floats(0.0)
        for column in range(0, width, FLOAT_LANES):
            peaks = maximum(peaks, load(row, column) + load(bias, column))
            sums += load(row, column)
        peak = lane_max(peaks)
        loss = (1.0 - smoothing) * (peak - (row[target] + bias[target]))
        if smoothing > 0.0:
            loss += smoothing * (peak - (lane_sum(sums) / vocabulary + mean_bias))

        sums = floats(0.0)
        for column in range(0, width, FLOAT_LANES):
            odds = exp(load(row, column) + load(bias, column) - peak)
            store(row, column, odds)
            sums += odds
        total = lane_sum(sums)
        losses[token] = loss + math.log(total)

        for column in range(0, width, FLOAT_LANES):
            store(row, column, load(row, column) * (1.0 / total) - smoothing / vocabulary)
        row[target] -= 1.0 - smoothing


@kernel("the scores of tokens")
def log_softmax(logits: Floats, vocabulary: int, start: int, stop: int) -> None:
    """Replace those rows of `logits` by log-probabilities. Its width is the vocabulary's size in whole vectors."""
    width = logits.shape[1]
    for token in range(start, stop):
        row, peaks, sums = logits[token], floats(-math.inf), floats(0.0)
        for column in range(vocabulary, width):
            row[column] = -math.inf
        for column in range(0, width, FLOAT_LANES):
            peaks = maximum(load(row, column), peaks)
        peak = lane_max(peaks)
        for column in range(0, width, FLOAT_LANES):
            sums += exp(load(row, column) - peak)
        normaliser = math.log(lane_sum(sums))
        for column in range(0, width, FLOAT_LANES):
            store(row, column, load(row, column) - peak - normaliser)
