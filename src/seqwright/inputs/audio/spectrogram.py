"""This module computes wav2letter's spectral features, in modules that map `Sequences` and can be exported."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from seqwright.data import Sequences
from seqwright.layers import Window
from seqwright.layers.streaming import Slides, Streams

_FULL_SCALE = 32768  # the floor of 1 below the logarithm is meant for 16-bit sample values
_PRE_EMPHASIS = 0.97
_MEL_KNEE_HZ = 700  # mels grow with the logarithm of the frequency plus this
_LIFTER = 22


def fft_size(window: Window) -> int:
    return 1 << (window.span - 1).bit_length()


class Magnitudes(Slides):
    """This maps (batch, samples) to (batch, frames, frequencies)."""

    taper: Tensor

    def __init__(self, window: Window) -> None:
        super().__init__()
        self.window = window
        taper = torch.tensor(np.hamming(window.span) * _FULL_SCALE, dtype=torch.float32)
        self.register_buffer("taper", taper, persistent=False)

    def forward(self, audio: Sequences) -> Sequences:
        frames = audio.values.unfold(1, self.window.span, self.window.stride)
        previous = torch.cat([frames[..., :1], frames[..., :-1]], -1)
        spectrum = torch.fft.rfft(frames.sub(previous, alpha=_PRE_EMPHASIS) * self.taper, fft_size(self.window))
        magnitudes = (spectrum.real.square() + spectrum.imag.square()).sqrt()
        return audio.with_masked(magnitudes, self.window.lengths(audio.lengths))


class _Projection(Streams):
    matrix: Tensor

    def __init__(self, matrix: NDArray[np.float64]) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.tensor(matrix, dtype=torch.float32), persistent=False)

    def forward(self, frames: Sequences) -> Sequences:
        return frames.with_values(frames.values @ self.matrix)


class LogMel(_Projection):
    """This sums frequencies under triangles of height one, evenly spaced in mels and linear in frequency."""

    def __init__(self, filters: int, low_hz: float, high_hz: float, window: Window, sample_rate: int) -> None:
        corners = np.geomspace(low_hz + _MEL_KNEE_HZ, high_hz + _MEL_KNEE_HZ, filters + 2) - _MEL_KNEE_HZ
        hz = np.fft.rfftfreq(fft_size(window), 1 / sample_rate)[:, None]
        rising = (hz - corners[:-2]) / (corners[1:-1] - corners[:-2])
        falling = (corners[2:] - hz) / (corners[2:] - corners[1:-1])
        super().__init__(np.minimum(rising, falling).clip(min=0))

    def forward(self, frames: Sequences) -> Sequences:
        return frames.with_values(super().forward(frames).values.clamp(min=1).log())


class Cepstra(_Projection):
    """This is a cosine transform, with the higher coefficients lifted to the size of the lower ones."""

    def __init__(self, filters: int, coefficients: int) -> None:
        bands, orders = np.arange(filters)[:, None] + 0.5, np.arange(coefficients)
        lifter = 1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER)
        super().__init__(np.sqrt(2 / filters) * np.cos(np.pi * orders * bands / filters) * lifter)


class Deltas(Slides):
    """This appends the slope over `reach` frames each way, and its slope. Each example's edge frames repeat."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        self.reach, self.window = reach, Window(4 * reach + 1, 1, 2 * reach, 2 * reach)

    def forward(self, frames: Sequences) -> Sequences:
        slopes = self._slopes(frames.values, frames.lengths)
        return frames.with_masked(torch.cat([frames.values, slopes, self._slopes(slopes, frames.lengths)], 2))

    def _slopes(self, values: Tensor, lengths: Tensor) -> Tensor:
        positions = torch.arange(values.shape[1], device=values.device)

        def shifted(by: int) -> Tensor:
            within = torch.minimum(positions + by, lengths[:, None] - 1).clamp(min=0)
            return values.gather(1, within[:, :, None].expand_as(values))

        distances = range(1, self.reach + 1)
        weighted = torch.stack([distance * (shifted(distance) - shifted(-distance)) for distance in distances])
        return weighted.sum(0) / sum(2 * distance**2 for distance in distances)


_LEAST_VARIANCE = 1e-12  # below the last bit of 16-bit audio


class OwnNormalization(Slides):
    """This takes one deviation for all bands, and one mean or one `per_band`, from the recording or a `window`."""

    def __init__(self, per_band: bool, window: Window | None) -> None:
        super().__init__()
        self.per_band, self.is_local, self.window = per_band, window is not None, window or Window(1)

    def can_stream(self) -> bool:
        return self.is_local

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
        if not self.is_local:
            return values.sum(1, keepdim=True)
        padded = F.pad(values.mT, (self.window.before, self.window.after))
        return F.avg_pool1d(padded, self.window.span, 1).mT * self.window.span
