"""A `Prediction` is what a model says about one example, as users get it. It can be written as JSON or as CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, asdict, astuple, dataclass, field, fields, replace
from typing import Any

import numpy as np

from seqwright.data import Array
from seqwright.findings import Finding


@dataclass(frozen=True)
class Word:
    """A `Word` is one word of a transcript."""

    word: str
    start: float
    """Seconds into a recording; steps into any other input."""
    end: float
    confidence: float
    """From 0 to 1: the geometric mean of its tokens' probabilities. It is not calibrated."""


@dataclass(frozen=True)
class Prediction:
    """A `Prediction` is the answer to one example. What does not apply to the model's output is `None` or empty."""

    value: Any
    """A text; a class or a list of classes, or one of those for each step; an array (columns,) or (steps, columns)."""
    score: float | None = None
    """The log-probability of a class or a text. For a transcript, the score of its path in the search."""
    _: KW_ONLY
    id: str | None = None
    """The example's, if its file names it."""
    alternatives: list["Prediction"] = field(default_factory=list)
    """The `n_best`, from this one down, if more than one was asked for."""
    probabilities: Mapping[str, Any] | None = None
    """By class: a number, or an array of one per step."""
    quantiles: Mapping[float, Array] | None = None
    """Of a forecast, by level: an array like `value`."""
    history: Array | None = None
    """Of a forecast that is to be pictured: the rows of its columns that it starts from."""
    words: list[Word] = field(default_factory=list)
    """Of a transcript."""
    language: str | None = None
    """Of a recording, as a code such as `en`, if the model tells it."""
    times: list[str] | None = None
    """From a table, the time or the number of each row that is predicted."""
    tokens: list[str] | None = None
    """Of a tagger, what each class belongs to. Of a text, its own, with `search.details`."""
    token_scores: Array | None = None
    """The log-probability of each of the `tokens`, and last that of the end."""
    attention: Array | None = None
    """(tokens, steps of the first source)"""
    lost_numbers: list[str] = field(default_factory=list)
    """Of a translation: the numbers of its source that it lacks."""
    error: Finding | None = None
    """Why a faulty example has no `value`, if the caller chose to keep going."""

    def keeping(self, probabilities: bool, words: bool) -> "Prediction":
        """Return the prediction with only those of its two long parts that were asked for."""
        return replace(
            self,
            alternatives=[each.keeping(probabilities, words) for each in self.alternatives],
            probabilities=self.probabilities if probabilities else None,
            words=self.words if words else [],
        )

    def to_json(self) -> dict[str, Any]:
        """Return the prediction as `seqwright predict --json` prints it."""
        record: dict[str, Any] = {} if self.id is None else {"id": self.id}
        record |= {"value": plain(self.value), "score": self.score}
        if self.error:
            record["error"] = self.error.to_json()
        if self.alternatives:
            record["alternatives"] = [alternative.to_json() for alternative in self.alternatives]
        if self.probabilities:
            record["probabilities"] = {name: plain(value) for name, value in self.probabilities.items()}
        if self.quantiles:
            record["quantiles"] = {f"{level:g}": plain(value) for level, value in self.quantiles.items()}
        if self.times:
            record["times"] = self.times
        if self.language:
            record["language"] = self.language
        if self.words:
            record["words"] = list(map(asdict, self.words))
        if self.lost_numbers:
            record["lost_numbers"] = self.lost_numbers
        if self.tokens is not None:
            record["tokens"] = self.tokens
        if self.token_scores is not None:
            record |= {"token_scores": plain(self.token_scores), "attention": plain(self.attention)}
        return record


def plain(value: Any) -> Any:
    """Return arrays as lists, without the noise digits that float32 gains on its way to float64."""
    return value.astype(str).astype(float).tolist() if isinstance(value, np.ndarray | np.floating) else value


# What a spreadsheet would run as a formula. Signed numbers, such as the class `-1`, are harmless.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d+\.?\d*$)")


def csv_line(cells: Sequence[Any], delimiter: str = ",") -> str:
    """Return one line of CSV, with no cell that a spreadsheet would run as a formula."""
    line = io.StringIO()
    as_text = (f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else str(cell) for cell in cells)
    csv.writer(line, delimiter=delimiter).writerow(as_text)
    return line.getvalue().removesuffix("\r\n")


def word_lines(predictions: Iterable[tuple[str, Prediction]], id_name: str) -> Iterator[str]:
    """Yield a row for each word. An example without any still gets one, with empty cells."""
    names = [field.name for field in fields(Word)]
    yield csv_line([id_name, *names])
    for name, prediction in predictions:
        for cells in list(map(astuple, prediction.words)) or [("",) * len(names)]:
            yield csv_line([name, *cells])
