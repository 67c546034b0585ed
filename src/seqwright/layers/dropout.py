"""These layers hide parts of their input during training, and do nothing otherwise."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers.base import Layer, Scheduled, Stepwise
from seqwright.layers.shape import Shape
from seqwright.layers.streaming import Streams
from seqwright.ops.dropout import dropout
from seqwright.settings import NonNegative, Role, Share, Whole


class Drop(nn.Module):
    """`Drop` is dropout on a tensor, by the tuned operator."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor, onto: Tensor | None = None) -> Tensor:
        return dropout(values, self.rate, self.training, onto)


class Dropout(Layer):
    """In training, this layer zeroes values at random and scales the others up."""

    default_role = Role.TRAINING
    kind = "dropout"
    keeps_bounds = True  # in evaluation

    rate: Share = 0.1
    """The share that is zeroed."""

    def build(self, before: Shape) -> nn.Module:
        return Stepwise(Drop(self.rate), keeps_zero=True)

    def state_widths(self, given: tuple[int, ...]) -> tuple[int, ...]:
        return given


class SpecAugment(Layer):
    """In training, this layer zeroes random spans of channels and of steps, drawn anew for each example."""

    default_role = Role.TRAINING
    kind = "spec_augment"

    frequency_masks: Whole = 2
    """The spans of channels in each example."""
    frequency_width: Whole = 8
    """The most channels in one span."""
    time_masks: Whole = 2
    """The spans of steps in each example."""
    time_width: Whole = 20
    """The most steps in one span."""
    time_share: Annotated[NonNegative, Field(le=1)] = 0.1
    """The largest share of its example that one span of steps covers."""
    start_step: Whole = 0
    """The updates that come before the first mask."""

    def shape(self, before: Shape) -> Shape:
        return before.require_time("`spec_augment`")

    def build(self, before: Shape) -> nn.Module:
        return _SpecAugment(self)


class _SpecAugment(Scheduled, Streams):
    def __init__(self, settings: SpecAugment) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, sequences: Sequences) -> Sequences:
        if not self.training or self.step < self.settings.start_step:
            return sequences
        settings, lengths = self.settings, sequences.lengths
        _, steps, channels = sequences.values.shape
        all_channels = torch.full_like(lengths, channels)
        widest_band = all_channels.clamp(max=settings.frequency_width)
        longest_gap = (lengths * settings.time_share).long().clamp(max=settings.time_width)
        kept_channels = _outside_masks(settings.frequency_masks, widest_band, all_channels, channels)
        kept_steps = _outside_masks(settings.time_masks, longest_gap, lengths, steps)
        return sequences.with_values(sequences.values * (kept_steps[:, :, None] & kept_channels[:, None, :]))


def _outside_masks(count: int, widest: Tensor, extents: Tensor, size: int) -> Tensor:
    """Return (batch, size), false inside `count` random spans that lie within each example's extent."""
    draws = torch.rand(2, len(extents), count, 1, device=extents.device)
    widths = (draws[0] * (widest[:, None, None] + 1)).long()
    starts = (draws[1] * (extents[:, None, None] - widths + 1)).long()
    positions = torch.arange(size, device=extents.device)
    return ~((positions >= starts) & (positions < starts + widths)).any(1)
