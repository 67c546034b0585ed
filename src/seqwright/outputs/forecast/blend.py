"""With `scaling: window`, a forecast blends a network, the Theta method and a linear map, and has quantiles."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import OUTPUT, Scaler, Sequences
from seqwright.data.field import Covariates
from seqwright.data.scaler import Scaling
from seqwright.outputs.forecast.network import HistoryNetwork, OwnPast
from seqwright.outputs.forecast.theta import Theta, mean_where
from seqwright.outputs.forecast.window_scaling import History, rows_back
from seqwright.outputs.head import Encoded, Head
from seqwright.outputs.readout import Readout
from seqwright.settings import Record

WindowLoss = Literal["mae", "mse", "huber", "poisson"]

PARTS = ("network", "Theta", "least squares")

_FARTHEST = 30  # spreads from the level; a target beyond that is learnt as if it lay there
_PENALTY = 0.1  # on the linear map, for each row that it reads
_MOST_AVERAGED, _SPARSE_STEP = 128, 5  # rows of covariates; of more, only some are read
_BLEND_STEPS = 10
# Series of one stretch of time share their surprises, so more of them tell little more of which blend is best.
_MOST_INDEPENDENT = 16
_EVIDENCE, _MOST_EVIDENCE = 8, 300  # by how much a share of the dev loss counts, for each horizon and in all
# With so many series, these blends usually do best. Without a season, the network has less to add to Theta.
_MANY_SERIES, _BLEND_DEVIATIONS = 100, (0.2, 0.2, 0.08)
_SEASONAL_BLEND, _PLAIN_BLEND = (0.75, 0.25, 0.0), (0.4, 0.6, 0.0)
_CHANCE_WIDTH = 0.15  # the logarithm of the factor by which the errors of one stretch of time may differ from the next


class WindowFit(Record):
    """A `WindowFit` holds what the training data decides about a forecast on each window's own scale."""

    season: int  # rows; 1 if nothing repeats
    long_season: int  # such as the week of hourly rows; else the same
    loss: WindowLoss  # unless the settings name one
    has_floor: list[bool]  # for each column, whether some training series was never negative
    covariates: Scaler  # of the channels that are known ahead, and then of the static ones


@dataclass(frozen=True)
class Reading:
    """A `Reading` says where a head finds the past of its columns, and how far it looks."""

    input: str
    channels: Sequence[int]
    covariates: Covariates
    history: int
    horizon: int

    def of(self, given: Sequences) -> History:
        marks = [self.covariates.marks[channel] for channel in self.channels if self.covariates.marks]
        return History.of(given, self.history, self.channels, marks)


class ScaledWindow(NamedTuple):
    """A `ScaledWindow` is a history with the terms of its own scale."""

    history: History
    level: Tensor  # (series, 1), like the two below in units of the history's size
    spread: Tensor
    unit: Tensor
    theta: Tensor  # (series, horizon), that method's forecast

    def scaled(self, values: Tensor) -> Tensor:
        return (values - self.level) / self.spread


