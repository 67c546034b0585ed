"""One frame's candidates: merging those in the same state, and choosing the next beam.

The floor is a score that the next beam is already known to lie above. It rises while candidates arrive, so most are
turned away by one comparison, before they cost a look-up in the model or in the hash table.
"""

import math

import numpy as np

from seqwright.decoding.kernels.layout import NONE, Array, Options, Row, Workspace
from seqwright.ops.jit import inline

_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-mixed bits


@inline
def hashed(seed: int, value: int) -> int:
    product = (seed + value + 2) * _MULTIPLIER  # values start at -1, and zero would stay zero
    return product ^ ((product >> 32) & 0xFFFFFFFF)


@inline
def empty_pool(work: Workspace) -> None:
    tally = work.tally[0]
    for index in range(tally.candidates):
        work.table[work.pool[index].slot] = NONE
    tally.candidates, tally.best = 0, -math.inf


@inline
def is_full(work: Workspace) -> bool:
    return bool(work.tally[0].candidates == len(work.pool))


@inline
def offer(
    work: Workspace, log_add: bool, parent: Row, score: float, key: int, context: int, node: int, last: int, word: int
) -> None:
    """Add a candidate that follows `parent`, or merge it with the one in its state. The better one's path stays."""
    tally = work.tally[0]
    if score < tally.floor or is_full(work):
        return
    mask = len(work.table) - 1
    slot = hashed(key, (node << 24) + last) & mask
    while work.table[slot] != NONE:
        held = work.pool[work.table[slot]]
        if held.key == key and held.node == node and held.last == last:
            if score <= held.score:
                if log_add:
                    held.mass += math.exp(score - held.score)
                return
            if log_add:
                held.mass = held.mass * math.exp(held.score - score) + 1
            break
        slot = (slot + 1) & mask
    else:
        work.table[slot] = tally.candidates
        held = work.pool[tally.candidates]
        held.key, held.node, held.last, held.slot, held.mass = key, node, last, slot, 1.0
        tally.candidates += 1
    held.score, held.context, held.word, held.step = score, context, word, parent.step
    if score > tally.best:
        tally.best = score
        tally.floor = max(tally.floor, score - tally.margin)


@inline
def raise_floor(work: Workspace, beam: int) -> int:
    """Lift the floor to the `beam`-th best candidate. Returns how many that lie right on it still fit in the beam."""
    tally = work.tally[0]
    count = 0
    for index in range(tally.candidates):
        work.scratch[count] = work.pool[index].score
        count += work.pool[index].score >= tally.floor
    if count <= beam:
        return beam
    tally.floor, ties = _nth_highest(work.scratch, count, beam)
    return ties


@inline
def fill_beam(work: Workspace, options: Options) -> None:
    """Make the best candidates the beam, and add their steps to the trail."""
    tally = work.tally[0]
    if options.log_add:
        for index in range(tally.candidates):
            if work.pool[index].mass > 1:
                work.pool[index].score += math.log(work.pool[index].mass)
    ties = raise_floor(work, options.beam)
    count, floor = 0, tally.floor
    for index in range(tally.candidates):  # each is copied, and the next overwrites it unless it stays: no branch
        score = work.pool[index].score
        work.beam[count] = work.pool[index]
        ties -= score == floor
        count += (score > floor) | ((score == floor) & (ties >= 0))
    best, highest = 0, -math.inf
    for index in range(count):
        kept, step = work.beam[index], work.trail[tally.steps + index]
        step.previous, step.last, step.word = kept.step, kept.last, kept.word
        kept.step = tally.steps + index
        if kept.score > highest:
            best, highest = index, kept.score
    # The best goes first, where it sets a high floor for the next frame at once.
    work.beam[count] = work.beam[0]
    work.beam[0] = work.beam[best]
    work.beam[best] = work.beam[count]
    tally.hypotheses = count
    tally.steps += count


@inline
def _nth_highest(values: Array, count: int, rank: int) -> tuple[float, int]:
    """Among the first `count` values, which it overwrites: the `rank`-th highest, and how many up to there equal it.

    A quickselect whose passes have no branch on the data, which would be mispredicted half of the time.
    """
    while True:
        first, middle, last = values[0], values[count >> 1], values[count - 1]
        pivot = max(min(first, middle), min(max(first, middle), last))
        above = equal = 0
        for index in range(count):
            above += values[index] > pivot
            equal += values[index] == pivot
        if above < rank <= above + equal:
            return pivot, rank - above
        side = 1.0 if rank <= above else -1.0
        rank -= 0 if rank <= above else above + equal
        kept = np.uint64(0)  # unsigned, or numba tests each index for wrapping around
        for index in range(count):
            value = values[index]
            values[kept] = value
            kept += np.uint64(side * value > side * pivot)
        count = int(np.int64(kept))
