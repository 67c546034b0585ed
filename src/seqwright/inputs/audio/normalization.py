"""Normalising features by the statistics of their own recording."""

import torch.nn.functional as F
from torch import Tensor, nn

from seqwright.data import Sequences
from seqwright.layers import Window

_LEAST_VARIANCE = 1e-12  # below the last bit of 16-bit audio


class OwnNormalization(nn.Module):
    """One deviation for all bands, and one mean or one `per_band`: of the recording, or of each frame's `window`."""

    def __init__(self, per_band: bool, window: Window | None) -> None:
        super().__init__()
        self.per_band, self.window = per_band, window

    def forward(self, frames: Sequences) -> Sequences:
        # Counted from the first frame, as a large offset would cancel in the variance.
        values = frames.with_masked(frames.values - self._level(frames.values[:, :1])).values
        counts = self._sums(frames.mask().to(values.dtype)).clamp(min=1)
        mean = self._sums(self._level(values)) / counts
        variance = self._sums(values.square().mean(2, keepdim=True)) / counts - mean.square().mean(2, keepdim=True)
        return frames.with_masked((values - mean) * variance.clamp(min=_LEAST_VARIANCE).rsqrt())

    def _level(self, values: Tensor) -> Tensor:
        return values if self.per_band else values.mean(2, keepdim=True)

    def _sums(self, values: Tensor) -> Tensor:
        if self.window is None:
            return values.sum(1, keepdim=True)
        padded = F.pad(values.mT, (self.window.before, self.window.after))
        return F.avg_pool1d(padded, self.window.span, 1).mT * self.window.span