class BlendHead(Head):
    """A `BlendHead` gives (batch, horizon, columns) and then the same for each quantile, side by side.

    Training changes only the network. The linear map is fitted afterwards, and the blend and the widths on dev data.
    """

    linear: Tensor
    blend: Tensor
    widths: Tensor
    has_floor: Tensor

    def __init__(self, reading: Reading, fit: WindowFit, quantiles: Sequence[float]) -> None:
        super().__init__()
        self.reading, self.fit, self.quantiles = reading, fit, list(quantiles)
        history, horizon = reading.history, reading.horizon
        self.recent = min(history, max(history // 2, 4 * fit.season, 3 * horizon))  # more only helps to learn by heart
        self.levels = sorted({*quantiles, 0.5})
        self.theta = Theta(history, horizon, fit.season)
        self.register_buffer("linear", torch.zeros(history, horizon))
        self.register_buffer("blend", torch.tensor([1.0, 0.0, 0.0]))
        self.register_buffer("widths", torch.ones(len(self.levels)))
        self.register_buffer("has_floor", torch.tensor(fit.has_floor), persistent=False)

    def forward(self, encoded: Encoded) -> Sequences:
        window = self._window(encoded)
        points, quantiles = self._parts(encoded, window)
        point = points @ self.blend
        columns = len(self.reading.channels)
        scaled = point[:, :, None]
        if self.quantiles:
            median, offsets = self._median_and_offsets(point, points, quantiles)
            bands = (median + offsets * self.widths).sort(2).values
            scaled = torch.cat([scaled, bands[:, :, list(map(self.levels.index, self.quantiles))]], 2)
        values = (scaled * window.spread[:, None] + window.level[:, None]) * window.history.size[:, None]
        values = values.unflatten(0, (-1, columns))  # (batch, columns, horizon, results)
        has_floor = (window.history.values.amin(1) >= 0).view(-1, columns) & self.has_floor
        values = torch.where(has_floor[:, :, None, None], values.clamp(min=0), values)
        lengths = torch.full_like(encoded.inputs[self.reading.input].lengths, self.reading.horizon)
        return Sequences(values.permute(0, 2, 3, 1).flatten(2), lengths)

    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        window = self._window(encoded)
        wanted, known = self._targets(window, targets)
        point, quantiles = self._learnt(encoded, window)
        if self.fit.loss == "poisson":  # so a quantile that belongs at zero sinks below it, and is then exactly zero
            quantiles = quantiles.maximum(window.scaled(torch.zeros_like(window.level))[:, :, None])
        errors, levels = wanted[:, :, None] - quantiles, quantiles.new_tensor(self.levels)
        losses = 2 * torch.maximum(levels * errors, (levels - 1) * errors).mean(3) * (window.spread / window.unit)
        if self.fit.loss != "mae":
            losses = losses * bool(self.quantiles) + self._point_losses(point, wanted, window)
        columns = len(self.reading.channels)
        return (losses.mean(0) * known).sum() / columns, known.sum() / columns

    def _point_losses(self, point: Tensor, wanted: Tensor, window: ScaledWindow) -> Tensor:
        if self.fit.loss == "poisson":  # half of its deviance, on the scale of the window's mean
            rate, count = ((each * window.spread + window.level).clamp(min=0) for each in (point, wanted))
            return rate - count + torch.xlogy(count, count) - count * (rate + 1e-3).log()
        errors = (point - wanted) * (window.spread / window.unit)
        if self.fit.loss == "huber":
            return F.huber_loss(errors, torch.zeros_like(errors), reduction="none")
        return errors.abs() if self.fit.loss == "mae" else (point - wanted).square()

    def _window(self, encoded: Encoded) -> ScaledWindow:
        history = self.reading.of(encoded.inputs[self.reading.input])
        recent = history.latest(self.recent)
        with torch.autocast(history.values.device.type, enabled=False):
            theta = self.theta(history.values, history.known)
        if self.fit.loss == "poisson":  # the last rows of a sparse series say little
            level = mean_where(history.values, history.known)
            return ScaledWindow(history, level, history.spread(level), history.spread(level), theta)
        level = history.level(self.fit.season)
        spread = recent.spread(level).maximum(0.1 * history.spread(level))
        return ScaledWindow(history, level, spread, recent.unit(self.fit.season, spread), theta)

    def _targets(self, window: ScaledWindow, targets: Sequences) -> tuple[Tensor, Tensor]:
        """Return (series, horizon) on the window's scale, and which count. After zeros alone, none has a scale."""
        values = targets.values.masked_fill(~targets.mask(), torch.nan)
        values = F.pad(values.mT.flatten(0, 1), (0, self.reading.horizon - values.shape[1]), value=torch.nan)
        known = ~values.isnan() & (window.history.size > 0)
        scaled = window.scaled(values / window.history.size).clamp(-_FARTHEST, _FARTHEST)
        return torch.where(known, scaled, 0), known.to(scaled.dtype)

    @abstractmethod
    def _learnt(self, encoded: Encoded, window: ScaledWindow) -> tuple[Tensor, Tensor]:
        """Return each member's forecast (members, series, horizon), and its quantiles along a last axis."""

    def _parts(self, encoded: Encoded, window: ScaledWindow) -> tuple[Tensor, Tensor]:
        """Return the forecasts of the `PARTS`, (series, horizon, parts), and the network's quantiles."""
        point, quantiles = (each.mean(0) for each in self._learnt(encoded, window))
        linear = window.scaled(window.history.values) @ self.linear
        return torch.stack([point, window.scaled(window.theta), linear], 2), quantiles

    def _median_and_offsets(self, point: Tensor, points: Tensor, quantiles: Tensor) -> tuple[Tensor, Tensor]:
        """The quantiles follow the blend. Those of counts stay, as they mostly lie at zero whatever the mean is."""
        median = quantiles[:, :, [self.levels.index(0.5)]]
        shift = 0 if self.fit.loss == "poisson" else (point - points[:, :, 0])[:, :, None]
        return median + shift, quantiles - median

    def fit_linear(self, batches: Iterable[Encoded]) -> None:
        """Fit the linear map by ridge regression on windows whose targets are all known."""
        history = self.reading.history
        products = torch.zeros(history, history + self.reading.horizon, dtype=torch.float64)  # which `mps` lacks
        for encoded in batches:
            window = self._window(encoded)
            wanted, known = self._targets(window, encoded.inputs[OUTPUT])
            rows = torch.cat([window.scaled(window.history.values), wanted], 1)[known.all(1).bool()]
            # A window with a leap in it would outweigh hundreds of others.
            rows = rows / rows.square().mean(1, keepdim=True).sqrt().clamp(min=2) * 2
            products += (rows[:, :history].T @ rows).cpu()
        penalty = _PENALTY * history * torch.eye(history)
        self.linear.copy_(torch.linalg.solve(products[:, :history] + penalty, products[:, history:]))

    def calibrate(self, batches: Iterable[Encoded], series: int, horizons: float) -> None:
        """Choose the blend and the widths on dev data, in which so many `series` each cover so many `horizons`."""
        blends = itertools.product(range(_BLEND_STEPS + 1), repeat=len(PARTS))
        grid = self.blend.new_tensor([each for each in blends if sum(each) == _BLEND_STEPS]) / _BLEND_STEPS
        losses, kept = torch.zeros_like(grid[:, 0]), []
        for encoded in batches:
            window = self._window(encoded)
            wanted, known = self._targets(window, encoded.inputs[OUTPUT])
            points, quantiles = self._parts(encoded, window)
            losses += (self._point_losses((points @ grid.T).permute(2, 0, 1), wanted, window) * known).sum((1, 2))
            kept.append([each[known > 0] for each in (wanted, points, quantiles)])
        wanted, points, quantiles = map(torch.cat, zip(*kept, strict=True))
        if not len(wanted):
            return
        # Every blend counts by how well it does. On little dev data, the very best is mostly luck.
        excess = (losses - losses.min()) / losses.min().abs().clamp(min=1e-9)
        evidence = min(_EVIDENCE * horizons * min(series, _MOST_INDEPENDENT) ** 0.5, _MOST_EVIDENCE)
        usual = grid.new_tensor(_SEASONAL_BLEND if self.fit.season > 1 else _PLAIN_BLEND)
        unusual = ((grid - usual) / grid.new_tensor(_BLEND_DEVIATIONS)).square().sum(1) / 2
        self.blend.copy_((-evidence * excess - min(series / _MANY_SERIES, 1) * unusual).softmax(0) @ grid)
        median, offsets = self._median_and_offsets((points @ self.blend)[None], points[None], quantiles[None])
        self.widths.copy_(self._widths(wanted[:, None] - median[0], offsets[0], horizons))

    def keep_widths(self, earlier: "BlendHead", batches: Iterable[Encoded]) -> None:
        """Make the intervals as wide as those of the `earlier` head. They narrow on rows that have been learnt."""
        sums = self.widths.new_zeros(2, len(self.levels))
        for encoded in batches:
            for index, head in enumerate((earlier, self)):
                quantiles = head._learnt(encoded, head._window(encoded))[1].mean(0)
                sums[index] += (quantiles - quantiles[:, :, [self.levels.index(0.5)]]).abs().sum((0, 1))
        self.widths.copy_(earlier.widths * torch.where(sums[1] > 0, sums[0] / sums[1], 1))

    def _widths(self, errors: Tensor, offsets: Tensor, horizons: float) -> Tensor:
        """Return the factor on each quantile's offset with which its share of the `errors` lies beyond it.

        The two ends of an interval share one, as the dev data may by chance have gone up or down as a whole.
        """
        tails = [round(min(level, 1 - level), 6) for level in self.levels]
        is_free = [level > 0.5 or (level < 0.5 and self.fit.loss != "poisson") for level in self.levels]
        widths = torch.ones_like(self.widths)
        for tail in set(tails):
            if ends := [index for index, own in enumerate(tails) if own == tail and is_free[index]]:
                ratios = (errors / offsets[:, ends]).nan_to_num().flatten()
                change = ratios.kthvalue(math.ceil((1 - tail) * len(ratios))).values.clamp(0.02, 50).log()
                widths[ends] = (change - (change / (1 + horizons)).clamp(-_CHANCE_WIDTH, _CHANCE_WIDTH)).exp()
        return widths


class NetworkBlendHead(BlendHead):
    """A `NetworkBlendHead` has a network of its own, which reads each column's history and the covariates."""

    def __init__(
        self, reading: Reading, fit: WindowFit, quantiles: Sequence[float], own_past: OwnPast, readout: Readout | None
    ) -> None:
        super().__init__(reading, fit, quantiles)
        self.readout, horizon = readout, reading.horizon
        seasons = sorted({fit.season, fit.long_season} - {1})
        lags = (season * (1 + (horizon - 1) // season) for season in seasons)  # each lands in the past
        self.lags = [lag for lag in lags if lag <= reading.history]
        known, static = len(reading.covariates.present), len(reading.covariates.static)
        step_features = known and 2 * known + static + 2 + len(self.lags) * (2 + known)
        features, results = 2 * self.recent + horizon + 1 + static, len(self.levels) + 1
        self.network = HistoryNetwork(own_past, features, horizon, results, step_features)
        self.scaling = Scaling(fit.covariates.sparing_zeros())
        if readout and isinstance(readout.projection, nn.Linear):
            nn.init.zeros_(readout.projection.weight)
            nn.init.zeros_(readout.projection.bias)

    def _learnt(self, encoded: Encoded, window: ScaledWindow) -> tuple[Tensor, Tensor]:
        recent = window.history.latest(self.recent)
        variation = 4 * window.spread / (window.spread + window.level.abs())
        theta, step_features = window.scaled(window.theta).clamp(-_FARTHEST, _FARTHEST), None
        features = [window.scaled(recent.values) * recent.known, recent.known, theta, variation]
        if self.reading.covariates.present or self.reading.covariates.static:
            static, step_features = self._covariates(encoded.inputs[self.reading.input], window, variation)
            features += [static] * bool(self.reading.covariates.static)
        results = self.network(torch.cat(features, 1), step_features).float()
        # Every second member learns what Theta leaves over. That suits other series, and so they err less alike.
        from_theta = torch.arange(1, len(results) + 1, device=theta.device) % 2 * (self.fit.loss != "poisson")
        median = results[..., 0] + from_theta[:, None, None] * theta
        if self.readout:
            median = median + self.readout(encoded.sources).values.reshape(-1, self.reading.horizon)
        # Each quantile is its neighbour and a positive step, so none can cross another.
        steps, below = F.softplus(results[..., 1 : len(self.levels)]), self.levels.index(0.5)
        rising = F.pad(steps, (1, 0)).cumsum(3) if len(self.levels) > 1 else torch.zeros_like(results[..., :1])
        quantiles = median[..., None] + rising - rising[..., below : below + 1]
        if self.fit.loss == "poisson":
            rate = F.softplus(results[..., -1] + median + 0.54) * window.level  # the level itself, at 0
            return window.scaled(rate), quantiles
        return (median if self.fit.loss == "mae" else median + results[..., -1]), quantiles

    def _covariates(self, given: Sequences, window: ScaledWindow, variation: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return what is static, (series, channels), and what is known of each future row beside earlier ones."""
        covariates, horizon, history = self.reading.covariates, self.reading.horizon, window.history
        count, columns = len(covariates.present), len(self.reading.channels)

        def read(rows: range, channels: Sequence[int]) -> Tensor:
            values, exists = rows_back(given, rows, [*channels, *covariates.static])
            scaled: Tensor = self.scaling(values) * exists
            return scaled[:, None].expand(-1, columns, -1, -1).flatten(0, 1)

        ahead = read(range(-horizon, 0), covariates.ahead)
        static = ahead[:, -1, count:]
        if not count:
            return static, None
        # What was usual while the window's level was set. The step is prime, so that it falls on every phase.
        step = 1 if self.recent <= _MOST_AVERAGED else _SPARSE_STEP
        recent = read(range(-self.recent, 0, step), covariates.present)
        usual = mean_where(recent[:, :, :count], history.known[:, -self.recent :: step, None])
        parts = [ahead, ahead[:, :, :count] - usual, variation[:, None].expand(-1, horizon, -1)]
        parts.append(window.scaled(window.theta).clamp(-_FARTHEST, _FARTHEST)[:, :, None])
        own = torch.stack([window.scaled(history.values) * history.known, history.known], 2)
        for lag in self.lags:
            parts += [own[:, -lag:][:, :horizon], read(range(-lag, horizon - lag), covariates.present)[:, :, :count]]
        return static, torch.cat(parts, 2)
