"""These models learn from a corpus itself which words follow each other, and which translate each other.

Each scores a line by how much likelier it is than chance. A line is never scored by a model that has seen it, as it
would then vouch for itself: there is a model for each half of the sample.
"""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from seqwright.data import Array
from seqwright.outputs.metrics.text import UNSPACED

_WORD = re.compile(rf"{UNSPACED.pattern}|[^\s!-/:-@\[-`{{-~]+|\S")
_STEM = 6  # characters, which stand for all forms of a word
_MOST_WORDS = 60  # of a line
_FEWEST_TIMES = 3  # that a word must occur, for anything to be known of it
_ROUNDS = 4
_BY_CHANCE = 0.1  # the weight of chance in a word's probability, which bounds what a single word can cost
_RARE, _EDGE = 0, 1  # the ids of any rare word, and of a line's start and end


def words_of(text: str) -> list[str]:
    """Return the stems and the punctuation of the start of a text."""
    return [word[:_STEM] for word in _WORD.findall(text[: 20 * _MOST_WORDS].casefold())[:_MOST_WORDS]]


def half_of(source: str) -> int:
    """Return the half of the sample that a pair is in, which is the same for all its copies."""
    return zlib.crc32(source.encode(errors="replace")) % 2


class Vocabulary:
    """A `Vocabulary` numbers the common words of some lines."""

    def __init__(self, lines: Sequence[Sequence[str]]) -> None:
        common = [word for word, count in Counter(chain.from_iterable(lines)).items() if count >= _FEWEST_TIMES]
        self._ids, self.size = {word: index for index, word in enumerate(common, 2)}, len(common) + 2

    def ids(self, words: Sequence[str]) -> list[int]:
        return [self._ids.get(word, _RARE) for word in words]


class _Table:
    """A `_Table` holds the probability of one word given another, where it is not 0."""

    def __init__(self, keys: Array, probabilities: Array) -> None:
        self._keys, self._probabilities = np.append(keys, 2**62), np.append(probabilities, 0)

    def __getitem__(self, keys: Array) -> Array:
        places = np.searchsorted(self._keys, keys)
        return np.asarray(self._probabilities[places] * (self._keys[places] == keys))


def _flat(lines: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Return the words of all lines, and the line of each."""
    return np.fromiter(chain.from_iterable(lines), np.int64), np.arange(len(lines)).repeat(list(map(len, lines)))


def _evidence(gains: Array, is_known: Array, owners: Array, count: int) -> Array:
    """Sum for each line the log of the `gains` over chance of its known words."""
    return np.bincount(owners, np.log(_BY_CHANCE + (1 - _BY_CHANCE) * gains) * is_known, count)


class WordOrder:
    """`WordOrder` is a bigram model with Witten and Bell's smoothing."""

    def __init__(self, lines: Sequence[Sequence[int]], size: int) -> None:
        self._size = size
        first, second, _ = self._bigrams(lines)
        keys, counts = np.unique(first * size + second, return_counts=True)
        kinds, totals = np.bincount(keys // size, minlength=size) + 1, np.bincount(first, minlength=size)
        self._table, self._unseen = _Table(keys, counts / (totals + kinds)[keys // size]), kinds / (totals + kinds)
        self._shares = (np.bincount(second, minlength=size) + 1) / (len(second) + size)

    def _bigrams(self, lines: Sequence[Sequence[int]]) -> tuple[Array, Array, Array]:
        second, owners = _flat([[*line, _EDGE] for line in lines])
        return np.roll(second, 1), second, owners

    def evidence(self, lines: Sequence[Sequence[int]]) -> Array:
        first, second, owners = self._bigrams(lines)
        gains = self._table[first * self._size + second] / self._shares[second] + self._unseen[first]
        return _evidence(gains, (first != _RARE) & (second != _RARE), owners, len(lines))


class WordTranslations:
    """`WordTranslations` are IBM's Model 1 (Brown et al., 1993)."""

    def __init__(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]], size: int) -> None:
        self._size = size
        words, _, links, link_owners = self._links(sources, targets)
        keys, codes = np.unique(links, return_inverse=True)
        probabilities = np.ones(len(keys))
        for _ in range(_ROUNDS):
            weights = probabilities[codes]
            counts = np.bincount(codes, weights / np.bincount(link_owners, weights)[link_owners])
            probabilities = counts / np.bincount(keys // size, counts)[keys // size]
        self._table = _Table(keys, probabilities)
        self._shares = (np.bincount(words, minlength=size) + 1) / (len(words) + size)

    def _links(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> tuple[Array, ...]:
        """Return the target words with their lines, and a key for each with each word of its source, with its owner."""
        (given, _), (words, owners) = _flat(sources), _flat(targets)
        sizes = np.array(list(map(len, sources)), np.int64)
        counts = sizes[owners]
        link_owners = np.arange(len(words)).repeat(counts)
        places = (
            np.arange(len(link_owners)) + ((sizes.cumsum() - sizes)[owners] - counts.cumsum() + counts)[link_owners]
        )
        return words, owners, given[places] * self._size + words[link_owners], link_owners

    def evidence(self, sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> Array:
        words, owners, links, link_owners = self._links(sources, targets)
        sizes = np.bincount(link_owners, minlength=len(words)).clip(min=1)
        gains = np.bincount(link_owners, self._table[links], len(words)) / sizes / self._shares[words]
        return _evidence(gains, words != _RARE, owners, len(targets))
