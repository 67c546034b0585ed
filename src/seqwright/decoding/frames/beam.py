"""One search under way. The kernels allocate nothing; this gives them room, and more when they run out of it."""

import numpy as np

from seqwright.decoding.frames.path import finite
from seqwright.decoding.kernels.layout import HYPOTHESIS, NONE, STEP, TALLY, Array, Graph, Options, Workspace, frozen

_SCORES_AT_ONCE = 1 << 18  # bounds the memory for ranking classes, and the wait for an interrupt
_FIRST_POOL = 1 << 14
_FIRST_TRAIL = 1 << 17


class Beam:
    def __init__(self, graph: Graph, options: Options, context: int, last: int) -> None:
        """Start at the root, in the model's `context`, as if after a frame of the class `last`."""
        self._graph, self._options = graph, options
        first = np.zeros(1, HYPOTHESIS)
        first["key"] = first["context"] = context
        first["last"] = last
        tally = np.zeros(1, TALLY)
        tally["hypotheses"] = tally["steps"] = 1
        trail = _enlarged(np.zeros(1, STEP), _FIRST_TRAIL)  # all paths begin at step 0, which follows itself
        self._work = _workspace(tally, first, min(6 * options.beam, _FIRST_POOL), trail)

    @property
    def hypotheses(self) -> Array:
        return self._work.beam[: self._count("hypotheses")]

    def advance(self, scores: Array) -> None:
        """Search on through `scores` (frames, classes)."""
        from seqwright.decoding.kernels.frames import search

        frames = max(1, _SCORES_AT_ONCE // scores.shape[1])
        for start in range(0, len(scores), frames):
            block = finite(scores[start : start + frames])
            rankings = frozen(block.argsort(1), np.int64)
            while (done := search(self._graph, self._options, self._work, block, rankings)) < len(block):
                block, rankings = block[done:], rankings[done:]
                self._make_room()

    def trace(self, step: int) -> tuple[Array, Array]:
        """Along the path to a hypothesis's `step`: each frame's class, and the word that ends on it."""
        from seqwright.decoding.kernels.paths import trace

        classes, words = np.empty((2, self._count("frames")), np.int32)
        trace(self._work.trail, step, classes, words)
        return classes, words

    def _make_room(self) -> None:
        work = self._work
        if self._count("candidates") == len(work.pool):
            self._work = _workspace(work.tally, self.hypotheses, 2 * len(work.pool), work.trail)
            return
        from seqwright.decoding.kernels.paths import drop_dead_ends

        # Paths that merge by context soon run together, so little more than one step a frame stays.
        steps = self._count("steps")
        work.tally["steps"] = steps = drop_dead_ends(work.trail[:steps], self.hypotheses, np.zeros(steps, np.int32))
        needed = 2 * (steps + min(self._options.beam, len(work.pool)))
        if needed > len(work.trail):
            self._work = work._replace(trail=_enlarged(work.trail[:steps], needed))

    def _count(self, name: str) -> int:
        return int(self._work.tally[name][0])


def _workspace(tally: Array, hypotheses: Array, candidates: int, trail: Array) -> Workspace:
    """A workspace with an empty pool, for so many `candidates`."""
    tally["candidates"] = 0
    table = np.full(4 << candidates.bit_length(), NONE, np.int32)  # sparse, so that few probes collide
    pool = np.empty(candidates, HYPOTHESIS)
    return Workspace(tally, _enlarged(hypotheses, candidates), pool, table, np.empty(candidates), trail)


def _enlarged(array: Array, length: int) -> Array:
    result = np.empty(length, array.dtype)
    result[: len(array)] = array
    return result
