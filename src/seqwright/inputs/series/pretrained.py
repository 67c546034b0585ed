"""With a `base_model`, a `series` input hands its unscaled columns to that network."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

from torch import nn

from seqwright.data import Array, DataFile, Field, Scaler
from seqwright.findings import Code, Findings, counted, listed, refusal
from seqwright.inputs.base import InputContext
from seqwright.inputs.pretrained import BaseContext, PretrainedInput
from seqwright.inputs.series.input import Series
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.activations import Gelu
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout
from seqwright.layers.linear import Linear
from seqwright.layers.norms import BatchNorm
from seqwright.pretrained.chronos import Chronos


class PretrainedSeries(PretrainedInput[Array, Scaler], Series):
    """`PretrainedSeries` is a `series` input with a `base_model`."""

    @property
    def _chronos(self) -> type[Chronos]:
        assert issubclass(self.backbone_type, Chronos)
        return self.backbone_type

    def with_base_defaults(self, context: BaseContext, files: Sequence[DataFile]) -> Self:
        forecasts = self.may_keep_head(context)
        base = self.base.with_defaults(learn=self.usual_learning(context) if forecasts or context.has_compute else 0)
        gives = "forecast" if forecasts else "words" if context.purpose == "steps" else "steps"
        return self.with_base(**dict(base) | {"gives": gives, "keeps_head": forecasts})

    def layers_after_frozen_base(self, purpose: Purpose, stride: int) -> list[Layer]:
        return [
            BatchNorm(),
            Dropout(rate=0.1),
            Linear(size=128),
            Gelu(),
            *[Conv(channels=128)] * (purpose != "summary"),
        ]

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        self.refuse_beside_base("scaling", "static")
        completed = Series.complete(self, file, context, findings)
        completed.require_readable(context.forecast_columns, context.horizon)
        return completed

    def require_readable(self, targets: Collection[str], horizon: int) -> None:
        """Refuse what the base model would leave out of a forecast of these `targets`, and a `horizon` beyond it."""
        if self.base.gives != "forecast":
            return
        others = [name for name in self.columns_read() if name not in targets] + ["the calendar"] * bool(self.calendar)
        if others and not self._chronos.reads_covariates:
            message = (
                f"this base model forecasts each column from its own past alone, and would ignore {listed(others)}"
            )
            help = "leave those out of this input's `columns`, or start from `hf:amazon/chronos-2`"
            raise refusal(Code.INVALID_VALUE, message, ("base_model",), help)
        if horizon > (most := self._chronos.longest_horizon(self.base)):
            message = f"this base model forecasts up to {counted(most, 'row')}, but the horizon is {horizon:,}"
            help = "use coarser rows, or a base model with a longer reach, such as `hf:amazon/chronos-2`"
            raise refusal(Code.INVALID_VALUE, message, ("base_model",), help)

    def untrained(self, horizon: int) -> tuple[Self, Scaler]:
        targets = list(self.columns or ["c0"])
        update = {"columns": [*targets, *(self.known_ahead or ())], "own_scale": targets, "missing": "mask"}
        own = self.model_copy(update=update | {"ahead": horizon if self.known_ahead else None})
        own.require_readable(targets, horizon)
        return own, Scaler.fit((), len(own.channels()))

    def agrees_with(self, state: Scaler, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        return self.base.is_complete() and super().agrees_with(state, inputs)

    def _series_channels(self) -> list[int]:
        covariates = self.covariates()
        derived = {*covariates.marks.values(), *covariates.ahead}
        return [channel for channel in range(len(self.channels())) if channel not in derived]

    def shape(self) -> Shape:
        if self.base.gives == "forecast":
            return Series.shape(self)
        one = super().shape()
        return one.with_width(one.width * len(self._series_channels()))

    def front_end(self, state: Scaler) -> nn.Module:
        return self._chronos(self.base).reading(self._series_channels(), self.covariates().marks)
