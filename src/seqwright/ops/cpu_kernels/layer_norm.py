"""This kernel is a layer norm with no gradient, which for a few rows is called in a fraction of torch's time."""

import math

from seqwright.ops.cpu_kernels.simd import FLOAT_LANES, Floats, floats, lane_sum, load, store
from seqwright.ops.jit import borrowing_kernel


@borrowing_kernel("a decoder's norms")
def layer_norm(values: Floats, gain: Floats, bias: Floats, epsilon: float, out: Floats) -> None:
    """Normalise each row of `values` into `out`, which may be the same array. Rows fill whole vectors."""
    size = values.shape[1]
    for row in range(len(values)):
        sums = squares = floats(0.0)
        for column in range(0, size, FLOAT_LANES):
            sums += load(values, (row, column))
        mean = lane_sum(sums) / size
        for column in range(0, size, FLOAT_LANES):
            centred = load(values, (row, column)) - mean
            squares += centred * centred
        scale = 1 / math.sqrt(lane_sum(squares) / size + epsilon)
        for column in range(0, size, FLOAT_LANES):
            standard = (load(values, (row, column)) - mean) * scale
            store(out, (row, column), standard * load(gain, column) + load(bias, column))
