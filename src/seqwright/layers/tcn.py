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
from seqwright.settings import Count, Share


class Tcn(Layer):
    """Residual blocks of two convolutions. Each block doubles the dilation of the one before."""

    kind = "tcn"

    channels: Count = 64
    kernel: Count = 3
    depth: Annotated[Count, Field(le=20)] = 4  # 20 blocks already see millions of steps
    dropout: Share = 0.1
    weight_norm: bool = True
    causal: bool = True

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
