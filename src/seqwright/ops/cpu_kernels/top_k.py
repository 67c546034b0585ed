"""This kernel finds the few largest scores of each row in one pass."""

from seqwright.ops.cpu_kernels.simd import FLOAT_LANES, Floats, Integers, any_above, element, load
from seqwright.ops.jit import borrowing_kernel, inline


@borrowing_kernel("the best tokens")
def top_k(scores: Floats, best: Floats, places: Integers, start: int, stop: int) -> None:
    """Fill those rows of `best` and `places` (rows, k), in falling order. Of equal scores the earlier comes first."""
    columns, last = scores.shape[1], best.shape[1] - 1
    for row in range(start, stop):
        own, kept, where = scores[row], best[row], places[row]
        for column in range(last + 1):
            _insert(kept, where, column, own[column], column)
        for first in range(last + 1, columns, FLOAT_LANES):
            if first + FLOAT_LANES <= columns and not any_above(load(own, first), element(kept, last)):
                continue  # as nearly all do
            for column in range(first, min(first + FLOAT_LANES, columns)):
                if element(own, column) > element(kept, last):
                    _insert(kept, where, last, element(own, column), column)


@inline
def _insert(best: Floats, places: Integers, free: int, score: float, column: int) -> None:
    """Put a score among the sorted ones before the index `free`, which is overwritten."""
    while free and best[free - 1] < score:
        best[free], places[free] = best[free - 1], places[free - 1]
        free -= 1
    best[free], places[free] = score, column
