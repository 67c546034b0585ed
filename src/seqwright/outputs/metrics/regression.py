"""Regression metrics are in the data's own units. They are summed block by block, as windows may not fit in memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from seqwright.data import Array
from seqwright.outputs.base import Metrics
from seqwright.outputs.example_metrics import Tally

SIGNS = {"rmse": -1, "mse": -1, "mae": -1, "rse": -1, "correlation": 1, "r2": 1}

_EARTH_RADIUS_KM = 6371


class Errors:
    """`Errors` holds sums over the rows so far, for each column.

    A target that is NaN is missing, and counts nowhere.
    """

    def __init__(self, width: int) -> None:
        self.rows, self.squared, self.absolute, self.products = np.zeros((4, width))
        # Of the predictions and of the targets, each counted from one of its own values, so that no offset cancels.
        self.origins, self.sums, self.squares = np.zeros((3, 2, width))

    def add(self, predicted: Array, actual: Array) -> None:
        """Add two arrays of (rows, columns)."""
        both = np.stack([predicted, actual])
        missing = np.isnan(both[1])
        if not self.rows.all():
            self.origins = np.where(self.rows > 0, self.origins, both[:, missing.argmin(0), np.arange(len(self.rows))])
        errors = both[0] - both[1]
        both -= self.origins[:, None]
        self.rows += len(errors)
        if missing.any():
            errors[missing], both[:, missing] = 0, 0
            self.rows -= missing.sum(0)
        self.squared += np.einsum("rc,rc->c", errors, errors)
        self.absolute += np.abs(errors, out=errors).sum(0)
        self.products += np.einsum("rc,rc->c", *both)
        self.sums += both.sum(1)
        self.squares += np.einsum("krc,krc->kc", both, both)

    @np.errstate(divide="ignore", invalid="ignore")
    def metrics(self, columns: Sequence[str]) -> Metrics:
        """Return each metric per column, and its mean over the columns where it is defined."""
        mse, means = self.squared / self.rows, self.sums / self.rows
        variances = self.squares / self.rows - means**2
        variances[variances <= 0] = np.nan
        rse, correlation = mse / variances[1], (self.products / self.rows - means.prod(0)) / np.sqrt(variances.prod(0))
        mae = self.absolute / self.rows
        table = {"mse": mse, "mae": mae, "rmse": np.sqrt(mse), "rse": rse, "correlation": correlation, "r2": 1 - rse}
        detail = {column: {name: row[index] for name, row in table.items()} for index, column in enumerate(columns)}
        return {**{name: _defined_mean(row) for name, row in table.items()}, "columns": detail}

    @np.errstate(divide="ignore", invalid="ignore")
    def scaled(self, divisors: Sequence[float]) -> Metrics:
        return {
            "scaled_mse": _defined_mean(self.squared / self.rows / np.square(divisors)),
            "scaled_mae": _defined_mean(self.absolute / self.rows / divisors),
        }


def mean_tally(errors: Callable[[int, Any], Array], root: int = 1) -> Tally:
    """Tally a `root` of each column's mean error, averaged over them. An example's `errors` are (rows, columns)."""

    def count(index: int, value: Any) -> Array:
        own = errors(index, value)
        return np.concatenate([np.nansum(own, 0), (~np.isnan(own)).sum(0)])

    def score(sums: Array) -> float:
        totals, rows = sums.reshape(2, -1)
        return float(np.mean((totals[rows > 0] / rows[rows > 0]) ** (1 / root))) if rows.any() else np.nan

    return Tally(count, score)


def _defined_mean(values: Array) -> float:
    return float(np.nan if np.isnan(values).all() else np.nanmean(values))


def haversine_km(predicted: Array, actual: Array) -> Array:
    """Return the great-circle distance between each pair of rows of (latitude, longitude) in degrees."""
    (lat_a, lon_a), (lat_b, lon_b) = np.radians(predicted).T, np.radians(actual).T
    haversine = np.sin((lat_b - lat_a) / 2) ** 2 + np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_b - lon_a) / 2) ** 2
    return np.asarray(2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1))))
