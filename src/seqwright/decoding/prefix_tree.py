"""A prefix tree in flat arrays holds a lexicon's spellings, or a language model's n-grams."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import NONE, ROOT, Array, Lexicon, frozen


@dataclass(frozen=True)
class PrefixTree:
    """A `PrefixTree` holds sequences of symbols by their common beginnings.

    Node 0 is the root. The others follow by depth, then by parent, then by symbol, so siblings lie together.
    """

    symbols: Array  # (nodes,) int32: what leads to each node from its parent
    parents: Array  # (nodes,) int32
    sizes: list[int]  # the number of nodes at each depth from 1

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def children(self) -> Array:
        """Return (nodes + 1,) offsets: a node's children run from its entry to the next."""
        return 1 + offsets(self.parents[1:], len(self))


def levels(sizes: list[int]) -> list[slice]:
    """Return the nodes at each depth from 1."""
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([1, *sizes]).tolist())]


def offsets(groups: Array, count: int) -> Array:
    """Return (count + 1,) int32: where each of `count` groups begins, and the last ends, among sorted members."""
    result = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(groups, minlength=count), out=result[1:])
    return result


def prefix_tree(symbols: Array, starts: Array, lengths: Array, depth: int = 0) -> tuple[PrefixTree, Array]:
    """Return the tree of the sequences `symbols[start : start + length]`, and the node at which each ends.

    It has at least `depth` levels, of which the last may be empty.
    """
    alphabet = np.int64(symbols.max()) + 1
    ends = np.zeros(len(starts), np.int32)
    unfinished = np.arange(len(starts), dtype=np.int32)
    edges = [np.zeros(1, np.int64)]  # for each level, parent * alphabet + symbol
    for position in range(max(depth, int(lengths.max()))):
        unfinished = unfinished[lengths[unfinished] > position]
        keys = ends[unfinished] * alphabet + symbols[starts[unfinished] + position]
        order = keys.argsort()
        keys, unfinished = keys[order], unfinished[order]
        is_new = np.ones(len(keys), bool)
        is_new[1:] = keys[1:] != keys[:-1]
        ends[unfinished] = is_new.cumsum(dtype=np.int32) + (sum(map(len, edges)) - 1)
        edges.append(keys[is_new])
    joined = np.concatenate(edges)
    sizes = [len(level) for level in edges[1:]]
    return PrefixTree((joined % alphabet).astype(np.int32), (joined // alphabet).astype(np.int32), sizes), ends


Smearing = Literal["max", "none", "logadd"]


@dataclass(frozen=True)
class Spellings:
    """`Spellings` give words as classes. A word may have several spellings, and a spelling several words."""

    tokens: Array  # int32: the classes of all spellings, one after another
    lengths: Array  # (spellings,) int32
    words: Array  # (spellings,) int32

    @classmethod
    def of_classes(cls, classes: int, blank: int | None) -> Self:
        """Return each class but the blank as a word of its own, which allows any sequence."""
        tokens = np.flatnonzero(np.arange(classes) != blank)
        return cls(tokens, np.ones_like(tokens), tokens)

    def all_end_in(self, token: int | None) -> bool:
        return bool((self.tokens[self.lengths.cumsum() - 1] == token).all())

    def validate(self, classes: int, blank: int | None) -> None:
        """Check whatever the kernels will follow, as they check no index."""
        if not len(self.words) or self.lengths.shape != self.words.shape or self.words.min() < 0:
            raise ValueError("there must be spellings, each with a length and a word id that is not negative")
        if self.lengths.min() < 1 or self.lengths.sum() != len(self.tokens):
            raise ValueError("the spellings' lengths must be positive, and add up to the number of tokens")
        if self.tokens.min() < 0 or self.tokens.max() >= classes or (self.tokens == blank).any():
            raise ValueError(f"spellings must be made of the {classes} classes, without the blank")


class SpellingTree:
    """A `SpellingTree` is a lexicon as the search walks it."""

    def __init__(self, spellings: Spellings, classes: int) -> None:
        lengths = spellings.lengths
        tree, ends = prefix_tree(spellings.tokens, lengths.cumsum() - lengths, lengths)
        self._levels = levels(tree.sizes)
        initials = np.full(classes, NONE)
        initials[tree.symbols[self._levels[0]]] = 1 + np.arange(tree.sizes[0])
        words = spellings.words[ends.argsort(kind="stable")]
        arrays = tree.symbols, tree.children, offsets(ends, len(tree)), words, initials
        self.lexicon = Lexicon(*(frozen(array, np.int32) for array in arrays))

    def look_ahead(self, word_scores: Array, smearing: Smearing) -> Array:
        """Return, for each node, the log-sum of its own words' scores, joined with its children's look-ahead."""
        join = np.logaddexp if smearing == "logadd" else np.maximum
        result = _reduced(np.logaddexp, word_scores[self.lexicon.words], self.lexicon.endings)
        for level in reversed(self._levels):
            below = _reduced(join, result, self.lexicon.children[level.start : level.stop + 1])
            result[level] = join(result[level], below)
        result[ROOT] = 0
        return frozen(result, np.float32)


def _reduced(join: np.ufunc, values: Array, bounds: Array) -> Array:
    """Apply `join` over the values between each bound and the next; -inf where there are none."""
    result = np.full(len(bounds) - 1, -np.inf, values.dtype)
    filled = np.flatnonzero(np.diff(bounds))
    result[filled] = join.reduceat(values[: bounds[-1]], bounds[filled])
    return result
