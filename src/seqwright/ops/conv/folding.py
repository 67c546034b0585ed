"""Rewriting any convolution as one with stride 1 and dilation 1: dilation moves into the batch, stride into channels.

Output frame `dilation * u + r` reads input frames `r * stride + dilation * (stride * u + j)`, for each tap j. So each
remainder r is an undilated convolution of every `dilation`-th frame. In that, `stride` consecutive frames act as one
frame of `stride` times the channels, and the taps group likewise.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.conv.plan import Shape


def fold_shape(shape: Shape, stride: int, dilation: int) -> Shape:
    return Shape(
        batch=shape.batch * dilation,
        frames=math.ceil(shape.frames / dilation),
        in_channels=shape.in_channels * stride,
        out_channels=shape.out_channels,
        kernel=math.ceil(shape.kernel / stride),
    )


def fold_input(input: Tensor, folded: Shape, stride: int, padding: int, dilation: int) -> Tensor:
    """Pad (batch, frames, channels), and fold it into the input of an unpadded convolution of shape `folded`."""
    frames = folded.frames + folded.kernel - 1
    reach = (dilation - 1) * stride + 1  # from the first remainder's frame to the last one's
    needed = (frames * stride - 1) * dilation + reach
    padded = F.pad(input, (0, 0, padding, max(needed - padding - input.shape[1], 0)))[:, :needed]
    if dilation > 1:
        padded = padded.unfold(1, reach, dilation)[..., ::stride].movedim(3, 1)  # (batch, remainder, frames, channels)
    return padded.reshape(folded.batch, frames, folded.in_channels)


def fold_weight(weight: Tensor, folded: Shape, stride: int) -> Tensor:
    if missing := -weight.shape[2] % stride:
        weight = F.pad(weight, (0, missing))
    return torch.unflatten(weight, 2, (folded.kernel, stride)).movedim(3, 1).flatten(1, 2)


def unfold_output(output: Tensor, frames: int, dilation: int, channels_last: bool) -> Tensor:
    """Interleave the remainders again, into (batch, frames, channels) with the given order in memory."""
    if dilation > 1:
        output = output.unflatten(0, (-1, dilation)).transpose(1, 2).flatten(1, 2)[:, :frames]
    return output.contiguous() if channels_last else output.mT.contiguous().mT
