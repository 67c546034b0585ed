"""These layers normalise, and never count padding."""

from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import AfterValidator
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, refusal
from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.layers.streaming import Streams
from seqwright.settings import Count, Positive, Role, Share, invalid

Extent = Literal["step", "sequence"]


def _is_small(epsilon: float) -> float:
    """Refuse a large epsilon. Other tools take the width here, as in `layer_norm: 128`."""
    if epsilon >= 1:
        help = "the width is inferred, so remove this number; or write a small one, such as 1e-5"
        raise invalid(f"this sets `epsilon` to {epsilon:g}, which would swamp the variance", help)
    return epsilon


_Epsilon = Annotated[Positive, AfterValidator(_is_small)]


class LayerNorm(Layer):
    """This layer brings the features of each step to mean 0 and variance 1, then applies a learned gain and bias."""

    kind = "layer_norm"

    epsilon: _Epsilon = 1e-5
    """Is added to the variance."""
    over: Extent = "step"
    """With `sequence`, the statistics are taken over all real steps of an example too."""
    gain: Literal["channels", "scalar"] = "channels"
    """Whether the gain and the bias are one number for each channel, or one for all."""
    group: Count | None = None
    """Works on each run of so many features by itself. By default, on all features together."""

    def shape(self, before: Shape) -> Shape:
        group = before.dividing(self.group or before.width, "group")
        if self.over == "sequence":
            return before.require_time("`layer_norm` over the sequence").seeing_all(ahead=True)
        if group == 1:
            message = "`layer_norm` turns a single channel into a constant"
            raise refusal(Code.SIZE_MISMATCH, message, help="put it after a layer with several channels")
        return before

    def knows_order(self, before: Shape) -> bool:
        return False

    def build(self, before: Shape) -> nn.Module:
        if (self.over, self.gain, self.group) == ("step", "channels", None):
            return Stepwise(nn.LayerNorm(before.width, self.epsilon), keeps_zero=False)
        return _LayerNorm(self, before.width)


class _LayerNorm(Streams):
    def __init__(self, settings: LayerNorm, width: int) -> None:
        super().__init__()
        self.settings = settings
        self.group = settings.group or width
        self.weight = nn.Parameter(torch.ones(width if settings.gain == "channels" else 1))
        self.bias = nn.Parameter(torch.zeros(self.weight.shape))

    def forward(self, sequences: Sequences) -> Sequences:
        values = sequences.values.unflatten(2, (-1, self.group))  # (batch, time, groups, group)
        if self.settings.over == "step":
            normalized = F.layer_norm(values, (self.group,), eps=self.settings.epsilon)
        else:
            normalized = self._over_time(values, sequences)
        return sequences.with_masked(torch.addcmul(self.bias, normalized.flatten(2), self.weight))

    def can_stream(self) -> bool:
        return self.settings.over == "step"

    def _over_time(self, values: Tensor, sequences: Sequences) -> Tensor:
        def mean(padded: Tensor) -> Tensor:
            return padded.mean(3, keepdim=True).sum(1, keepdim=True) / counts

        counts = sequences.lengths.clamp(min=1)[:, None, None, None]
        centred = (values - mean(values)) * sequences.mask()[..., None]
        return centred * torch.rsqrt(mean(centred.square()) + self.settings.epsilon)


class BatchNorm(Layer):
    """This layer normalises each channel over the real steps of the batch, and over the bands if there are any. In
    evaluation it takes the running statistics.
    """

    kind = "batch_norm"

    momentum: Annotated[Share, Role.TRAINING] = 0.1
    """The share of each batch in the running statistics."""
    epsilon: _Epsilon = 1e-5
    """Is added to the variance."""
    init: Annotated[Literal["ones", "uniform"], Role.TRAINING] = "ones"
    """The gains start as ones, or `uniform` from 0 to 1."""
    in_channels: Count | None = None
    """The channels of each band. By default, what the layer before gave each band, or else all features."""

    def shape(self, before: Shape) -> Shape:
        before.band_channels(self.in_channels)
        return before

    def build(self, before: Shape) -> nn.Module:
        return _BatchNorm(self, before.band_channels(self.in_channels, before.width))


class _BatchNorm(Streams):
    mean: Tensor
    variance: Tensor

    def __init__(self, settings: BatchNorm, width: int) -> None:
        super().__init__()
        self.settings = settings
        self.weight = nn.Parameter(torch.ones(width) if settings.init == "ones" else torch.empty(width).uniform_())
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, sequences: Sequences) -> Sequences:
        rows = sequences.values.flatten(0, 1)
        if not self.training:
            return sequences.with_masked(self._normalize(rows, from_batch=False).view_as(sequences.values))
        real = sequences.real_rows()
        if len(real) == len(rows) > 1:
            return sequences.with_values(self._normalize(rows, from_batch=True).view_as(sequences.values))
        # One row has no spread, so it takes the running statistics.
        normalized = self._normalize(rows.index_select(0, real), from_batch=len(real) > 1)
        return sequences.with_values(torch.zeros_like(rows).index_add_(0, real, normalized).view_as(sequences.values))

    def _normalize(self, rows: Tensor, *, from_batch: bool) -> Tensor:
        momentum, epsilon = self.settings.momentum, self.settings.epsilon
        bands = rows.reshape(-1, len(self.mean))
        bands = F.batch_norm(bands, self.mean, self.variance, self.weight, self.bias, from_batch, momentum, epsilon)
        return bands.view_as(rows)
