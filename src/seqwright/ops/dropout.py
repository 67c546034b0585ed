"""Dropout."""

import torch.nn.functional as F
from torch import Tensor


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """In training, zero each element with probability `rate` and scale the others to keep the mean."""
    return F.dropout(x, rate, training)
