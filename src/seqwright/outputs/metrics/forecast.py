"""These metrics are the forecasters' own: MASE and sMAPE as in the M4 competition, and the quantile loss of Chronos."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from seqwright.data import Array, Stored
from seqwright.data.examples import Indices
from seqwright.outputs.base import Metrics
from seqwright.outputs.example_metrics import Tally, ratio

_NUMBERS_PER_BLOCK = 2**20
_SUMS = ("count", "error", "size", "scaled", "scaled_count", "relative", "pinball", "covered")


def naive_errors(targets: Stored, season: int) -> Array:
    """Return (windows, columns): the mean change over a season in all the rows before each window's targets."""
    sequences, offsets, width = targets.sequences, targets.offsets, targets.values.shape[1]
    errors, size = np.full((len(targets), width), np.nan), max(1, _NUMBERS_PER_BLOCK // width)
    for own in np.split(np.arange(len(targets)), np.flatnonzero(np.diff(sequences)) + 1) if len(targets) else ():
        start = int(targets.starts[own[0]] - offsets[own[0]])
        own = own[np.argsort(offsets[own], kind="stable")]
        lasts = offsets[own] - season - 1  # of the changes before each window's targets
        totals = counts = np.zeros((1, width))
        for first in range(0, end := int(lasts[-1]) + 1, size):
            rows = targets.values.read(start + first, start + min(first + size, end) + season).astype(np.float64)
            changes = np.abs(rows[season:] - rows[:-season])
            totals, counts = totals[-1] + np.nancumsum(changes, 0), counts[-1] + np.cumsum(~np.isnan(changes), 0)
            within = slice(*np.searchsorted(lasts, [first, first + size]))
            errors[own[within]] = (totals / np.maximum(counts, 1))[lasts[within] - first]
    return np.where(errors > 0, errors, np.nan)


def forecast_tallies(targets: Stored, naive: Array, quantiles: Sequence[float]) -> dict[str, Tally]:
    """Take MASE and any quantile loss apart by window."""
    width, (_, series) = targets.values.shape[1], np.unique(targets.sequences, return_inverse=True)

    @cache
    def shares() -> Array:
        """Return what each target of a window weighs, as all series count alike however many windows they have."""
        known = [(~np.isnan(targets[index] / naive[index])).sum() for index in range(len(targets))]
        return np.asarray(1 / np.bincount(series, known).clip(min=1)[series])

    def scaled_errors(index: int, value: Array) -> Array:
        errors = np.abs(targets[index] - value[: len(targets[index]), :width].astype(np.float64)) / naive[index]
        return np.asarray(np.array([np.nansum(errors), (~np.isnan(errors)).sum()]) * shares()[index])

    def pinball(index: int, value: Array) -> tuple[float, float]:
        actual, levels = targets[index].astype(np.float64), np.array(quantiles)[:, None]
        misses = actual[:, None] - value[: len(actual), width:].reshape(len(actual), -1, width)
        losses = np.maximum(levels * misses, (levels - 1) * misses)
        return 2 * np.nansum(losses) / len(levels), np.nansum(np.abs(actual))

    return {"mase": Tally(scaled_errors, ratio)} | ({"wql": Tally(pinball, ratio)} if quantiles else {})


class ForecastErrors:
    """`ForecastErrors` holds sums by step and by series. A target that is NaN is missing, and counts nowhere."""

    def __init__(self, horizon: int, series: int, quantiles: Sequence[float]) -> None:
        self._levels, self._has_bands = np.array(quantiles), False
        self._by_step, self._by_series = np.zeros((horizon, len(_SUMS))), np.zeros((series, len(_SUMS)))

    def add(self, predicted: Array, actual: Array, naive: Array, series: Indices) -> None:
        """Add `actual` (windows, horizon, columns), and `predicted` with those columns again for any quantiles."""
        point, *bands = np.split(predicted, predicted.shape[2] // actual.shape[2], 2)
        known, errors = ~np.isnan(actual), np.abs(actual - point)
        scaled = errors / naive[:, None]
        relative = errors / np.maximum(np.abs(actual) + np.abs(point), np.finfo(float).tiny)
        pinball, self._has_bands = np.zeros_like(errors), len(bands) > 1
        for index, level in enumerate(self._levels):
            misses = actual - (bands[index] if bands else point)
            pinball += 2 * np.maximum(level * misses, (level - 1) * misses) / len(self._levels)
        covered = (bands[0] <= actual) & (actual <= bands[-1]) if bands else known
        terms = (known, errors, np.abs(actual), scaled, ~np.isnan(scaled), relative, pinball, covered)
        sums = np.stack([np.nansum(each, 2) for each in terms], 2)
        self._by_step += sums.sum(0)
        np.add.at(self._by_series, series, sums.sum(1))

    def overall(self) -> Metrics:
        """MASE and sMAPE are means over the series, and the others pool all targets."""
        pooled, each = self._table(self._by_series.sum(0)), self._table(self._by_series)
        defined = {name: each[name][np.isfinite(each[name])] for name in ("mase", "smape")}
        means = {name: own.mean() if len(own) else np.nan for name, own in defined.items()}
        return {name: float(value) for name, value in (pooled | means).items()}

    def by_step(self) -> Metrics:
        return self._rows(self._by_step, [str(step) for step in range(1, len(self._by_step) + 1)])

    def by_series(self, names: Sequence[str]) -> Metrics:
        return self._rows(self._by_series, names)

    def _rows(self, sums: Array, names: Sequence[str]) -> Metrics:
        table = {name: values.tolist() for name, values in self._table(sums).items()}
        return {name: {key: own[index] for key, own in table.items()} for index, name in enumerate(names)}

    @np.errstate(divide="ignore", invalid="ignore")
    def _table(self, sums: Array) -> dict[str, Array]:
        count, error, size, scaled, scaled_count, relative, pinball, covered = np.moveaxis(sums, -1, 0)
        table = {"mase": scaled / scaled_count, "smape": 200 * relative / count, "wape": error / size}
        if len(self._levels):
            table["wql"] = pinball / size
        return table | ({"coverage": covered / count} if self._has_bands else {})
