"""A model is estimated from sentences by interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from seqwright.decoding.cpu_kernels.flat_arrays import NEVER, ROOT, Array
from seqwright.decoding.ngrams.model import END, START, UNKNOWN, NgramTree, find_mark, linked
from seqwright.decoding.prefix_tree import PrefixTree, levels, prefix_tree

_START_ID, _END_ID = 0, 1
# By count, from 0 to 3 or more. For data too small or too regular to estimate them from; KenLM falls back on the same.
_FALLBACK_DISCOUNTS = np.array([0.0, 0.5, 1.0, 1.5])


def estimate_ngrams(sentences: Iterable[Sequence[str]], order: int, vocabulary: Iterable[str] = ()) -> NgramTree:
    """Return a model of `sentences`. The unknown word, and words that only `vocabulary` has, share what smoothing
    leaves.
    """
    if order < 1:
        raise ValueError(f"an n-gram model's order must be at least 1, not {order}")
    words, text = _numbered(sentences, vocabulary)
    tree, occurrences = _count(text, len(words), order)
    probabilities, backoffs = np.zeros((2, len(tree)), np.float32)
    below = len(tree) - tree.sizes[-1]  # the nodes below the highest order
    ngrams = linked(tree.symbols, tree.children[: below + 1], probabilities, backoffs[:below])
    counts = _adjusted(tree, ngrams.suffixes, occurrences)

    linear = np.empty(len(tree))
    linear[ROOT] = 1 / (len(words) - 1)  # below the unigrams, all words but `<s>` are equally likely
    for level in levels(tree.sizes):
        # The contexts of a level are all before it.
        contexts, discounts = tree.parents[level], _discounts(counts[level])
        totals = np.bincount(contexts, counts[level], level.start)[contexts]
        freed = np.bincount(contexts, discounts, level.start)[contexts]
        weights = np.divide(freed, totals, out=np.ones(len(totals)), where=totals > 0)
        linear[level] = (counts[level] - discounts) / np.maximum(totals, 1) + weights * linear[ngrams.suffixes[level]]
        backoffs[contexts] = np.log10(weights)
    probabilities[1:] = np.minimum(np.log10(linear[1:]), 0)
    probabilities[1 + _START_ID], backoffs[ROOT] = NEVER, 0
    return NgramTree.from_ngrams(words, tree.sizes, ngrams)


def _numbered(sentences: Iterable[Sequence[str]], vocabulary: Iterable[str]) -> tuple[list[str], Array]:
    """Return the words by id, and the ids of all sentences, each between its marks."""
    ids = {START: _START_ID, END: _END_ID}
    text = array("i")
    for sentence in sentences:
        inner = [ids.setdefault(word, len(ids)) for word in sentence if word not in (START, END)]
        text.extend([_START_ID, *inner, _END_ID])
    words = [*ids, *sorted(set(vocabulary) - ids.keys())]
    if find_mark(words, UNKNOWN) is None:
        words.append(UNKNOWN)
    return words, np.asarray(text, np.int32)


def _count(text: Array, words: int, order: int) -> tuple[PrefixTree, Array]:
    """Return the tree of every word and of each n-gram within a sentence, and how often each node occurs."""
    stops = np.flatnonzero(text == _END_ID) + 1
    lengths = np.minimum(order, np.repeat(stops, np.diff(stops, prepend=0)) - np.arange(len(text)))
    symbols = np.concatenate([text, np.arange(words, dtype=np.int32)])
    tree, ends = prefix_tree(symbols, np.arange(len(symbols)), np.concatenate([lengths, np.ones(words, int)]), order)
    occurrences = np.bincount(ends[: len(text)], minlength=len(tree))
    for level in reversed(levels(tree.sizes)):
        np.add.at(occurrences, tree.parents[level], occurrences[level].copy())
    return tree, occurrences


def _adjusted(tree: PrefixTree, suffixes: Array, occurrences: Array) -> Array:
    """Return the number of different words before each n-gram.

    The longest, and those from `<s>`, keep their own count.
    """
    continuations = np.bincount(suffixes[1:], minlength=len(tree))
    counts = np.where(continuations > 0, continuations, occurrences)
    counts[1 + _START_ID] = 0  # it is never predicted
    return counts


def _discounts(counts: Array) -> Array:
    """Return what to take from each of one order's counts."""
    frequencies = np.bincount(np.minimum(counts, 5), minlength=6)[1:5]  # of the counts 1 to 4
    by_count = _FALLBACK_DISCOUNTS
    if frequencies.all():
        sizes = np.arange(1, 4)
        ratio = frequencies[0] / (frequencies[0] + 2 * frequencies[1])
        estimated = sizes - (sizes + 1) * ratio * frequencies[1:] / frequencies[:-1]
        by_count = np.r_[0.0, estimated] if (estimated > 0).all() else by_count
    discounts: Array = by_count[np.minimum(counts, 3)]
    return discounts
