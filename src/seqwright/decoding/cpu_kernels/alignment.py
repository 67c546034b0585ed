"""This kernel finds when the words of a known text were spoken: Viterbi's search, within a band of states."""

import math

from seqwright.decoding.cpu_kernels.flat_arrays import Array
from seqwright.ops.jit import borrowing_kernel

# A run of words may be left out, at this cost and a further one for each state. One word that the model has merely
# misheard costs less where it stands.
_OPENING, _PER_STATE = 80.0, 1.0
_DETOUR = 15.0  # for each run of speech that the text lacks, which keeps words from scattering over it


@borrowing_kernel("forced alignment")
def align(scores: Array, columns: Array, gap: int, bands: Array, work: Array, origins: Array) -> None:
    """Fill in `origins`, the state that each one follows on each frame, and then the best path as `bands[:, 3]`.

    `scores` are (frames, columns), and `columns` gives each state's: a token's, the `gap` between words, other speech
    in the next, or a blank inside a word. `bands` (frames, 4) hold each frame's first state, the one after its last,
    and its place in `origins`. `work` (2, states) starts as zeros.
    """
    first, after = 0, 1  # as if after a frame in the first gap
    for frame in range(len(scores)):
        before, totals = work[frame & 1], work[~frame & 1]
        low, high, place = bands[frame, 0], bands[frame, 1], bands[frame, 2]
        leaving, left = -math.inf, 0  # the best way here that leaves words out, and the gap at which it began
        for state in range(low, high):
            best, origin = -math.inf, state
            for source in range(state, max(state - 4, first - 1), -1):
                # Two equal tokens need something between them.
                if source < after and (source == state or columns[source] != columns[state]):
                    total = before[source] - _DETOUR * (source != state and columns[state] == gap + 1)
                    if total > best:
                        best, origin = total, source
                if source != state and columns[source] < gap:  # no token can be passed over
                    break
            leaving -= _PER_STATE
            if columns[state] == gap:
                opened, opener = best - _OPENING, origin
                if leaving > best:
                    best, origin = leaving, left
                if opened > leaving:
                    leaving, left = opened, opener
            totals[state] = best + scores[frame, columns[state]]
            origins[place + state - low] = origin
        first, after = low, high
    totals = work[len(scores) & 1]
    state = after - 1 if totals[after - 1] > totals[after - 2] else after - 2
    for frame in range(len(scores) - 1, -1, -1):
        bands[frame, 3] = state
        state = origins[bands[frame, 2] + state - bands[frame, 0]]
