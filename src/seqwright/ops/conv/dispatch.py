"""`conv1d` chooses how to compute a convolution: in the direct form by one of torch's operators, or folded and in
tiles.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.conv.plan import Plan, Shape, choose, direct_cost
from seqwright.ops.conv.tiled import is_channels_last, tiled_conv1d
from seqwright.ops.dispatch import kernels_apply

_TINY = 1 << 26  # input elements times weights; below this, choosing would take longer than it could save


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    groups: int = 1,
) -> Tensor:
    """Compute `torch.nn.functional.conv1d`, with fewer multiplications where that is faster. Tuned for float32 on a
    CPU.

    The input, (batch, channels, frames), may be a transposed view of a channels-last tensor. The result is then
    channels-last too wherever that saves copies. Shapes and layout alone choose the algorithm.

    Large convolutions work on tiles of a few kernel lengths. So rounding errors are relative to the largest values in
    a tile, and a NaN or an infinity spreads over its whole tile, though never to another example. Each thread that
    calls keeps a workspace, of 160 MiB at most.
    """
    is_tuned = kernels_apply(input, weight, bias) and input.numel() * weight.numel() >= _TINY
    settings = _resolve(input, weight, bias, stride, padding, dilation, groups) if is_tuned else None
    if settings is None:
        return F.conv1d(input, weight, bias, stride, padding, dilation, groups)

    shape, stride, padding, dilation = settings
    channels_last = is_channels_last(input.mT)
    if groups == 1 and shape.kernel > stride:
        # The cost rule is rough, so tiles must promise a clear gain: more so on torch's own layout, or if folded.
        cost_to_beat = direct_cost(shape) * (0.9 if channels_last and stride == dilation == 1 else 0.8)
        if plan := choose(fold_shape(shape, stride, dilation), channels_last, cost_to_beat):
            return _in_tiles(input.mT, weight, bias, shape.frames, stride, padding, dilation, plan).mT
    if channels_last:
        return channels_last_conv1d(input, weight, bias, shape, stride, padding, dilation, groups)
    return F.conv1d(input, weight, bias, stride, padding, dilation, groups)


def _in_tiles(
    signal: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    frames: int,
    stride: int,
    padding: int,
    dilation: int,
    plan: Plan,
) -> Tensor:
    if stride == dilation == 1:
        return tiled_conv1d(signal, weight, bias, padding, plan)
    folded = fold_input(signal, plan.shape, stride, padding, dilation)
    output = tiled_conv1d(folded, fold_weight(weight, plan.shape, stride), bias, 0, plan)
    return unfold_output(output, frames, dilation, is_channels_last(signal))


def _resolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: int | Sequence[int],
    padding: int | Sequence[int] | str,
    dilation: int | Sequence[int],
    groups: int,
) -> tuple[Shape, int, int, int] | None:
    """Return the shape, stride, padding and dilation; or None if the call is unusual or wrong, and so best left to
    torch.
    """
    if input.dim() != 3 or weight.dim() != 3:
        return None
    batch, in_channels, length = input.shape
    out_channels, group_channels, kernel = weight.shape
    if in_channels != group_channels * groups or (bias is not None and bias.shape != (out_channels,)):
        return None

    stride, dilation = _single(stride), _single(dilation)
    if stride < 1 or dilation < 1:
        return None
    reach = dilation * (kernel - 1)
    if padding == "valid":
        padding = 0
    elif padding == "same" and stride == 1 and reach % 2 == 0:
        padding = reach // 2
    padding = _single(padding)
    if padding < 0 or length + 2 * padding <= reach:
        return None
    frames = (length + 2 * padding - reach - 1) // stride + 1
    return Shape(batch, frames, in_channels, out_channels, kernel), stride, padding, dilation


def _single(setting: int | Sequence[int] | str) -> int:
    """Return a setting given as a number, or as a tuple of one like `nn.Conv1d`'s; -1 for anything else."""
    value = setting[0] if isinstance(setting, tuple | list) and len(setting) == 1 else setting
    return value if isinstance(value, int) else -1


def channels_last_conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    shape: Shape,
    stride: int,
    padding: int,
    dilation: int,
    groups: int,
) -> Tensor:
    """Convolve channels-last input, which `F.conv1d` would copy, by whichever of torch's operators suits the shape."""
    if groups == 1 and _suits_linear(shape, stride, dilation):
        signal = F.pad(input.mT, (0, 0, padding, padding)) if padding else input.mT
        windows = signal if shape.kernel == stride == 1 else signal.unfold(1, shape.kernel, stride).mT.flatten(2)
        return F.linear(windows.contiguous(), weight.mT.flatten(1), bias).mT
    if _suits_conv2d(shape, dilation, groups):
        image, kernels = input.unsqueeze(2), weight.unsqueeze(2)
        return F.conv2d(image, kernels, bias, (1, stride), (0, padding), (1, dilation), groups).squeeze(2)
    return F.conv1d(input, weight, bias, stride, padding, dilation, groups)


def _suits_linear(shape: Shape, stride: int, dilation: int) -> bool:
    """Return whether to convolve by a linear map.

    One matrix product over all windows wins if they need no copy, or a copy that is small beside the output.
    """
    if shape.kernel == stride == 1:
        return True
    large = shape.batch * shape.frames >= 1024 and shape.out_channels >= 64
    return large and dilation == 1 and shape.in_channels * shape.kernel <= 2 * shape.out_channels


def _suits_conv2d(shape: Shape, dilation: int, groups: int) -> bool:
    """Return whether to convolve by `conv2d`.

    conv2d takes channels last as they are, but copies the weights to match, and is fast on only some shapes.
    """
    batch, frames, in_channels, out_channels, kernel = shape
    weights = out_channels * in_channels // groups * kernel
    if batch * frames * (in_channels + out_channels) < 4 * weights or min(in_channels, out_channels) < 8:
        return False
    if kernel > 32:  # up to 50 times slower than `F.conv1d`
        return False
    if groups == 1:
        return out_channels <= 2 * in_channels
    return in_channels == out_channels == groups and kernel > 1 and dilation == 1


def fold_shape(shape: Shape, stride: int, dilation: int) -> Shape:
    """Return the shape of the same convolution with stride 1 and dilation 1.

    Dilation moves into the batch, and stride into the channels. Output frame `dilation * u + r` reads input frames `r *
    stride + dilation * (stride * u + j)`, for each tap j. So each remainder r is an undilated convolution of every
    `dilation`-th frame. In that, `stride` consecutive frames act as one frame of `stride` times the channels, and the
    taps group likewise.
    """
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
    """Group the taps of `weight` as `fold_input` groups the frames."""
    if missing := -weight.shape[2] % stride:
        weight = F.pad(weight, (0, missing))
    return torch.unflatten(weight, 2, (folded.kernel, stride)).movedim(3, 1).flatten(1, 2)


def unfold_output(output: Tensor, frames: int, dilation: int, channels_last: bool) -> Tensor:
    """Interleave the remainders again, into (batch, frames, channels) with the given order in memory."""
    if dilation > 1:
        output = output.unflatten(0, (-1, dilation)).transpose(1, 2).flatten(1, 2)[:, :frames]
    return output.contiguous() if channels_last else output.mT.contiguous().mT
