"""This module computes the loss of connectionist temporal classification (Graves et al., 2006)."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.dispatch import Function, array_of, is_tracing, kernels_apply
from seqwright.ops.lengths import checked_targets, example_weights, within, zero_padding
from seqwright.ops.parallel_for import map_jobs

_NANOSECONDS_PER_CELL = 3  # a frame and a label, or a frame and a class


def ctc_loss(scores: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor, blank: int) -> Tensor:
    """Return the negative log-likelihood of each target, (batch,).

    `scores` is (batch, time, classes) and unnormalised; `targets` is (batch, length). Padding may hold anything.
    A target that no alignment can produce has an infinite loss and a zero gradient.
    """
    if scores.is_mps:  # for which torch has no such operator
        losses = ctc_loss(scores.float().cpu(), targets.cpu(), lengths.cpu(), target_lengths.cpu(), blank)
        return losses.to(scores.device)
    targets = checked_targets(scores, targets, lengths, target_lengths)
    if not 0 <= blank < scores.shape[2]:
        raise ValueError(f"`blank` must be from 0 to {scores.shape[2] - 1}, but is {blank}")
    if not is_tracing() and targets.is_cpu and ((targets == blank) & within(target_lengths, targets)).any():
        raise ValueError(f"`targets` must not hold the blank, {blank}")
    if not kernels_apply(scores):
        return plain_ctc_loss(scores, targets, lengths, target_lengths, blank)
    scores = scores if torch.is_grad_enabled() else scores.detach()
    return cast(Tensor, _CTC.apply(scores, targets, lengths.tolist(), target_lengths.tolist(), blank))


def plain_ctc_loss(scores: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor, blank: int) -> Tensor:
    """Call torch's operator, with zeros where its gradient is NaN: at impossible targets and at scores of -inf."""
    dtype = torch.promote_types(scores.dtype, torch.float32)
    if scores.numel() == 0:  # which torch refuses
        return scores.sum((1, 2), dtype=dtype).masked_fill(target_lengths.to(scores.device) > 0, torch.inf)
    log_probs = zero_padding(scores, lengths).log_softmax(2, dtype=dtype)
    losses = F.ctc_loss(log_probs.transpose(0, 1), targets, lengths, target_lengths, blank, reduction="none")
    if log_probs.requires_grad:
        undefined = losses.isposinf()[:, None, None] | log_probs.isneginf()
        log_probs.register_hook(lambda grad: None if grad is None else grad.masked_fill(undefined, 0.0))
    return losses


class _CTC(Function):
    """This function finds each example's gradient along with its loss, so that no lattice outlives its example."""

    @staticmethod
    def forward(ctx: Any, scores: Tensor, targets: Tensor, lengths: list[int], counts: list[int], blank: int) -> Tensor:
        from seqwright.ops.cpu_kernels.ctc import ctc

        batch, time, classes = scores.shape
        gradients = scores.new_zeros(batch, time if ctx.needs_input_grad[0] else 0, classes)
        examples = zip(array_of(scores), lengths, targets.numpy(), counts, gradients.numpy(), strict=True)
        jobs = [
            partial(ctc, frames[:length], target[:count], blank, gradient)
            for frames, length, target, count, gradient in examples
        ]
        losses = scores.new_tensor(map_jobs(jobs, sum(lengths) * (max(counts) + classes) * _NANOSECONDS_PER_CELL))
        ctx.save_for_backward(gradients, losses)
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gradients, losses = ctx.saved_tensors
        return gradients * example_weights(grad, losses), None, None, None, None
