"""`ops.conv1d` beside `F.conv1d`: forward and backward, except in the part `inference`.

Names read "batch x frames, input > output channels, kernel", then stride, dilation and groups where they are not 1.
Inputs are padded to keep their length, except in the part `long`.
"""

from collections.abc import Callable
from typing import NamedTuple

import harness
import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.allocator import keep_freed_memory
from seqwright.ops.conv import conv1d, workspace


class Conv(NamedTuple):
    batch: int
    frames: int
    in_channels: int
    out_channels: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    groups: int = 1
    padded: bool = True

    def __str__(self) -> str:
        extras = [f" {letter}{value}" for letter, value in zip("sdg", self[5:8], strict=True) if value != 1]
        return f"{self.batch} x {self.frames}, {self.in_channels} > {self.out_channels}, k{self.kernel}" + "".join(
            extras
        )


LONG = [Conv(8, 600, 250, 2000, 32, padded=False), Conv(8, 600, 500, 500, 48, padded=False)]
TYPICAL = [
    Conv(8, 70, 128, 128, 3),
    Conv(8, 70, 256, 256, 7),
    Conv(16, 100, 160, 160, 5),
    Conv(16, 200, 192, 192, 7),
    Conv(16, 400, 40, 160, 5, stride=2),
    Conv(32, 400, 128, 128, 3),
    Conv(32, 200, 256, 256, 5),
]
VARIED = [
    # tiny
    Conv(1, 16, 2, 2, 3),
    Conv(2, 20, 4, 8, 3),
    Conv(32, 60, 6, 32, 3, dilation=2),
    Conv(32, 29, 12, 64, 5),
    # depthwise and grouped
    Conv(16, 200, 256, 256, 3, groups=256),
    Conv(16, 200, 256, 256, 31, groups=256),
    Conv(4, 200, 128, 256, 5, stride=2, dilation=4, groups=128),
    Conv(16, 200, 256, 256, 5, groups=4),
    # kernel 1
    Conv(8, 400, 250, 250, 1),
    Conv(8, 400, 2000, 30, 1),
    Conv(1, 50, 512, 512, 1),
    Conv(16, 200, 64, 128, 1, stride=2),
    # batch 1
    Conv(1, 100, 256, 256, 5),
    Conv(1, 40, 250, 250, 32),
    Conv(1, 600, 250, 250, 7),
    Conv(1, 20000, 32, 32, 15),
    # dilated
    Conv(1, 7471, 31, 20, 7, stride=8, dilation=3),
    Conv(8, 1000, 64, 64, 2, dilation=64),
    Conv(8, 500, 128, 128, 7, dilation=4),
    Conv(32, 336, 7, 64, 3, dilation=8),
    # strided, and on raw audio
    Conv(8, 32000, 1, 250, 250, stride=160),
    Conv(8, 16000, 1, 32, 9),
    Conv(4, 16000, 1, 64, 80, stride=4),
    Conv(4, 400, 128, 128, 48, stride=2),
    Conv(8, 300, 80, 256, 3, stride=2),
    Conv(8, 512, 64, 128, 8, stride=8),
    # near the point where tiles start to pay
    Conv(32, 400, 64, 64, 7),
    Conv(32, 300, 32, 32, 5),
    Conv(8, 70, 192, 192, 3),
    Conv(4, 2000, 8, 8, 129),
]
PARTS = {"long": LONG, "typical": TYPICAL, "inference": TYPICAL, "varied": VARIED}


def case(conv: Conv, channels_last: bool, training: bool) -> harness.Case:
    def signal(channels: int, frames: int) -> Tensor:
        if channels_last:
            return torch.randn(conv.batch, frames, channels).mT
        return torch.randn(conv.batch, channels, frames)

    input = signal(conv.in_channels, conv.frames)
    weight = torch.randn(conv.out_channels, conv.in_channels // conv.groups, conv.kernel)
    tensors = [tensor.requires_grad_(training) for tensor in (input, weight, torch.randn(conv.out_channels))]
    reach = conv.dilation * (conv.kernel - 1)
    padding = (reach + 1) // 2 if conv.padded else 0
    grad_output = signal(conv.out_channels, (conv.frames + 2 * padding - reach - 1) // conv.stride + 1)

    def work(function: Callable[..., Tensor]) -> object:
        output = function(*tensors, conv.stride, padding, conv.dilation, conv.groups)
        return torch.autograd.grad(output, tensors, grad_output) if training else output

    name = f"{conv}, channels last" if channels_last else str(conv)
    return harness.Case(name, lambda: work(conv1d), lambda: work(F.conv1d), release=workspace.release)


def main() -> None:
    parser = harness.parser(__doc__, parts=list(PARTS))
    parser.add_argument("--layouts", nargs="+", choices=["first", "last"], help="where channels lie in memory")
    parser.add_argument("--keep-freed-memory", action="store_true", help="as the trainer does; affects both sides")
    args = parser.parse_args()
    if args.keep_freed_memory:
        keep_freed_memory()
    torch.manual_seed(0)
    for part in args.parts:
        layouts = args.layouts or (["first"] if part == "long" else ["first", "last"])
        print(f"\n## {part}")
        cases = (case(conv, layout == "last", part != "inference") for conv in PARTS[part] for layout in layouts)
        harness.report(cases, args.threads)


if __name__ == "__main__":
    main()
