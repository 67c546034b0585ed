"""Per-column means and deviations, fitted on training data."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data.store import Array
from seqwright.settings import Record


class Scaler(Record):
    mean: list[float]
    deviation: list[float]  # of the population; 0 for a constant column

    @classmethod
    def fit(cls, arrays: Iterable[Array], width: int) -> Self:
        """From (rows, width) arrays, in one pass."""
        rows, origin, sums, squares = 0, np.zeros(width), np.zeros(width), np.zeros(width)
        for array in filter(len, arrays):
            if not rows:
                origin = array[0].astype(np.float64)  # summing around a real value keeps a large offset from cancelling
            centred = array - origin
            rows, sums, squares = rows + len(array), sums + centred.sum(0), squares + np.square(centred).sum(0)
        mean = sums / max(rows, 1)
        variance = np.maximum(squares / max(rows, 1) - mean**2, 0)
        return cls(mean=(origin + mean).tolist(), deviation=np.sqrt(variance).tolist())

    @property
    def divisors(self) -> list[float]:
        return [deviation or 1.0 for deviation in self.deviation]


class Scaling(nn.Module):
    """Standardises the last axis, and undoes it."""

    mean: Tensor
    divisors: Tensor

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        # The scaler is saved with the fitted state, not among the weights.
        self.register_buffer("mean", torch.tensor(scaler.mean), persistent=False)
        self.register_buffer("divisors", torch.tensor(scaler.divisors), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.divisors

    def undo(self, values: Tensor) -> Tensor:
        return values * self.divisors + self.mean
