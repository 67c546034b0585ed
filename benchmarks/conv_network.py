"""A training step of wav2letter's twelve convolutions on raw audio, beside the same layers in plain PyTorch.

A step is the forward pass, the CTC loss, the backward pass and an SGD update, on 8 clips of 8 seconds. Our side is
built from the layers that a config gives, masks and all. Memory counts everything but the weights, which take 105 MB.
"""

from collections.abc import Callable

import harness
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.layers import Shape, build_chain
from seqwright.layers.activations import Relu
from seqwright.layers.conv import Conv
from seqwright.ops.allocator import keep_freed_memory
from seqwright.ops.conv import workspace

CLIPS, SAMPLES = 8, 8 * 16_000
LETTERS, CLASSES = 100, 30
# Input channels, output channels, kernel, stride.
LAYERS = [
    (1, 250, 250, 160),
    (250, 250, 48, 2),
    *[(250, 250, 7, 1)] * 7,
    (250, 2000, 32, 1),
    (2000, 2000, 1, 1),
    (2000, CLASSES, 1, 1),
]


def padding(kernel: int, stride: int) -> int:
    """wav2letter's "same", for a length that the stride divides."""
    return (kernel - stride + 1) // 2


def training_step(model: nn.Module, loss: Callable[[], Tensor]) -> harness.Work:
    torch.manual_seed(0)
    for weight in model.parameters():
        if weight.ndim > 1:
            nn.init.kaiming_normal_(weight)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)

    def step() -> None:
        (loss() / (CLIPS * LETTERS)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def case() -> harness.Case:
    audio, targets = torch.randn(CLIPS, SAMPLES), torch.randint(1, CLASSES, (CLIPS, LETTERS))
    target_lengths = torch.full((CLIPS,), LETTERS)

    convs = [Conv(channels=out, kernel=k, stride=s, padding=padding(k, s)) for _, out, k, s in LAYERS]
    ours = build_chain([layer for conv in convs for layer in (conv, Relu())][:-1], Shape((1,)))
    modules = [nn.Conv1d(width, out, k, s, padding(k, s)) for width, out, k, s in LAYERS]
    peer = nn.Sequential(*[module for conv in modules for module in (conv, nn.ReLU())][:-1])

    def our_loss() -> Tensor:
        scores = ours(Sequences(audio[:, :, None], torch.full((CLIPS,), SAMPLES)))
        return ops.ctc_loss(scores.values, targets, scores.lengths, target_lengths, blank=0).sum()

    def peer_loss() -> Tensor:
        scores = peer(audio[:, None]).permute(2, 0, 1).log_softmax(-1)
        return F.ctc_loss(scores, targets, torch.full((CLIPS,), len(scores)), target_lengths, reduction="sum")

    steps = training_step(ours, our_loss), training_step(peer, peer_loss)
    return harness.Case("training step, 8 clips of 8 s", *steps, release=workspace.release)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--keep-freed-memory", action="store_true", help="as the trainer does; affects both sides")
    args = parser.parse_args()
    if args.keep_freed_memory:
        keep_freed_memory()
    harness.report([case()], args.threads)


if __name__ == "__main__":
    main()
