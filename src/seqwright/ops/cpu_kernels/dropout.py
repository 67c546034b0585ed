"""A dropout mask is a hash of each element's index, so it needs no memory and no order among the threads."""

import numpy as np

from seqwright.ops.cpu_kernels.simd import Floats, element
from seqwright.ops.jit import inline, kernel


@inline
def _mix(x: np.uint32) -> np.uint32:
    """Apply the finaliser of MurmurHash3. Numba widens integers at each operation, hence the casts."""
    x = np.uint32((x ^ (x >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    x = np.uint32((x ^ (x >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(x ^ (x >> np.uint32(16)))


@kernel("dropout")
def drop(x: Floats, onto: Floats | None, out: Floats, key: int, rate: float, start: int, stop: int) -> None:
    """Fill `out[start:stop]` with `onto` plus what is left of `x`.

    The 64 bits of `key` choose the mask, half of them in each round of mixing.
    """
    threshold, scale = np.uint32(rate * 2.0**32), np.float32(1.0 / (1.0 - rate))
    first, second = np.uint32(key + start), np.uint32(key >> 32)
    x, out = x[start:stop], out[start:stop]
    for index in range(len(x)):
        draw = _mix(np.uint32(_mix(np.uint32(first + index)) ^ second))
        kept = x[index] * (scale if draw >= threshold else np.float32(0.0))
        out[index] = kept if onto is None else kept + element(onto, start + index)
