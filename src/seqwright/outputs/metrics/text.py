"""Scores of a corpus of texts against one reference each."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from rapidfuzz.distance import LCSseq, Levenshtein
from sacrebleu import BLEU, CHRF, TER

Texts = Sequence[str]
# How many units two lists of words share, and how many each has.
Overlap = Callable[[list[str], list[str]], tuple[int, int, int]]


def word_error_rate(hypotheses: Sequence[str], references: Sequence[str]) -> float | None:
    return _error_rate([text.split() for text in hypotheses], [text.split() for text in references])


def character_error_rate(hypotheses: Sequence[str], references: Sequence[str]) -> float | None:
    """The spaces between words count as characters."""
    return _error_rate([" ".join(text.split()) for text in hypotheses], [" ".join(text.split()) for text in references])


def _error_rate(hypotheses: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> float | None:
    """Edits per 100 units of all the references."""
    edits = sum(Levenshtein.distance(*pair) for pair in zip(hypotheses, references, strict=True))
    units = sum(map(len, references))
    return 100 * edits / units if units else None


def _shared_ngrams(first: list[str], second: list[str], order: int) -> tuple[int, int, int]:
    one, other = (Counter(zip(*(words[start:] for start in range(order)), strict=False)) for words in (first, second))
    return (one & other).total(), one.total(), other.total()


def _longest_common(first: list[str], second: list[str]) -> tuple[int, int, int]:
    return LCSseq.similarity(first, second), len(first), len(second)


def _rouge(overlap: Overlap, hypotheses: Texts, references: Texts) -> float | None:
    """The mean of each line's F1, from 0 to 1."""
    counts = [overlap(own.split(), wanted.split()) for own, wanted in zip(hypotheses, references, strict=True)]
    return fmean(2 * shared / max(own + wanted, 1) for shared, own, wanted in counts) if counts else None


SCORERS: dict[str, Callable[[Texts, Texts], float | None]] = {
    # `force` only silences a remark about text that looks tokenized.
    "bleu": lambda hypotheses, references: BLEU(force=True).corpus_score(hypotheses, [references]).score,
    "chrf": lambda hypotheses, references: CHRF().corpus_score(hypotheses, [references]).score,
    "ter": lambda hypotheses, references: TER().corpus_score(hypotheses, [references]).score,
    "wer": word_error_rate,
    "chrf++": lambda hypotheses, references: CHRF(word_order=2).corpus_score(hypotheses, [references]).score,
    "rouge_1": partial(_rouge, partial(_shared_ngrams, order=1)),
    "rouge_2": partial(_rouge, partial(_shared_ngrams, order=2)),
    "rouge_l": partial(_rouge, _longest_common),
}
