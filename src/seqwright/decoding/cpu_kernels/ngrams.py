"""These kernels look words up in a back-off model, and help to build its tree."""

import math
from typing import Any

from numba.extending import overload

from seqwright.decoding.cpu_kernels.flat_arrays import ROOT, Array, Kenlm, Ngrams
from seqwright.decoding.cpu_kernels.kenlm import follow_kenlm
from seqwright.ops.jit import borrowing_kernel, inline


def follow(model: Ngrams | Kenlm, context: int, word: int) -> tuple[float, int]:
    """Return the log10 probability of `word` after `context`, and the context after it.

    That lacks the first words that can affect no later score, so that more hypotheses share it.
    """
    raise NotImplementedError("only kernels call this")


@overload(follow, jit_options={"forceinline": True}, strict=False)
def _follow_by_type(model: Any, context: Any, word: Any) -> Any:
    """Compile a caller once for each kind of model, so that neither pays for the other."""
    chosen = follow_kenlm if model.instance_class is Kenlm else _follow_tree
    return lambda model, context, word: chosen(model, context, word)


@borrowing_kernel("n-gram models")
def follow_all(model: Ngrams | Kenlm, contexts: Array, words: Array, scores: Array, following: Array) -> None:
    for index in range(len(words)):
        scores[index], following[index] = follow(model, contexts[index], words[index])


@inline
def _follow_tree(ngrams: Ngrams, context: int, word: int) -> tuple[float, int]:
    score, context = _look_up(ngrams, context, word)
    while context != ROOT and (
        context >= len(ngrams.backoffs)
        or (ngrams.backoffs[context] == 0 and ngrams.children[context] == ngrams.children[context + 1])
    ):
        context = ngrams.suffixes[context]
    return score, context


@inline
def _look_up(ngrams: Ngrams, context: int, word: int) -> tuple[float, int]:
    """Return the log10 probability of `word` after the n-gram `context`, and the longest n-gram that ends the two."""
    backoff = 0.0
    while context != ROOT:
        if context < len(ngrams.backoffs):
            match, is_found = _child(ngrams.last_words, ngrams.children, context, word)
            if is_found:
                return backoff + ngrams.probabilities[match], match
            backoff += ngrams.backoffs[context]
        context = ngrams.suffixes[context]
    return backoff + ngrams.probabilities[word + 1], word + 1


@inline
def _child(last_words: Array, children: Array, node: int, word: int) -> tuple[int, bool]:
    """Return the last child of `node` that is not after `word`, or else the first, and whether it is that word."""
    match, count = children[node], children[node + 1] - children[node]
    while count > 1:  # a binary search with no branch to mispredict
        half = count >> 1
        match += half * (last_words[match + half] <= word)
        count -= half
    return match, count == 1 and last_words[match] == word


@borrowing_kernel("reading n-grams")
def find_nodes(last_words: Array, children: Array, ngrams: Array, order: int, nodes: Array) -> None:
    """Find the node of the first `order` words of each of the `ngrams`.

    One that is absent gets `~place`, where the first of its missing prefixes would be inserted.
    """
    for index in range(len(ngrams)):
        node = 1 + ngrams[index, 0]
        for position in range(1, order):
            word = ngrams[index, position]
            match, is_found = _child(last_words, children, node, word)
            if not is_found:
                node = ~(match + (match < children[node + 1] and last_words[match] < word))
                break
            node = match
        nodes[index] = node


@borrowing_kernel("linking n-grams")
def link(ngrams: Ngrams, suffixes: Array, probabilities: Array) -> None:
    """Fill in the `suffixes` and the missing `probabilities`, which are writable views of those in `ngrams`."""
    for parent in range(1, len(ngrams.backoffs)):
        for node in range(ngrams.children[parent], ngrams.children[parent + 1]):
            score, suffixes[node] = _look_up(ngrams, suffixes[parent], ngrams.last_words[node])
            if math.isnan(probabilities[node]):
                probabilities[node] = ngrams.backoffs[parent] + score


@borrowing_kernel("bounding n-grams' scores")
def bound_scores(ngrams: Ngrams, highest: Array) -> None:
    """Find, for each context, a score that no word after it exceeds."""
    for context in range(len(highest)):
        best = -math.inf if context == ROOT else ngrams.backoffs[context] + highest[ngrams.suffixes[context]]
        for node in range(ngrams.children[context], ngrams.children[context + 1]):
            best = max(best, ngrams.probabilities[node])
        highest[context] = best
