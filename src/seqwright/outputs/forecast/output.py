"""With a horizon, the `values` output predicts the rows that follow the input."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np

from seqwright.data import Array, DataFile, Examples, Field, Split
from seqwright.data.field import Peer, channel_names
from seqwright.data.scaler import Scaling
from seqwright.data.windows import overlapping_runs
from seqwright.findings import Code, Findings, counted, listed, refusal
from seqwright.layers import Purpose, Shape
from seqwright.outputs.base import MetricSet, Source
from seqwright.outputs.capabilities import Forecasts
from seqwright.outputs.forecast.autoregression import Autoregression
from seqwright.outputs.forecast.head import ForecastHead, OwnPast
from seqwright.outputs.head import Head
from seqwright.outputs.pictures import Picture, Sample
from seqwright.outputs.readout import Readout
from seqwright.outputs.regression import Anchor, Loss, Numbers, NumbersState, channels_of, courses, filled
from seqwright.settings import Count, Role

_LONGEST_HISTORY = 1024  # rows, unless more are asked for; the fit grows with their square
_LARGEST_FIT = 10_000  # rows of history and horizon


class ForecastState(NumbersState):
    """A `ForecastState` adds the least-squares forecast to the targets' scale."""

    fitted: Autoregression


class Forecast(Numbers[ForecastState], Forecasts):
    """With a `horizon`, the output is the rows that follow the input. Training starts from the least-squares forecast,
    and learns what that leaves over.
    """

    state_type = ForecastState
    starts_fitted = True

    loss: Annotated[Loss, Role.OBJECTIVE] = "mse"
    """On standardised targets; `mse` is that of the fit that training starts from. `distance` is the Euclidean one, for
    columns of one unit.
    """
    history: Annotated[Count | None, Role.ENCODING] = None
    """The rows of a column's own past that the output reads. By default the window, or else the median length less the
    horizon; up to 1,024.
    """
    season: Annotated[Count | None, Role.BOOKKEEPING] = None
    """The rows that the `seasonal` baseline repeats, at most the window. By default, the lag at which the training data
    repeats best, if any does.
    """
    own_past: Annotated[OwnPast, Role.NETWORK] = OwnPast()
    """The small network that corrects the least-squares forecast."""

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if not file.holds_several_fields:
            message = "a forecast starts from its columns' own past, but the output has another file than the input"
            raise refusal(
                Code.INVALID_VALUE, message, ("horizon",), "put the targets in the input's table, and name that once"
            )
        for key in ("per", "align", "projection"):
            if getattr(self, key) not in (None, "equal", True):
                findings.add("warning", Code.NO_EFFECT, f"`{key}` has no effect beside `horizon`", (key,), "remove it")
        first = next(iter(inputs.values()))
        others = [name for field in inputs.values() for name in field.columns_read()]
        # With nothing named, the first input's columns; and if it names none either, the numeric ones with no role.
        named = self.columns or [name for name in first.columns_read() if name in channel_names(first)]
        columns = file.settle_numeric_columns(named or None, others, Findings())  # the input tells of them
        self.require_metrics_fit(columns)
        assert self.horizon
        longest = file.layout.window or max(int(np.median(file.groups.lengths)) - self.horizon, 1)
        self._require_rows(file)
        completed = self.with_defaults(history=min(longest, _LONGEST_HISTORY), pooling="last")
        if (rows := self.horizon + (completed.history or 0)) > _LARGEST_FIT:
            message = f"the history and the horizon come to {counted(rows, 'row')}, but {_LARGEST_FIT:,} is the most"
            raise refusal(Code.INVALID_VALUE, message, ("horizon",), "forecast fewer rows, or use coarser ones")
        update = {
            "columns": columns,
            "per": None,
            "align": "equal",
            "missing": "mask" if first.allows_missing() else self.missing,
        }
        return completed.model_copy(update=update)

    def _require_rows(self, file: DataFile) -> None:
        """Refuse to look further back than any example reaches, as its first row would stand in for the rest."""
        window = file.layout.window
        most = window or max(int(np.max(file.groups.lengths)) - self.forecast_rows(), 1)
        for key, rows in (("season", self.season), ("history", self.history)):
            if rows and rows > most:
                limit = "the `window` has" if window else "the longest sequence has, before its horizon,"
                message = f"`{key}` is {counted(rows, 'row')}, but {limit} only {most:,}"
                help = f"set `data.window` to {rows:,} or more, or remove this" if window else "lower it, or remove it"
                raise refusal(Code.INVALID_VALUE, message, (key,), help)

    @property
    def purpose(self) -> Purpose:
        return "forecast"

    def forecast_rows(self) -> int:
        return self.horizon or 0

    def metric_set(self) -> MetricSet:
        # The loss weighs the columns alike, and needs no predictions.
        return replace(super().metric_set(), select_by=next(iter(self.metrics), "loss"))

    def projects(self) -> bool:
        return True

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        self._anchors({name: source.field for name, source in sources.items()})
        return self

    def _anchors(self, inputs: Mapping[str, Field[Any, Any]]) -> list[Anchor]:
        name, field = next(iter(inputs.items()))
        channels = channels_of({name: field})
        if lacking := [column for column in self.columns_read() if column not in channels]:
            message = f"a forecast starts from the past of {listed(lacking)}, which `{name}` does not read as numbers"
            raise refusal(Code.MISSING_COLUMN, message, ("columns",), "put the input that holds them first")
        return [channels[column] for column in self.columns_read()]

    def read(self, file: DataFile, findings: Findings) -> Examples[Array]:
        return file.numbers(self.columns_read(), findings, keep_missing=self.allows_missing())

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> ForecastState:
        assert self.history and self.horizon
        targets = self.fit_targets(train, findings)
        anchors = self._anchors({name: field for name, (field, _) in peers.items()})
        (offsets, divisors), channels = targets.terms("standard"), [channel for _, channel in anchors]
        runs = overlapping_runs(filled(peers[anchors[0][0]][1].items), self.history + self.horizon - 1)
        scaled = ((rows[:, channels] - offsets) / divisors for rows in runs)
        return ForecastState(
            targets=targets, anchors=anchors, fitted=Autoregression.fit(scaled, self.history, self.horizon)
        )

    def agrees_with(self, state: ForecastState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        self.require_metrics_fit(self.columns_read())
        return (
            self.pooling is not None
            and state.targets.has_width(len(self.columns_read()))
            and state.anchors == self._anchors(inputs)
            and np.shape(state.fitted.weights) == ((self.history or -1) + 1, self.horizon)
            and (state.fitted.season is None or 0 < state.fitted.season <= state.fitted.history)
        )

    def shape(self, sources: Mapping[str, Source], state: ForecastState) -> Shape:
        return Shape((len(self.columns_read()),)).seeing_all(ahead=True)

    def head(self, sources: Mapping[str, Source], state: ForecastState) -> Head:
        width = len(self.columns_read())
        # With no layers and no other columns, the targets' own past is all there is.
        alone = [(source.has_layers, source.front_shape.width) for source in sources.values()] == [(False, width)]
        readout = None if alone else Readout(sources, width * self.forecast_rows(), self.pooling)
        return ForecastHead(readout, Scaling(state.targets), state.anchors, state.fitted, self.own_past, self.loss)

    def examples_to_picture(self) -> int:
        return 3

    def pictures(self, sample: Sample, state: ForecastState) -> Sequence[Picture]:
        return courses(sample, self.columns_read(), state.anchors)

    def baselines(self, split: Split, state: ForecastState) -> dict[str, Iterable[Any]]:
        stored, channels = split[state.anchors[0][0]], np.array([channel for _, channel in state.anchors])
        ahead, weights = np.arange(self.forecast_rows()), np.array(state.fitted.weights)
        offsets, divisors = state.targets.terms("standard")

        def rows_back(distances: Array) -> Iterator[Array]:
            for index in range(len(split)):
                yield stored[index][np.maximum(stored.lengths[index] - distances, 0)].take(channels, 1)

        season = self.season or state.fitted.season
        if season and season > stored.lengths.max(initial=0):  # no example holds a whole one
            season = None
        pasts = rows_back(np.arange(state.fitted.history, 0, -1))
        return {
            "mean": [np.tile(state.targets.mean, (len(ahead), 1))] * len(split),
            "last_value": rows_back(np.ones_like(ahead)),
            **({"seasonal": rows_back(season - ahead % season)} if season else {}),
            "least_squares": (
                (weights[:-1].T @ ((past - offsets) / divisors) + weights[-1:].T) * divisors + offsets for past in pasts
            ),
        }
