"""These kernels follow paths back from their ends."""

from seqwright.decoding.cpu_kernels.flat_arrays import Array
from seqwright.ops.jit import borrowing_kernel


@borrowing_kernel("tracing paths")
def trace(trail: Array, step: int, classes: Array, words: Array) -> None:
    """Fill in each frame's class, and the word that ends on it, along the path that leads to `step`."""
    for frame in range(len(classes) - 1, -1, -1):
        classes[frame], words[frame] = trail[step].last, trail[step].word
        step = trail[step].previous


@borrowing_kernel("long searches")
def drop_dead_ends(trail: Array, beam: Array, places: Array) -> int:
    """Keep only the steps that lead to the beam, in their order, and return their number. `places` starts as zeros."""
    for index in range(len(beam)):
        places[beam[index].step] = 1
    for step in range(len(trail) - 1, -1, -1):  # a step lies after the one that it follows
        if places[step]:
            places[trail[step].previous] = 1
    count = 0
    for step in range(len(trail)):
        if places[step]:
            places[step] = count
            trail[count] = trail[step]
            trail[count].previous = places[trail[count].previous]
            count += 1
    for index in range(len(beam)):
        beam[index].step = places[beam[index].step]
    return count


@borrowing_kernel("Viterbi decoding")
def viterbi(scores: Array, transitions: Array, totals: Array, origins: Array, path: Array) -> float:
    """Fill in the best `path` through at least one frame, and return its score. `totals` (2, classes) is scratch."""
    frames, classes = scores.shape
    for new in range(classes):
        totals[0, new] = scores[0, new]
    for frame in range(1, frames):
        before, after = totals[(frame - 1) & 1], totals[frame & 1]
        for new in range(classes):
            origin, best = 0, before[0] + transitions[new, 0]
            for previous in range(1, classes):
                total = before[previous] + transitions[new, previous]
                if total > best:
                    origin, best = previous, total
            origins[frame, new], after[new] = origin, best + scores[frame, new]
    final, last = totals[(frames - 1) & 1], 0
    for new in range(classes):
        last = new if final[new] > final[last] else last
    path[frames - 1] = last
    for frame in range(frames - 1, 0, -1):
        path[frame - 1] = origins[frame, path[frame]]
    return float(final[last])
