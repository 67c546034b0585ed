"""Two trivial forecasts need a fit: one linear map from a column's past to its future, and the season."""

from collections.abc import Iterable
from typing import Self

import numpy as np

from seqwright.data import Array
from seqwright.settings import Record

_PENALTY = 1.0  # on the weights of standardised values; it matters only where windows are few
_CLEAR_DIP = 0.8  # a season's lag repeats the series this much better than the worst lag before it


class Autoregression(Record):
    """An `Autoregression` is shared by all columns, and fitted on every window of the standardised training data."""

    weights: list[list[float]]  # (history + 1, horizon), the intercept last
    season: int | None  # rows; none if nothing repeats

    @classmethod
    def fit(cls, sequences: Iterable[Array], history: int, horizon: int) -> Self:
        """Fit `sequences` of (rows, columns). One shorter than a window counts once, with its first row repeated."""
        size = history + horizon
        gram = np.zeros((size + 1, size + 1))
        for rows in (rows for rows in sequences if len(rows) > horizon):
            gram += _window_products(np.pad(rows, ((max(size - len(rows), 0), 0), (0, 0)), "edge"), size)
        known = [*range(history), size]
        penalties = np.diag([_PENALTY] * history + [1e-9])
        weights = np.linalg.solve(gram[np.ix_(known, known)] + penalties, gram[known, history:size])
        return cls(weights=weights.astype(np.float32).tolist(), season=_season(gram, history))

    @property
    def history(self) -> int:
        return len(self.weights) - 1


def _window_products(rows: Array, size: int) -> Array:
    """Return the sum of `outer(w, w)` over each column's windows `w` of `size` rows, each with a one appended."""
    count = len(rows) - size + 1
    products = np.zeros((size + 1, size + 1))
    # One step down a diagonal, the sum loses its first term and gains a last one. So only one row needs every window.
    products[0, :size] = [np.vdot(rows[:count], rows[lag : lag + count]) for lag in range(size)]
    change = rows[count:] @ rows[count:].T - rows[: size - 1] @ rows[: size - 1].T
    for row in range(1, size):
        products[row, row:size] = products[row - 1, row - 1 : size - 1] + change[row - 1, row - 1 :]
    totals = np.cumsum(np.r_[0, rows.sum(1)])
    products[:, size] = [*(totals[count:] - totals[:size]), count * rows.shape[1]]
    return products + np.triu(products, 1).T


def _season(gram: Array, history: int) -> int | None:
    """Return the shortest lag that repeats the series nearly as well as any, among those that do so clearly."""
    earlier = history - np.arange(1, history + 1)
    misfits = gram[history, history] + gram[earlier, earlier] - 2 * gram[earlier, history]
    dips = (misfits <= np.r_[misfits[1:], np.inf]) & (misfits < _CLEAR_DIP * np.maximum.accumulate(misfits))
    return (
        int(np.argmax(dips & (misfits <= 1.1 * misfits[dips].min() + 1e-9 * misfits.max()))) + 1 if dips.any() else None
    )
