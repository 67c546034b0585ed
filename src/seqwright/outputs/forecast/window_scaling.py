"""A forecast reads each column's past apart, at that window's own level and spread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from seqwright.data import Sequences
from seqwright.ops.forward_fill import forward_fill
from seqwright.outputs.forecast.theta import mean_where

_LEAST_SPREAD = 1e-4  # of the level, as 32-bit numbers blur smaller changes
_LEAST_UNIT = 0.05  # of the spread


@dataclass(frozen=True)
class History:
    """A `History` holds one series for each column of each example, in units of its own mean size.

    So nothing that is computed from it depends on how large a series is.
    """

    values: Tensor  # (series, rows); a gap holds the value before it, or else the first one
    known: Tensor  # (series, rows), 0 before the series starts and where it is missing
    size: Tensor  # (series, 1), in the data's units; 0 for a window of zeros

    @classmethod
    def of(cls, given: Sequences, rows: int, channels: Sequence[int], marks: Sequence[int]) -> Self:
        """Take the last `rows` of these `channels`, whose `marks` are 1 where they are missing."""
        values, exists = rows_back(given, range(-rows, 0), channels)
        known = exists * (1 - rows_back(given, range(-rows, 0), marks)[0] if marks else torch.ones_like(values))
        values, known = (each.mT.flatten(0, 1) for each in (values, known))
        if marks:
            values = forward_fill(values, known)
        size = mean_where(values.abs(), known)
        return cls(values / torch.where(size > 0, size, 1), known, size)

    def latest(self, rows: int) -> Self:
        return type(self)(self.values[:, -rows:], self.known[:, -rows:], self.size)

    def level(self, season: int) -> Tensor:
        """Return the mean of the last season."""
        return self.values[:, -season:].mean(1, keepdim=True)

    def spread(self, level: Tensor) -> Tensor:
        """Return the mean distance from the `level`, and never zero."""
        return mean_where((self.values - level).abs(), self.known) + _LEAST_SPREAD

    def unit(self, season: int, spread: Tensor) -> Tensor:
        """Return what errors are counted in: the mean change over a season, as for MASE."""
        if season >= self.values.shape[1]:
            return spread
        pairs = self.known[:, season:] * self.known[:, :-season]
        change = mean_where((self.values[:, season:] - self.values[:, :-season]).abs(), pairs)
        return torch.where(pairs.sum(1, keepdim=True) > 1, change.maximum(_LEAST_UNIT * spread), spread)


def rows_back(given: Sequences, rows: range, channels: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return (batch, rows, channels) for `rows` that count from each end, and which exist; the first stands in."""
    device, width = given.values.device, given.values.shape[2]
    places = given.lengths[:, None] + torch.arange(rows.start, rows.stop, rows.step, device=device)
    cells = places.clamp(min=0)[:, :, None] * width + torch.tensor(list(channels), device=device)
    values = given.values.flatten(1).gather(1, cells.flatten(1)).unflatten(1, (len(rows), len(channels)))
    return values, (places >= 0).to(values.dtype)[:, :, None]
