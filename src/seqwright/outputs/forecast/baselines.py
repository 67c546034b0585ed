"""A forecast is set against five trivial rules, each of which reads one column's window alone."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from seqwright.data import Array, Scaler, Stored
from seqwright.outputs.forecast.autoregression import Autoregression
from seqwright.outputs.forecast.blend import Reading
from seqwright.outputs.forecast.theta import Theta
from seqwright.outputs.forecast.window_scaling import History

_NUMBERS_PER_BATCH = 2**19


def trivial_forecasts(
    windows: Stored, reading: Reading, targets: Scaler, fitted: Autoregression, season: int | None
) -> dict[str, Iterable[Array]]:
    """Return, by the name of each rule, its (horizon, columns) forecast from each of the `windows`."""
    ahead, columns = torch.arange(reading.horizon), len(reading.channels)
    weights, theta = torch.tensor(fitted.weights), Theta(reading.history, reading.horizon, season or 1)
    offsets, divisors = (torch.tensor(each, dtype=torch.float32)[:, None] for each in targets.terms("standard"))

    def by(rule: Callable[[History], Tensor]) -> Iterator[Array]:
        size = max(1, _NUMBERS_PER_BATCH // (int(windows.lengths.max(initial=1)) * windows.values.shape[1]))
        for start in range(0, len(windows), size):
            history = reading.of(windows.take(np.arange(start, min(start + size, len(windows)))).padded())
            yield from rule(history).view(-1, columns, reading.horizon).mT.numpy()

    def repeating(rows: int) -> Iterator[Array]:
        return by(lambda history: history.values[:, ahead % rows - rows] * history.size)

    def least_squares(history: History) -> Tensor:
        past = (history.values * history.size).view(-1, columns, reading.history)[:, :, -fitted.history :]
        return ((past - offsets) / divisors @ weights[:-1] + weights[-1]) * divisors + offsets

    return {
        "mean": [np.tile(targets.mean, (reading.horizon, 1))] * len(windows),
        "last_value": repeating(1),
        **({"seasonal": repeating(season)} if season else {}),
        "least_squares": by(least_squares),
        "theta": by(lambda history: theta(history.values, history.known) * history.size),
    }
