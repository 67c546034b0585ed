"""The CTC and ASG losses with their gradients, beside `F.ctc_loss` at the same size (torch has no ASG).

Memory counts tensors. Our kernels also hold one example's lattice for each thread: under 3 MB with 30 classes,
and 16 MB with 5,000.
"""

import harness
import torch
import torch.nn.functional as F

from seqwright import ops
from seqwright.ops.allocator import keep_freed_memory

BLANK = 0


def case(criterion: str, batch: int, frames: int, classes: int, labels: int) -> harness.Case:
    scores = torch.randn(batch, frames, classes, requires_grad=True)
    transitions = torch.randn(classes, classes, requires_grad=True) if criterion == "ASG" else None
    targets = torch.randint(1, classes, (batch, labels))
    lengths = torch.full((batch,), frames), torch.full((batch,), labels)

    def ours() -> object:
        if transitions is None:
            return torch.autograd.grad(ops.ctc_loss(scores, targets, *lengths, BLANK).sum(), scores)
        return torch.autograd.grad(ops.asg_loss(scores, transitions, targets, *lengths).sum(), (scores, transitions))

    def peer() -> object:
        log_probs = scores.log_softmax(2).transpose(0, 1)
        return torch.autograd.grad(F.ctc_loss(log_probs, targets, *lengths, BLANK, reduction="sum"), scores)

    return harness.Case(f"{criterion}, {batch} x {frames} frames, {classes} classes, {labels} labels", ours, peer)


if __name__ == "__main__":
    args = harness.parser(__doc__).parse_args()
    torch.manual_seed(0)
    keep_freed_memory()
    sizes = [("CTC", 8, 700, 30, 200), ("CTC", 32, 70, 100, 6), ("CTC", 8, 200, 5000, 40), ("ASG", 8, 500, 30, 100)]
    harness.report((case(*size) for size in sizes), args.threads)
