"""Convolution in the direct form, for channels-last input, which `F.conv1d` would copy to channels first."""

import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.conv.plan import Shape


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
    """As `F.conv1d`, by whichever of torch's operators suits the shape."""
    if groups == 1 and _suits_linear(shape, stride, dilation):
        signal = F.pad(input.mT, (0, 0, padding, padding)) if padding else input.mT
        windows = signal if shape.kernel == stride == 1 else signal.unfold(1, shape.kernel, stride).mT.flatten(2)
        return F.linear(windows.contiguous(), weight.mT.flatten(1), bias).mT
    if _suits_conv2d(shape, dilation, groups):
        image, kernels = input.unsqueeze(2), weight.unsqueeze(2)
        return F.conv2d(image, kernels, bias, (1, stride), (0, padding), (1, dilation), groups).squeeze(2)
    return F.conv1d(input, weight, bias, stride, padding, dilation, groups)


def _suits_linear(shape: Shape, stride: int, dilation: int) -> bool:
    """One matrix product over all windows wins if they need no copy, or a copy that is small beside the output."""
    if shape.kernel == stride == 1:
        return True
    large = shape.batch * shape.frames >= 1024 and shape.out_channels >= 64
    return large and dilation == 1 and shape.in_channels * shape.kernel <= 2 * shape.out_channels


def _suits_conv2d(shape: Shape, dilation: int, groups: int) -> bool:
    """conv2d takes channels last as they are, but copies the weights to match, and is fast on only some shapes."""
    batch, frames, in_channels, out_channels, kernel = shape
    weights = out_channels * in_channels // groups * kernel
    if batch * frames * (in_channels + out_channels) < 4 * weights or min(in_channels, out_channels) < 8:
        return False
    if kernel > 32:  # up to 50 times slower than `F.conv1d`
        return False
    if groups == 1:
        return out_channels <= 2 * in_channels
    return in_channels == out_channels == groups and kernel > 1 and dilation == 1
