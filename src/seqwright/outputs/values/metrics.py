"""Regression metrics, in the data's own units."""

from collections.abc import Sequence

import numpy as np

from seqwright.data import Array
from seqwright.outputs.base import Metrics

SIGNS = {"rmse": -1, "mse": -1, "mae": -1, "rse": -1, "correlation": 1, "r2": 1}

_EARTH_RADIUS_KM = 6371


def regression_metrics(predicted: Array, actual: Array, columns: Sequence[str]) -> Metrics:
    """From (rows, columns) arrays: each metric per column, and its mean over the columns where it is defined."""
    errors = predicted - actual
    mse = np.square(errors).mean(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        varies = np.ptp(actual, axis=0) > 0
        rse = np.where(varies, mse / actual.var(0), np.nan)
        covariance = ((predicted - predicted.mean(0)) * (actual - actual.mean(0))).mean(0)
        both_vary = varies & (np.ptp(predicted, axis=0) > 0)
        correlation = np.where(both_vary, covariance / (predicted.std(0) * actual.std(0)), np.nan)
    mae = np.abs(errors).mean(0)
    table = {"mse": mse, "mae": mae, "rmse": np.sqrt(mse), "rse": rse, "correlation": correlation, "r2": 1 - rse}
    means = {name: row[~np.isnan(row)].mean() if not np.isnan(row).all() else np.nan for name, row in table.items()}
    detail = {column: {name: row[index] for name, row in table.items()} for index, column in enumerate(columns)}
    return {**means, "columns": detail}


def haversine_km(predicted: Array, actual: Array) -> float:
    """The mean great-circle distance between rows of (latitude, longitude) in degrees."""
    (lat_a, lon_a), (lat_b, lon_b) = np.radians(predicted).T, np.radians(actual).T
    haversine = np.sin((lat_b - lat_a) / 2) ** 2 + np.cos(lat_a) * np.cos(lat_b) * np.sin((lon_b - lon_a) / 2) ** 2
    return float(2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1))).mean())
