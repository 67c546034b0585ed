"""Cross-entropy and its gradient, for the part of a vocabulary that one thread has.

Logits are held as (classes, tokens), with a token in each lane and the tokens rounded up to whole vectors. Classes
go in blocks that fit the nearest cache. `peaks` (blocks, tokens) holds each token's largest logit up to each block.
"""

import numpy as np

from seqwright.ops.jit import kernel
from seqwright.ops.kernels.elementary import exp
from seqwright.ops.kernels.simd import FLOAT_LANES, Floats, Integers, floats, lane_sum, load, maximum, store

BLOCK = 32  # classes

_LOWEST = float(np.finfo(np.float32).min)  # finite, so that a logit of -inf less the peak is no NaN


@kernel("cross-entropy")
def exponentiate(
    products: Floats, bias: Floats, targets: Integers, peaks: Floats, totals: Floats, target_logits: Floats
) -> None:
    """Replace `products` by the odds, exp(product + bias - the block's peak).

    `totals` become the sums of the odds, against the last peak. `target_logits` are set for the targets in this part.
    """
    for token, target in enumerate(targets):
        if 0 <= target < len(products):
            target_logits[token] = products[target, token] + bias[target]
    totals[:] = 0.0
    for block in range(len(peaks)):
        rows, offsets = products[block * BLOCK : (block + 1) * BLOCK], bias[block * BLOCK :]
        for column in range(0, len(totals), FLOAT_LANES):
            peak = earlier = load(peaks, (block - 1, column)) if block else floats(_LOWEST)
            for row in range(len(rows)):
                peak = maximum(peak, load(rows, (row, column)) + offsets[row])
            total = floats(0.0)
            for row in range(len(rows)):
                odds = exp(load(rows, (row, column)) + offsets[row] - peak)
                store(rows, (row, column), odds)
                total += odds
            store(peaks, (block, column), peak)
            store(totals, column, load(totals, column) * exp(earlier - peak) + total)


@kernel("the gradient of cross-entropy")
def differentiate(
    odds: Floats,
    peaks: Floats,
    targets: Integers,
    peak: Floats,
    total: Floats,
    target_share: float,
    even_share: float,
    grad_bias: Floats,
) -> None:
    """Replace `odds` by the gradient of the logits, and add its sum over the tokens to `grad_bias`.

    `peak` and `total` are those of the whole vocabulary. The probability wanted of a class is `even_share`, plus
    `target_share` for the target. The columns past the last token become zero.
    """
    real, factors = np.zeros(len(peak), np.float32), np.empty(len(peak), np.float32)
    real[: len(targets)] = 1.0
    for block in range(len(peaks)):
        for column in range(0, len(peak), FLOAT_LANES):
            store(factors, column, exp(load(peaks, (block, column)) - load(peak, column)) / load(total, column))
        for row in range(block * BLOCK, min((block + 1) * BLOCK, len(odds))):
            sums = floats(0.0)
            for column in range(0, len(peak), FLOAT_LANES):
                grad = (load(odds, (row, column)) * load(factors, column) - even_share) * load(real, column)
                store(odds, (row, column), grad)
                sums += grad
            grad_bias[row] += lane_sum(sums)
    for token, target in enumerate(targets):
        if 0 <= target < len(odds):
            odds[target, token] -= target_share
            grad_bias[target] -= target_share
