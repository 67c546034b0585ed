"""This module holds the kinds of audio features: their settings, their shapes and their modules."""

from abc import abstractmethod
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from seqwright.data import Scaler
from seqwright.data.scaler import Scaling
from seqwright.findings import Code, refusal
from seqwright.inputs.audio.spectrogram import Cepstra, Deltas, LogMel, Magnitudes, OwnNormalization, fft_size
from seqwright.layers import Layer, Shape, Window
from seqwright.layers.activations import Relu
from seqwright.layers.base import Stepwise
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import SpecAugment
from seqwright.layers.norms import BatchNorm
from seqwright.settings import Choice, Count, NonNegative, OneOf, Positive, Role, Whole, invalid

Milliseconds = Annotated[Positive, Field(le=1000)]
Frames = Annotated[Whole, Field(le=1_000_000)]


class Features(Choice):
    default_role = Role.ENCODING

    normalize: Literal["training", "utterance", "bands"] = "training"
    """`training` scales each band by its mean and deviation over the training data, which keeps the features causal.
    `utterance` takes one mean and deviation for each recording, as wav2letter does; `bands` takes a mean for each band,
    which removes the microphone but also any steady tone.
    """
    context: tuple[Frames, Frames] | None = None
    """`[BEFORE, AFTER]`: `utterance` and `bands` take their statistics from so many frames around each frame. By
    default, from the whole recording.
    """

    @model_validator(mode="after")
    def _context_is_of_use(self) -> Self:
        if self.context and self.normalize == "training":
            message = "`context` is for statistics of the recording, but `normalize` takes those of the training data"
            raise invalid(message, "set `normalize` to `utterance` or `bands`", key=("context",))
        if self.context == (0, 0):
            raise invalid("a frame cannot be normalised by itself alone", "try `[300, 0]`", key=("context",))
        return self

    @abstractmethod
    def frames(self, sample_rate: int) -> Shape:
        """Return the shape of what `extractor` gives."""

    @abstractmethod
    def extractor(self, sample_rate: int) -> nn.Sequential:
        """Build the module from (batch, samples) to features that are not yet normalised."""

    def first_layers(self) -> list[Layer]:
        """Return what the default networks start with."""
        return []

    def shape(self, sample_rate: int) -> Shape:
        shape = self.frames(sample_rate)
        if self.normalize == "training":
            return shape
        return shape.through(self._context_window) if self._context_window else shape.seeing_all(ahead=True)

    def build(self, sample_rate: int, scaler: Scaler) -> nn.Module:
        if self.normalize == "training":
            return self.extractor(sample_rate).append(Stepwise(Scaling(scaler), keeps_zero=False))
        return self.extractor(sample_rate).append(OwnNormalization(self.normalize == "bands", self._context_window))

    @property
    def _context_window(self) -> Window | None:
        return Window(sum(self.context) + 1, 1, *self.context) if self.context else None


class Raw(Features):
    """These are the samples themselves, as one channel."""

    kind = "raw"

    def frames(self, sample_rate: int) -> Shape:
        return Shape((1,))

    def extractor(self, sample_rate: int) -> nn.Sequential:
        return nn.Sequential(Stepwise(_as_channel, keeps_zero=True))

    def first_layers(self) -> list[Layer]:
        """Down to about the frame rate of a spectrum."""
        return [Conv(channels=128, kernel=256, stride=128), BatchNorm(), Relu()]


def _as_channel(samples: Tensor) -> Tensor:
    return samples[:, :, None]


class Pow(Features):
    """This is the magnitude spectrum. In spite of wav2letter's name for it, it is not squared."""

    kind = "pow"

    window_ms: Milliseconds = 25
    """The length of a frame, in milliseconds."""
    hop_ms: Milliseconds = 10
    """From one frame to the next, in milliseconds."""

    def window(self, sample_rate: int) -> Window:
        return Window(round(sample_rate * self.window_ms / 1000), round(sample_rate * self.hop_ms / 1000))

    def frames(self, sample_rate: int) -> Shape:
        window = self.window(sample_rate)
        if window.span < 2 or window.stride < 1:
            message = f"at {sample_rate} Hz, a window would hold {window.span} samples and move by {window.stride}"
            raise refusal(Code.INVALID_VALUE, message, help="`window_ms` and `hop_ms` are milliseconds: try 25 and 10")
        return Shape((fft_size(window) // 2 + 1,)).through(window)

    def extractor(self, sample_rate: int) -> nn.Sequential:
        return nn.Sequential(Magnitudes(self.window(sample_rate)))


class Mfsc(Pow):
    """These are the logarithms of mel bands."""

    kind = "mfsc"

    filters: Count = 40
    """The number of mel bands."""
    low_hz: NonNegative = 0
    """Where the lowest band starts, in Hz."""
    high_hz: Positive | None = None
    """Where the highest band ends, in Hz. By default, half the sample rate."""
    deltas: Annotated[Whole, Field(le=100)] = 0
    """Frames each way over which slopes, and the slopes of those, are taken. They triple the width; 0 adds none."""

    def frames(self, sample_rate: int) -> Shape:
        spectrum, highest = super().frames(sample_rate), sample_rate / 2
        if self.filters > spectrum.width:
            message = f"{self.filters} filters are more than the {spectrum.width} frequencies in a window"
            raise refusal(Code.SIZE_MISMATCH, message, ("filters",), "use 40 or 80 filters, or a longer window")
        if (self.high_hz or 0) > highest:
            message = f"audio at {sample_rate:,} Hz holds nothing above {highest:,.0f} Hz"
            raise refusal(Code.INVALID_VALUE, message, ("high_hz",), "lower it, or remove it")
        if self.low_hz >= (self.high_hz or highest):
            message = f"the filters would start at {self.low_hz:,.0f} Hz, and end at {self.high_hz or highest:,.0f} Hz"
            raise refusal(Code.INVALID_VALUE, message, ("low_hz",), "lower it, or remove it")
        shape, reach = spectrum.with_width(self._static_width), 2 * self.deltas
        return shape.through(Window(2 * reach + 1, 1, reach, reach)).with_width(3 * shape.width) if reach else shape

    def extractor(self, sample_rate: int) -> nn.Sequential:
        static = self._static(sample_rate)
        return static.append(Deltas(self.deltas)) if self.deltas else static

    def first_layers(self) -> list[Layer]:
        return [SpecAugment(frequency_width=self._static_width // 8)]

    @property
    def _static_width(self) -> int:
        return self.filters

    def _static(self, sample_rate: int) -> nn.Sequential:
        high_hz, window = self.high_hz or sample_rate / 2, self.window(sample_rate)
        return super().extractor(sample_rate).append(LogMel(self.filters, self.low_hz, high_hz, window, sample_rate))


class Mfcc(Mfsc):
    """Cepstra: a cosine transform of the log-mel bands."""

    kind = "mfcc"

    coefficients: Count = 13
    """How many are kept, at most one for each filter."""

    @model_validator(mode="after")
    def _enough_filters(self) -> Self:
        if self.coefficients > self.filters:
            message = f"{self.filters} filters cannot give {self.coefficients} coefficients"
            raise invalid(message, "use fewer coefficients", code=Code.SIZE_MISMATCH, key=("coefficients",))
        return self

    @property
    def _static_width(self) -> int:
        return self.coefficients

    def _static(self, sample_rate: int) -> nn.Sequential:
        return super()._static(sample_rate).append(Cepstra(self.filters, self.coefficients))


AnyFeatures = Annotated[Features, OneOf("feature type", [Mfsc, Mfcc, Pow, Raw], default=Mfsc.kind)]
