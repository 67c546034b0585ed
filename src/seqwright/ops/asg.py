"""This module computes the loss of the auto segmentation criterion (Collobert et al., 2016)."""

from functools import partial
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqwright.ops.dispatch import Function, array_of, is_tracing, kernels_apply
from seqwright.ops.lengths import check_shape, checked_targets, example_weights, within, zero_padding
from seqwright.ops.parallel_for import map_jobs

_NANOSECONDS_PER_CELL = 1  # a frame and a label, or a frame and a transition
# Stands for log 0 in the plain version, where -inf would make the gradient of a log-sum NaN.
_NEVER = -1e30


def asg_loss(scores: Tensor, transitions: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """Return the log-sum of the scores of all paths, less that of the paths that spell the target, (batch,).

    `scores` is (batch, time, classes), `transitions` is indexed [new, previous], and `targets` is (batch, length).
    Padding may hold anything. A target that no path can spell has an infinite loss and a zero gradient.
    Scores on a GPU make the round trip to the CPU's kernel.
    """
    if not (is_tracing() or scores.is_cpu or scores.is_meta or scores.dtype == torch.float64):
        # The scores are few beside the network's work, and the plain version launches dozens of kernels a frame.
        given = scores.float(), transitions.float(), targets, lengths, target_lengths
        return asg_loss(*(each.cpu() for each in given)).to(scores.device)
    targets = checked_targets(scores, targets, lengths, target_lengths)
    check_shape("transitions", transitions, new=scores.shape[2], previous=scores.shape[2])
    # The kernel notices scores that are NaN or +inf, but not such transitions.
    if not (kernels_apply(scores, transitions) and transitions.max() < torch.inf):
        return plain_asg_loss(scores, transitions, targets, lengths, target_lengths)
    if not torch.is_grad_enabled():
        scores, transitions = scores.detach(), transitions.detach()
    return cast(Tensor, _ASG.apply(scores, transitions, targets, lengths.tolist(), target_lengths.tolist()))


def plain_asg_loss(
    scores: Tensor, transitions: Tensor, targets: Tensor, lengths: Tensor, target_lengths: Tensor
) -> Tensor:
    """Run both recursions on logarithms, a frame at a time, for autograd to differentiate."""
    dtype = torch.promote_types(scores.dtype, torch.float32)
    lengths, target_lengths = lengths.to(scores.device), target_lengths.to(scores.device, torch.int64)
    # One more frame and label of padding, so that even a batch of empty examples has a first one.
    scores, targets = F.pad(scores, (0, 0, 0, 1)), F.pad(targets, (0, 1))
    scores = zero_padding(scores, lengths).to(dtype).clamp(min=_NEVER)
    transitions = transitions.to(dtype).clamp(min=_NEVER)
    stay, advance = transitions[targets, targets], transitions[targets[:, 1:], targets[:, :-1]]

    frames, real = scores.unbind(1), within(lengths, scores)
    any_path = frames[0]
    spelling = F.pad(frames[0].gather(1, targets[:, :1]), (0, advance.shape[1]), value=_NEVER)
    for step, frame in enumerate(frames[1:], start=1):
        next_any = frame + (any_path[:, None, :] + transitions).logsumexp(2)
        advanced = F.pad(spelling[:, :-1] + advance, (1, 0), value=_NEVER)
        next_spelling = frame.gather(1, targets) + torch.logaddexp(spelling + stay, advanced)
        # A shift common to both cancels in the loss, and keeps the precision on long inputs.
        shift = next_any.detach().amax(1, keepdim=True)
        any_path = torch.where(real[:, step, None], next_any - shift, any_path)
        spelling = torch.where(real[:, step, None], next_spelling - shift, spelling)

    losses = any_path.logsumexp(1) - spelling.gather(1, (target_lengths[:, None] - 1).clamp(min=0))[:, 0]
    impossible = (losses > -_NEVER / 2) | (target_lengths > lengths) | (target_lengths == 0)
    return losses.masked_fill(impossible, torch.inf).masked_fill((lengths == 0) & (target_lengths == 0), 0.0)


class _ASG(Function):
    """This function finds each example's gradients along with its loss, so that no lattice outlives its example."""

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, transitions: Tensor, targets: Tensor, lengths: list[int], counts: list[int]
    ) -> Tensor:
        from seqwright.ops.cpu_kernels.asg import asg, wide_transitions

        batch, time, classes = scores.shape
        needed = any(ctx.needs_input_grad)
        grad_scores = scores.new_zeros(batch, time if needed else 0, classes)
        grad_transitions = scores.new_zeros(batch, classes if needed else 0, classes)
        table = wide_transitions(transitions.detach().numpy())
        arrays = map(array_of, (scores, targets, grad_scores, grad_transitions))
        jobs = [
            partial(asg, frames[:length], table, target[:count], *gradients)
            for length, count, frames, target, *gradients in zip(lengths, counts, *arrays, strict=True)
        ]
        losses = scores.new_tensor(map_jobs(jobs, sum(lengths) * (max(counts) + classes**2) * _NANOSECONDS_PER_CELL))
        ctx.save_for_backward(grad_scores, grad_transitions, losses)
        return losses

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_scores, grad_transitions, losses = ctx.saved_tensors
        weights = example_weights(grad, losses)
        return grad_scores * weights, (grad_transitions * weights).sum(0), None, None, None
