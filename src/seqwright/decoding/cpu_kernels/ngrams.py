"""These kernels look words up in a back-off model."""

from seqwright.decoding.cpu_kernels.flat_arrays import ROOT, Array, Ngrams
from seqwright.ops.jit import borrowing_kernel, inline


@borrowing_kernel("n-gram models")
def look_up_all(ngrams: Ngrams, contexts: Array, words: Array, scores: Array, matches: Array) -> None:
    for index in range(len(words)):
        scores[index], matches[index] = look_up(ngrams, contexts[index], words[index])


@inline
def look_up(ngrams: Ngrams, context: int, word: int) -> tuple[float, int]:
    """Return the log10 probability of `word` after the n-gram `context`, and the longest n-gram that ends the two."""
    backoff = 0.0
    while context != ROOT:
        if context < len(ngrams.backoffs):
            match, count = ngrams.children[context], ngrams.children[context + 1] - ngrams.children[context]
            while count > 1:  # a binary search with no branch to mispredict
                half = count >> 1
                match += half * (ngrams.last_words[match + half] <= word)
                count -= half
            if count == 1 and ngrams.last_words[match] == word:
                return backoff + ngrams.probabilities[match], match
            backoff += ngrams.backoffs[context]
        context = ngrams.suffixes[context]
    return backoff + ngrams.probabilities[word + 1], word + 1


@inline
def shortened(ngrams: Ngrams, context: int) -> int:
    """Return `context` without the first words that can affect no later score, so that more hypotheses share it."""
    while context != ROOT and (
        context >= len(ngrams.backoffs)
        or (ngrams.backoffs[context] == 0 and ngrams.children[context] == ngrams.children[context + 1])
    ):
        context = ngrams.suffixes[context]
    return context
