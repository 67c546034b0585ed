"""This module aligns a known text to the scores of frames, in time and memory that grow as the recording does.

Runs of tokens on which the best path and the text agree are anchors, and the search keeps to a band around them.
Between words it may pass over speech that the text lacks, and it may leave out words that were never spoken.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from rapidfuzz.distance import Levenshtein

from seqwright.decoding.cpu_kernels.flat_arrays import Array

ANY_TOKEN = -1  # spells a word that the tokens cannot

_CHANCE = 1e-6  # that two random runs of tokens agree for as long as an anchor does
_MARGIN = 8  # words on each side of the anchors
_MOST_CELLS = 2**28  # of the band, at four bytes each
_NOISE, _OTHER_SPEECH = 8.0, 3.0  # what a frame between words loses at most against its best class: alone, and in a run
_UNSPELLED = 1.0  # what a word without a spelling loses against the best token


def align_words(
    scores: Array, words: Sequence[Sequence[int]], blank: int | None, pauses: Sequence[int]
) -> Array | None:
    """Return (frames, 2): the word that each frame of `scores` (frames, classes) belongs to, and its class, or -1.

    `pauses` are the classes that may stand between words. The result is None if the text and the frames have too
    little in common to keep the band narrow.
    """
    from seqwright.decoding.cpu_kernels.alignment import align

    tokens = sorted({token for word in words for token in word} - {ANY_TOKEN})
    column_of = {token: index for index, token in enumerate([*tokens, ANY_TOKEN])}
    gap, other, inner = range(len(column_of), len(column_of) + 3)
    columns, gaps = [gap, other], [0]
    for word in words:
        for token in word:
            columns += [column_of[token], inner] if blank is not None else [column_of[token]]
        columns[len(columns) - (blank is not None) :] = [gap, other]
        gaps.append(len(columns) - 2)

    best = scores.argmax(1)
    bands = _bands(best, words, np.array(gaps), pauses)
    if (cells := int(bands[-1, 2] + bands[-1, 1] - bands[-1, 0])) > _MOST_CELLS:
        return None
    # Each frame counts against its own best class. A last one, on which any state will do, lets the path end anywhere.
    own, top = np.zeros((len(scores) + 1, inner + 1), np.float32), scores.max(1, keepdims=True)
    own[:-1, : len(tokens)] = scores[:, tokens] - top
    speech = np.max(scores, 1, where=~np.isin(np.arange(scores.shape[1]), pauses), initial=-1e30)
    own[:-1, len(tokens)] = speech - top[:, 0] - _UNSPELLED
    own[:-1, gap] = (scores[:, list(pauses)] - top).max(1, initial=-_NOISE)
    own[:-1, other] = np.maximum(own[:-1, gap], -_OTHER_SPEECH)
    own[:-1, inner] = 0 if blank is None else scores[:, blank] - top[:, 0]
    states = np.array(columns, np.int32)
    align(np.fmax(own, -1e4), states, gap, bands, np.zeros((2, len(states))), np.empty(cells, np.int32))

    path = bands[:-1, 3]
    classes = np.array([*tokens, ANY_TOKEN, -1, -1, -1])[states[path]]
    classes = np.where(states[path] == len(tokens), best, classes)
    return np.stack([np.where(states[path] < gap, np.searchsorted(gaps, path) - 1, -1), classes], 1)


def _bands(best: Array, words: Sequence[Sequence[int]], gaps: Array, pauses: Sequence[int]) -> Array:
    """Return the kernel's `bands`, from each frame's `best` class and the state of each gap between `words`."""
    starts = np.flatnonzero((np.diff(best, prepend=-1) != 0) & ~np.isin(best, pauses))
    owners = np.repeat(np.arange(len(words)), list(map(len, words)))
    edits = Levenshtein.opcodes(best[starts].tolist(), list(chain.from_iterable(words)))
    shares = np.unique(list(chain.from_iterable(words)), return_counts=True)[1] / len(owners)
    shortest = np.log(_CHANCE) / np.log(min(float(shares @ shares), 0.5))
    anchors = [each for each in edits if each.tag == "equal" and each.src_end - each.src_start >= shortest]
    frames = np.concatenate([[-1], *(starts[each.src_start : each.src_end] for each in anchors)])
    spoken = np.concatenate([[0], *(owners[each.dest_start : each.dest_end] for each in anchors), [len(words)]])
    latest = np.searchsorted(frames, np.arange(len(best) + 1), side="right") - 1
    low = gaps[np.maximum(spoken[latest] - _MARGIN, 0)]
    high = gaps[np.minimum(spoken[latest + 1] + 1 + _MARGIN, len(words))] + 2
    low[0] = 0
    return np.stack([low, high, np.cumsum(high - low) - (high - low), low], 1, dtype=np.int64)
