"""A linear map of each step's features."""

from torch import nn

from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.settings import Count


class Linear(Layer):
    kind = "linear"

    size: Count
    bias: bool = True

    def shape(self, before: Shape) -> Shape:
        return before.with_width(self.size)

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(nn.Linear(before.width, self.size, self.bias), keeps_zero=not self.bias)
