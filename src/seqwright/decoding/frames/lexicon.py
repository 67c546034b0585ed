"""A lexicon as the search walks it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from seqwright.decoding.frames.settings import Smearing
from seqwright.decoding.kernels.layout import NONE, ROOT, Array, Lexicon, frozen
from seqwright.decoding.prefix_tree import levels, offsets, prefix_tree


@dataclass(frozen=True)
class Spellings:
    """A word may have several spellings, and a spelling several words."""

    tokens: Array  # int32: the classes of all spellings, one after another
    lengths: Array  # (spellings,) int32
    words: Array  # (spellings,) int32

    @classmethod
    def of_classes(cls, classes: int, blank: int | None) -> Self:
        """Each class but the blank as a word of its own, which allows any sequence."""
        tokens = np.flatnonzero(np.arange(classes) != blank)
        return cls(tokens, np.ones_like(tokens), tokens)

    def all_end_in(self, token: int | None) -> bool:
        return bool((self.tokens[self.lengths.cumsum() - 1] == token).all())

    def validate(self, classes: int, blank: int | None) -> None:
        """The kernels check no index, so whatever they will follow is checked here."""
        if not len(self.words) or self.lengths.shape != self.words.shape or self.words.min() < 0:
            raise ValueError("there must be spellings, each with a length and a word id that is not negative")
        if self.lengths.min() < 1 or self.lengths.sum() != len(self.tokens):
            raise ValueError("the spellings' lengths must be positive, and add up to the number of tokens")
        if self.tokens.min() < 0 or self.tokens.max() >= classes or (self.tokens == blank).any():
            raise ValueError(f"spellings must be made of the {classes} classes, without the blank")


class SpellingTree:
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
        """(nodes,): the log-sum of the scores of a node's own words, joined with its children's look-ahead."""
        join = np.logaddexp if smearing == "logadd" else np.maximum
        result = _reduced(np.logaddexp, word_scores[self.lexicon.words], self.lexicon.endings)
        for level in reversed(self._levels):
            below = _reduced(join, result, self.lexicon.children[level.start : level.stop + 1])
            result[level] = join(result[level], below)
        result[ROOT] = 0
        return frozen(result, np.float32)


def _reduced(join: np.ufunc, values: Array, bounds: Array) -> Array:
    """`join` over the values between each bound and the next; -inf where there are none."""
    result = np.full(len(bounds) - 1, -np.inf, values.dtype)
    filled = np.flatnonzero(np.diff(bounds))
    result[filled] = join.reduceat(values[: bounds[-1]], bounds[filled])
    return result
