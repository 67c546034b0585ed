"""The `values` output gives numbers at each step or for each sequence, and has a linear baseline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import torch
from torch import Tensor

from seqwright.data import OUTPUT, Array, DataFile, Examples, Field, Scaler, Sequences, Split
from seqwright.data.field import Peer, channel_names
from seqwright.data.lazy import Chosen, Mapped
from seqwright.data.scaler import Scaling, row_blocks
from seqwright.findings import Code, Findings, counted, listed, quoted, refusal, suggestion
from seqwright.layers import Bounds, Shape, pool
from seqwright.outputs.base import Source
from seqwright.outputs.capabilities import Objection
from seqwright.outputs.forecast import Forecast
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.plot_data import Picture, Sample
from seqwright.outputs.readout import Readout, for_numbers, readout_shape
from seqwright.outputs.regression_base import (
    Anchor,
    Loss,
    Numbers,
    NumbersHead,
    NumbersState,
    channels_of,
    courses,
    filled,
    scatters,
)
from seqwright.settings import Choice, Names, Record, Role

_HISTORY = 4  # rows
_WIDEST = 1024  # features; beyond this, fewer rows keep the fit quick
_ROWS_PER_BLOCK = 2**14
_PENALTY = 1.0  # on the weights of standardised features


class LeastSquares(Record):
    """`LeastSquares` is the linear baseline: ridge regression on a few rows of the numeric inputs."""

    inputs: list[str]
    history: int | None  # the rows up to each step; none for one answer a sequence
    weights: list[list[float]]  # (features + 1, columns), the intercept last

    @classmethod
    def fit(
        cls, inputs: Mapping[str, Sequence[Array]], targets: Sequence[Array], of_targets: Scaler, per_step: bool
    ) -> Self:
        """Fit the weights. Rows with a missing target are left out."""
        channels = sum(arrays[0].shape[1] for arrays in inputs.values())
        history = min(_HISTORY, max(1, _WIDEST // channels)) if per_step else None

        def known_rows() -> Iterator[Array]:
            """Yield features, then targets."""
            examples = zip(zip(*inputs.values(), strict=True), targets, strict=True)
            joined = (block for example, target in examples for block in _feature_blocks(example, target, history))
            return (block[~np.isnan(block).any(1)] for block in row_blocks(joined))

        intercept = np.array(of_targets.mean)
        width = next(known_rows()).shape[1] - len(intercept)
        scaler = Scaler.fit((block[:, :width] for block in known_rows()), width)
        mean, divisors = np.array(scaler.mean), np.array(scaler.divisors)
        gram, moments = _PENALTY * np.eye(width), np.zeros((width, len(intercept)))
        for block in known_rows():
            standardised = (block[:, :width] - mean) / divisors
            gram += standardised.T @ standardised
            moments += standardised.T @ (block[:, width:] - intercept)
        weights = np.linalg.solve(gram, moments) / divisors[:, None]
        return cls(
            inputs=list(inputs), history=history, weights=np.vstack([weights, intercept - mean @ weights]).tolist()
        )

    def fits(self, channels: int, columns: int) -> bool:
        features = channels * (2 if self.history is None else self.history)
        return features > 0 and np.shape(self.weights) == (features + 1, columns)

    def predict(self, inputs: Sequence[Sequence[Array]]) -> list[Array]:
        weights = np.array(self.weights)
        return [_features(example, self.history) @ weights[:-1] + weights[-1] for example in zip(*inputs, strict=True)]


def _feature_blocks(example: Sequence[Array], target: Array, history: int | None) -> Iterator[Array]:
    """Yield an example's features beside its targets, in blocks, as they take many times the room of its rows."""
    if history is None:
        yield np.hstack([_features(example, history), target])
        return
    for start in range(0, len(target), _ROWS_PER_BLOCK):
        lead, stop = min(start, history - 1), start + _ROWS_PER_BLOCK
        yield np.hstack(
            [_features([rows[start - lead : stop] for rows in example], history)[lead:], target[start:stop]]
        )


def _features(example: Sequence[Array], history: int | None) -> Array:
    """Return (answers, features), from one example's array for each input. The first row stands in for earlier ones."""
    if history is None:
        return np.concatenate([part for rows in example for part in (rows.mean(0), rows[-1])], dtype=np.float64)[None]
    recent = (np.arange(len(example[0]))[:, None] - np.arange(history)).clip(min=0)
    return np.concatenate([rows[recent].reshape(len(recent), -1) for rows in example], 1, dtype=np.float64)


