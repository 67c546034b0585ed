"""The temporal convolutional network of Bai, Kolter and Koltun (2018)."""

from typing import Annotated

from pydantic import Field
from torch import nn

from seqwright.layers.activations import Relu
from seqwright.layers.base import Layer
from seqwright.layers.chain import Residual, build_chain, chain_shapes
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout
from seqwright.layers.shape import Shape
from seqwright.settings import Count, Role, Share


class Tcn(Layer):
    """A temporal convolutional network: residual blocks of two convolutions, each block with twice the dilation of the
    one before.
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
