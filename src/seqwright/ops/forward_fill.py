"""This module fills the gaps of a series by operators that ONNX has."""

import torch
from torch import Tensor


def forward_fill(values: Tensor, known: Tensor) -> Tensor:
    """Give each step of `values` (batch, time, ...) the latest `known` value; before any, the first; with none, 0.

    ONNX has no running maximum. So the known values are counted, put in a row, and looked up by that count.
    """
    counts = known.long().cumsum(1)
    unset = torch.zeros_like(torch.cat([values[:, :1], values], 1))  # the first place takes every gap
    return unset.scatter(1, counts * known.long(), values).gather(1, counts.clamp(min=1))