class ValuesHead(NumbersHead):
    """A `ValuesHead` gives the values themselves, or their change from input channels."""

    def __init__(self, readout: Readout, scaling: Scaling, anchors: Sequence[Anchor], loss: Loss) -> None:
        super().__init__(scaling, loss)
        self.readout, self.anchors = readout, anchors

    def scaled(self, encoded: Encoded) -> Sequences:
        return self.readout.forward(encoded.sources)

    def origins(self, encoded: Encoded) -> Tensor | float:
        if not self.anchors:
            return 0.0
        inputs = {name: encoded.inputs[name] for name, _ in self.anchors}
        if self.readout.pooling:
            inputs = {name: pool(sequences, "last") for name, sequences in inputs.items()}
        return torch.stack([inputs[name].values[:, :, channel] for name, channel in self.anchors], 2)


class ValuesState(NumbersState):
    """A `ValuesState` adds the scale of what is learnt, and the linear baseline."""

    learnt: Scaler  # of what the network gives: the targets less their anchors
    least_squares: LeastSquares | None


class Values(Numbers[ValuesState]):
    """This output is numbers for each step, for each sequence or over a horizon. They are learnt on a standard scale,
    and given in the data's units.
    """

    state_type = ValuesState

    relative_to: Annotated[Names | None, Role.ENCODING] = None
    """One input column for each target: the change from it is learnt."""

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type[Choice]:
        return cls if keys.get("horizon") is None else Forecast

    @classmethod
    def variants(cls) -> Sequence[type[Choice]]:
        return [cls, Forecast]

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if self.columns is None and file.holds_several_fields and not file.is_listing:
            help = f"add `columns`, naming what to predict among {listed(file.table.names)}"
            raise refusal(Code.MISSING_KEY, "`columns` is missing", help=help)
        columns = file.settle_numeric_columns(self.columns, (), findings)
        if self.relative_to and len(self.relative_to) != len(columns):
            message = f"`relative_to` names {counted(len(self.relative_to), 'column')} for {len(columns)} to predict"
            raise refusal(Code.SIZE_MISMATCH, message, ("relative_to",), f"name one for each of {listed(columns)}")
        self.require_metrics_fit(columns)

        def varies() -> bool:
            return any(_varying(rows).any() for rows in file.numbers(columns, Findings(), keep_missing=True).items)

        return self.model_copy(update={"columns": columns}).with_per(file, varies, findings)

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        self._anchors({name: source.field for name, source in sources.items()})
        return super().attach(sources, findings)

    def _anchors(self, inputs: Mapping[str, Field[Any, Any]]) -> list[Anchor]:
        channels = channels_of(inputs)
        for index, column in enumerate(self.relative_to or ()):
            if column not in channels:
                help = suggestion(column, channels, "input columns")
                raise refusal(Code.MISSING_COLUMN, f"no input reads {quoted(column)}", ("relative_to", index), help)
        return [channels[column] for column in self.relative_to or ()]

    def read(self, file: DataFile, findings: Findings) -> Examples[Array]:
        examples = file.numbers(self.columns_read(), findings, keep_missing=self.allows_missing())
        if self.reads_each_row(file):
            return examples
        for index, rows in enumerate(examples.items if findings.ok else ()):
            if not len(rows) and not self.allows_missing():
                at, help = examples.places[index], "give it one step that holds the targets, or set `missing: mask`"
                findings.add("error", Code.MISSING_VALUE, "this example has no target", at, help, cause=file.path)
            varying = _varying(rows)
            for column in np.flatnonzero(varying.any(0)).tolist():
                file.groups.report_varying(index, varying[:, column], self.columns_read()[column], findings)
        return replace(examples, items=list(map(_first_known, examples.items)))

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> ValuesState:
        targets = self.fit_targets(train, findings)
        # Sequences that are still to be cut into windows have a target in each row.
        by_row = self.per_step or any(len(rows) > 1 for rows in train.items)
        numeric = {
            name: filled(examples.items)
            for name, (field, examples) in peers.items()
            if channel_names(field) and (not by_row or _line_up(examples.items, train.items))
        }
        anchors = self._anchors({name: field for name, (field, _) in peers.items()})
        for name in {name for name, _ in anchors} - numeric.keys():
            message = f"the rows of `{name}` do not match those of the output one for one"
            raise refusal(Code.LENGTH_MISMATCH, message, ("relative_to",), "give both the same rows for each sequence")
        # An example with an empty input is reported later, and left out.
        has_rows = np.ones(len(train), np.bool_)
        for arrays in numeric.values():
            has_rows &= [len(rows) > 0 for rows in arrays]
        usable = np.flatnonzero(has_rows)
        numeric = {name: Chosen(arrays, usable) for name, arrays in numeric.items()}
        wanted = enumerate(Chosen(train.items, usable))
        changes = [rows - _origin(anchors, numeric, index, len(rows)) for index, rows in wanted]
        learnt = Scaler.fit(changes, len(self.columns_read()))
        least_squares = LeastSquares.fit(numeric, changes, learnt, by_row) if numeric and changes else None
        return ValuesState(targets=targets, learnt=learnt, anchors=anchors, least_squares=least_squares)

    def agrees_with(self, state: ValuesState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        width, fitted = len(self.columns_read()), state.least_squares
        self.require_metrics_fit(self.columns_read())
        return (
            self.per is not None
            and state.targets.has_width(width)
            and state.learnt.has_width(width)
            and state.anchors == self._anchors(inputs)
            and len(state.anchors) in (0, width)
            and (not fitted or fitted.fits(sum(len(channel_names(inputs[name])) for name in fitted.inputs), width))
        )

    def shape(self, sources: Mapping[str, Source], state: ValuesState) -> Shape:
        return readout_shape(sources, len(self.columns_read()), pooled=not self.per_step)

    def head(self, sources: Mapping[str, Source], state: ValuesState) -> Head:
        return ValuesHead(self.readout(sources, state, self.pooling), Scaling(state.learnt), state.anchors, self.loss)

    def objection_to(self, bounds: Bounds, state: ValuesState) -> Objection | None:
        return for_numbers(bounds, self.columns_read(), state.learnt)

    def examples_to_picture(self) -> int:
        return 3 if self.per_step else 300

    def pictures(self, sample: Sample, state: ValuesState) -> Sequence[Picture]:
        return courses(sample, self.columns_read()) if self.per_step else scatters(sample, self.columns_read())

    def baselines(self, split: Split, state: ValuesState) -> dict[str, Iterable[Any]]:
        examples = {name: Mapped(field.__getitem__, range(len(split))) for name, field in split.fields.items()}
        heights = split[OUTPUT].lengths.tolist()
        origins = [_origin(state.anchors, examples, index, rows) for index, rows in enumerate(heights)]
        baselines: dict[str, Iterable[Any]] = {"mean": (np.tile(state.targets.mean, (rows, 1)) for rows in heights)}
        if state.anchors:
            baselines["last_value"] = origins
        fitted = state.least_squares
        if fitted and (not self.per_step or all(_line_up(examples[name], examples[OUTPUT]) for name in fitted.inputs)):
            changes = fitted.predict([examples[name] for name in fitted.inputs])
            baselines["least_squares"] = (
                origin + change[-rows:] for origin, change, rows in zip(origins, changes, heights, strict=True)
            )
        return baselines


def _first_known(rows: Array) -> Array:
    """Return (1, columns): each column's first value that is not missing."""
    if not len(rows):
        return np.full((1, rows.shape[1]), np.nan, rows.dtype)
    return np.take_along_axis(rows, np.isnan(rows).argmin(0)[None], 0)


def _varying(rows: Array) -> Array:
    return np.asarray((rows != _first_known(rows)) & ~np.isnan(rows))


def _line_up(inputs: Sequence[Array], targets: Sequence[Array]) -> bool:
    return all(len(a) == len(b) for a, b in zip(inputs, targets, strict=True))


def _origin(anchors: Sequence[Anchor], inputs: Mapping[str, Sequence[Array]], example: int, rows: int) -> Array | float:
    """Return what the last `rows` of an example are a change from."""
    return np.stack([inputs[name][example][-rows:, channel] for name, channel in anchors], 1) if anchors else 0.0
