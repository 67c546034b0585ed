"""This module holds the layer `linear`, and the weights that convolutions have too: their start and their norm."""

import math
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.ops.int8 import Quantizable
from seqwright.settings import Count, Role

Init = Literal["torch", "lecun"]


class Weighted(nn.Module):
    """This module holds a weight of `shape`, (outputs, inputs, *kernel), and maybe each output's bias and gain."""

    def __init__(self, shape: tuple[int, ...], bias: bool, init: Init, weight_norm: bool) -> None:
        super().__init__()
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        self.weight = uniform(shape, bound * math.sqrt(3) if init == "lecun" else bound)
        self.bias = uniform(shape[:1], bound) if bias else None
        self.gain = nn.Parameter(torch.empty(shape[0], *[1] * (len(shape) - 1))) if weight_norm else None
        # Torch takes seconds to load its first reduction for the meta device, where only sizes matter.
        if self.gain is not None and not self.gain.is_meta:
            self.gain.detach().copy_(self._norms().detach())

    def effective_weight(self) -> Tensor:
        """Return the weight to multiply by.

        With weight norm (Salimans and Kingma, 2016), `weight` gives each output's direction and `gain` its norm.
        """
        return self.weight if self.gain is None else self.weight * (self.gain / self._norms())

    def _norms(self) -> Tensor:
        norms: Tensor = torch.linalg.vector_norm(self.weight, dim=tuple(range(1, self.weight.ndim)), keepdim=True)
        return norms


def uniform(shape: tuple[int, ...], bound: float) -> nn.Parameter:
    """Return a parameter that is drawn evenly from plus and minus `bound`."""
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Linear(Layer):
    """This layer is a linear map of each step's features."""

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


class _Linear(Weighted, Quantizable):
    def forward(self, values: Tensor) -> Tensor:
        return self.linear(values)
