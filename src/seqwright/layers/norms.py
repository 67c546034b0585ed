"""Normalisation that never counts padding."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.findings import Code, refusal
from seqwright.layers.base import Layer, Stepwise
from seqwright.layers.shape import Shape
from seqwright.settings import Positive, Share


class LayerNorm(Layer):
    """Over the channels of each step."""

    kind = "layer_norm"

    epsilon: Positive = 1e-5

    def shape(self, before: Shape) -> Shape:
        if before.width == 1:
            message = "`layer_norm` turns a single channel into a constant"
            raise refusal(Code.SIZE_MISMATCH, message, help="put it after a layer with several channels")
        return before

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(nn.LayerNorm(before.width, self.epsilon), keeps_zero=False)


class BatchNorm(Layer):
    """Each channel over the real steps of the batch."""

    kind = "batch_norm"

    momentum: Share = 0.1
    epsilon: Positive = 1e-5

    def build(self, before: Shape) -> nn.Module:
        return _BatchNorm(self, before.width)


class _BatchNorm(nn.Module):
    mean: Tensor
    variance: Tensor

    def __init__(self, settings: BatchNorm, width: int) -> None:
        super().__init__()
        self.settings = settings
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, sequences: Sequences) -> Sequences:
        rows = sequences.values.flatten(0, 1)
        if not self.training:
            return sequences.with_masked(self._normalize(rows, from_batch=False).view_as(sequences.values))
        real = sequences.real().flatten().nonzero()[:, 0]
        # One row has no spread, so it takes the running statistics.
        normalized = self._normalize(rows.index_select(0, real), from_batch=len(real) > 1)
        return sequences.with_values(torch.zeros_like(rows).index_add_(0, real, normalized).view_as(sequences.values))

    def _normalize(self, rows: Tensor, *, from_batch: bool) -> Tensor:
        momentum, epsilon = self.settings.momentum, self.settings.epsilon
        return F.batch_norm(rows, self.mean, self.variance, self.weight, self.bias, from_batch, momentum, epsilon)
