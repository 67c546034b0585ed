"""A linear map of each step's features."""

from typing import Annotated

import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.layers.weights import Init, Weighted
from seqwright.settings import Count, Role


class Linear(Layer):
    """A linear map of each step's features."""

    kind = "linear"

    size: Count
    """The width of the result."""
    bias: bool = True
    """Whether it adds a learned bias."""
    weight_norm: bool = False
    """Learns each output's weights as a direction and a separate length."""
    init: Annotated[Init, Role.TRAINING] = "torch"
    """Weights start uniform: `torch` keeps a third of the variance, and `lecun` all of it, which deep stacks without
    norms or skips need.
    """

    def shape(self, before: Shape) -> Shape:
        return before.with_width(self.size)

    def build(self, before: Shape) -> nn.Module:
        function = _Linear((self.size, before.width), self.bias, self.init, self.weight_norm)
        return Stepwise(function, keeps_zero=not self.bias)


class _Linear(Weighted):
    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, self.effective_weight(), self.bias)
