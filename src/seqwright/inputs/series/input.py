"""Columns over time: numbers, and categories."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from torch import nn

from seqwright.data import Array, DataFile, Examples, Scaler, Stored
from seqwright.data.drift import other_levels
from seqwright.data.field import DetectsDrift, Field, HasChannels, Peer
from seqwright.data.labels import column_key, label_key, labels_of, note_lookalikes
from seqwright.data.lazy import Mapped
from seqwright.data.records import RecordFile
from seqwright.data.scaler import Scaling, ScalingKind
from seqwright.data.tables.arrow import frame_as_text
from seqwright.data.tables.numbers import MISSING
from seqwright.data.tables.table import counted_columns
from seqwright.findings import (
    Code,
    Findings,
    Location,
    counted,
    listed,
    natural_order,
    quoted,
    refusal,
    suggestion,
)
from seqwright.inputs.base import Input, Surroundings
from seqwright.inputs.series.checks import note_ids, report_skew, warn_of_unscaled
from seqwright.inputs.series.default_layers import MANY_ROWS, default_layers
from seqwright.inputs.series.imputation import Filling, Missing, plausible_rows
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.base import Stepwise
from seqwright.layers.norms import BatchNorm
from seqwright.settings import Count, Name, Names, Role, ShortForm

_MOST_CATEGORIES = 1000


def _with_open_values(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given
    return dict.fromkeys(map(str, names)) if isinstance(names, list) else names


# Columns, each with its values. Those that are not listed come from the training file.
Categorical = Annotated[dict[Name, Names | None], ShortForm(Names, _with_open_values)]


class Series(Input[Array, Scaler], HasChannels, DetectsDrift):
    """Rows of a table, or vectors from TFRecords: a row for each step.

    Its channels are the numeric columns, then any marks of what was missing, then one for each category.
    """

    kind = "series"
    state_type = Scaler
    unit = "frames"
    by_rows = True

    columns: Annotated[Names | None, Role.DATA] = None
    """The numeric columns to read. By default, every one that has no other role."""
    width: Annotated[Count | None, Role.ENCODING] = None
    """The numbers in a step, which the data must bear out. By default, as many as it has."""
    file_width: Annotated[Count | None, Role.DATA] = None
    """All the columns of a training file without a header: a later file with more is refused. By default, as many as
    that file has.
    """
    categorical: Annotated[Categorical, Role.ENCODING] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Columns of names: `[kind]`, or `{kind: [a, b]}` to list the values. Each value becomes a channel of 0 and 1, up
    to 1,000 a column; an empty cell counts as none, and so does, with a warning, a value that training lacks.
    """
    missing: Annotated[Missing, Role.DATA] = "refuse"
    """What to put for an empty cell, `NA`, `NaN`, `null`, `?` and the like. `mean` is that of the training data, which
    also serves where there is no `previous` value; `mask` puts it too, and adds a channel that marks the place.
    """
    scaling: Annotated[ScalingKind, Role.NETWORK] = "standard"
    """Fitted on the training rows alone: to a mean of 0 and a deviation of 1, or to the range from 0 to 1. A constant
    column is only shifted, and one of zeros and ones stays as it is; `standard` divides one that is at least 90% zeros
    by the root mean square of its other values, and does not shift it.
    """

    def default_layers(self, purpose: Purpose, file: DataFile) -> list[Layer]:
        lengths, window = file.first_lengths(MANY_ROWS), file.layout.window
        return default_layers(purpose, np.full(1 + lengths.sum() // window, window) if window else lengths)

    def complete(self, file: DataFile, around: Surroundings, findings: Findings) -> Self:
        if not file.has_sequences():
            names = file.table.names
            message = f"nothing says which rows of `{file.location}` form one sequence"
            help = (
                f"add `group_by` to `data`, naming the column that tells them apart: one of {listed(names)}; "
                "or for one long series, add `window`"
            )
            raise refusal(Code.MISSING_KEY, message, help=help)
        if isinstance(file, RecordFile) and self.categorical:
            message = f"`{file.location}` holds TFRecords of vectors, which have no categories"
            raise refusal(Code.INVALID_VALUE, message, ("categorical",), "remove it")
        if isinstance(file, RecordFile) and not (self.columns or around.taken_columns):
            self._require_width(file.width, f"the first record of `{file.location}` has")
            return self.model_copy(update={"width": file.width})
        file.require_columns({("categorical", name): name for name in self.categorical})
        taken = [*around.taken_columns, *self.categorical]
        named = file.settle_numeric_columns(self.columns, taken, findings, optional=bool(self.categorical))
        columns = [name for name in named if name not in self.categorical]
        columns += [name for name in around.forecast_columns if name not in columns]
        self._require_width(len(columns), f"this input reads from `{file.location}`")
        categorical = {name: values or _categories(file, name, findings) for name, values in self.categorical.items()}
        completed = self.with_defaults(file_width=_unnamed_columns(file))
        return completed.model_copy(update={"columns": columns or None, "categorical": categorical})

    def _require_width(self, found: int, source: str) -> None:
        if self.width not in (None, found):
            message = f"`width` is {self.width:,}, but {source} {counted(found, 'number')} a step"
            help = "check that this is the right file; if so, correct the width"
            raise refusal(Code.SIZE_MISMATCH, message, ("width",), help)

    def reads_table(self) -> bool:
        return True

    def columns_read(self) -> Sequence[str]:
        return [*(self._numeric if self.columns else ()), *self.categorical]

    def channels(self) -> Sequence[str]:
        marks = [f"{name} is missing" for name in self._numeric if self.missing == "mask"]
        return [
            *self._numeric,
            *marks,
            *(f"{name}={value}" for name, own in self.categorical.items() for value in own or ()),
        ]

    def allows_missing(self) -> bool:
        return self.missing != "refuse"

    @property
    def _numeric(self) -> list[str]:
        return [name for name in self.columns or counted_columns(self.width or 0) if name not in self.categorical]

    def read(self, file: DataFile, findings: Findings) -> Examples[Array]:
        file.require_sequences()
        file.report_oddities(findings)
        self._require_no_other_columns(file)
        if self.width and not self.columns:
            numbers = file.vectors(self.width, findings, keep_missing=self.allows_missing())
        else:
            numbers = file.numbers(self._numeric, findings, keep_missing=self.allows_missing())
        labels = [file.labels(name, findings, may_be_empty=self.allows_missing()).items for name in self.categorical]
        return self._assembled(numbers, labels, findings)

    def _require_no_other_columns(self, file: DataFile) -> None:
        """Without names, one more column may be the first, which would shift all others."""
        most = self.file_width or (not self.columns and not isinstance(file, RecordFile) and self.width)
        if most and (found := _unnamed_columns(file) or 0) > most:
            message = f"this has {counted(found, 'column')} and no header, but the training data had {most:,}"
            help = "remove the extra ones, such as an index; without a header, columns count by their position"
            raise refusal(Code.SIZE_MISMATCH, message, file.table.header, help)

    def from_python(self, given: Examples[Any], findings: Findings) -> Examples[Array]:
        arrays = []
        for index, example in enumerate(given.items):
            try:
                arrays.append(self._as_array(example))
            except (TypeError, ValueError) as error:
                array = "" if self.categorical else f", or a (steps, {len(self._numeric)}) array"
                help = f"pass a data frame{array} of {listed([*self._numeric, *self.categorical])}"
                findings.add("error", Code.INVALID_EXAMPLE, str(error), given.places[index], help, cause=self.kind)
        findings.raise_errors()
        frames = list(map(frame_as_text, given.items)) if self.categorical else []  # as training reads them
        labels = [[_texts(frame[_named(frame.column_names, name)]) for frame in frames] for name in self.categorical]
        return self._assembled(Examples(arrays, given.places), labels, findings)

    def _as_array(self, example: Any) -> Array:
        columns = self._numeric
        if hasattr(example, "columns"):
            if missing := [name for name in (*columns, *self.categorical) if _named(example.columns, name) is None]:
                raise ValueError(f"this data frame lacks {listed(missing)}")
            cells = [np.asarray(example[_named(example.columns, name)]) for name in columns]
            example = np.array(cells).reshape(len(columns), len(example)).T
        elif self.categorical:
            raise TypeError("an array cannot name categories")
        with np.errstate(over="ignore"):
            array = np.asarray(example, np.float32)
        if array.ndim == 1 and len(columns) == 1:
            array = array[:, None]
        if array.ndim != 2 or array.shape[1] != len(columns):
            raise ValueError(f"this example has the shape {array.shape}")
        if (faulty := np.isinf(array) if self.allows_missing() else ~np.isfinite(array)).any():
            step, column = np.argwhere(faulty)[0]
            raise ValueError(f"step {step} of `{columns[column]}` is not a finite number")
        return array

    def _assembled(
        self, numbers: Examples[Array], labels: Sequence[Sequence[list[str]]], findings: Findings
    ) -> Examples[Array]:
        """`labels` are by column, example and row. What stays NaN gets the training mean when it is encoded."""
        filled = numbers.items if self.missing in ("refuse", "mean") else Mapped(self._without_gaps, numbers.items)
        if not self.categorical:
            return replace(numbers, items=filled)
        arrays = []
        for index, rows in enumerate(filled):
            columns = zip(self.categorical, labels, strict=True)
            flags = (self._one_hot(name, own[index], numbers.places[index], findings) for name, own in columns)
            arrays.append(np.concatenate([rows, *flags], 1, dtype=np.float32))
        return replace(numbers, items=arrays)

    def _without_gaps(self, rows: Array) -> Array:
        if self.missing == "mask":
            return np.concatenate([rows, np.isnan(rows)], 1, dtype=np.float32)
        return _carried_forward(rows) if self.missing == "previous" else np.nan_to_num(rows)

    def _one_hot(self, column: str, cells: Sequence[str], at: Location, findings: Findings) -> Array:
        values = self.categorical[column] or []
        known = labels_of(tuple(values))
        found = {cell: known.find(cell) for cell in set(cells)}
        flags = np.array([found[cell] for cell in cells], np.int64)[:, None] == np.arange(len(values))
        if unseen := [
            cells[row] for row in np.flatnonzero(~flags.any(1)).tolist() if cells[row].lower() not in MISSING
        ]:
            message = f"column {quoted(column)} has no category {quoted(unseen[0])}, so it counts as none"
            help = suggestion(unseen[0], values, "categories")
            findings.add("warning", Code.UNSEEN_CLASS, message, at, help, cause=column, times=len(unseen))
        return np.asarray(flags)

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> Scaler:
        scaler = Scaler.fit(train.items, len(self.channels()))
        constant = [name for name, spread in zip(self._numeric, scaler.deviation, strict=False) if not spread]
        if constant and self.columns:
            message = f"{listed(constant)} never change{'s' * (len(constant) == 1)} in the training data"
            help = "the model can learn nothing from such a column; leave it out of `columns`"
            findings.add("note", Code.CONSTANT_COLUMN, message, train.places.whole, help)
        elif constant and len(constant) == self.width:  # in wide vectors, some places that go unused are normal
            message, help = "every step of every record is the same", "check how the file was written"
            findings.add("note", Code.CONSTANT_COLUMN, message, train.places.whole, help)
        return scaler

    def agrees_with(self, state: Scaler, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        is_complete = all(self.categorical.values()) and (self.width or 0) <= len(state.mean)
        return is_complete and state.has_width(len(self.channels()))

    def encode(self, examples: Examples[Array], state: Scaler, findings: Findings) -> Iterator[Array]:
        return map(state.filled, examples.items)  # unscaled: scaling belongs to the network, and so to every export

    def check(self, train: Stored, state: Scaler, encoder: Sequence[Layer], findings: Findings) -> None:
        note_ids(self._numeric, state, findings)
        if self.scaling == "none" and not any(isinstance(layer, BatchNorm) for layer in encoder[:1]):
            warn_of_unscaled(self._numeric, state, findings)

    def symbols(self, state: Scaler) -> Sequence[str]:
        return self.channels()

    def difference(self, train: Stored, other: Stored, state: Scaler) -> str | None:
        return other_levels(self._numeric, state, other)

    def check_likeness(self, examples: Stored, state: Scaler, findings: Findings) -> None:
        report_skew(self._numeric, state, examples, findings)

    def shape(self) -> Shape:
        return Shape((len(self.channels()),))

    def front_end(self, state: Scaler) -> nn.Module:
        return Stepwise(Scaling(state.sparing_zeros(), self.scaling), keeps_zero=False)

    def specimen(self, state: Scaler, steps: int, random: np.random.Generator) -> Array:
        return plausible_rows(self.missing, len(self._numeric), state, steps, random)

    def export_entry(self, state: Scaler) -> nn.Module:
        return Filling(self.missing, len(self._numeric), state)

    def export_metadata(self, state: Scaler) -> dict[str, Any]:
        return {"columns": self._numeric, "categories": self.categorical, "missing": self.missing}

    def describe_length(self, steps: int) -> str:
        return counted(steps, "row")


def _unnamed_columns(file: DataFile) -> int | None:
    return len(names) if (names := file.table.names) == counted_columns(len(names)) else None


def _categories(file: DataFile, column: str, findings: Findings) -> list[str]:
    note_lookalikes(cells := file.table.texts(column), file.table.places, findings)
    values = sorted(set(map(label_key, set(cells))) - {""}, key=natural_order)
    if not 0 < len(values) <= _MOST_CATEGORIES:
        message = (
            f"column {quoted(column)} has {len(values):,} different values; a category takes 1 to {_MOST_CATEGORIES:,}"
        )
        raise refusal(Code.INVALID_VALUE, message, ("categorical", column), "leave it out, or list the values to use")
    return values


def _named(columns: Sequence[Any], name: str) -> Any:
    """That of a data frame's `columns` which a file's header would match, if it is the only one."""
    exact = [own for own in columns if str(own) == name]
    alike = exact or [own for own in columns if column_key(str(own)) == column_key(name)]
    return alike[0] if len(alike) == 1 else None


def _texts(cells: pa.ChunkedArray) -> list[str]:
    return [unicodedata.normalize("NFC", cell) for cell in cells.to_pylist()]


def _carried_forward(rows: Array) -> Array:
    latest = np.maximum.accumulate(np.where(np.isnan(rows), 0, np.arange(len(rows))[:, None]))
    return np.take_along_axis(rows, latest, 0)
