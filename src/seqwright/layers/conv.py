"""The layer `conv` convolves over time."""

import math
from typing import Annotated

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright import ops
from seqwright.data import Sequences
from seqwright.findings import Code, refusal
from seqwright.layers.base import Layer, Steps
from seqwright.layers.linear import Init, Weighted
from seqwright.layers.padding import Padding, padded_window
from seqwright.layers.shape import Shape, Window
from seqwright.layers.streaming import Slides
from seqwright.settings import Count, Role

_FEW_STEPS = 64  # up to here, one matrix product is done before a convolution has been set up


class Conv(Layer):
    """This layer is a convolution over time."""

    kind = "conv"

    channels: Count
    """The width of the result."""
    kernel: Count = 3
    """The steps that it reads at a time."""
    stride: Count = 1
    """The steps by which the kernel moves."""
    dilation: Count = 1
    """The distance between the steps that it reads."""
    groups: Count = 1
    """Splits the channels into so many groups that do not see each other. It must divide both widths."""
    padding: Padding = "same"
    """In time: `same` or `causal`, which give `ceil(steps / stride)` steps; `valid` for none; a number of steps for
    each side; or `[before, after]`.
    """
    bias: bool = True
    """Whether it adds a learned bias."""
    weight_norm: bool = False
    """Learns each output's weights as a direction and a separate length."""
    init: Annotated[Init, Role.TRAINING] = "torch"
    """Weights start uniform: `torch` keeps a third of the variance, and `lecun` all of it, which deep stacks without
    norms or skips need.
    """

    @property
    def window(self) -> Window:
        return padded_window((self.kernel - 1) * self.dilation + 1, self.stride, self.padding)

    def shape(self, before: Shape) -> Shape:
        before.require_time("`conv`")
        if before.width % self.groups or self.channels % self.groups:
            message = f"{self.groups} groups cannot divide {before.width} channels in and {self.channels} out"
            help = f"choose a number that divides both, such as {math.gcd(before.width, self.channels)}"
            raise refusal(Code.SIZE_MISMATCH, message, ("groups",), help)
        return before.through(self.window).with_width(self.channels)

    def build(self, before: Shape) -> nn.Module:
        return Convolution(self, before.width)

    def reads(self, before: Shape, length: int, used: Steps) -> Steps:
        if self.dilation == 1:
            return super().reads(before, length, used)
        read, starts = np.zeros(length, bool), np.flatnonzero(used) * self.stride - self.window.before
        for offset in range(0, self.window.span, self.dilation):
            steps = starts + offset
            read[steps[(steps >= 0) & (steps < length)]] = True
        return read


class Convolution(Weighted, Slides):
    """A `Convolution` is the module of the layer `conv`."""

    def __init__(self, settings: Conv, width: int) -> None:
        shape = (settings.channels, width // settings.groups, settings.kernel)
        super().__init__(shape, settings.bias, settings.init, settings.weight_norm)
        self.window, self.dilation, self.groups = settings.window, settings.dilation, settings.groups

    def forward(self, sequences: Sequences) -> Sequences:
        values = self.convolve(sequences.values).contiguous()
        return sequences.with_masked(values, self.window.lengths(sequences.lengths))

    def alone(self, steps: Sequences) -> Sequences:
        if self.groups > 1 or steps.values.shape[1] > _FEW_STEPS:
            return self.forward(steps)
        window = self.window
        spans = F.pad(steps.values, (0, 0, window.before, window.after)).unfold(1, window.span, window.stride)
        values = F.linear(spans[..., :: self.dilation].flatten(2), self.effective_weight().flatten(1), self.bias)
        return Sequences(values, window.lengths(steps.lengths))

    def convolve(self, values: Tensor) -> Tensor:
        """Map (batch, time, channels) to the same axes. The result's padding is not zero."""
        window, weight = self.window, self.effective_weight()
        both = min(window.before, window.after)
        if window.before != window.after:
            values = F.pad(values, (0, 0, window.before - both, window.after - both))
        return ops.conv1d(values.mT, weight, self.bias, window.stride, both, self.dilation, self.groups).mT
