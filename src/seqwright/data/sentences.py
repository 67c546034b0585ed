"""This module splits paragraphs into sentences, for a model that has learnt from shorter texts."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import sentencex

from seqwright.data.examples import Indices
from seqwright.settings import Count, Name, Record, Whole

# Those with abbreviations of their own. English rules also know the punctuation of other scripts, and win a tie.
_LANGUAGES = ("en", "de", "es", "fr", "it", "pt", "nl", "pl", "ru", "bg", "da", "fi", "el", "ar", "hi", "kk")
_SAMPLED_TEXTS = 200
_SAMPLED_CHARACTERS = 200_000


class TextLengths(Record):
    """`TextLengths` say how long the training texts are."""

    tokens: Whole  # hardly any has more
    sentences: Count  # few have more
    language: Name  # whose rules find their ends best

    @classmethod
    def measure(cls, texts: Sequence[str], tokens: Indices) -> Self:
        sample = [text for text in texts[:: 1 + len(texts) // _SAMPLED_TEXTS] if text]
        sample = sample[: 1 + sum(total < _SAMPLED_CHARACTERS for total in accumulate(map(len, sample)))]
        language = max(_LANGUAGES, key=lambda language: _merit(language, sample))
        sentences = [len(split_sentences(text, language)) for text in sample]
        return cls(
            tokens=int(np.quantile(tokens, 0.99, method="higher")),
            sentences=int(np.quantile([1, *sentences], 0.9, method="lower")) or 1,
            language=language,
        )


def split_sentences(text: str, language: str = _LANGUAGES[0]) -> list[str]:
    """Return the sentences of a text, each with the spaces that follow it."""
    sentences: list[str] = []
    for part in sentencex.segment(language, text):
        if sentences and part.isspace():
            sentences[-1] += part
        else:
            sentences.append(part)
    return sentences


def _merit(language: str, texts: Sequence[str]) -> int:
    """Score the rules of a language: they should part two texts where these meet, and nowhere else."""
    merit = 0
    for first, second in pairwise(texts):
        ends = list(accumulate(map(len, split_sentences(f"{first} {second}", language))))
        merit += 4 * (len(first) + 1 in ends) - len(ends)
    return merit
