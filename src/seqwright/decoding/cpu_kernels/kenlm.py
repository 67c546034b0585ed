"""These kernels look words up in one of KenLM's binary files, as it lies in memory.

Both of its structures find an n-gram from its last word backwards, so a context must give its words. A node's `LINK`
does that. A hash table cannot list its n-grams, so each link is written when a look-up first reaches its node. Threads
that meet there write the same values.
"""

import math

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import NEVER, NONE, ROOT, Array, Kenlm, Row
from seqwright.ops.jit import inline

# KenLM's hash of a word before an n-gram is (key * first) ^ ((1 + word) * second).
_KEY_FACTOR, _WORD_FACTOR = np.uint64(8978948897894561157), np.uint64(17894857484156487943)


@inline
def follow_kenlm(model: Kenlm, context: int, word: int) -> tuple[float, int]:
    """Return the log10 probability of `word` after the node `context`, and the shortest context that follows."""
    levels, links = model.levels, model.links
    length = 0  # of the context
    while length < len(levels) - 1 and context >= levels[length].first:
        length += 1

    order, entry, key, match, before = 1, word, np.uint64(word), word + 1, context
    while order <= length:
        earlier = links[before].word
        if model.is_trie:
            found = _child(model.content, levels[order - 1], levels[order], entry, earlier)
        else:
            key = (key * _KEY_FACTOR) ^ (np.uint64(earlier + 1) * _WORD_FACTOR)
            found = _bucket(model.content, levels[order], key)
        if found == NONE:
            break
        if order < len(levels) - 1:
            node = levels[order].first + found
            links[node].word, links[node].suffix, match = word, match, node
        order, entry, before = order + 1, found, links[before].prefix

    score = _probability(model.content, levels[order - 1], entry)
    for missed in range(length - 1, order - 2, -1):
        score += _backoff(model.content, levels[missed], context)
        context = links[context].suffix

    # What is left of the context is the n-gram's prefix, and its suffixes are the prefixes of the n-gram's own.
    node = match
    if order == len(levels):
        order, context = order - 1, links[context].suffix
    while context != ROOT:
        links[node].prefix = context
        node, context = links[node].suffix, links[context].suffix

    while match != ROOT:
        backoff = _backoff(model.content, levels[order - 1], match)
        if backoff != 0 or math.copysign(1.0, backoff) > 0:  # -0.0 marks an n-gram that affects no later score
            break
        order, match = order - 1, links[match].suffix
    return score, match


@inline
def _bucket(content: Array, level: Row, key: np.uint64) -> int:
    """Return the place of `key` in a hash table with linear probing, which has an empty bucket."""
    bucket = int(np.int64(key % np.uint64(level.count)))
    while True:
        held = _eight_bytes(content, (level.start + bucket * level.stride) >> 3)
        if held == key:
            return bucket
        if held == 0:
            return NONE
        bucket = bucket + 1 if bucket + 1 < level.count else 0


@inline
def _child(content: Array, level: Row, below: Row, entry: int, word: int) -> int:
    """Return the entry in the level `below` that puts `word` before this `entry`."""
    child = _pointer(content, level, entry)
    count = _pointer(content, level, entry + 1) - child
    while count > 1:
        half = count >> 1
        child += half * (_bits(content, below, child + half, 0, below.word_bits) <= word)
        count -= half
    return child if count == 1 and _bits(content, below, child, 0, below.word_bits) == word else NONE


@inline
def _pointer(content: Array, level: Row, entry: int) -> int:
    """Return where an entry's children begin. Its high bits count the bounds that the entry has passed."""
    high, count = 0, level.bound_count
    while count > 1:
        half = count >> 1
        high += half * int(np.int64(_eight_bytes(content, level.bounds + 8 * (high + half))) <= entry)
        count -= half
    return int(high << level.pointer_bits | _bits(content, level, entry, level.pointer, level.pointer_bits))


@inline
def _probability(content: Array, level: Row, entry: int) -> float:
    bits = _bits(content, level, entry, level.probability, level.probability_bits)
    return _number(content, level.probability_bins, bits if level.probability_bins else bits | 1 << 31)


@inline
def _backoff(content: Array, level: Row, node: int) -> float:
    bits = _bits(content, level, node - level.first, level.backoff, level.backoff_bits)
    return _number(content, level.backoff_bins, bits)


@inline
def _number(content: Array, bins: int, bits: int) -> float:
    """Return the float32 with these `bits` or, if there are `bins`, the one at that index."""
    value = np.uint32(np.int64(_eight_bytes(content, bins + 4 * bits)) if bins else bits).view(np.float32)
    return NEVER if value == -math.inf else float(value)


@inline
def _bits(content: Array, level: Row, entry: int, offset: int, width: int) -> int:
    """Return a field of an entry, of up to 56 bits."""
    position = level.start + entry * level.stride + offset
    return int(np.int64(_eight_bytes(content, position >> 3)) >> (position & 7) & ((1 << width) - 1))


@inline
def _eight_bytes(content: Array, start: int) -> np.uint64:
    """Return a little-endian number at any alignment. This compiles to one load."""
    value = np.uint64(0)
    for index in range(8):
        value |= np.uint64(content[np.uint64(start) + np.uint64(index)]) << np.uint64(8 * index)
    return value
