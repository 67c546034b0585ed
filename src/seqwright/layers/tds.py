"""The time-depth separable block of Hannun et al. (2019)."""

from typing import Annotated

from torch import nn

from seqwright.findings import Code, refusal
from seqwright.layers.activations import Relu
from seqwright.layers.bands import Conv2d
from seqwright.layers.base import Layer
from seqwright.layers.chain import Residual, build_chain
from seqwright.layers.dropout import Dropout
from seqwright.layers.linear import Linear
from seqwright.layers.norms import Extent, LayerNorm
from seqwright.layers.padding import Padding, padded_window
from seqwright.layers.shape import Shape
from seqwright.settings import Count, Role, Share


class Tds(Layer):
    """A time-depth separable block: a convolution over time that all bands share, then two linear maps of the whole
    step. Both parts have a skip and a norm.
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
