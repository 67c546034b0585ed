"""Convolution in the direct form, for channels-last input, which `F.conv1d` would copy to channels first."""

import torch.nn.functional as F
from torch import Tensor

from seqwright.ops.conv.plan import Shape

_LONG_KERNEL = 32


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
    pointwise = shape.kernel == 1 and stride == 1
    # Over one channel, as of raw audio, windows are runs of memory, and here take at most twice that of the output.
    waveform = shape.in_channels == 1 and _LONG_KERNEL <= shape.kernel <= 2 * shape.out_channels and dilation == 1
    if groups == 1 and (pointwise or waveform):
        signal = F.pad(input.mT, (0, 0, padding, padding)) if padding else input.mT
        windows = signal.unfold(1, shape.kernel, stride).flatten(2) if waveform else signal
        return F.linear(windows.contiguous(), weight.flatten(1), bias).mT

    # conv2d takes channels last as they are, but copies the weights to match, and is slow on dilated groups.
    activations = shape.batch * shape.frames * (shape.in_channels + shape.out_channels)
    if activations >= 4 * weight.numel() and shape.in_channels > 1 and (groups == 1 or dilation == 1):
        image, kernels = input.unsqueeze(2), weight.unsqueeze(2)
        return F.conv2d(image, kernels, bias, (1, stride), (0, padding), (1, dilation), groups).squeeze(2)
    return F.conv1d(input, weight, bias, stride, padding, dilation, groups)
