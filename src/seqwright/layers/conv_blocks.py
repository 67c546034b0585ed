"""These layers are published convolutional blocks.

They are the temporal convolutional network (Bai, Kolter and Koltun, 2018), the time-depth separable block (Hannun et
al., 2019), and InceptionTime (Ismail Fawaz et al., 2020) without its pooling and its ensemble.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from seqwright.data import Sequences
from seqwright.findings import Code, refusal
from seqwright.layers.activations import Relu
from seqwright.layers.base import Layer
from seqwright.layers.containers import Residual, build_chain, chain_shapes
from seqwright.layers.conv import Conv, Convolution
from seqwright.layers.conv2d import Conv2d
from seqwright.layers.dropout import Dropout
from seqwright.layers.linear import Linear
from seqwright.layers.norms import BatchNorm, Extent, LayerNorm
from seqwright.layers.padding import Padding, padded_window
from seqwright.layers.pooling import MaxPool
from seqwright.layers.shape import Shape, Window
from seqwright.layers.streaming import Slides
from seqwright.settings import Count, Depth, Role, Share, ShortForm, Whole


class Tcn(Layer):
    """This layer is a temporal convolutional network: residual blocks of two convolutions, each block with twice the
    dilation of the one before.
    """

    kind = "tcn"

    channels: Count = 64
    """The width of the blocks, and of their result."""
    kernel: Count = 3
    """The steps that each convolution reads."""
    depth: Annotated[Count, Field(le=20)] = 4
    """The number of blocks. The most, 20, already see millions of steps."""
    dropout: Annotated[Share, Role.TRAINING] = 0.1
    """After each convolution and its ReLU."""
    weight_norm: bool = True
    """Learns each output's weights as a direction and a separate length."""
    causal: bool = True
    """Each step sees no later one."""

    def shape(self, before: Shape) -> Shape:
        return chain_shapes(self._blocks(), before.require_time("`tcn`"))[-1]

    def build(self, before: Shape) -> nn.Module:
        return build_chain(self._blocks(), before)

    def preferred_width(self) -> int:
        return self.channels

    def _blocks(self) -> list[Layer]:
        layers: list[Layer] = []
        for level in range(self.depth):
            conv = Conv(
                channels=self.channels,
                kernel=self.kernel,
                dilation=2**level,
                padding="causal" if self.causal else "same",
                weight_norm=self.weight_norm,
            )
            layers += [Residual(layers=[conv, Relu(), Dropout(rate=self.dropout)] * 2), Relu()]
        return layers


class Tds(Layer):
    """This layer is a time-depth separable block: a convolution over time that all bands share, then two linear maps of
    the whole step. Both parts have a skip and a norm.
    """

    kind = "tds"

    kernel: Count = 9
    """The steps that the convolution reads."""
    feed_forward: Count | None = None
    """The width between the two linear maps. By default, the input's."""
    dropout: Annotated[Share, Role.TRAINING] = 0.1
    """After the convolution, and after each linear map."""
    padding: Padding = "same"
    """`same`, `causal`, or numbers as for `conv` that keep the length."""
    norm_over: Extent = "step"
    """With `sequence`, the norms take their statistics over all real steps of an example too."""
    in_channels: Count | None = None
    """The channels of each band of the input. By default, what the layer before gave each band, or else 1."""

    def shape(self, before: Shape) -> Shape:
        window, channels = padded_window(self.kernel, 1, self.padding), before.band_channels(self.in_channels)
        if (padded := window.before + window.after) != self.kernel - 1:
            message = (
                f"a kernel of {self.kernel} keeps the length with {self.kernel - 1} steps of padding, not {padded}"
            )
            raise refusal(Code.LENGTH_MISMATCH, message, ("padding",), "use `same` or `causal` padding")
        convolved = before.require_time("`tds`").through(window).with_bands(before.width // channels, channels)
        return self._norm.shape(convolved)

    def build(self, before: Shape) -> nn.Module:
        channels, drop = before.band_channels(self.in_channels), Dropout(rate=self.dropout)
        kernel, padding = (self.kernel, 1), self.padding
        conv = Conv2d(channels=channels, kernel=kernel, padding=padding, init="lecun", in_channels=channels)
        first, second = (Linear(size=size, init="lecun") for size in (self.feed_forward or before.width, before.width))
        in_time, in_depth = Residual(layers=[conv, Relu(), drop]), Residual(layers=[first, Relu(), drop, second, drop])
        return build_chain([in_time, self._norm, in_depth, self._norm], before)

    @property
    def _norm(self) -> LayerNorm:
        return LayerNorm(over=self.norm_over, gain="scalar")


_BLOCKS_PER_SKIP = 3
_POOL = MaxPool(kernel=3, stride=1)


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, int) else given


