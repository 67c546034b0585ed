"""The output layer with its cross-entropy, and dropout, forward and backward, beside torch's operators.

The second row's peer is only the three matrix products that any output layer needs: the limit for the first row.
"""

import harness
import torch
import torch.nn.functional as F

from seqwright import ops
from seqwright.ops.allocator import keep_freed_memory

SMOOTHING = 0.1


def output_layer(tokens: int, size: int, vocabulary: int) -> list[harness.Case]:
    hidden, weight = torch.randn(tokens, size), torch.randn(vocabulary, size) / size**0.5
    inputs = [tensor.requires_grad_() for tensor in (hidden, weight, torch.zeros(vocabulary))]
    targets = torch.randint(vocabulary, (tokens,))

    def fused() -> object:
        return torch.autograd.grad(ops.linear_cross_entropy(*inputs, targets, SMOOTHING), inputs)

    def unfused() -> object:
        loss = F.cross_entropy(F.linear(*inputs), targets, reduction="sum", label_smoothing=SMOOTHING)
        return torch.autograd.grad(loss, inputs)

    @torch.no_grad()
    def products() -> object:
        logits = hidden @ weight.T
        return logits @ weight, logits.T @ hidden

    return [
        harness.Case(f"Output layer and loss, {tokens} tokens, {size} to {vocabulary}", fused, unfused),
        harness.Case("The same, beside its matrix products alone", fused, products),
    ]


def dropout(tokens: int, size: int) -> harness.Case:
    x, grad = torch.randn(tokens, size, requires_grad=True), torch.randn(tokens, size)
    return harness.Case(
        f"Dropout, {tokens} x {size}",
        lambda: torch.autograd.grad(ops.dropout(x, 0.3, True), x, grad),
        lambda: torch.autograd.grad(F.dropout(x, 0.3, True), x, grad),
    )


if __name__ == "__main__":
    args = harness.parser(__doc__).parse_args()
    torch.manual_seed(0)
    keep_freed_memory()
    harness.report([*output_layer(2048, 128, 8000), dropout(2048, 128), dropout(2048, 1024)], args.threads)
