"""This module fills missing values inside an exported graph, as the `series` input does when it reads a table."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import Array, Scaler, Sequences
from seqwright.layers.streaming import Carry
from seqwright.ops.forward_fill import forward_fill

Missing = Literal["refuse", "previous", "mean", "zero", "mask"]

_MISSING_SHARE = 0.1


class Imputation(nn.Module):
    """This maps so many `numeric` columns, NaN where they are missing, and then any flags, to the stored channels."""

    means: Tensor

    def __init__(self, missing: Missing, numeric: int, scaler: Scaler) -> None:
        super().__init__()
        self.missing, self.numeric = missing, numeric
        self.register_buffer("means", torch.tensor(scaler.mean[:numeric]), persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        if self.missing == "refuse" or not self.numeric:
            return rows
        numbers, flags = rows[:, :, : self.numeric], [rows[:, :, self.numeric :]] * (rows.shape[2] > self.numeric)
        if self.missing == "previous":
            numbers = _carried_forward(numbers)
        gaps = numbers.isnan()
        filled = torch.where(gaps, 0.0 if self.missing == "zero" else self.means, numbers)
        return torch.cat([filled, *[gaps.to(rows.dtype)] * (self.missing == "mask"), *flags], 2)


def _carried_forward(numbers: Tensor) -> Tensor:
    known = ~numbers.isnan()
    return forward_fill(numbers, known).masked_fill(known.long().cumsum(1) == 0, torch.nan)


def carried_into(piece: Sequences, carry: Carry) -> Sequences:
    """Return a piece of a stream in which each gap has the latest known value, which earlier pieces may hold."""
    latest, is_known = (carry.take(piece.values, 1, piece.values.shape[2]) for _ in range(2))
    rows = [latest.masked_fill(is_known == 0, torch.nan), piece.values.masked_fill(~piece.mask(), torch.nan)]
    filled = _carried_forward(torch.cat(rows, 1))
    gaps = filled[:, -1:].isnan()
    carry.keep(filled[:, -1:].masked_fill(gaps, 0), (~gaps).to(filled.dtype))
    return piece.with_values(filled[:, 1:])


def plausible_rows(missing: Missing, numeric: int, scaler: Scaler, steps: int, random: np.random.Generator) -> Array:
    """Make up rows that `Imputation` takes, within the range of the training data."""
    rows = random.normal(scaler.mean, scaler.deviation, (steps, len(scaler.mean))).clip(scaler.low, scaler.high)
    numbers, flags = rows[:, :numeric], rows[:, numeric * (2 if missing == "mask" else 1) :]
    if missing != "refuse":
        numbers[random.random(numbers.shape) < _MISSING_SHARE] = np.nan
    return np.concatenate([numbers, flags.round()], 1, dtype=np.float32)
