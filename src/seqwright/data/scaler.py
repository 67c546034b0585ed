"""This module fits statistics of each column on the training data, and scales by them."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data.prepared_examples import Array
from seqwright.settings import Record

ScalingKind = Literal["standard", "min_max", "none"]

_SPARSE = 0.1  # the most that is not zero


class Scaler(Record):
    mean: list[float]
    deviation: list[float]  # of the population; 0 for a constant column
    low: list[float]
    high: list[float]
    occupancy: list[float]  # the share that is not zero

    @classmethod
    def fit(cls, arrays: Iterable[Array], width: int) -> Self:
        """Fit (rows, width) arrays in one pass. NaN stands for a missing value."""
        origin, totals = np.zeros(width), np.zeros((4, width))
        counts, nonzero, sums, squares = totals
        low, high = np.full((2, width), np.nan)
        for rows in row_blocks(arrays):
            low, high = np.fmin(low, np.fmin.reduce(rows)), np.fmax(high, np.fmax.reduce(rows))
            # Summing around a real value keeps a large offset from cancelling.
            origin = np.where(counts > 0, origin, np.nan_to_num(low))
            totals += _moments(rows, origin)
        mean = sums / np.maximum(counts, 1)
        deviation = np.sqrt(np.maximum(squares / np.maximum(counts, 1) - mean**2, 0))
        low, high = np.nan_to_num([low, high]).tolist()
        occupancy = (nonzero / np.maximum(counts, 1)).tolist()
        return cls(mean=(origin + mean).tolist(), deviation=deviation.tolist(), low=low, high=high, occupancy=occupancy)

    def has_width(self, width: int) -> bool:
        return all(len(each) == width for each in (self.mean, self.deviation, self.low, self.high, self.occupancy))

    def sparing_zeros(self) -> Self:
        """Return the scaler for an input, which makes the rare values of a column of zeros about 1, and not huge."""
        mean, deviation, occupancy = np.array([self.mean, self.deviation, self.occupancy])
        is_sparse = (occupancy > 0) & (occupancy <= _SPARSE)
        typical = np.sqrt((deviation**2 + mean**2) / np.where(is_sparse, occupancy, 1))  # of what is not zero
        mean, deviation = np.where(is_sparse, [np.zeros_like(mean), typical], [mean, deviation]).tolist()
        return self.model_copy(update={"mean": mean, "deviation": deviation})

    @property
    def divisors(self) -> list[float]:
        return [deviation or 1.0 for deviation in self.deviation]

    def filled(self, rows: Array) -> Array:
        """Return the `rows` with the mean for what is missing."""
        has_gaps = np.isnan(rows.min(initial=0))  # with no mask, as one series may fill much of the memory
        return np.where(np.isnan(rows), np.array(self.mean, rows.dtype), rows) if has_gaps else rows

    def terms(self, kind: ScalingKind) -> tuple[Array, Array]:
        """Return what to subtract, and what to divide by. A constant column is only shifted."""
        mean, low, high = np.array([self.mean, self.low, self.high])
        if kind == "none":
            return np.zeros_like(mean), np.ones_like(mean)
        if kind == "min_max":
            return low, np.where(high > low, high - low, 1)
        # Standardised, the ones of a rare flag would be huge. Only zeros and ones have this variance.
        is_flag = (low == 0) & (high == 1) & np.isclose(np.square(self.deviation), mean * (1 - mean), rtol=1e-6, atol=0)
        return np.where(is_flag, 0, mean), np.where(is_flag, 1, self.divisors)


def _moments(rows: Array, origin: Array) -> Array:
    """Return by column the counts of known values and of those not zero, and the sum and squares around `origin`."""
    is_set = rows != 0
    if np.count_nonzero(is_set) > _SPARSE * rows.size:
        known, centred = rows == rows, np.nan_to_num(rows - origin)
        return np.array([known.sum(0), (known & is_set).sum(0), centred.sum(0), (centred**2).sum(0)])
    steps, columns = np.divmod(np.flatnonzero(is_set), len(origin))
    values = rows[steps, columns]
    centred = np.nan_to_num(values - origin[columns])
    parts = (None, values == values, centred, centred**2)
    entries, known, sums, squares = (np.bincount(columns, weights, len(origin)) for weights in parts)
    zeros = len(rows) - entries
    return np.array([known + zeros, known, sums - zeros * origin, squares + zeros * origin**2])


def row_blocks(arrays: Iterable[Array], numbers: int = 2**20) -> Iterable[Array]:
    """Join or cut the rows of `arrays` into blocks of about so many `numbers`, for few calls and little memory."""
    held: list[Array] = []
    size = 0
    for array in arrays:
        step = max(1, numbers // max(array.shape[1], 1))
        for start in range(0, len(array), step):
            held.append(array[start : start + step])
            if (size := size + held[-1].size) >= numbers:
                yield np.concatenate(held, dtype=np.float64)
                held, size = [], 0
    if held:
        yield np.concatenate(held, dtype=np.float64)


class Scaling(nn.Module):
    """This module scales the last axis, and undoes it."""

    offsets: Tensor
    divisors: Tensor

    def __init__(self, scaler: Scaler, kind: ScalingKind = "standard") -> None:
        super().__init__()
        # The scaler is saved with the fitted state, not among the weights.
        for name, term in zip(("offsets", "divisors"), scaler.terms(kind), strict=True):
            self.register_buffer(name, torch.tensor(term, dtype=torch.float32), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.offsets) / self.divisors

    def undo(self, values: Tensor) -> Tensor:
        return values * self.divisors + self.offsets