class Inception(Layer):
    """This layer stacks blocks of parallel convolutions beside a max pool, as in InceptionTime. Each ends in batch norm
    and a ReLU, and a skip leads around every three.
    """

    kind = "inception"

    channels: Count = 32
    """Of each branch: one for each kernel, and one that pools. The result's width is their sum."""
    kernels: Annotated[tuple[Count, ...], Field(min_length=1), ShortForm(Count, _as_list)] = (39, 19, 9)
    """The steps that each convolution reads."""
    bottleneck: Whole = 32
    """The convolutions read so many channels, made by a linear map. There is none with 0, or where the input is no
    wider.
    """
    depth: Depth = 6
    """The number of blocks."""

    def shape(self, before: Shape) -> Shape:
        return chain_shapes(self._blocks(), before.require_time("`inception`"))[-1]

    def build(self, before: Shape) -> nn.Module:
        return build_chain(self._blocks(), before)

    def _blocks(self) -> list[Layer]:
        branches = _Branches(channels=self.channels, kernels=self.kernels, bottleneck=self.bottleneck)
        block: list[Layer] = [branches, BatchNorm(), Relu()]
        shortcut = [Linear(size=branches.width, bias=False), BatchNorm()]
        skipped = Residual.model_construct(layers=block * _BLOCKS_PER_SKIP, shortcut=shortcut)  # of an unlisted layer
        skips, rest = divmod(self.depth, _BLOCKS_PER_SKIP)
        return [skipped, Relu()] * skips + block * rest


class _Branches(Layer):
    """This module is only for use before a batch norm, which stands in for the biases and sets the padding to zero
    again.
    """

    kind = "branches"

    channels: int
    kernels: tuple[int, ...]
    bottleneck: int

    @property
    def width(self) -> int:
        return self.channels * (len(self.kernels) + 1)

    @property
    def window(self) -> Window:
        return padded_window(max(*self.kernels, _POOL.kernel), 1, "same")

    def shape(self, before: Shape) -> Shape:
        return before.through(self.window).with_width(self.width)

    def build(self, before: Shape) -> nn.Module:
        return _SideBySide(self, before)


class _SideBySide(Slides):
    convs: Sequence[Convolution]

    def __init__(self, settings: _Branches, before: Shape) -> None:
        super().__init__()
        self.window = settings.window
        # A bottleneck that is no narrower than its input would only add work.
        narrows = 0 < settings.bottleneck < before.width
        narrowed = before.with_width(settings.bottleneck) if narrows else before
        self.bottleneck = nn.Linear(before.width, narrowed.width, bias=False) if narrows else nn.Identity()
        convs = (Conv(channels=settings.channels, kernel=kernel, bias=False) for kernel in settings.kernels)
        self.add_module("convs", nn.ModuleList(conv.build(narrowed) for conv in convs))
        self.pool = _POOL.build(before)
        self.after_pool = nn.Linear(before.width, settings.channels, bias=False)

    def forward(self, sequences: Sequences) -> Sequences:
        narrowed = self.bottleneck(sequences.values)
        pooled = self.after_pool(self.pool(sequences).values)
        return sequences.with_values(torch.cat([*(conv.convolve(narrowed) for conv in self.convs), pooled], 2))
