"""What the CTC and ASG losses share."""

import torch
from torch import Tensor

from seqwright.ops.lengths import check_lengths, check_range, check_shape, within


def checked_targets(scores: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """Check a loss's arguments. Returns the targets as int64, with zeros as their padding."""
    check_shape("scores", scores, batch=None, time=None, classes=None)
    check_shape("targets", targets, batch=scores.shape[0], length=None)
    check_lengths("lengths", lengths, scores)
    check_lengths("target_lengths", target_lengths, targets)
    targets = targets.masked_fill(~within(target_lengths, targets), 0)
    check_range("targets", targets, scores.shape[2] - 1)
    return targets.to(scores.device, torch.int64)


def example_weights(grad: Tensor, losses: Tensor) -> Tensor:
    """The factor (batch, 1, 1) on each example's saved gradient.

    It is zero at an impossible target, whatever came from upstream. A loss of NaN stays visible in the gradient.
    """
    return grad.masked_fill(losses.isposinf(), 0.0).masked_fill(losses.isnan(), torch.nan)[:, None, None]
