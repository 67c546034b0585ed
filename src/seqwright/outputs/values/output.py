"""The `values` output."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from seqwright.data import OUTPUT, Array, DataFile, Examples, Field, Scaler, Split, Stored
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, counted, listed, quoted, refusal, suggestion
from seqwright.layers import Shape
from seqwright.outputs.base import Head, Metrics, Prediction, Source
from seqwright.outputs.readout import Labelling, readout_shape
from seqwright.outputs.values.head import Anchor, Loss, ValuesHead
from seqwright.outputs.values.least_squares import LeastSquares
from seqwright.outputs.values.metrics import SIGNS, haversine_km, regression_metrics
from seqwright.settings import Names, Record


class ValuesState(Record):
    targets: Scaler
    learnt: Scaler  # of what the network gives: the targets less their anchors
    anchors: list[Anchor]  # one for each column, or none
    least_squares: LeastSquares | None


class Values(Labelling[Array, ValuesState]):
    kind = "values"
    state_type = ValuesState
    network_keys: ClassVar[set[str]] = {"projection", "pooling", "loss", "metrics"}
    reserved: ClassVar[Collection[str]] = ("horizon",)

    columns: Names | None = None  # in a file of its own, every numeric one
    relative_to: Names | None = None  # input columns, from which the change is learnt
    loss: Loss = "huber"
    metrics: list[Literal["haversine_km", "scaled_mse"]] = []  # noqa: RUF012 (pydantic copies defaults)

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if self.columns is None and file.holds_several_fields and not file.is_listing:
            help = f"add `columns`, naming what to predict among {listed(file.table.names)}"
            raise refusal(Code.MISSING_KEY, "`columns` is missing", help=help)
        taken = [name for field in inputs.values() for name in field.columns_read()]
        columns = file.settle_numeric_columns(self.columns, taken, findings)
        if self.relative_to and len(self.relative_to) != len(columns):
            message = f"`relative_to` names {counted(len(self.relative_to), 'column')} for {len(columns)} to predict"
            raise refusal(Code.SIZE_MISMATCH, message, ("relative_to",), f"name one for each of {listed(columns)}")
        if "haversine_km" in self.metrics and len(columns) != 2:
            message = f"`haversine_km` needs a latitude and a longitude, not {counted(len(columns), 'column')}"
            raise refusal(Code.SIZE_MISMATCH, message, ("metrics",), "remove it, or predict those two, in this order")
        varies = self.per is None and any((rows != rows[0]).any() for rows in file.numbers(columns, Findings()).items)
        return self.model_copy(update={"columns": columns}).with_per(varies, findings)

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        self._anchors({name: source.field for name, source in sources.items()})
        return super().attach(sources, findings)

    def _anchors(self, inputs: Mapping[str, Field[Any, Any]]) -> list[Anchor]:
        channels: dict[str, Anchor] = {}
        for name, field in inputs.items():
            channels = {channel: (name, index) for index, channel in enumerate(field.channels())} | channels
        for index, column in enumerate(self.relative_to or ()):
            if column not in channels:
                help = suggestion(column, channels, "input columns")
                raise refusal(Code.MISSING_COLUMN, f"no input reads {quoted(column)}", ("relative_to", index), help)
        return [channels[column] for column in self.relative_to or ()]

    def reads_table(self) -> bool:
        return True

    def columns_read(self) -> Sequence[str]:
        return self.columns or ()

    def read(self, file: DataFile, findings: Findings) -> Examples[Array]:
        examples = file.numbers(self.columns_read(), findings)
        if self.per_step:
            return examples
        for index, rows in enumerate(examples.items if findings.ok else ()):
            for column in np.flatnonzero((rows != rows[0]).any(0)).tolist():
                file.report_varying(index, rows[:, column] != rows[0, column], self.columns_read()[column], findings)
        return Examples([rows[:1] for rows in examples.items], examples.places, examples.ids)

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> ValuesState:
        width = len(self.columns_read())
        targets = Scaler.fit(train.items, width)
        if not any(targets.deviation):
            message = f"{listed(self.columns_read())} never change{'s' * (width == 1)}, so there is nothing to learn"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, "check the output's `columns`")

        numeric = {
            name: examples.items
            for name, (field, examples) in peers.items()
            if field.channels() and self._lines_up(examples.items, train.items)
        }
        anchors = self._anchors({name: field for name, (field, _) in peers.items()})
        for name in {name for name, _ in anchors} - numeric.keys():
            message = f"the rows of `{name}` do not match those of the output one for one"
            raise refusal(Code.LENGTH_MISMATCH, message, ("relative_to",), "give both the same rows for each sequence")
        changes = [rows - self._origin(anchors, numeric, index) for index, rows in enumerate(train.items)]
        least_squares = LeastSquares.fit(numeric, changes, self.per_step) if numeric else None
        return ValuesState(
            targets=targets, learnt=Scaler.fit(changes, width), anchors=anchors, least_squares=least_squares
        )

    def _lines_up(self, inputs: Sequence[Array], targets: Sequence[Array]) -> bool:
        return not self.per_step or all(len(a) == len(b) for a, b in zip(inputs, targets, strict=True))

    def _origin(self, anchors: Sequence[Anchor], inputs: Mapping[str, Sequence[Array]], example: int) -> Array | float:
        rows = slice(None) if self.per_step else slice(-1, None)
        return np.stack([inputs[name][example][rows, channel] for name, channel in anchors], 1) if anchors else 0.0

    def encode(self, examples: Examples[Array], state: ValuesState, findings: Findings) -> Iterator[Array]:
        return iter(examples.items)

    def shape(self, sources: Mapping[str, Source], state: ValuesState) -> Shape:
        return readout_shape(sources, len(self.columns_read()), pooled=not self.per_step)

    def head(self, sources: Mapping[str, Source], state: ValuesState) -> Head:
        readout = self.readout(sources, state, self.pooling)
        return ValuesHead(readout, state.learnt, state.anchors, self.loss)

    def metric_signs(self) -> dict[str, int]:
        return dict.fromkeys(self.metrics, -1) | SIGNS

    def score(self, values: Sequence[Any], targets: Stored, state: ValuesState, only: str | None = None) -> Metrics:
        predicted, actual = np.vstack(values, dtype=np.float64), targets.rows().astype(np.float64)
        extras: Metrics = {}
        if "haversine_km" in self.metrics:
            extras["haversine_km"] = haversine_km(predicted, actual)
        if "scaled_mse" in self.metrics:
            extras["scaled_mse"] = np.square((predicted - actual) / state.targets.divisors).mean()
        return extras | regression_metrics(predicted, actual, self.columns_read())

    def baselines(self, split: Split, state: ValuesState) -> dict[str, Sequence[Any]]:
        examples = {name: [field[index] for index in range(len(split))] for name, field in split.fields.items()}
        origins = [self._origin(state.anchors, examples, index) for index in range(len(split))]
        baselines: dict[str, Sequence[Any]] = {
            "mean": [np.tile(state.targets.mean, (len(rows), 1)) for rows in examples[OUTPUT]]
        }
        if state.anchors:
            baselines["last_value"] = origins
        fitted = state.least_squares
        if fitted and all(self._lines_up(examples[name], examples[OUTPUT]) for name in fitted.inputs):
            changes = fitted.predict([examples[name] for name in fitted.inputs])
            baselines["least_squares"] = [origin + change for origin, change in zip(origins, changes, strict=True)]
        return baselines

    def lines(self, predictions: Sequence[Prediction], ids: Sequence[str], id_name: str) -> Iterator[str]:
        rows = (map(list, np.atleast_2d(prediction.value)) for prediction in predictions)
        return self.table(ids, id_name, self.columns_read(), rows)
