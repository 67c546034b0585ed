"""A model's tree is built an order at a time from n-grams in any sequence, in little more memory than the result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import ROOT, Array, frozen
from seqwright.decoding.ngrams.model import NgramTree, linked


class Entries(NamedTuple):
    """`Entries` are n-grams of one order, as columns."""

    words: Array  # (entries, order) ids
    probabilities: Array
    backoffs: Array
    lines: Array  # where each was read


class Repeats(NamedTuple):
    """`Repeats` count the entries that were dropped, and give the lines of one n-gram that came twice."""

    dropped: int
    first: int
    second: int


# What is kept of an entry until its order is whole. A key has the parent's node in its high half, and the last word.
_COLUMNS = {"keys": np.int64, "probabilities": np.float32, "backoffs": np.float32, "lines": np.uint32}


class TreeBuilder:
    """A `TreeBuilder` takes the unigrams of the ids 0, 1, … and then each higher order, up to the `highest`."""

    def __init__(self, highest: int) -> None:
        self._highest = highest
        self._sizes: list[int] = []
        # As `NgramTree` has them, starting with the root. A probability is NaN for a prefix that is not listed.
        self._last_words, self._children = np.zeros(1, np.int32), np.ones(2, np.int32)
        self._probabilities, self._backoffs = np.zeros((2, 1), np.float32)
        self._pending = {name: bytearray() for name in _COLUMNS}  # these grow in place
        self._orphans: list[Entries] = []  # whose prefix was pruned away

    def add(self, entries: Entries) -> None:
        """Take entries of the order under way."""
        parents = self._nodes(entries.words, len(self._sizes))
        if (is_orphan := parents < 0).any():
            self._orphans.append(Entries(*(column[is_orphan] for column in entries)))
            entries, parents = Entries(*(column[~is_orphan] for column in entries)), parents[~is_orphan]
        backoffs = entries.backoffs if len(self._sizes) + 1 < self._highest else entries.backoffs[:0]
        columns = parents << 32 | entries.words[:, -1], entries.probabilities, backoffs, entries.lines
        for (name, dtype), column in zip(_COLUMNS.items(), columns, strict=True):
            self._pending[name] += column.astype(dtype).tobytes()

    def end_order(self) -> Repeats | None:
        """Add the order under way to the tree. Of an n-gram that came twice, the likelier stays."""
        if self._orphans:
            orphans, self._orphans = Entries(*map(np.concatenate, zip(*self._orphans, strict=True))), []
            for order in range(2, len(self._sizes) + 1):
                self._insert_prefixes(orphans.words, order)
            self.add(orphans)
        keys = self._taken("keys")
        ranks, repeats = keys.argsort().astype(np.int32), None
        keys.sort()
        probabilities = self._taken("probabilities")[ranks]
        if (keys[1:] == keys[:-1]).any():
            kept, repeats = _without_repeats(keys, probabilities, self._taken("lines")[ranks])
            keys, probabilities, ranks = keys[kept], probabilities[kept], ranks[kept]
        self._pending["lines"] = bytearray()
        self._sizes.append(len(keys))
        is_context = len(self._sizes) < self._highest
        if is_context:
            self._backoffs = np.concatenate([self._backoffs, self._taken("backoffs")[ranks]])
        del ranks
        self._probabilities = np.concatenate([self._probabilities, probabilities])
        del probabilities
        self._last_words = np.concatenate([self._last_words, keys], dtype=np.int32, casting="unsafe")  # the low half
        keys >>= 32
        self._count_children(keys, np.full(len(keys) * is_context, len(self._children) - 1, np.int32))
        return repeats

    def model(self, words: Sequence[str]) -> NgramTree:
        """Return the model, once every order has ended."""
        ngrams = linked(self._last_words, self._children, self._probabilities, self._backoffs)
        return NgramTree.from_ngrams(words, self._sizes, ngrams)

    def _nodes(self, ngrams: Array, order: int) -> Array:
        from seqwright.decoding.cpu_kernels.ngrams import find_nodes

        nodes = np.full(len(ngrams), ROOT, np.int64)
        if order:
            find_nodes(self._last_words, self._children, frozen(ngrams, np.int32), order, nodes)
        return nodes

    def _insert_prefixes(self, ngrams: Array, order: int) -> None:
        """Give a node to the first `order` words of each n-gram. All shorter prefixes must have one."""
        missing = np.unique(ngrams[self._nodes(ngrams, order) < 0, :order], axis=0)
        places = ~self._nodes(missing, order)
        self._count_children(self._nodes(missing, order - 1), places)
        self._last_words = np.insert(self._last_words, places, missing[:, -1])
        self._probabilities = np.insert(self._probabilities, places, np.nan)
        self._backoffs = np.insert(self._backoffs, places, 0)
        self._sizes[order - 1] += len(missing)
        keys = np.frombuffer(self._pending["keys"], np.int64)
        keys += places.searchsorted(keys >> 32, "right") << 32  # their parents have moved

    def _count_children(self, parents: Array, places: Array) -> None:
        """Give each of the `parents` one more child, and insert a context without children at each of the `places`."""
        counts = np.diff(self._children, prepend=np.int32(0))  # the first is the root itself
        np.add.at(counts[1:], parents, np.int32(1))
        self._children = counts  # which frees the old offsets
        self._children = np.insert(counts, places + 1, 0)
        np.cumsum(self._children, out=self._children)

    def _taken(self, name: str) -> Array:
        column, self._pending[name] = self._pending[name], bytearray()
        return np.frombuffer(column, _COLUMNS[name])


def _without_repeats(keys: Array, probabilities: Array, lines: Array) -> tuple[Array, Repeats]:
    """Return a mask that keeps the likeliest entry of each of the sorted `keys`."""
    is_same = keys[1:] == keys[:-1]
    repeated = np.flatnonzero(np.r_[is_same, False] | np.r_[False, is_same])
    ranked = repeated[np.lexsort((lines[repeated], -probabilities[repeated], keys[repeated]))]
    dropped = ranked[1:][keys[ranked[1:]] == keys[ranked[:-1]]]
    earliest = keys[repeated[lines[repeated].argmin()]]
    first, second = np.sort(lines[repeated[keys[repeated] == earliest]])[:2].tolist()
    kept = np.ones(len(keys), bool)
    kept[dropped] = False
    return kept, Repeats(len(dropped), first, second)
