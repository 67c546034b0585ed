"""Log-mel features as wav2letter defines them (`mfsc`), in a module that can be exported."""

from typing import Annotated, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from seqwright.data import Scaler, Sequences
from seqwright.data.scaler import Scaling
from seqwright.findings import Code, refusal
from seqwright.layers import Shape, Window
from seqwright.settings import Choice, Count, OneOf, Positive

_FULL_SCALE = 32768  # the floor of 1 below the logarithm is meant for 16-bit sample values
_PRE_EMPHASIS = 0.97

Milliseconds = Annotated[Positive, Field(le=1000)]


class Mfsc(Choice):
    kind = "mfsc"

    filters: Count = 40
    window_ms: Milliseconds = 25
    hop_ms: Milliseconds = 10
    # `training`: by each band's mean and deviation over the training data, which keeps the features causal.
    # `utterance`: by one mean and deviation for each recording. `bands`: the same, but with a mean for each band.
    normalize: Literal["training", "utterance", "bands"] = "training"

    def window(self, sample_rate: int) -> Window:
        return Window(round(sample_rate * self.window_ms / 1000), round(sample_rate * self.hop_ms / 1000))

    def shape(self, sample_rate: int) -> Shape:
        window = self.window(sample_rate)
        if window.span < 2 or window.stride < 1:
            message = f"at {sample_rate} Hz, a window would hold {window.span} samples and move by {window.stride}"
            raise refusal(Code.INVALID_VALUE, message, help="`window_ms` and `hop_ms` are milliseconds: try 25 and 10")
        if self.filters > (bins := _fft_size(window) // 2 + 1):
            message = f"{self.filters} filters are more than the {bins} frequencies in a window"
            raise refusal(Code.SIZE_MISMATCH, message, ("filters",), "use 40 or 80 filters, or a longer window")
        shape = Shape((self.filters,)).through(window)
        return shape if self.normalize == "training" else shape.seeing_all(ahead=True)


AnyFeatures = Annotated[Mfsc, OneOf("feature type", [Mfsc], default=Mfsc.kind, reserved=("raw", "pow", "mfcc"))]


def _fft_size(window: Window) -> int:
    return 1 << (window.span - 1).bit_length()


def _mel_filters(count: int, fft_size: int, sample_rate: int) -> NDArray[np.float32]:
    """(bins, filters): triangles of height one, evenly spaced in mels and linear in bins."""
    mels = np.linspace(0, 2595 * np.log10(1 + sample_rate / 2 / 700), count + 2)
    corners = 700 * (10 ** (mels / 2595) - 1) * fft_size / sample_rate
    bins = np.arange(fft_size // 2 + 1)[:, None]
    rising = (bins - corners[:-2]) / (corners[1:-1] - corners[:-2])
    falling = (corners[2:] - bins) / (corners[2:] - corners[1:-1])
    return np.asarray(np.minimum(rising, falling).clip(min=0), np.float32)


class LogMel(nn.Module):
    """(batch, samples) to (batch, frames, filters), not normalised."""

    taper: Tensor
    filters: Tensor

    def __init__(self, settings: Mfsc, sample_rate: int) -> None:
        super().__init__()
        self.window = settings.window(sample_rate)
        self.fft_size = _fft_size(self.window)
        taper = torch.tensor(np.hamming(self.window.span) * _FULL_SCALE, dtype=torch.float32)
        self.register_buffer("taper", taper, persistent=False)
        filters = torch.tensor(_mel_filters(settings.filters, self.fft_size, sample_rate))
        self.register_buffer("filters", filters, persistent=False)

    def forward(self, audio: Sequences) -> Sequences:
        frames = audio.values.unfold(1, self.window.span, self.window.stride)
        previous = torch.cat([frames[..., :1], frames[..., :-1]], -1)
        spectrum = torch.fft.rfft(frames.sub(previous, alpha=_PRE_EMPHASIS) * self.taper, self.fft_size)
        magnitudes = (spectrum.real.square() + spectrum.imag.square()).sqrt()
        return audio.with_masked((magnitudes @ self.filters).clamp(min=1).log(), self.window.lengths(audio.lengths))


class Features(nn.Module):
    def __init__(self, settings: Mfsc, sample_rate: int, scaler: Scaler) -> None:
        super().__init__()
        self.normalize = settings.normalize
        self.log_mel = LogMel(settings, sample_rate)
        self.scaling = Scaling(scaler)

    def forward(self, audio: Sequences) -> Sequences:
        features: Sequences = self.log_mel(audio)
        if self.normalize == "training":
            return features.with_masked(self.scaling(features.values))
        frames = features.lengths[:, None, None]
        mean = features.values.sum(1, keepdim=True) / frames
        if self.normalize == "utterance":
            mean = mean.mean(2, keepdim=True)
        centred = features.with_masked(features.values - mean).values
        variance = centred.square().sum(1, keepdim=True).mean(2, keepdim=True) / frames
        return features.with_values(centred * (variance + 1e-8).rsqrt())
