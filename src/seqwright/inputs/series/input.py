"""This module holds the `series` input: columns of numbers and categories over time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from torch import nn

from seqwright.data import Array, DataFile, Examples, Layout, Scaler, Sequences, Stored
from seqwright.data.drift import other_levels
from seqwright.data.field import Covariates, DetectsDrift, Field, HasChannels, Peer
from seqwright.data.formats.base import Format
from seqwright.data.formats.in_memory import PythonArrays, PythonFrames, is_frame
from seqwright.data.lazy import Mapped
from seqwright.data.name_normalization import Labels, column_key, label_key, note_lookalikes
from seqwright.data.scaler import Scaling, ScalingKind
from seqwright.data.tables.calendar import Cycle, calendar_names, calendar_waves, cycles
from seqwright.data.tables.numbers import MISSING, numeric_names
from seqwright.data.tables.table import counted_columns
from seqwright.findings import (
    Code,
    Findings,
    Key,
    counted,
    listed,
    natural_order,
    quoted,
    refusal,
    suggestion,
)
from seqwright.inputs.base import Input, InputContext
from seqwright.inputs.series.checks import (
    note_ids,
    report_drift,
    report_unknown_future,
    warn_of_giveaways,
    warn_of_unscaled,
)
from seqwright.inputs.series.default_layers import MANY_ROWS, default_layers
from seqwright.inputs.series.imputation import Imputation, Missing, carried_into, plausible_rows
from seqwright.inputs.series.scaling import OwnScaling
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.base import Stepwise
from seqwright.layers.norms import BatchNorm
from seqwright.layers.streaming import Carry
from seqwright.settings import Choice, Count, Name, Names, Role, ShortForm

_MOST_CATEGORIES = 1000
_RARE = 0.05  # of the rows


def _with_open_values(given: Any) -> Any:
    names = [given] if isinstance(given, str) else given
    return dict.fromkeys(map(str, names)) if isinstance(names, list) else names


# Columns, each with its values. Those that are not listed come from the training examples.
Categorical = Annotated[dict[Name, Names | None], ShortForm(Names, _with_open_values)]


class Series(Input[Array, Scaler], HasChannels, DetectsDrift):
    """This input takes the rows of a table, or vectors from TFRecords: a row for each step.

    Its channels are the numeric columns, then any marks of what was missing, then one for each category. For a
    forecast, the calendar follows, and then all that is known ahead as it will be a horizon later.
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

    known_ahead: Annotated[Names | None, Role.ENCODING] = None
    """For a forecast, columns of numbers or names whose future is known, such as prices and holidays. To predict, add
    rows that hold them and leave the targets empty.
    """
    static: Annotated[Names | None, Role.ENCODING] = None
    """For a forecast, columns of numbers or names that have one value for a whole sequence."""
    calendar: Annotated[list[Cycle] | None, Role.ENCODING] = None
    """For a forecast, the cycles in which each row's place is known ahead, from `data.time`. By default none; beside
    `known_ahead`, those that the dates go through.
    """
    ahead: Annotated[Count | None, Role.ENCODING] = None
    """The rows by which what is known ahead is moved. It is always the output's `horizon`."""
    own_scale: Annotated[Names | None, Role.NETWORK] = None
    """Columns that the layers get scaled by each example's own rows. By default, the targets of a forecast with
    `scaling: window`.
    """

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type[Choice]:
        from seqwright.inputs.series.pretrained import PretrainedSeries  # a subclass of this

        return Series if keys.get("base_model") is None else PretrainedSeries

    def needs_layers(self, file: DataFile, targets: Sequence[str]) -> bool:
        roles = [*file.layout.group_columns, *file.layout.time_columns]
        numeric = self.columns or [name for name in numeric_names(file.table) if name not in roles]
        read = {*numeric, *self.categorical} - {*targets, *self._covariate_columns}
        return bool(read or self.join or self.share_layers_with)

    def default_layers(self, purpose: Purpose, file: DataFile) -> list[Layer]:
        lengths, window = file.first_lengths(MANY_ROWS), file.layout.window
        return default_layers(purpose, np.full(1 + lengths.sum() // window, window) if window else lengths)

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        if not file.has_sequences():
            names = file.table.names
            message = f"nothing says which rows of `{file.location}` form one sequence"
            help = (
                f"add `group_by` to `data`, naming the column that tells them apart: one of {listed(names)}; "
                "or for one long series, add `window`"
            )
            raise refusal(Code.MISSING_KEY, message, help=help)
        if file.holds_vectors and self.categorical:
            message = f"`{file.location}` holds TFRecords of vectors, which have no categories"
            raise refusal(Code.INVALID_VALUE, message, ("categorical",), "remove it")
        if file.holds_vectors and not (self.columns or context.taken_columns):
            self._require_width(width := len(file.table.names), f"the first record of `{file.location}` has")
            return self.model_copy(update={"width": width})
        file.require_columns({("categorical", name): name for name in self.categorical})
        self._require_covariates_fit(file, context)
        numeric = list(map(column_key, numeric_names(file.table))) if self._covariate_columns else []
        listed_values = {
            name: None for name in self._covariate_columns if column_key(name) not in numeric
        } | self.categorical
        taken = [*context.taken_columns, *listed_values, *self._covariate_columns]
        named = file.settle_numeric_columns(self.columns, taken, findings, optional=bool(self.categorical))
        columns = list(dict.fromkeys([*named, *context.forecast_columns, *self._covariate_columns]))
        columns = [name for name in columns if name not in listed_values or name in context.forecast_columns]
        self._require_width(len(columns), f"this input reads from `{file.location}`")
        categorical = {name: values or _file_categories(file, name, findings) for name, values in listed_values.items()}
        completed = self.with_defaults(file_width=_unnamed_columns(file))
        completed = completed.model_copy(update={"columns": columns or None, "categorical": categorical})
        if unread := [name for name in self.own_scale or () if name not in columns]:
            message = f"this input does not read {listed(unread)} as numbers"
            raise refusal(Code.MISSING_COLUMN, message, ("own_scale",), suggestion(unread[0], columns, "columns"))
        return completed._for_forecast(file, context) if context.horizon else completed

    @property
    def _covariate_columns(self) -> list[str]:
        return [*(self.known_ahead or ()), *(self.static or ())]

    def _require_covariates_fit(self, file: DataFile, context: InputContext) -> None:
        for key in ("known_ahead", "static", "calendar", "ahead"):
            if getattr(self, key) and not context.horizon:
                message = f"`{key}` is for the first input of a forecast, with `scaling: window`"
                raise refusal(Code.INVALID_VALUE, message, (key,), "remove it, or list such columns under `columns`")
        named: dict[Key, str] = {
            (key, index): name
            for key in ("known_ahead", "static")
            for index, name in enumerate(getattr(self, key) or ())
        }
        file.require_columns(named)
        for at, name in named.items():
            if column_key(name) in map(column_key, context.forecast_columns):
                message = f"{quoted(name)} is to be forecast, so it cannot be given in advance"
                raise refusal(Code.INVALID_VALUE, message, at, "remove it here, or from the output's `columns`")
        if self.calendar and not (file.times and file.times.are_dates):
            message = "the calendar comes from dates, but `data.time` names none"
            raise refusal(Code.INVALID_VALUE, message, ("calendar",), "set `data.time` to the dates, or remove this")

    def _for_forecast(self, file: DataFile, context: InputContext) -> Self:
        calendar = self.calendar
        if calendar is None and self.known_ahead and file.times:
            calendar = cycles(file.times)
        # A filled-in target would pass for a value of the series, and its mean is that of all series.
        is_masked = self.missing == "mean" or (self.missing == "refuse" and file.layout.absent == "unknown")
        update = {
            "calendar": calendar,
            "ahead": context.horizon if calendar or self.known_ahead else None,
            "missing": "mask" if is_masked else self.missing,
        }
        return self.model_copy(update=update).with_defaults(own_scale=list(context.forecast_columns))

    def resuming(self, stored: Mapping[str, Any]) -> Self:
        known = stored.get("categorical") or {}
        kept = {name: values or known.get(name) for name, values in self.categorical.items()}
        return self.model_copy(update={"categorical": kept}) if kept else self

    def open_categories(self, completed: Self) -> Sequence[str]:
        return [name for name in completed.categorical if self.categorical.get(name) is None]

    def with_categories(self, labels: Mapping[str, Sequence[str]]) -> Self:
        found = {column: _categories(own, column) for column, own in labels.items()}
        return self.model_copy(update={"categorical": self.categorical | found})

    def _require_width(self, found: int, source: str) -> None:
        if self.width not in (None, found):
            message = f"`width` is {self.width:,}, but {source} {counted(found, 'number')} a step"
            help = "check that this is the right file; if so, correct the width"
            raise refusal(Code.SIZE_MISMATCH, message, ("width",), help)

    def reads_table(self) -> bool:
        return True

    def columns_read(self) -> Sequence[str]:
        named = [*(self._numeric if self.columns else ()), *self.categorical, *self._covariate_columns]
        return list(dict.fromkeys(named))

    def channels(self) -> Sequence[str]:
        present = [*self._channels_of_columns, *calendar_names(self.calendar or ())]
        return [*present, *(f"{present[channel]} ahead" for channel in self.covariates().present)]

    def plain_columns(self) -> Sequence[str]:
        return [name for name in self.columns or () if name not in (*self.categorical, *self._covariate_columns)]

    def covariates(self) -> Covariates:
        numeric, is_masked = self._numeric, self.missing == "mask"
        owners: list[str | None] = [*numeric, *[None] * (len(numeric) * is_masked)]
        owners += [name for name, values in self.categorical.items() for _ in values or ()]
        width = len(owners) + len(calendar_names(self.calendar or ()))
        present, static = (
            [index for index, name in enumerate(owners) if name in (own or ())]
            for own in (self.known_ahead, self.static)
        )
        present += range(len(owners), width)
        marks = {index: len(numeric) + index for index in range(len(numeric)) if is_masked}
        return Covariates(present, range(width, width + len(present)), static, marks)

    @property
    def _channels_of_columns(self) -> list[str]:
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
        """Read the channels. What stays NaN gets the training mean when it is encoded."""
        file.check_sequences(findings)
        self._require_no_other_columns(file)
        examples = self._read_columns(file, findings)
        for name in () if file.holds_vectors else self.static or ():
            file.groups.require_constant(file.table.column(name), findings)
        if self.known_ahead and file.options.keep_going:
            report_unknown_future(file, self.known_ahead, self.ahead or 0, self.allows_missing(), findings)
        return file.pasts(self._with_ahead(examples, file) if self.ahead else examples)

    def _with_ahead(self, examples: Examples[Array], file: DataFile) -> Examples[Array]:
        """Add the calendar, and then what is known ahead as it will be a horizon later; NaN where the rows end."""
        assert self.ahead
        horizon, wanted, present = self.ahead, self.calendar or (), list(self.covariates().present)
        times = file.times if wanted else None
        if wanted and not (times and times.are_dates):
            message = f"this model reads the calendar, so it needs dates in {listed(file.layout.time_columns)}"
            raise refusal(Code.MISSING_COLUMN, message, examples.places.whole, "give it a table that has them")
        frequency = file.options.frequency or file.frequency

        def widened(rows: Array, example: int) -> Array:
            longer = np.pad(rows, ((0, horizon), (0, 0)), constant_values=np.nan)
            if times:
                seconds = times.continued(times.values[times.groups.span(example)], horizon, frequency)
                longer = np.hstack([longer, calendar_waves(seconds, wanted)])
            return np.hstack([longer[:-horizon], longer[horizon:, present]])

        return replace(examples, items=Mapped(widened, examples.items, range(len(examples))))

    def continued(self, earlier: Array, later: Array) -> Array:
        rows = np.concatenate([earlier, later])
        if self.ahead:
            covariates = self.covariates()
            rows[: -self.ahead, covariates.ahead] = rows[self.ahead :, covariates.present]
        return rows

    def _read_columns(self, file: DataFile, findings: Findings) -> Examples[Array]:
        if self.width and not self.columns:
            numbers = file.vectors(self.width, findings, keep_missing=self.allows_missing())
        else:
            numbers = file.numbers(self._numeric, findings, keep_missing=self.allows_missing())
        filled = numbers.items if self.missing in ("refuse", "mean") else Mapped(self._without_gaps, numbers.items)
        if not self.categorical:
            return replace(numbers, items=filled)
        if file.holds_vectors and file.options.keep_going:  # arrays from Python, each of which has its fault
            return replace(numbers, items=[np.zeros((0, len(self._channels_of_columns)), np.float32)] * len(numbers))
        codes = [self._category_codes(name, file, findings) for name in self.categorical]
        return replace(numbers, items=Mapped(self._with_one_hot, filled, *codes))

    def _require_no_other_columns(self, file: DataFile) -> None:
        """Refuse a wider file without names, as one more column may be the first, which would shift all others."""
        most = not file.holds_vectors and (self.file_width or (not self.columns and self.width))
        if most and (found := _unnamed_columns(file) or 0) > most:
            message = f"this has {counted(found, 'column')} and no header, but the training data had {most:,}"
            help = "remove the extra ones, such as an index; without a header, columns count by their position"
            raise refusal(Code.SIZE_MISMATCH, message, file.table.header, help)

    def from_python(self, given: Examples[Any], layout: Layout) -> Format:
        if is_frame(given.items[0]):
            return PythonFrames(given, [*self._numeric, *self.categorical], layout.group_columns)
        return PythonArrays(given, self._numeric, list(self.categorical))

    def _without_gaps(self, rows: Array) -> Array:
        if self.missing == "mask":
            return np.concatenate([rows, np.isnan(rows)], 1, dtype=np.float32)
        return _carried_forward(rows) if self.missing == "previous" else np.nan_to_num(rows)

    def _category_codes(self, column: str, file: DataFile, findings: Findings) -> Sequence[Array]:
        """Return the index of each row's category, example by example; -1 for none."""
        groups, cells, values = (
            file.groups,
            file.cells(column, findings, self.allows_missing()),
            self.categorical[column],
        )
        codes, typed = cells.factorize()
        known, texts = Labels(values or ()), typed.to_pylist()
        indices = np.array([known.find(text) for text in texts], np.int16)
        is_unseen = (indices < 0) & np.array([text.lower() not in MISSING for text in texts], np.bool_)
        if len(rows := np.setdiff1d(np.flatnonzero(is_unseen[codes]), file.table.faulty_rows)):
            first, at = texts[codes[rows[0]]], file.table.places[int(rows[0])]
            message = f"column {quoted(column)} has no category {quoted(first)}, so it counts as none"
            help = suggestion(first, values or (), "categories")
            # A rare value may well fall to the dev data alone.
            is_rare = file.options.model_columns is None and len(rows) <= _RARE * len(codes)
            findings.add(
                "note" if is_rare else "warning", Code.UNSEEN_CLASS, message, at, help, cause=column, times=len(rows)
            )
        found = groups.in_order(indices[codes])
        return groups.spans(lambda start, stop: found[start:stop]).items

    def _with_one_hot(self, rows: Array, *codes: Array) -> Array:
        sizes = (len(values or ()) for values in self.categorical.values())
        flags = (own[:, None] == np.arange(size) for own, size in zip(codes, sizes, strict=True))
        return np.concatenate([rows, *flags], 1, dtype=np.float32)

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
        is_complete = is_complete and set(self.own_scale or ()) <= set(self._numeric)
        return is_complete and state.has_width(len(self.channels()))

    def encode(self, examples: Examples[Array], state: Scaler, findings: Findings) -> Iterator[Array]:
        return map(state.filled, examples.items)  # unscaled: scaling belongs to the network, and so to every export

    def check(self, train: Stored, state: Scaler, encoder: Sequence[Layer], findings: Findings) -> None:
        note_ids(self._numeric, state, findings)
        if known := [name for name in self.known_ahead or () if name in self._numeric]:
            warn_of_giveaways(self._numeric, known, self.own_scale or (), train, self.covariates().marks, findings)
        if self.scaling == "none" and not any(isinstance(layer, BatchNorm) for layer in encoder[:1]):
            warn_of_unscaled(self._numeric, state, findings)

    def symbols(self, state: Scaler) -> Sequence[str]:
        return self.channels()

    def difference(self, train: Stored, other: Stored, state: Scaler) -> str | None:
        return None if self.own_scale else other_levels(self._numeric, state, other)

    def check_drift(self, examples: Stored, state: Scaler, findings: Findings) -> None:
        # With its own scale, any size will do. A model that another tool has trained knows nothing of its data.
        if not self.own_scale and any(state.occupancy):
            report_drift(self._numeric, state, examples, findings)

    def shape(self) -> Shape:
        return Shape((len(self.channels()),))

    def front_end(self, state: Scaler) -> nn.Module:
        scaling = Scaling(state.sparing_zeros(), self.scaling)
        if self.own_scale:
            return OwnScaling(scaling, list(map(self._numeric.index, self.own_scale)), self.covariates().marks)
        return Stepwise(scaling, keeps_zero=False)

    def dummy_input(self, state: Scaler, steps: int, random: np.random.Generator) -> Array:
        return plausible_rows(self.missing, len(self._numeric), state, steps, random)

    def export_entry(self, state: Scaler) -> nn.Module:
        return Imputation(self.missing, len(self._numeric), state)

    def carried_over_gaps(self, piece: Sequences, carry: Carry) -> Sequences:
        return carried_into(piece, carry) if self.missing == "previous" else piece

    def export_metadata(self, state: Scaler) -> dict[str, Any]:
        metadata: dict[str, Any] = {"columns": self._numeric, "categories": self.categorical, "missing": self.missing}
        return metadata | ({"derived": self.channels()[len(self._channels_of_columns) :]} if self.ahead else {})

    def describe_length(self, steps: int) -> str:
        return counted(steps, "row")


def _unnamed_columns(file: DataFile) -> int | None:
    return len(names) if (names := file.table.names) == counted_columns(len(names)) else None


def _file_categories(file: DataFile, column: str, findings: Findings) -> list[str]:
    """Return those of a whole file, which stand in until its examples are split."""
    cells = file.table.column(column)
    labels = cells.factorize()[1].to_pylist()
    if len(labels) <= _MOST_CATEGORIES + 1:
        note_lookalikes(cells.texts(), file.table.places, findings)
    return _categories(labels, column)


def _categories(labels: Iterable[str], column: str) -> list[str]:
    values = set(map(label_key, labels)) - {""}
    if not 0 < len(values) <= _MOST_CATEGORIES:
        message = (
            f"column {quoted(column)} has {len(values):,} different values; a category takes 1 to {_MOST_CATEGORIES:,}"
        )
        raise refusal(Code.INVALID_VALUE, message, ("categorical", column), "leave it out, or list the values to use")
    return sorted(values, key=natural_order)


def _carried_forward(rows: Array) -> Array:
    latest = np.maximum.accumulate(np.where(np.isnan(rows), 0, np.arange(len(rows))[:, None]))
    return np.take_along_axis(rows, latest, 0)
