"""This example of an output gives one whole-number rating for each sequence, learnt with cumulative logits.

It is not part of seqwright. In `outputs/`, and listed in `outputs/__init__.py`, it would be `type: ordinal`.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import Array, DataFile, Examples, Field, Sequences, Split, Stored
from seqwright.data.faults import Fault
from seqwright.data.field import ColumnField, Peer
from seqwright.findings import Code, Findings, refusal
from seqwright.layers import Pooling, Purpose, Shape
from seqwright.outputs.base import LineForm, Metrics, MetricSet, Output, Source
from seqwright.outputs.head import DirectDecoder, Encoded, Head, OutputDecoder, Tables
from seqwright.outputs.prediction import Prediction, csv_line
from seqwright.outputs.readout import Readout, readout_shape
from seqwright.settings import Record, Role

_MOST_LEVELS = 100
_NOT_WHOLE = Fault(Code.INVALID_VALUE, "this rating is not a whole number", "round it, or use a `values` output")
_VARYING = Fault(Code.VARYING_TARGET, "this rating differs from its sequence's first", "give all its rows the same")


class OrdinalState(Record):
    """An `OrdinalState` holds the range and the median of the training ratings."""

    low: int
    high: int
    median: int


class OrdinalHead(Head):
    """An `OrdinalHead` gives the logit of exceeding each rating but the highest: one score less ordered cuts."""

    def __init__(self, readout: Readout, state: OrdinalState) -> None:
        super().__init__()
        self.readout, self.low = readout, state.low
        self.gaps = nn.Parameter(torch.zeros(state.high - state.low))

    def forward(self, encoded: Encoded) -> Sequences:
        scores = self.readout.forward(encoded.sources)
        cuts = nn.functional.softplus(self.gaps).cumsum(0)
        return Sequences(scores.values - (cuts - cuts.mean()), scores.lengths)

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        logits = self.forward(encoded).values.float()
        exceeds = targets.values > self.low + torch.arange(logits.shape[2], device=logits.device)
        total = nn.functional.binary_cross_entropy_with_logits(logits, exceeds.float(), reduction="sum")
        return total, targets.lengths.sum()


class Ordinal(Output[Array, OrdinalState], ColumnField[Array, OrdinalState]):
    """This output is one whole-number rating for each sequence, such as 1 to 5 stars."""

    kind = "ordinal"
    state_type = OrdinalState
    unit = None

    pooling: Annotated[Pooling, Role.NETWORK] = "mean"
    """How the steps become one vector."""

    @property
    def purpose(self) -> Purpose:
        return "summary"

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if self.column is None:
            raise refusal(Code.MISSING_KEY, "`column` is missing", help="add `column`, naming the ratings")
        self.require_column(file)
        return self

    def read(self, file: DataFile, findings: Findings) -> Examples[Array]:
        examples = file.numbers(self.columns_read(), findings)
        for index, rows in enumerate(examples.items):
            file.groups.report_steps(index, rows[:, 0] % 1 > 0, _NOT_WHOLE, findings)
            if findings.ok:
                file.groups.report_steps(index, rows[:, 0] != rows[0, 0], _VARYING, findings)
        return replace(examples, items=[rows[:1] for rows in examples.items])

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> OrdinalState:
        ratings = np.sort(np.concatenate(list(train.items)).ravel())
        low, high = int(ratings[0]), int(ratings[-1])
        if not 0 < high - low < _MOST_LEVELS:
            message, help = f"the ratings run from {low} to {high}", f"give from 2 to {_MOST_LEVELS} levels"
            raise refusal(Code.UNLEARNABLE_TARGET, message, ("column",), help)
        return OrdinalState(low=low, high=high, median=int(ratings[len(ratings) // 2]))

    def encode(self, examples: Examples[Array], state: OrdinalState, findings: Findings) -> Iterator[Array]:
        return (rows.astype(np.float32) for rows in examples.items)

    def shape(self, sources: Mapping[str, Source], state: OrdinalState) -> Shape:
        return readout_shape(sources, state.high - state.low, pooled=True)

    def head(self, sources: Mapping[str, Source], state: OrdinalState) -> Head:
        return OrdinalHead(Readout(sources, 1, self.pooling), state)

    def build_decoder(self, state: OrdinalState, tables: Tables) -> OutputDecoder[Any]:
        return DirectDecoder(lambda logits: Prediction(state.low + int((logits > 0).sum())))

    def metric_set(self) -> MetricSet:
        return MetricSet({"mae": -1, "accuracy": 1}, "mae")

    def score(self, values: Iterable[Any], targets: Stored, state: OrdinalState, only: str | None = None) -> Metrics:
        errors = np.array([abs(value - float(targets[index][0, 0])) for index, value in enumerate(values)])
        if not len(errors):
            return {"mae": None, "accuracy": None}
        return {"mae": float(errors.mean()), "accuracy": float((errors == 0).mean())}

    def baselines(self, split: Split, state: OrdinalState) -> dict[str, Iterable[Any]]:
        return {"median": [state.median] * len(split)}

    def lines(self, predictions: Iterable[tuple[str, Prediction]], form: LineForm) -> Iterator[str]:
        skipped = 0 if form.id_name else 1
        yield csv_line([form.id_name, self.column][skipped:])
        for name, prediction in predictions:
            yield csv_line([name, "" if prediction.error else prediction.value][skipped:])
