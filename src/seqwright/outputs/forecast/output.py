"""With a horizon, the `values` output predicts the rows that follow the input."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from seqwright.data import Array, DataFile, Examples, Field, Scaler, Split, Stored
from seqwright.data.field import Covariates, HasChannels, Peer
from seqwright.data.lazy import Chosen
from seqwright.data.scaler import Scaling
from seqwright.data.windows import overlapping_runs
from seqwright.findings import Code, Findings, counted, listed, refusal
from seqwright.layers import Purpose, Shape
from seqwright.outputs.base import Metrics, MetricSet, Source
from seqwright.outputs.capabilities import Forecasts, StartsFromBase, Targets
from seqwright.outputs.example_metrics import Detail, Tally
from seqwright.outputs.forecast.anomalies import anomaly_scores
from seqwright.outputs.forecast.autoregression import Autoregression
from seqwright.outputs.forecast.baselines import trivial_forecasts
from seqwright.outputs.forecast.blend import PARTS, BlendHead, NetworkBlendHead, Reading, WindowFit
from seqwright.outputs.forecast.defaults import LONGEST_HISTORY, default_window, season_of, seasons_of, suited_loss
from seqwright.outputs.forecast.head import ForecastHead
from seqwright.outputs.forecast.network import OwnPast
from seqwright.outputs.forecast.pretrained import PretrainedBlendHead, require_published_range
from seqwright.outputs.head import Encoded, Head, OutputDecoder, Tables, joint_scores
from seqwright.outputs.metrics.forecast import ForecastErrors, forecast_tallies, naive_errors
from seqwright.outputs.plot_data import Picture, Sample, forecast_curves
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.readout import Readout
from seqwright.outputs.regression_base import Anchor, Loss, Numbers, NumbersState, channels_of, filled
from seqwright.pretrained import BaseModelSettings
from seqwright.pretrained.base_model_settings import HeadKind
from seqwright.pretrained.chronos import Chronos
from seqwright.settings import Count, Role

_USUAL_LEVELS, _UNTRAINED_HISTORY = [0.1, 0.5, 0.9], 512  # that history is the baselines'; the base reads its own
_LARGEST_FIT = 10_000  # rows of history and horizon
_MOST_FITTED = 2000  # sequences, from which the least-squares baseline and the loss are found
_NUMBERS_PER_BLOCK = 2**16
_ROWS_PER_BATCH, _FEWEST_SERIES, _MOST_SERIES = 2**15, 64, 256  # a window of one column is one series
_SERIES_PER_ROOT = 640  # that a run draws, for the square root of their number

Level = Annotated[float, pydantic.Field(gt=0, lt=1)]
Levels = Annotated[list[Level], pydantic.Field(max_length=99), pydantic.AfterValidator(lambda own: sorted(set(own)))]


class ForecastState(NumbersState):
    """A `ForecastState` adds the least-squares forecast to the targets' scale."""

    fitted: Autoregression
    windows: WindowFit | None = None  # with `scaling: window`
    marks: dict[int, int] = {}  # noqa: RUF012 (pydantic copies defaults); as in `Covariates`

    def reading(self, history: int, horizon: int) -> Reading:
        """Return where the past of the targets is, without any covariates."""
        channels = [channel for _, channel in self.anchors]
        return Reading(self.anchors[0][0], channels, Covariates(marks=self.marks), history, horizon)


