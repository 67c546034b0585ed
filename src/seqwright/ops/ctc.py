"""Connectionist temporal classification (Graves et al., 2006)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.lengths import checked_targets, within, zero_padding


def ctc_loss(scores: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor, blank: int) -> Tensor:
    """The negative log-likelihood of each target, (batch,).

    `scores` is (batch, time, classes) and unnormalised; `targets` is (batch, length). Padding may hold anything.
    A target that no alignment can produce has an infinite loss and a zero gradient.
    """
    targets = checked_targets(scores, targets, lengths, target_lengths)
    if not 0 <= blank < scores.shape[2]:
        raise ValueError(f"`blank` must be from 0 to {scores.shape[2] - 1}, but is {blank}")
    if ((targets == blank) & within(target_lengths, targets)).any():
        raise ValueError(f"`targets` must not hold the blank, {blank}")
    return plain_ctc_loss(scores, targets, lengths, target_lengths, blank)


def plain_ctc_loss(scores: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor, blank: int) -> Tensor:
    """Torch's operator, with zeros where its gradient is NaN: at impossible targets and at scores of -inf."""
    dtype = torch.promote_types(scores.dtype, torch.float32)
    log_probs = zero_padding(scores, lengths).log_softmax(2, dtype=dtype)
    losses = F.ctc_loss(log_probs.transpose(0, 1), targets, lengths, target_lengths, blank, reduction="none")
    if log_probs.requires_grad:
        undefined = losses.isposinf()[:, None, None] | log_probs.isneginf()
        log_probs.register_hook(lambda grad: None if grad is None else grad.masked_fill(undefined, 0.0))
    return losses
