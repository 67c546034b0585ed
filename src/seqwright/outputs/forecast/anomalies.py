"""An anomaly score says how surprising a row is, given its forecast: about so many standard deviations from it."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from seqwright.data import Array

_MEDIAN_TO_DEVIATION = 1 / NormalDist().inv_cdf(0.75)
_MEAN_TO_DEVIATION = (np.pi / 2) ** 0.5


def anomaly_scores(predicted: Array, actual: Array, naive: Array, quantiles: Sequence[float]) -> Array:
    """Score `actual` (windows, horizon, columns). Above its forecast, a row's score is positive.

    `predicted` has those columns again for each of the `quantiles`, and `naive` (windows, columns) is the scale of each
    series. An error is divided by the width of the band on its side, taken as that of a normal distribution. Without a
    band on that side, it is divided by the usual error so many rows ahead.
    """
    point, *bands = np.split(predicted, 1 + len(quantiles), 2)
    errors = actual - point
    deviations = _usual_errors(errors, naive)
    for index, side in ((0, -1), (-1, 1)) if quantiles else ():
        if side * (distance := NormalDist().inv_cdf(quantiles[index])) > 0:
            own = (bands[index] - point) / distance
            deviations = np.where((side * errors > 0) & (own > 0), own, deviations)
    return np.asarray(errors / np.where(deviations > 0, deviations, 1))  # with no deviation, there is no error either


def _usual_errors(errors: Array, naive: Array) -> Array:
    """Return a deviation for each of the `errors`. It comes from their median, which the anomalies hardly move."""
    scales = np.where(np.isnan(naive), np.ma.masked_invalid(naive).mean(0).filled(1), naive)[:, None]
    sizes = np.ma.masked_invalid(np.abs(errors) / scales)
    median, mean = np.ma.median(sizes, 0).filled(0), sizes.mean(0).filled(0)  # type: ignore[no-untyped-call]
    # Most errors of a sparse series are 0.
    return np.asarray(scales * np.where(median > 0, _MEDIAN_TO_DEVIATION * median, _MEAN_TO_DEVIATION * mean))
