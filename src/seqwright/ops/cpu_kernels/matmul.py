"""These kernels multiply small matrices, in tiles of a few rows by one vector.

A BLAS call rearranges both operands, which at these sizes costs a good part of multiplying them. Here the left-hand
side is read where it lies. The right-hand side is rearranged, into panels one vector wide, only if it is used many
times. Its columns, and so those of the result, must fill whole vectors.
"""

from torch import Tensor

from seqwright.ops.cpu_kernels.simd import FLOAT_LANES, Floats, Vector, element, floats, load, store
from seqwright.ops.jit import inline

_ROWS = 6  # with AVX2, six vectors of sums and their operands just fill the sixteen registers
_PANELS = 4  # enough independent sums to hide the latency of each


def panels_of(matrix: Tensor) -> Floats:
    """Return `matrix` (depth, columns) as (panels, depth, lanes). Its columns must fill whole vectors."""
    return matrix.detach().reshape(len(matrix), -1, FLOAT_LANES).transpose(0, 1).contiguous().numpy()


@inline
def set_product(out: Floats, left: Floats, right: Floats) -> None:
    """Compute `out = left @ right`, with nothing rearranged. Any spare rows and columns of `left` are left out."""
    for row in range(0, len(out), _ROWS):
        rows = _tile_rows(row, len(out))
        for column in range(0, out.shape[1], FLOAT_LANES):
            sums = _tile(left, rows, right, column)
            for i in range(_ROWS):
                store(out, (rows[i], column), sums[i])


@inline
def add_product(out: Floats, left: Floats, panels: Floats) -> None:
    """Compute `out += left @ matrix`. A row's result does not depend on which other rows are there."""
    if len(left) > 2:
        _add_in_tiles(out, left, panels)
    else:
        _add_row_by_row(out, left, panels)


@inline
def _tile_rows(row: int, count: int) -> tuple[int, ...]:
    """Return the rows of a tile. A short one repeats the last row."""
    n = count - 1
    return min(row, n), min(row + 1, n), min(row + 2, n), min(row + 3, n), min(row + 4, n), min(row + 5, n)


@inline
def _tile(left: Floats, rows: tuple[int, ...], right: Floats, column: int) -> tuple[Vector, ...]:
    """Return `left[rows] @ right[:, column : column + lanes]`."""
    a = b = c = d = e = f = floats(0.0)
    for k in range(len(right)):
        factor = load(right, (k, column))
        a += factor * element(left, (rows[0], k))
        b += factor * element(left, (rows[1], k))
        c += factor * element(left, (rows[2], k))
        d += factor * element(left, (rows[3], k))
        e += factor * element(left, (rows[4], k))
        f += factor * element(left, (rows[5], k))
    return a, b, c, d, e, f


@inline
def _add_in_tiles(out: Floats, left: Floats, panels: Floats) -> None:
    for panel in range(len(panels)):
        column = panel * FLOAT_LANES
        for row in range(0, len(left), _ROWS):
            sums = _tile(left, _tile_rows(row, len(left)), panels[panel], 0)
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
