"""These layers have a second axis beside time. They read a step's features as bands, each of the same few channels.

Values stay flat, band after band, so that any other layer can follow. The `Shape` remembers the channels of a band.
"""

from typing import Annotated, Self

import torch
import torch.nn.functional as F
from pydantic import model_validator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, refusal
from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.linear import Init, Weighted
from seqwright.layers.padding import Padding, for_both, padded_window
from seqwright.layers.pooling import MaxOverTime, MeanOverTime, require_real_steps
from seqwright.layers.shape import Shape, Window
from seqwright.layers.streaming import Slides, Streams
from seqwright.settings import Count, Role, ShortForm

Pair = Annotated[tuple[Count, Count], ShortForm(Count, for_both)]  # along time, and along the bands


def _slide(before: Shape, channels: int, window: Window) -> int:
    """Return the number of bands after `window`."""
    bands = before.width // channels
    if not window.lengths(bands):
        message = f"the kernel spans {window.span} bands, but there are only {bands + window.before + window.after}"
        raise refusal(Code.SIZE_MISMATCH, message, ("kernel",), "use a smaller kernel, or pad the bands")
    return window.lengths(bands)


class Conv2d(Layer):
    """This layer is a convolution over time and bands.

    It reads each step's features as bands of the same few channels.
    """

    kind = "conv2d"

    channels: Count
    """Of each band of the result."""
    kernel: Pair = (3, 3)
    """The steps and bands that it reads. A number, or `[time, bands]`."""
    stride: Pair = (1, 1)
    """How far the kernel moves. A number, or `[time, bands]`."""
    dilation: Pair = (1, 1)
    """The distance between the places that it reads. A number, or `[time, bands]`."""
    padding: Padding = "same"
    """In time: `same` or `causal`, which give `ceil(steps / stride)` steps; `valid` for none; a number of steps for
    each side; or `[before, after]`.
    """
    band_padding: Padding = "same"
    """As `padding`, along the bands."""
    bias: bool = True
    """Whether it adds a learned bias."""
    weight_norm: bool = False
    """Learns each output's weights as a direction and a separate length."""
    init: Annotated[Init, Role.TRAINING] = "torch"
    """Weights start uniform: `torch` keeps a third of the variance, and `lecun` all of it, which deep stacks without
    norms or skips need.
    """
    in_channels: Count | None = None
    """The channels of each band of the input. By default, what the layer before gave each band, or else 1."""

    @property
    def windows(self) -> list[Window]:
        axes = zip(self.kernel, self.dilation, self.stride, (self.padding, self.band_padding), strict=True)
        return [padded_window((kernel - 1) * gap + 1, stride, padding) for kernel, gap, stride, padding in axes]

    def shape(self, before: Shape) -> Shape:
        in_time, in_bands = self.windows
        bands = _slide(before, before.band_channels(self.in_channels), in_bands)
        return before.require_time("`conv2d`").through(in_time).with_bands(bands, self.channels)

    def build(self, before: Shape) -> nn.Module:
        return _Conv2d(self, before.band_channels(self.in_channels))


class _Conv2d(Weighted, Slides):
    def __init__(self, settings: Conv2d, channels: int) -> None:
        shape = (settings.channels, channels, *settings.kernel)
        super().__init__(shape, settings.bias, settings.init, settings.weight_norm)
        self.windows, self.stride, self.dilation = settings.windows, settings.stride, settings.dilation
        self.window = self.windows[0]

    def forward(self, sequences: Sequences) -> Sequences:
        values = sequences.values.unflatten(2, (-1, self.weight.shape[1]))  # (batch, time, bands, channels)
        both = [min(window.before, window.after) for window in self.windows]
        in_time, in_bands = ((w.before - p, w.after - p) for w, p in zip(self.windows, both, strict=True))
        if any(in_time + in_bands):
            values = F.pad(values, (0, 0, *in_bands, *in_time))
        planes = F.conv2d(values.movedim(3, 1), self.effective_weight(), self.bias, self.stride, both, self.dilation)
        return sequences.with_masked(planes.movedim(1, 3).flatten(2), self.windows[0].lengths(sequences.lengths))


class _Pool2d(Layer):
    kernel: Pair = (2, 2)
    """The steps and bands of a window. A number, or `[time, bands]`."""
    stride: Pair | None = None
    """How far the window moves. A number, or `[time, bands]`. By default, the kernel."""
    padding: Padding = "same"
    """In time: `same` or `causal`, which give `ceil(steps / stride)` steps; `valid` for none; a number of steps for
    each side; or `[before, after]`.
    """
    band_padding: Padding = "same"
    """As `padding`, along the bands."""
    in_channels: Count | None = None
    """The channels of each band of the input. By default, what the layer before gave each band, or else 1."""

    @model_validator(mode="after")
    def _every_window_holds_a_value(self) -> Self:
        for window, key in zip(self.windows, ("padding", "band_padding"), strict=True):
            require_real_steps(window, key)
        return self

    @property
    def windows(self) -> list[Window]:
        axes = zip(self.kernel, self.stride or self.kernel, (self.padding, self.band_padding), strict=True)
        return [padded_window(*axis) for axis in axes]

    def shape(self, before: Shape) -> Shape:
        (in_time, in_bands), channels = self.windows, before.band_channels(self.in_channels)
        bands = _slide(before, channels, in_bands)
        return before.require_time(f"`{self.kind}`").through(in_time).with_bands(bands, channels)


class MaxPool2d(_Pool2d):
    """This layer gives each channel's maximum in a window that slides over time and bands."""

    kind = "max_pool2d"

    def build(self, before: Shape) -> nn.Module:
        in_time, in_bands = map(MaxOverTime, self.windows)
        return nn.Sequential(in_time, _AlongBands(in_bands, before.band_channels(self.in_channels)))


class MeanPool2d(_Pool2d):
    """This layer gives each channel's mean in a window that slides over time and bands."""

    kind = "mean_pool2d"

    count_padding: bool = False
    """Padding counts as zeros. Otherwise the mean is over the real values alone."""

    def build(self, before: Shape) -> nn.Module:
        in_time, in_bands = (MeanOverTime(window, self.count_padding) for window in self.windows)
        return nn.Sequential(in_time, _AlongBands(in_bands, before.band_channels(self.in_channels)))


class _AlongBands(Streams):
    """Pooling is separable, so each step's bands go through `pool` as a short sequence of their own."""

    def __init__(self, pool: nn.Module, channels: int) -> None:
        super().__init__()
        self.pool = pool
        self.channels = channels

    def forward(self, sequences: Sequences) -> Sequences:
        batch, time, width = sequences.values.shape
        steps = sequences.values.reshape(batch * time, width // self.channels, self.channels)
        lengths = torch.full((batch * time,), steps.shape[1], device=steps.device)
        return sequences.with_values(self.pool(Sequences(steps, lengths)).values.reshape(batch, time, -1))


class Transpose(Layer):
    """This layer turns bands into channels, and channels into bands."""

    kind = "transpose"

    in_channels: Count | None = None
    """The channels of each band of the input. By default, what the layer before gave each band, or else 1."""

    def shape(self, before: Shape) -> Shape:
        channels = before.band_channels(self.in_channels)
        return before.with_bands(channels, before.width // channels)

    def build(self, before: Shape) -> nn.Module:
        channels = before.band_channels(self.in_channels)

        def transpose(values: Tensor) -> Tensor:
            return torch.unflatten(values, 2, (-1, channels)).mT.flatten(2)

        return Stepwise(transpose, keeps_zero=True)
