"""This module splits paragraphs into sentences, for a model that has learnt from shorter texts."""

import re
from collections import Counter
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
_TEXTS_FOR_OPENERS, _MOST_OPENERS, _FEWEST_OPENINGS = 20_000, 100, 10
_RARELY = 0.02  # as often inside a text as at its start
_FEWEST_WORDS = 4  # of a sentence whose end is only guessed


class TextLengths(Record):
    """`TextLengths` say how long the training texts are."""

    tokens: Whole  # hardly any has more
    sentences: Count  # few have more
    language: Name  # whose rules find their ends best
    openers: list[str] = []  # noqa: RUF012 (pydantic copies defaults); words that have a capital only at a text's start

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
            openers=_openers(texts[:: 1 + len(texts) // _TEXTS_FOR_OPENERS]),
        )

    def cut_at_openers(self, sentence: str) -> list[str]:
        """Cut a `sentence` where another seems to begin, although the full stop before that is missing."""
        words, cuts = list(re.finditer(r"\S+", sentence)), [0]
        for index in range(_FEWEST_WORDS, len(words) - _FEWEST_WORDS + 1):
            follows_word = words[index - 1][0].isalpha() and words[index - 1][0].islower()
            if follows_word and words[index][0] in self.openers and index - cuts[-1] >= _FEWEST_WORDS:
                cuts.append(index)
        starts = [0, *(words[index].start() for index in cuts[1:])]
        return [sentence[start:stop] for start, stop in pairwise([*starts, len(sentence)])]


def _openers(texts: Sequence[str]) -> list[str]:
    first, inner = Counter[str](), Counter[str]()
    for words in (text[:1000].split() for text in texts):
        first.update(words[:1])
        inner.update(word for before, word in pairwise(words) if before[-1].isalpha())
    # A model file holds these, so they are common words: in lower case, they stand inside sentences too.
    common = (word for word, count in first.most_common(_MOST_OPENERS) if count >= _FEWEST_OPENINGS)
    return [word for word in common if word.istitle() and inner[word.lower()] and inner[word] < _RARELY * first[word]]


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
