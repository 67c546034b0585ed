"""Elementary functions of float32 vectors, good to a few units in the last place. NaN passes through."""

import math

from seqwright.ops.jit import inline
from seqwright.ops.kernels.simd import Vector, maximum, minimum, power_of_two, rounded

_LOG2_E = math.log2(math.e)
_LN2_HIGH = 0.693359375  # few bits, so that its product with an exponent is exact (Cody and Waite)
_LN2_LOW = math.log(2) - _LN2_HIGH


@inline
def _split_exp(x: Vector) -> tuple[Vector, Vector]:
    """(scale, rest) such that exp(x) = scale * (1 + rest). For x up to 88; the scale is zero below -87.7."""
    x = maximum(x, -88.0)
    n = rounded(x * _LOG2_E)
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = 1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))))
    return power_of_two(n), r + r * r * series


@inline
def exp(x: Vector) -> Vector:
    """For x up to 88."""
    scale, rest = _split_exp(x)
    return scale * rest + scale


@inline
def expm1(x: Vector) -> Vector:
    """exp(x) - 1, for x up to 88."""
    scale, rest = _split_exp(x)
    return scale * rest + (scale - 1.0)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(minimum(-x, 80.0)))


@inline
def tanh(x: Vector) -> Vector:
    grown = expm1(minimum(x + x, 40.0))
    return grown / (grown + 2.0)


@inline
def softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + u) with u = exp(-|x|), by the series of log(1 + u) = 2 atanh(u / (2 + u))."""
    u = exp(-abs(x))
    s = u / (2.0 + u)
    q = s * s
    return maximum(x, 0.0) + s * (
        2 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    )
