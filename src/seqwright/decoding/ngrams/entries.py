"""The lines of an ARPA file's sections as columns: a log10 probability, n words, and perhaps a back-off weight."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.decoding.kernels.layout import Array
from seqwright.decoding.ngrams.lines import Lines
from seqwright.decoding.ngrams.model import NEVER
from seqwright.findings import Code, Findings, Location, counted, quoted

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_HUGE = 1e30  # so that sums stay finite in float32


class Entries(NamedTuple):
    words: Array  # (entries * order,) ids
    probabilities: Array
    backoffs: Array
    lines: Array


class EntryParser:
    """Numbers words as the unigrams name them. Faults go to `findings`: the first of each kind, with a count."""

    def __init__(self, path: Path, findings: Findings) -> None:
        self._path, self._findings = path, findings
        self.vocabulary = pa.array([], pa.large_string())
        self.knows_all_words = True  # not once a unigram was unreadable: its word would be missed everywhere

    def add_words(self, words: pa.Array) -> None:
        self.vocabulary = pa.concat_arrays([self.vocabulary, words]).unique()

    def parse(self, lines: Lines, order: int) -> Entries:
        split = pc.ascii_split_whitespace(lines.texts)
        fields, offsets = split.values, split.offsets.to_numpy()
        widths = np.diff(offsets)
        whole = (widths == order + 1) | (widths == order + 2)
        self._report(
            ~whole,
            lines.numbers,
            lambda index: f"this line has {counted(widths[index], 'field')}, but is among the {order}-grams",
            f"write a log10 probability, {counted(order, 'word')} and, if there is one, a back-off weight",
        )
        starts, numbers, weighted = offsets[:-1][whole], lines.numbers[whole], widths[whole] == order + 2

        probabilities = self._numbers(fields.take(starts), numbers)
        self._report(
            probabilities > 0,
            numbers,
            lambda index: f"the log10 probability {probabilities[index]:g} is above 0",
            "write log10 probabilities, which are 0 or negative",
        )
        backoffs = np.zeros(len(starts), np.float32)
        backoffs[weighted] = self._numbers(fields.take(starts[weighted] + order + 1), numbers[weighted])
        words = fields.take((starts[:, None] + np.arange(1, order + 1)).ravel())
        if order == 1:
            self.add_words(words)
            self.knows_all_words &= bool(whole.all())
        return Entries(self._ids(words, numbers, order), probabilities, backoffs, numbers)

    def _numbers(self, texts: pa.Array, lines: Array) -> Array:
        try:
            values = texts.cast(pa.float32())
        except pa.ArrowInvalid:  # it does not say where
            values = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, "nan").cast(pa.float32())
        numbers: Array = values.to_numpy()
        self._report(
            ~(numbers < np.inf),
            lines,
            lambda index: f"expected a number, not {quoted(texts[index])}",
            "a line is a log10 probability, the words and, if there is one, a back-off weight",
        )
        return np.nan_to_num(numbers, neginf=NEVER, posinf=0).clip(-_HUGE, _HUGE)

    def _ids(self, words: pa.Array, lines: Array, order: int) -> Array:
        ids: Array = pc.index_in(words, self.vocabulary).fill_null(-1).to_numpy()
        if self.knows_all_words and (ids < 0).any():
            self._report(
                ids < 0,
                lines.repeat(order),
                lambda index: f"the word {quoted(words[index])} is not among the 1-grams",
                "list every word of the model as a 1-gram",
            )
        return ids

    def _report(self, faulty: Array, lines: Array, message: Callable[[int], str], help: str) -> None:
        if faulty.any():
            first = int(faulty.argmax())
            at = Location.of(self._path, int(lines[first]))
            self._findings.add(
                "error", Code.MALFORMED_LINE, message(first), at, help, cause=help, times=int(faulty.sum())
            )
