"""Numeric columns over time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from torch import nn

from seqwright.data import Array, DataFile, Examples, Scaler
from seqwright.data.field import Peer
from seqwright.data.scaler import Scaling
from seqwright.findings import Code, Findings, Location, counted, listed, refusal
from seqwright.inputs.base import Input, Surroundings
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.activations import Relu
from seqwright.layers.base import Stepwise
from seqwright.layers.conv import Conv
from seqwright.layers.norms import BatchNorm
from seqwright.layers.recurrent import Lstm
from seqwright.layers.transformer import Transformer
from seqwright.settings import Names


class Series(Input[Array, Scaler]):
    kind = "series"
    state_type = Scaler
    unit = "frames"

    columns: Names | None = None  # every numeric one with no other role

    def default_layers(self, purpose: Purpose) -> list[Layer]:
        match purpose:
            case "steps":
                return [Lstm(size=64)]  # causal: a step's target often stands in a later row
            case "alignment":
                return [Conv(channels=64, kernel=5), Relu(), Lstm(size=64, bidirectional=True)]
            case "attention":
                return [Conv(channels=128), Relu(), Transformer(depth=2)]
            case "summary":
                convolutions = Conv(channels=64, kernel=7), Conv(channels=128, kernel=5), Conv(channels=64, kernel=3)
                return [layer for conv in convolutions for layer in (conv, BatchNorm(), Relu())]

    def complete(self, file: DataFile, around: Surroundings, findings: Findings) -> Self:
        names = file.table.names
        if file.group_by is None:
            message = f"nothing says which rows of `{Location.of(file.path)}` form one sequence"
            help = f"add `group_by` to `data`, naming the column that tells them apart: one of {listed(names)}"
            raise refusal(Code.MISSING_KEY, message, help=help)
        return self.model_copy(
            update={"columns": file.settle_numeric_columns(self.columns, around.taken_columns, findings)}
        )

    def reads_table(self) -> bool:
        return True

    def columns_read(self) -> Sequence[str]:
        return self.columns or ()

    def channels(self) -> Sequence[str]:
        return self.columns_read()

    def read(self, file: DataFile, findings: Findings) -> Examples[Array]:
        assert file.group_by
        file.table.column(file.group_by)  # other fields may do with a row an example, but a series needs its groups
        file.report_scattered(findings)
        return file.numbers(self.channels(), findings)

    def from_python(self, given: Examples[Any], findings: Findings) -> Examples[Array]:
        arrays = []
        for index, example in enumerate(given.items):
            try:
                arrays.append(self._as_array(example))
            except (TypeError, ValueError) as error:
                help = f"pass a data frame, or a (steps, {len(self.channels())}) array of {listed(self.channels())}"
                findings.add("error", Code.INVALID_EXAMPLE, str(error), given.places[index], help, cause=self.kind)
        return Examples(arrays, given.places)

    def _as_array(self, example: Any) -> Array:
        columns = list(self.channels())
        if hasattr(example, "columns"):
            names = [str(name) for name in example.columns]
            if missing := [name for name in columns if name not in names]:
                raise ValueError(f"this data frame lacks {listed(missing)}")
            example = np.stack([np.asarray(example[example.columns[names.index(name)]]) for name in columns], 1)
        with np.errstate(over="ignore"):
            array = np.asarray(example, np.float32)
        if array.ndim == 1 and len(columns) == 1:
            array = array[:, None]
        if array.ndim != 2 or array.shape[1] != len(columns):
            raise ValueError(f"this example has the shape {array.shape}")
        if not np.isfinite(array).all():
            step, column = np.argwhere(~np.isfinite(array))[0]
            raise ValueError(f"step {step} of `{columns[column]}` is not a finite number")
        return array

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> Scaler:
        scaler = Scaler.fit(train.items, len(self.channels()))
        if constant := [name for name, spread in zip(self.channels(), scaler.deviation, strict=True) if not spread]:
            message = f"{listed(constant)} never change{'s' * (len(constant) == 1)} in the training data"
            help = "the model can learn nothing from such a column; leave it out of `columns`"
            findings.add("note", Code.CONSTANT_COLUMN, message, train.places.whole, help)
        return scaler

    def encode(self, examples: Examples[Array], state: Scaler, findings: Findings) -> Iterator[Array]:
        return iter(examples.items)  # unscaled: scaling belongs to the network, and so to every export

    def shape(self) -> Shape:
        return Shape((len(self.channels()),))

    def front_end(self, state: Scaler) -> nn.Module:
        return Stepwise(Scaling(state), keeps_zero=False)

    def describe_length(self, steps: int) -> str:
        return counted(steps, "row")
