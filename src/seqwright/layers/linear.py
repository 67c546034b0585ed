"""A linear map of each step's features."""

import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.layers.weights import Init, Weighted
from seqwright.settings import Count


class Linear(Layer):
    kind = "linear"

    size: Count
    bias: bool = True
    weight_norm: bool = False
    init: Init = "torch"

    def shape(self, before: Shape) -> Shape:
        return before.with_width(self.size)

    def build(self, before: Shape) -> nn.Module:
        function = _Linear((self.size, before.width), self.bias, self.init, self.weight_norm)
        return Stepwise(function, keeps_zero=not self.bias)


class _Linear(Weighted):
    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, self.effective_weight(), self.bias)
