"""Activations without weights."""

from typing import ClassVar

import torch
from torch import nn

from seqwright.findings import Code, refusal
from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape


class Activation(Layer):
    function: ClassVar[type[nn.Module]]

    def build(self, before: Shape) -> nn.Module:
        function = self.function()
        return Stepwise(function, keeps_zero=not function(torch.zeros((), device="cpu")))


class Relu(Activation):
    kind, function = "relu", nn.ReLU


class LeakyRelu(Activation):
    kind, function = "leaky_relu", nn.LeakyReLU


class Elu(Activation):
    kind, function = "elu", nn.ELU


class Gelu(Activation):
    kind, function = "gelu", nn.GELU


class Silu(Activation):
    kind, function = "silu", nn.SiLU


class Tanh(Activation):
    kind, function = "tanh", nn.Tanh


class HardTanh(Activation):
    kind, function = "hard_tanh", nn.Hardtanh


class Sigmoid(Activation):
    kind, function = "sigmoid", nn.Sigmoid


ACTIVATIONS = (Relu, LeakyRelu, Elu, Gelu, Silu, Tanh, HardTanh, Sigmoid)


class Glu(Layer):
    """The first half of the channels, gated by the sigmoid of the second."""

    kind = "glu"

    def shape(self, before: Shape) -> Shape:
        if before.width % 2:
            message = f"`glu` halves the channels, but gets an odd number: {before.width}"
            raise refusal(Code.SIZE_MISMATCH, message, help=f"give the layer before it {before.width + 1} channels")
        return before.with_width(before.width // 2)

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(nn.GLU(), keeps_zero=True)
