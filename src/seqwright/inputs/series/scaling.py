"""This module scales a series: by the training data, and some columns by each example's own rows."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from seqwright.data import Sequences
from seqwright.data.scaler import Scaling


class OwnScaling(nn.Module):
    """This front end gives its `channels` a mean of 0 and a spread of 1 in each example, and the others `scaling`."""

    def __init__(self, scaling: Scaling, channels: Sequence[int], marks: Mapping[int, int]) -> None:
        super().__init__()
        self.scaling, self.channels = scaling, list(channels)
        self.marks = [marks[channel] for channel in channels if marks]

    def forward(self, sequences: Sequences) -> Sequences:
        values = sequences.values[:, :, self.channels]
        known = sequences.mask() * (1 - sequences.values[:, :, self.marks] if self.marks else torch.ones_like(values))
        shares = known / known.sum(1, keepdim=True).clamp(min=1)
        mean = (values * shares).sum(1, keepdim=True)
        spread = ((values - mean).abs() * shares).sum(1, keepdim=True) + 1e-4 * mean.abs() + 1e-30
        scaled = self.scaling(sequences.values)
        scaled[:, :, self.channels] = (values - mean) * known / spread
        return sequences.with_masked(scaled)
