"""A wide number is a probability that cannot underflow: a float64 mantissa with a float64 exponent of its own.

Sums over alignments span far more than a float's range, even within one frame, so rescaling each frame is not
exact. Logarithms are, but cost an `exp` and a `log` for each sum. Here a sum costs a few shifts and products.
An array of wide numbers is (2, width): the mantissas, then the exponents.
"""

import math
from typing import TypeAlias

import numpy as np

from seqwright.ops.cpu_kernels.simd import (
    DOUBLE_LANES,
    Doubles,
    Floats,
    Integers,
    Operand,
    Vector,
    doubles,
    exponent_of,
    gather,
    lane_max,
    lane_sum,
    load,
    mantissa_of,
    maximum,
    power_of_two,
    rounded,
    store,
)
from seqwright.ops.jit import inline

Wide: TypeAlias = tuple[Vector, Vector]

ZERO_EXPONENT = -1e200  # stands for zero: beyond what any sum of float32 scores reaches, yet safe to add up
NEGLIGIBLE = 1e-100  # rounds to zero in float32; a floor on plain probabilities that keeps out slow subnormals
_LOG2_E = math.log2(math.e)
_LN2 = math.log(2)


@inline
def load_wide(array: Doubles, column: int) -> Wide:
    return load(array, (0, column)), load(array, (1, column))


@inline
def store_wide(array: Doubles, column: int, value: Wide) -> None:
    store(array, (0, column), value[0])
    store(array, (1, column), value[1])


@inline
def gather_wide(array: Doubles, columns: Integers, start: int) -> Wide:
    return gather(array, 0, columns, start), gather(array, 1, columns, start)


@inline
def broadcast_wide(array: Doubles, column: int) -> Wide:
    return doubles(array[0, column]), doubles(array[1, column])


@inline
def fill_zeros(array: Doubles) -> None:
    for column in range(array.shape[1]):
        array[0, column], array[1, column] = 1.0, ZERO_EXPONENT


@inline
def relative_to(value: Wide, exponent: Operand) -> Vector:
    """Return value / 2 ** exponent as a plain number, for an exponent no lower than the value's."""
    return value[0] * power_of_two(maximum(value[1] - exponent, -200.0))


@inline
def add(a: Wide, b: Wide) -> tuple[Wide, Vector]:
    """Return a + b, and b's share of that."""
    exponent = maximum(a[1], b[1])
    part = relative_to(b, exponent)
    total = relative_to(a, exponent) + part
    return (total, exponent), part / total


@inline
def multiply(a: Wide, b: Wide) -> Wide:
    return a[0] * b[0], a[1] + b[1]


@inline
def normalised(value: Wide) -> Wide:
    """Return the same number with a mantissa from 1 to 2. Once a frame is enough to keep mantissas from drifting."""
    return mantissa_of(value[0]), value[1] + exponent_of(value[0])


@inline
def log_of(mantissa: float, exponent: float) -> float:
    return -math.inf if exponent < ZERO_EXPONENT / 2 else math.log(mantissa) + exponent * _LN2


@inline
def exp_wide(x: Vector) -> Wide:
    octaves = maximum(x * _LOG2_E, ZERO_EXPONENT)
    exponent = rounded(octaves)
    r = (octaves - exponent) * _LN2
    tail = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800)))))
    return 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * tail))))), exponent


@inline
def softmax(scores: Floats, out: Doubles) -> bool:
    """Fill `out` with the wide softmax of one frame's scores, and zeros beyond. False if it is undefined."""
    classes, width = len(scores), out.shape[1]
    for column in range(width):
        out[0, column] = scores[column] if column < classes else -math.inf
    peaks, sums = doubles(-math.inf), doubles(0.0)
    for column in range(0, width, DOUBLE_LANES):
        peaks = maximum(peaks, load(out, (0, column)))
    peak = lane_max(peaks)
    for column in range(0, width, DOUBLE_LANES):
        odds = exp_wide(load(out, (0, column)) - peak)
        store_wide(out, column, odds)
        sums += relative_to(odds, 0.0)
    total = lane_sum(sums)
    for column in range(0, width, DOUBLE_LANES):
        store(out, (0, column), load(out, (0, column)) * (1.0 / total))
    return not math.isnan(total)


@inline
def band(frame: int, frames: int, labels: int, positions: int) -> tuple[int, int]:
    """Return the positions that a complete path can be at in this frame, as the starts of the first and the last
    vector.

    A path moves on by one label a frame at most. The band has one position to spare at the top, so that a backward
    pass leaves only zeros behind as the band recedes.
    """
    low, high = max(0, labels - (frames - frame)), min(positions - 1, frame + 1)
    return low - low % DOUBLE_LANES, high - high % DOUBLE_LANES


@inline
def subtract_by_label(by_class: Doubles, labels: Integers, by_position: Doubles, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):  # an unsigned index needs no test for counting from the end
        by_class[np.uint64(labels[i])] -= by_position[i]
