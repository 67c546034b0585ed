"""An activation is a layer that applies one function to each value or step."""

import math
from typing import Annotated, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.findings import Code, refusal
from seqwright.layers.base import Bounds, Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.settings import Count, Positive, Role


class Activation(Layer):
    function: ClassVar[type[nn.Module]]
    limits: ClassVar[Bounds | None] = None

    def bounds(self, before: Shape) -> Bounds | None:
        return self.limits

    def build(self, before: Shape) -> nn.Module:
        function = self.function()
        return Stepwise(function, keeps_zero=not function(torch.zeros((), device="cpu")))


class Identity(Activation):
    """This layer passes its input on unchanged."""

    kind, function = "identity", nn.Identity
    keeps_bounds = True


class Relu(Activation):
    """This layer gives `max(x, 0)`."""

    kind, function = "relu", nn.ReLU
    limits = 0, math.inf


class Relu6(Activation):
    """This layer gives `x`, limited to 0 to 6."""

    kind, function = "relu6", nn.ReLU6
    limits = 0, 6


class LeakyRelu(Activation):
    """This layer gives `x`, or `0.01 * x` below 0."""

    kind, function = "leaky_relu", nn.LeakyReLU


class Elu(Activation):
    """This layer gives `x`, or `exp(x) - 1` below 0."""

    kind, function = "elu", nn.ELU
    limits = -1, math.inf


class Gelu(Activation):
    """This layer gives `x` times the standard normal distribution function of `x`."""

    kind, function = "gelu", nn.GELU
    limits = -0.17, math.inf


class Silu(Activation):
    """This layer gives `x * sigmoid(x)`."""

    kind, function = "silu", nn.SiLU
    limits = -0.28, math.inf


class Tanh(Activation):
    """This layer gives the hyperbolic tangent, from -1 to 1."""

    kind, function = "tanh", nn.Tanh
    limits = -1, 1


class HardTanh(Activation):
    """This layer gives `x`, limited to -1 to 1."""

    kind, function = "hard_tanh", nn.Hardtanh
    limits = -1, 1


class Sigmoid(Activation):
    """This layer gives `1 / (1 + exp(-x))`, from 0 to 1."""

    kind, function = "sigmoid", nn.Sigmoid
    limits = 0, 1


class Swish(Layer):
    """This layer gives `x * sigmoid(beta * x)`."""

    kind = "swish"

    beta: float = 1.0
    """A fixed factor. With 1, this is `silu`."""

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(lambda values: values * torch.sigmoid(self.beta * values), keeps_zero=True)


class Log(Layer):
    """This layer gives the natural logarithm."""

    kind = "log"

    floor: Positive = 1e-20
    """Smaller values count as this, so that the result is finite."""

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(lambda values: values.clamp(min=self.floor).log(), keeps_zero=False)


class LogSoftmax(Layer):
    """This layer turns each step's features into log-probabilities. No output needs it: each applies what its loss
    needs.
    """

    kind = "log_softmax"

    group: Count | None = None
    """Works on each run of so many features by itself. By default, on all features together."""

    def shape(self, before: Shape) -> Shape:
        if before.dividing(self.group or before.width, "group") == 1:
            message = "`log_softmax` turns a single channel into a constant"
            raise refusal(Code.SIZE_MISMATCH, message, help="put it after a layer with several channels")
        return before

    def bounds(self, before: Shape) -> Bounds:
        return -math.inf, 0

    def build(self, before: Shape) -> nn.Module:
        groups = (-1, self.group or before.width)
        return Stepwise(lambda values: values.unflatten(2, groups).log_softmax(3).flatten(2), keeps_zero=False)


class Prelu(Layer):
    """This layer is a leaky ReLU that learns its slopes below 0."""

    kind = "prelu"

    slopes: Count = 1
    """How many slopes it learns. They repeat along the features, so this must divide the width."""
    initial: Annotated[float, Role.TRAINING] = 0.25
    """What each slope starts as."""

    def shape(self, before: Shape) -> Shape:
        before.dividing(self.slopes, "slopes")
        return before

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(_Prelu(self), keeps_zero=True)


class _Prelu(nn.Module):
    def __init__(self, settings: Prelu) -> None:
        super().__init__()
        self.slopes = nn.Parameter(torch.full((settings.slopes,), settings.initial))

    def forward(self, values: Tensor) -> Tensor:
        return F.prelu(values.reshape(-1, len(self.slopes)), self.slopes).view_as(values)


ACTIVATIONS = (
    Identity,
    Relu,
    Relu6,
    LeakyRelu,
    Prelu,
    Elu,
    Gelu,
    Silu,
    Swish,
    Tanh,
    HardTanh,
    Sigmoid,
    Log,
    LogSoftmax,
)


class Glu(Layer):
    """This layer gives the first half of the channels, gated by the sigmoid of the second. It halves the width."""

    kind = "glu"

    in_channels: Count | None = None
    """The channels of each band. By default, what the layer before gave each band, or else all features."""

    def shape(self, before: Shape) -> Shape:
        channels = before.band_channels(self.in_channels, before.width)
        if channels % 2:
            message = f"`glu` halves the channels, but gets an odd number: {channels}"
            raise refusal(Code.SIZE_MISMATCH, message, help=f"give the layer before it {channels + 1} channels")
        bands = before.width // channels
        return before.with_bands(bands, channels // 2) if bands > 1 else before.with_width(channels // 2)

    def build(self, before: Shape) -> nn.Module:
        bands = (-1, before.band_channels(self.in_channels, before.width))
        return Stepwise(lambda values: F.glu(values.unflatten(2, bands)).flatten(2), keeps_zero=True)
