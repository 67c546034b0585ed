"""Pictures of predictions are plain data: an output makes them, and the report draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rapidfuzz.distance import Levenshtein

from seqwright.data import OUTPUT, Array, Split, Stored
from seqwright.data.examples import Indices
from seqwright.outputs.prediction import Prediction
from seqwright.settings import Record

MOST_COLUMNS = 3
MOST_STEPS = 400
_LEAST_PAST = 24  # rows before a forecast
_MOST_WORDS = 150  # of one text


@dataclass(frozen=True)
class Sample:
    """A `Sample` holds some dev examples, with what a model says about them."""

    split: Split
    names: Sequence[str]
    predictions: Sequence[Prediction]
    source_tokens: Sequence[Sequence[str]]  # of each example, if the first source is text

    @property
    def targets(self) -> Stored:
        return self.split[OUTPUT]


class Line(Record):
    """A `Line` is one curve of a chart."""

    name: str
    role: Literal["model", "truth", "context", "band"]
    x: list[float | None]
    y: list[float | None]  # none where it is missing or not finite
    low: list[float | None] = []  # noqa: RUF012 (pydantic copies defaults); a band reaches from here up to `y`
    joined: bool = True  # else each point stands alone


class Curves(Record):
    """`Curves` are a chart of lines or points."""

    kind: Literal["curves"] = "curves"
    title: str
    note: str = ""
    x_name: str
    lines: list[Line]


class Matrix(Record):
    """A `Matrix` is a table whose cells are shaded."""

    kind: Literal["matrix"] = "matrix"
    title: str
    note: str = ""
    rows: list[str]
    columns: list[str]
    shares: list[list[float | None]]  # from 0 to 1
    counts: list[list[int]] | None = None  # to be written in the cells


class Comparison(Record):
    """A `Comparison` sets one predicted text against the truth."""

    name: str
    source: str | None
    spans: list[tuple[str, str]]  # the truth and the model's text, cut into stretches that are equal or not


class Differences(Record):
    """`Differences` show where several texts differ from the truth."""

    kind: Literal["differences"] = "differences"
    title: str
    note: str = ""
    comparisons: list[Comparison]


Picture = Curves | Matrix | Differences


def example_names(split: Split, indices: Indices, are_windows: bool) -> list[str]:
    """Return ids, or else places. Windows share those of their sequence, so they are numbered."""
    part = split.take(indices)
    if are_windows:
        owners = [f"{name}, " for name in part.ids] if part.ids else [""] * len(part)
        return [f"{owner}window {index + 1:,}" for owner, index in zip(owners, indices.tolist(), strict=True)]
    return part.ids or [Path(str(part.places[index])).name for index in range(len(part))]


def plain_numbers(values: Iterable[float]) -> list[float | None]:
    """Return numbers as JSON can hold them, with `None` for those that are not finite."""
    return [float(f"{value:.7g}") if math.isfinite(value) else None for value in values]


def first_of(shown: int, total: int, plural: str) -> str:
    """Return a note on what a picture leaves out, if it does."""
    return f"The first {shown:,} of {total:,} {plural}. " * (shown < total)


def forecast_curves(title: str, prediction: Prediction, columns: Sequence[str], truth: Array | None) -> list[Curves]:
    """Picture a detailed forecast of each column: its history, its band, and the `truth` if that is known."""
    assert prediction.history is not None
    pictures, shown, value = [], columns[:MOST_COLUMNS], prediction.value[:MOST_STEPS]
    history = prediction.history[-min(max(3 * len(value), _LEAST_PAST), MOST_STEPS) :]
    for column, name in enumerate(shown):
        lines = [line_of("past", "context", history[:, column], 1 - len(history))]
        if len(levels := sorted(quantiles := prediction.quantiles or {})) > 1:
            low, high = (quantiles[level][:MOST_STEPS, column] for level in (levels[0], levels[-1]))
            band = line_of(f"{100 * (levels[-1] - levels[0]):.3g}% interval", "band", high, 1)
            lines.append(band.model_copy(update={"low": plain_numbers(low)}))
        if truth is not None:
            lines.append(line_of("truth", "truth", truth[:MOST_STEPS, column], 1))
        lines.append(line_of("model", "model", value[:, column], 1))
        note = first_of(len(value), len(prediction.value), "steps") + first_of(len(shown), len(columns), "columns")
        pictures.append(
            Curves(title=f"{name}: {title}" if title else name, note=note, x_name="steps ahead", lines=lines)
        )
    return pictures


def line_of(name: str, role: Literal["model", "truth", "context", "band"], values: Array, first: int) -> Line:
    return Line(name=name, role=role, x=list(range(first, first + len(values))), y=plain_numbers(values))


def differences(sample: Sample) -> Differences:
    """Set the sample's texts against the truth."""
    inputs = (field.texts for name, field in sample.split.fields.items() if name != OUTPUT)
    sources = next((texts for texts in inputs if texts is not None), None)
    comparisons = [
        Comparison(
            name=sample.names[index],
            source=None if sources is None else _shortened(sources[index]),
            spans=compared(truth, prediction.value),
        )
        for index, (truth, prediction) in enumerate(zip(sample.targets.text_list(), sample.predictions, strict=True))
    ]
    return Differences(title="Texts against the truth", note="What differs is marked.", comparisons=comparisons)


def _shortened(text: str) -> str:
    words = text.split()
    return " ".join(words[:_MOST_WORDS]) + " …" * (len(words) > _MOST_WORDS)


def compared(truth: str, said: str) -> list[tuple[str, str]]:
    """Compare the starts of two texts by words; or by characters, where neither text has a space."""
    truth, said = _shortened(truth), _shortened(said)
    by_words = " " in truth + said
    old, new = ([f"{word} " for word in text.split()] if by_words else list(text) for text in (truth, said))
    return [
        ("".join(old[edit.src_start : edit.src_end]), "".join(new[edit.dest_start : edit.dest_end]))
        for edit in Levenshtein.opcodes(old, new)
    ]
