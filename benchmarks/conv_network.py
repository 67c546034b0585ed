"""A training step of wav2letter's twelve convolutions on raw audio, beside the same layers in plain PyTorch.

A step is the forward pass, the CTC loss, the backward pass and an SGD update, on 8 clips of 8 seconds. Both sides
use torch's loss and optimizer. Memory counts everything but the weights themselves, which take 105 MB.
"""

from collections.abc import Callable

import harness
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.ops.conv import conv1d, workspace
from seqwright.ops.memory import keep_freed_memory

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


class ChannelsLastConv1d(nn.Conv1d):
    def forward(self, input: Tensor) -> Tensor:
        return conv1d(input.mT, self.weight, self.bias, self.stride, self.padding).mT


def network(conv: type[nn.Conv1d]) -> nn.Sequential:
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for in_channels, out_channels, kernel, stride in LAYERS:
        padding = (kernel - stride + 1) // 2  # wav2letter's "same", for a length that the stride divides
        layer = conv(in_channels, out_channels, kernel, stride, padding)
        nn.init.kaiming_normal_(layer.weight)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def training_step(model: nn.Module, scores: Callable[[], Tensor]) -> harness.Work:
    """`scores` runs the model, and gives (frames, clips, classes)."""
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    targets = torch.randint(1, CLASSES, (CLIPS, LETTERS))

    def step() -> None:
        log_probabilities = scores().log_softmax(-1)
        lengths = torch.full((CLIPS,), len(log_probabilities))
        F.ctc_loss(log_probabilities, targets, lengths, torch.full((CLIPS,), LETTERS)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def case() -> harness.Case:
    ours, peer = network(ChannelsLastConv1d), network(nn.Conv1d)
    audio = torch.randn(CLIPS, SAMPLES)
    return harness.Case(
        "training step, 8 clips of 8 s",
        training_step(ours, lambda: ours(audio.view(CLIPS, SAMPLES, 1)).transpose(0, 1)),
        training_step(peer, lambda: peer(audio.view(CLIPS, 1, SAMPLES)).permute(2, 0, 1)),
        release=workspace.release,
    )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--keep-freed-memory", action="store_true", help="as the trainer does; affects both sides")
    args = parser.parse_args()
    if args.keep_freed_memory:
        keep_freed_memory()
    harness.report([case()], args.threads)


if __name__ == "__main__":
    main()
