"""This module finds the few largest of many scores, several times sooner than `torch.topk` does on a CPU."""

import math

import torch
from torch import Tensor

_LEAST_GAIN = 32  # columns for each one that is wanted


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return `scores.topk(k)` for `scores` (rows, columns), but for the order of equal ones.

    The columns are dealt into groups. The best k lie in the k groups with the highest peaks, which are quick to find.
    """
    rows, columns = scores.shape
    if not scores.is_cpu or columns < _LEAST_GAIN * k:
        return tuple(scores.topk(k))  # type: ignore[return-value]
    groups = 16 * math.ceil(math.sqrt(columns * k) / 16)  # whole vectors
    whole = columns - columns % groups
    best_groups = scores[:, :whole].unflatten(1, (-1, groups)).amax(1).topk(k, sorted=False).indices
    members = (best_groups[:, :, None] + torch.arange(0, whole, groups, device=scores.device)).flatten(1)
    members = torch.cat([members, torch.arange(whole, columns, device=scores.device).expand(rows, -1)], 1)
    best, places = scores.gather(1, members).topk(k)
    return best, members.gather(1, places)