@dataclass(frozen=True)
class ForecastDecoder(OutputDecoder[Head]):
    """A `ForecastDecoder` parts a head's columns into the forecast and its `quantiles`."""

    takes_ensembles = True

    quantiles: Sequence[float]
    state: ForecastState
    keeps_history: bool = False

    def decode(self, head: Head, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        results = joint_scores(head, encoded).values.unflatten(2, (1 + len(self.quantiles), -1)).transpose(1, 2)
        predictions = [
            Prediction(value, quantiles=dict(zip(self.quantiles, bands, strict=True)) or None)
            for value, *bands in results.cpu().contiguous().numpy()
        ]
        if not self.keeps_history:
            return predictions
        reading = self.state.reading(0, 0)
        given = encoded.inputs[reading.input]
        rows = given.values.cpu().numpy()
        past = rows[:, :, reading.channels]
        if marks := self.state.marks:
            past[rows[:, :, [marks[channel] for channel in reading.channels]] > 0] = np.nan
        examples = zip(predictions, past, given.lengths.tolist(), strict=True)
        return [replace(each, history=own[:length]) for each, own, length in examples]

    def detailed(self) -> Self:
        return replace(self, keeps_history=True)


class Forecast(Numbers[ForecastState], Forecasts, StartsFromBase):
    """With a `horizon`, the output is the rows that follow the input: a blend of a network, the Theta method and least
    squares, each on the window's own scale.
    """

    state_type = ForecastState
    starts_fitted = True

    quantiles: Annotated[Levels | None, Role.NETWORK] = None
    """Levels such as `[0.1, 0.5, 0.9]`, each of which is predicted too. They never cross, and are calibrated on dev."""
    scaling: Annotated[Literal["window", "global"] | None, Role.ENCODING] = None
    """By default `window`: each forecast is made on the scale of its own history. With `global`, all series share the
    training data's, and training starts from least squares; that is the default with `loss: distance`, and for a run
    that began before this key existed.
    """
    loss: Annotated[Literal[Loss, "poisson"] | None, Role.OBJECTIVE] = None  # type: ignore[assignment]
    """By default `mae`, in units of each window's seasonal change; `poisson`, which forecasts the mean, for small
    counts and where a quarter of the rows are zero; `mse` with `scaling: global`. `distance` is the Euclidean one, for
    columns of one unit.
    """
    history: Annotated[Count | None, Role.ENCODING] = None
    """The rows of a column's own past that the output reads. By default the window, or else the median length less the
    horizon; up to 1,024.
    """
    season: Annotated[Count | None, Role.ENCODING] = None
    """The rows after which the series repeats, at most the window; 1 if it does not. By default it follows from the
    dates, or else it is the lag at which the training data repeats best, if any does.
    """
    long_season: Annotated[Count | None, Role.ENCODING] = None
    """A second season, such as the week of hourly rows, with which what is known ahead is compared. By default it
    follows from the dates.
    """
    own_past: Annotated[OwnPast, Role.NETWORK] = OwnPast()
    """The network on each column's history."""

    def scales_windows(self) -> bool:
        return self.scaling == "window"

    def with_scaling(self) -> Self:
        return self.with_defaults(scaling="global" if self.loss == "distance" else "window")

    def shortest_history(self) -> int:
        return min(self.history or 1, max(3 * (self.season or 1) // 2, 4))

    def targets_in(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]]) -> list[str]:
        """With nothing named, these are the first input's columns; or else the numeric ones with no role."""
        first = next(iter(inputs.values()))
        others = [name for field in inputs.values() for name in field.columns_read()]
        named = self.columns or (first.plain_columns() if isinstance(first, HasChannels) else [])
        return file.settle_numeric_columns(list(named) or None, others, Findings())  # the input tells of them

    def seasons_in(self, file: DataFile) -> list[int]:
        return seasons_of(file)

    def takes_head(self, base: BaseModelSettings, train: Targets) -> bool:
        return base.facts.head == "forecast" and self.with_scaling().scales_windows()

    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, ForecastState]:
        [field] = inputs.values()
        assert isinstance(field, HasChannels)
        own = self.with_defaults(columns=field.plain_columns(), quantiles=_USUAL_LEVELS, history=_UNTRAINED_HISTORY)
        own = own.with_defaults(scaling="window", pooling="last", loss="mae").model_copy(update={"missing": "mask"})
        require_published_range(base, own.quantiles or ())
        return own, unfitted_state(own, field.covariates(), own._anchors(inputs))

    def compares_with(self, base: BaseModelSettings, state: ForecastState) -> bool:
        return base.gives == "forecast"

    def published_kind(self) -> HeadKind | None:
        return "forecast"

    def default_window(self, file: DataFile, is_pretrained: bool) -> int:
        return default_window(file, self.forecast_rows(), self.season, self.history, is_pretrained)

    def continuing(self, stored: Mapping[str, Any]) -> Self:
        if not stored.get("horizon"):
            return self
        return self.with_defaults(scaling="window" if stored.get("scaling") == "window" else "global")

    def training_defaults(self, windows: int) -> dict[str, Any]:
        columns = len(self.columns_read())
        series = min(max(_ROWS_PER_BATCH // (self.history or 1), _FEWEST_SERIES), _MOST_SERIES)
        batch_size = max(min(series // columns, windows // 4), 8)
        # More data is worth more steps, but far from a pass over all its windows, which overlap.
        steps = _SERIES_PER_ROOT * np.sqrt(windows * columns) / max(series, batch_size * columns)
        steps = 100 * int(np.clip(round(steps / 100), 3, 30))
        return {"batch_size": batch_size, "steps": steps, "learning_rate": 0.002, "weight_decay": 0.1}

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
        columns = self.targets_in(file, inputs)
        self.require_metrics_fit(columns)
        assert self.horizon
        longest = file.layout.window or max(int(np.median(file.groups.lengths)) - self.horizon, 1)
        self._require_rows(file)
        completed = self.with_defaults(history=min(longest, LONGEST_HISTORY), pooling="last")._with_defaults_of_scaling(
            file
        )
        if (rows := self.horizon + (completed.history or 0)) > _LARGEST_FIT:
            message = f"the history and the horizon come to {counted(rows, 'row')}, but {_LARGEST_FIT:,} is the most"
            raise refusal(Code.INVALID_VALUE, message, ("horizon",), "forecast fewer rows, or use coarser ones")
        update = {
            "columns": columns,
            "per": None,
            "align": "equal",
            "missing": "mask" if first.allows_missing() or file.layout.absent == "unknown" else self.missing,
        }
        return completed.model_copy(update=update)

    def _with_defaults_of_scaling(self, file: DataFile) -> Self:
        """Fill in what follows from `scaling`, and refuse what does not go with it."""
        scaling, own = self.with_scaling().scaling, {"loss": self.loss == "distance"}
        if scaling == "global":
            own = {"quantiles": bool(self.quantiles), "loss": self.loss == "poisson"}
        if key := next((key for key, is_unfit in own.items() if is_unfit), None):
            message, help = f"this does not go with `scaling: {scaling}`", "remove it, or set the other `scaling`"
            raise refusal(Code.INVALID_VALUE, message, (key,), help)
        if scaling == "global":
            return self.with_defaults(scaling=scaling, loss="mse")
        completed = self.with_defaults(scaling=scaling)
        if found := [rows for rows in seasons_of(file) if rows <= (self.history or 0)]:
            completed = completed.with_defaults(season=found[0], long_season=found[-1])
        return completed.model_copy(update={"own_past": self.own_past.with_defaults(members=4)})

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
        own = ["mase", "smape", "wape", *["wql"] * bool(self.quantiles)]
        signs = super().metric_set().signs | dict.fromkeys(own, -1)
        return MetricSet(signs, select_by=next(iter(self.metrics), "loss"))

    def headline(self, state: ForecastState) -> tuple[str, int]:
        """MASE judges a median. By it, nothing beats forecasting zeros for a sparse series."""
        is_median = state.windows and (self.loss or state.windows.loss) == "mae" and not self.metrics
        return ("mase", -1) if is_median else super().headline(state)

    def difference(self, train: Stored, other: Stored, state: ForecastState) -> str | None:
        return None if self.scales_windows() else super().difference(train, other, state)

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
        return file.pasts(file.numbers(self.columns_read(), findings, keep_missing=self.allows_missing()))

    def fit(self, train: Examples[Array], peers: Mapping[str, Peer], findings: Findings) -> ForecastState:
        assert self.history and self.horizon
        targets = self.fit_targets(train, findings)
        anchors = self._anchors({name: field for name, (field, _) in peers.items()})
        (offsets, divisors), channels = targets.terms("standard"), [channel for _, channel in anchors]
        field, pasts = peers[anchors[0][0]][0], peers[anchors[0][0]][1].items
        chosen = np.arange(0, len(train), 1 + len(train) // _MOST_FITTED if self.scales_windows() else 1)
        runs = overlapping_runs(filled(Chosen(pasts, chosen)), self.history + self.horizon - 1)
        scaled = ((rows[:, channels] - offsets) / divisors for rows in runs)
        fitted = Autoregression.fit(scaled, self.history, self.horizon)
        state = ForecastState(targets=targets, anchors=anchors, fitted=fitted)
        if not self.scales_windows():
            return state
        assert isinstance(field, HasChannels)
        windows = self._fit_windows(train.items, Chosen(train.items, chosen), pasts, field.covariates())
        return state.model_copy(update={"windows": windows, "marks": dict(field.covariates().marks)})

    def _fit_windows(
        self, targets: Sequence[Array], sample: Sequence[Array], pasts: Sequence[Array], covariates: Covariates
    ) -> WindowFit:
        assert self.history
        season = self.season or season_of(sample, self.history)
        channels = [*covariates.present, *covariates.static]
        return WindowFit(
            season=season,
            long_season=self.long_season or season,
            loss=suited_loss(sample),
            has_floor=np.any([~(rows < 0).any(0) for rows in targets], 0).tolist(),
            covariates=Scaler.fit((rows[:, channels] for rows in (pasts if channels else ())), len(channels)),
        )

    def agrees_with(self, state: ForecastState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        self.require_metrics_fit(self.columns_read())
        return (
            self.pooling is not None
            and state.targets.has_width(len(self.columns_read()))
            and state.anchors == self._anchors(inputs)
            and np.shape(state.fitted.weights) == ((self.history or -1) + 1, self.horizon)
            and self.scales_windows() == (state.windows is not None)
            and (self.scales_windows() or (not self.quantiles and self.loss not in (None, "poisson")))
            and (not state.windows or self._fits_windows(state, self._reading(inputs)))
            and (state.fitted.season is None or 0 < state.fitted.season <= state.fitted.history)
        )

    def _fits_windows(self, state: ForecastState, reading: Reading) -> bool:
        fit, covariates = state.windows, reading.covariates
        assert fit
        return (
            min(fit.season, fit.long_season) > 0
            and len(fit.has_floor) == len(reading.channels)
            and state.marks == covariates.marks
            and fit.covariates.has_width(len(covariates.present) + len(covariates.static))
        )

    def shape(self, sources: Mapping[str, Source], state: ForecastState) -> Shape:
        return Shape((len(self.cell_names()),)).seeing_all(ahead=True)

    def head(self, sources: Mapping[str, Source], state: ForecastState) -> Head:
        width = len(self.columns_read())
        # With no layers and no other columns, what the head reads by itself is all there is.
        reading = self._reading({name: source.field for name, source in sources.items()})
        own = reading.covariates
        read = width + (sum(map(len, (own.present, own.ahead, own.static, own.marks))) if state.windows else 0)
        alone = [(source.has_layers, source.front_shape.width) for source in sources.values()] == [(False, read)]
        readout = None if alone else Readout(sources, width * self.forecast_rows(), self.pooling)
        if state.windows:
            fit = state.windows.model_copy(update={"loss": self.loss or state.windows.loss})
            backbone = sources[reading.input].backbone
            if isinstance(backbone, Chronos) and backbone.base.gives == "forecast":
                return PretrainedBlendHead(reading, fit, self.quantiles or (), backbone)
            return NetworkBlendHead(reading, fit, self.quantiles or (), self.own_past, readout)
        assert self.loss and self.loss != "poisson"
        return ForecastHead(readout, Scaling(state.targets), state.anchors, state.fitted, self.own_past, self.loss)

    def _reading(self, inputs: Mapping[str, Field[Any, Any]]) -> Reading:
        assert self.history
        name, field = next(iter(inputs.items()))
        assert isinstance(field, HasChannels)
        channels = [channel for _, channel in self._anchors(inputs)]
        return Reading(name, channels, field.covariates(), self.history, self.forecast_rows())

    def fit_closed_form(self, head: Head, batches: Iterable[Encoded]) -> None:
        assert isinstance(head, BlendHead)
        head.fit_linear(batches)

    def calibrate(self, head: Head, batches: Iterable[Encoded], series: int, horizons: float) -> str:
        assert isinstance(head, BlendHead)
        head.calibrate(batches, series, horizons)
        shares = ", ".join(f"{share:.0%} {part}" for part, share in zip(PARTS, head.blend.tolist(), strict=True))
        return f"blend chosen on dev: {shares}" + "; the quantiles are calibrated on it" * bool(self.quantiles)

    def is_calibrated(self, head: Head) -> bool:
        assert isinstance(head, BlendHead)
        return bool(head.linear.any() or head.blend[1:].any())

    def keep_widths(self, head: Head, earlier: Head, batches: Iterable[Encoded]) -> None:
        assert isinstance(head, BlendHead) and isinstance(earlier, BlendHead)
        head.keep_widths(earlier, batches)

    def build_decoder(self, state: ForecastState, tables: Tables) -> ForecastDecoder:
        return ForecastDecoder(self.quantiles or (), state)

    def export_metadata(self, state: ForecastState) -> dict[str, Any]:
        return super().export_metadata(state) | ({"quantiles": self.quantiles} if self.quantiles else {})

    def answer_form(self) -> Any:
        return self.horizon, self.quantiles or None

    def cell_names(self) -> Sequence[str]:
        columns = self.columns_read()
        return [*columns, *(f"{name}_q{level:g}" for level in self.quantiles or () for name in columns)]

    def scored(self, prediction: Prediction) -> Array:
        return np.hstack([prediction.value, *(prediction.quantiles or {}).values()])

    def score(self, values: Iterable[Any], targets: Stored, state: ForecastState, only: str | None = None) -> Metrics:
        horizon, width = self.forecast_rows(), len(self.columns_read())
        _, firsts, series = np.unique(targets.sequences, return_index=True, return_inverse=True)
        errors, naive = ForecastErrors(horizon, len(firsts), self.quantiles or ()), self._naive_errors(targets, state)

        def points() -> Iterator[Array]:
            """Add the forecasts up a block at a time, while they pass on to the metrics of all values."""
            remaining, size = iter(values), max(1, _NUMBERS_PER_BLOCK // (horizon * width))
            for start in range(0, len(targets), size):
                block = np.array(list(islice(remaining, size)), np.float64)
                actual, own = np.full((len(block), horizon, width), np.nan), slice(start, start + size)
                for row, length in enumerate(targets.lengths[own].tolist()):
                    actual[row, :length] = targets[start + row]
                    yield block[row, :length, :width]
                errors.add(block, actual, naive[own], series[own])

        usual = super().score(points(), targets, state, only)
        metrics = {name: usual[name] for name in self.metrics} | errors.overall() | usual
        if only:
            return metrics
        named = targets.take(firsts)
        names = named.ids or [str(named.places[index]) for index in range(len(named))]
        return metrics | {"steps": errors.by_step(), "series": errors.by_series(names)}

    def tallies(self, targets: Stored, state: ForecastState) -> dict[str, Tally]:
        own = forecast_tallies(targets, self._naive_errors(targets, state), self.quantiles or ())
        return super().tallies(targets, state) | own

    def details(self, values: Sequence[Any], targets: Stored, state: ForecastState) -> Iterator[Detail]:
        names = [f"anomaly_{column}" for column in self.columns_read()]
        actual = np.full((len(targets), self.forecast_rows(), len(names)), np.nan)
        for index, length in enumerate(targets.lengths.tolist()):
            actual[index, :length] = targets[index]
        scores = anomaly_scores(np.array(values), actual, self._naive_errors(targets, state), self.quantiles or ())
        for detail, own in zip(super().details(values, targets, state), scores.round(3), strict=True):
            steps = [
                {"rows_ahead": ahead, **cells, **dict(zip(names, row, strict=True))}
                for ahead, (cells, row) in enumerate(zip(detail.steps, own.tolist(), strict=False), 1)
            ]
            yield Detail({}, steps)

    def _naive_errors(self, targets: Stored, state: ForecastState) -> Array:
        return naive_errors(targets, self._season(state) or 1)

    def _season(self, state: ForecastState) -> int | None:
        season = state.windows.season if state.windows else self.season or state.fitted.season
        return None if state.windows and season == 1 else season

    def scaled_errors(self, values: Sequence[Any], targets: Stored, state: ForecastState) -> Array:
        misses = (np.nan_to_num(value[: len(targets[index])] - targets[index]) for index, value in enumerate(values))
        errors = np.array([np.abs(own).mean(0) for own in misses], np.float64)
        return np.asarray(np.nan_to_num(errors / self._naive_errors(targets, state)).mean(1))

    def pictures(self, sample: Sample, state: ForecastState) -> Sequence[Picture]:
        return [
            picture
            for index, (name, prediction) in enumerate(zip(sample.names, sample.predictions, strict=True))
            for picture in forecast_curves(name, prediction, self.columns_read(), sample.targets[index])
        ]

    def baselines(self, split: Split, state: ForecastState) -> dict[str, Iterable[Any]]:
        windows, season = split[state.anchors[0][0]], self._season(state)
        if season and season > windows.lengths.max(initial=0):  # no example holds a whole one
            season = None
        reading = state.reading(max(state.fitted.history, season or 1), self.forecast_rows())
        rules = trivial_forecasts(windows, reading, state.targets, state.fitted, season)
        is_fitted = any(state.targets.occupancy)  # a base model that is used as it is has seen no data
        return {name: own for name, own in rules.items() if is_fitted or name not in ("mean", "least_squares")}


def unfitted_state(output: Forecast, covariates: Covariates, anchors: Sequence[Anchor]) -> ForecastState:
    """Return the state of a forecast that has learnt nothing from any data."""
    assert output.history
    columns, season = len(anchors), output.season or 1
    windows = WindowFit(
        season=season,
        long_season=season,
        loss="mae",
        has_floor=[False] * columns,
        covariates=Scaler.fit((), len(covariates.present)),
    )
    fitted = Autoregression(weights=[[0.0] * output.forecast_rows()] * (output.history + 1), season=None)
    own = {"targets": Scaler.fit((), columns), "anchors": anchors, "marks": covariates.marks}
    return ForecastState(**own, fitted=fitted, windows=windows)
