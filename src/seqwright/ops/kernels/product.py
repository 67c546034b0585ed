"""A matrix product for a right-hand side that is used many times, as a recurrent weight is.

A BLAS call rearranges both operands each time, which at one step's size costs about as much as multiplying them.
Here the right-hand side is rearranged once, into panels one vector wide.
"""

from torch import Tensor

from seqwright.ops.jit import inline
from seqwright.ops.kernels.simd import FLOAT_LANES, Floats, floats, load, store

_ROWS = 6  # with AVX2, six vectors of sums and their operands just fill the sixteen registers
_PANELS = 4  # enough independent sums to hide the latency of each


def panels_of(matrix: Tensor) -> Floats:
    """`matrix` (depth, columns) as (panels, depth, lanes). Its columns must fill whole vectors."""
    return matrix.detach().reshape(len(matrix), -1, FLOAT_LANES).transpose(0, 1).contiguous().numpy()


@inline
def add_product(out: Floats, left: Floats, panels: Floats) -> None:
    """`out += left @ matrix`. A row's result does not depend on which other rows are there."""
    if len(left) > 2:
        _add_in_tiles(out, left, panels)
    else:
        _add_row_by_row(out, left, panels)


@inline
def _add_in_tiles(out: Floats, left: Floats, panels: Floats) -> None:
    last = len(left) - 1
    for panel in range(len(panels)):
        column = panel * FLOAT_LANES
        for row in range(0, len(left), _ROWS):
            # A short tile repeats its last row.
            a, b, c = left[row], left[min(row + 1, last)], left[min(row + 2, last)]
            d, e, f = left[min(row + 3, last)], left[min(row + 4, last)], left[min(row + 5, last)]
            sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = floats(0.0)
            for k in range(panels.shape[1]):
                right = load(panels, (panel, k, 0))
                sum_a += right * a[k]
                sum_b += right * b[k]
                sum_c += right * c[k]
                sum_d += right * d[k]
                sum_e += right * e[k]
                sum_f += right * f[k]
            sums = sum_a, sum_b, sum_c, sum_d, sum_e, sum_f
            for i in range(min(_ROWS, len(left) - row)):
                store(out, (row + i, column), load(out, (row + i, column)) + sums[i])


@inline
def _add_row_by_row(out: Floats, left: Floats, panels: Floats) -> None:
    last = len(panels) - 1
    for panel in range(0, len(panels), _PANELS):
        a, b, c, d = panel, min(panel + 1, last), min(panel + 2, last), min(panel + 3, last)
        for row in range(len(left)):
            sum_a = sum_b = sum_c = sum_d = floats(0.0)
            for k in range(panels.shape[1]):
                factor = left[row, k]
                sum_a += load(panels, (a, k, 0)) * factor
                sum_b += load(panels, (b, k, 0)) * factor
                sum_c += load(panels, (c, k, 0)) * factor
                sum_d += load(panels, (d, k, 0)) * factor
            sums = sum_a, sum_b, sum_c, sum_d
            for i in range(min(_PANELS, len(panels) - panel)):
                column = (panel + i) * FLOAT_LANES
                store(out, (row, column), load(out, (row, column)) + sums[i])
