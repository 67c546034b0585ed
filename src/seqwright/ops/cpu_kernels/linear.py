"""These kernels multiply by weights that lie in panels one vector wide, as floats or as 8-bit integers.

Each fills the columns of `out` (rows, panels * lanes) that the panels from `start` to `stop` give, or `adds` to them.
"""

import numpy as np

from seqwright.ops.cpu_kernels.matmul import add_product
from seqwright.ops.cpu_kernels.simd import (
    FLOAT_LANES,
    Floats,
    Int8s,
    Int16s,
    Vector,
    add_pair_products,
    as_floats,
    element,
    load,
    store,
    zero_sums,
)
from seqwright.ops.jit import borrowing_kernel, inline, kernel

_ROWS = 6  # of a tile, as in `matmul`
_FEWEST_ROWS = 4  # that are worth a tile
_BYTES_AT_A_TIME = 2**17  # of the panels, which stay in the second-level cache while all rows pass


@borrowing_kernel("products in float32")
def float_product(values: Floats, panels: Floats, bias: Floats, adds: bool, out: Floats, start: int, stop: int) -> None:
    """Multiply by `panels` (panels, channels, lanes)."""
    group = max(_BYTES_AT_A_TIME // panels.strides[0], 4)
    for first in range(start, stop, group):
        last = min(first + group, stop)
        for row in range(0, len(values), _ROWS):
            for each in range(row, min(row + _ROWS, len(values))):
                for column in range(first * FLOAT_LANES, last * FLOAT_LANES, FLOAT_LANES):
                    _finish(out, each, column, load(bias, column), adds)
            part = out[row : row + _ROWS, first * FLOAT_LANES : last * FLOAT_LANES]
            add_product(part, values[row : row + _ROWS], panels[first:last])


@kernel("products in int8")
def int8_product(
    values: Floats,
    panels: Int8s,
    scales: Floats,
    bias: Floats,
    adds: bool,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Multiply by `panels` (panels, pairs of channels, lanes * 2), whose columns each have one of the `scales`.

    Each row of `values` is rounded to 16 bits, by a scale of its own. With AVX2 that costs no more than 8 bits would,
    and the few very large activations of a pretrained Transformer do not drown the others. The sums are exact.
    """
    rows, pairs = len(values), panels.shape[1]
    levels = min(2**15 - 1, (2**31 - 1) // (2 * pairs * 2**7))  # on either side of zero, so that no sum overflows
    rounded, steps = np.zeros((rows + _ROWS, 2 * pairs), np.int16), np.empty(rows, np.float32)
    for row in range(rows):
        steps[row] = _round_row(rounded[row], values[row], levels)

    tiled = (rows + _ROWS - _FEWEST_ROWS) // _ROWS * _ROWS
    group = max(_BYTES_AT_A_TIME // panels.strides[0], 1)
    for first in range(start, stop, group):
        last = min(first + group, stop)
        for row in range(0, tiled, _ROWS):
            for panel in range(first, last):
                sums, column = _tile(rounded, row, panels, panel), panel * FLOAT_LANES
                for i in range(min(_ROWS, rows - row)):
                    scaled = as_floats(sums[i]) * element(steps, row + i)
                    _finish(out, row + i, column, scaled * load(scales, column) + load(bias, column), adds)
        for panel in range(first, last):
            for row in range(tiled, rows):
                total, column = zero_sums(), panel * FLOAT_LANES
                for pair in range(pairs):
                    total = add_pair_products(total, panels, (panel, pair, 0), rounded, (row, 2 * pair))
                scaled = as_floats(total) * element(steps, row)
                _finish(out, row, column, scaled * load(scales, column) + load(bias, column), adds)


@inline
def _finish(out: Floats, row: int, column: int, result: Vector, adds: bool) -> None:
    store(out, (row, column), load(out, (row, column)) + result if adds else result)


@inline
def _round_row(out: Int16s, row: Floats, levels: int) -> float:
    """Round `row` into `out`, and return what one level is worth. That is not finite if some value is not."""
    bits, largest = row.view(np.int32), np.int32(0x0D000000)  # 4e-31, so that zeros have a scale too
    for index in range(len(bits)):  # magnitudes compare as their bits do, and LLVM vectorises only that
        largest = max(largest, np.int32(bits[index] & 0x7FFFFFFF))
    step = np.int32(largest).view(np.float32) / np.float32(levels)
    inverse = np.float32(1) / step
    for index in range(len(row)):
        out[index] = np.int16(np.rint(row[index] * inverse))
    return step  # type: ignore[return-value]


@inline
def _tile(rounded: Int16s, row: int, panels: Int8s, panel: int) -> tuple[Vector, ...]:
    a = b = c = d = e = f = zero_sums()
    for pair in range(panels.shape[1]):
        weights = panel, pair, 0
        a = add_pair_products(a, panels, weights, rounded, (row, 2 * pair))
        b = add_pair_products(b, panels, weights, rounded, (row + 1, 2 * pair))
        c = add_pair_products(c, panels, weights, rounded, (row + 2, 2 * pair))
        d = add_pair_products(d, panels, weights, rounded, (row + 3, 2 * pair))
        e = add_pair_products(e, panels, weights, rounded, (row + 4, 2 * pair))
        f = add_pair_products(f, panels, weights, rounded, (row + 5, 2 * pair))
    return a, b, c, d, e, f
