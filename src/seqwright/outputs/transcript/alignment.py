"""This module spells a known text in a transcript's labels, and times its words as they were typed."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from seqwright.data import Array
from seqwright.decoding.forced_alignment import ANY_TOKEN, align_words
from seqwright.outputs.prediction import Word
from seqwright.outputs.transcript.criteria import Labels
from seqwright.tokenizers import Tokenizer

_PUNCTUATION = re.compile(r"^\W+|\W+$")
_BLOCK = 4096  # frames


def spelled_like(word: str, vocabulary: Tokenizer) -> str | None:
    """Return the nearest form of a typed word that the tokens can spell: in another case, or without marks."""
    word = unicodedata.normalize("NFC", word).replace("\u2019", "'")
    bare = _PUNCTUATION.sub("", word)
    plain = re.sub(r"\W", "", unicodedata.normalize("NFKD", bare))
    forms = (cased for form in (word, bare, plain) for cased in (form, form.lower(), form.upper()) if form)
    return next(filter(vocabulary.spellings, forms), None)


@dataclass(frozen=True)
class TranscriptAligner:
    """A `TranscriptAligner` finds the frames of each word of a text."""

    vocabulary: Tokenizer
    labels: Labels

    def align(self, scores: Array, spans: Array, typed: Sequence[str]) -> list[Word] | None:
        """Time the `typed` words in `scores` (frames, classes), whose starts and ends are `spans` (frames, 2).

        A word that was not heard at all has no length, and a confidence of 0.
        """
        pauses = [each for each in (self.labels.blank, self.vocabulary.separator) if each is not None]
        path = align_words(scores, list(map(cache(self._spelling), typed)), self.labels.blank, pauses)
        if path is None:
            return None
        blocks = (scores[start : start + _BLOCK] for start in range(0, len(scores), _BLOCK))
        totals = np.concatenate([np.zeros(0), *(np.logaddexp.reduce(block, 1) for block in blocks)])
        frames = np.flatnonzero(path[:, 0] >= 0)
        owners, classes = path[frames].T
        chosen, bounds = scores[frames, classes] - totals[frames], np.searchsorted(owners, np.arange(len(typed) + 1))
        words: list[Word] = []
        for word, first, after in zip(typed, bounds, bounds[1:], strict=False):
            if first == after:
                time = words[-1].end if words else 0.0
                words.append(Word(word, time, time, 0.0))
                continue
            tokens = np.maximum.reduceat(chosen[first:after], np.flatnonzero(np.diff(classes[first:after], prepend=-1)))
            start, end = float(spans[frames[first], 0]), float(spans[frames[after - 1], 1])
            words.append(Word(word, start, end, max(round(float(np.exp(tokens.mean())), 4), 1e-4)))
        return words

    def _spelling(self, word: str) -> list[int]:
        form = spelled_like(word, self.vocabulary)
        tokens = self.vocabulary.spellings(form)[0] if form else []
        return self.labels.pack([token for token in tokens if token != self.vocabulary.separator]) or [ANY_TOKEN]
