"""The `audio` input. Samples are stored, and features made at batch time."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import nn

from seqwright.data import Array, DataFile, Examples, Scaler, Sequences
from seqwright.data.audio import AudioError, audio_format, read_audio
from seqwright.data.field import ColumnField, Peer
from seqwright.findings import Code, Findings, Location, counted, under
from seqwright.inputs.audio.features import AnyFeatures, Features, LogMel, Mfsc
from seqwright.inputs.base import Input, Surroundings
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.activations import Relu
from seqwright.layers.chain import Residual
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout, SpecAugment
from seqwright.layers.norms import BatchNorm
from seqwright.settings import Count

_SPEECH_RATE = 16_000  # Hz; higher rates add cost to speech, and nothing else
_SAMPLED_RECORDINGS = 200  # enough to settle the sample rate and the bands' statistics


class Audio(ColumnField[Path, Scaler], Input[Path, Scaler]):
    kind = "audio"
    state_type = Scaler
    unit = "frames"

    sample_rate: Annotated[Count, Field(le=768_000)] | None = None  # the training data's, up to 16 kHz
    features: AnyFeatures = Mfsc()

    def default_layers(self, purpose: Purpose) -> list[Layer]:
        # Letters need a frame every 20 ms, and labels of steps need every frame.
        strides = {"steps": (1, 1), "alignment": (2, 1), "summary": (2, 2), "attention": (2, 2)}[purpose]
        front = [layer for s in strides for layer in (Conv(channels=128, kernel=5, stride=s), BatchNorm(), Relu())]
        blocks = [
            Residual(layers=[Conv(channels=128, kernel=5, dilation=dilation), BatchNorm(), Relu(), Dropout()])
            for dilation in (1, 2, 3, 1)
        ]
        return [SpecAugment(frequency_width=self.features.filters // 8), *front, *blocks]

    def complete(self, file: DataFile, around: Surroundings, findings: Findings) -> Self:
        self.require_column(file)
        if self.sample_rate:
            return self
        rates: Counter[int] = Counter()
        for path in _sample(file.recordings(self.column, findings).items):
            with suppress(AudioError):  # reading the data reports it
                rates[audio_format(path)[0]] += 1
        return self.with_defaults(
            sample_rate=min(max(rates, key=rates.__getitem__, default=_SPEECH_RATE), _SPEECH_RATE)
        )

    @property
    def rate(self) -> int:
        assert self.sample_rate
        return self.sample_rate

    def read(self, file: DataFile, findings: Findings) -> Examples[Path]:
        return self._checked(file.recordings(self.column, findings), findings)

    def from_python(self, given: Examples[Any], findings: Findings) -> Examples[Path]:
        for index, example in enumerate(given.items):
            if not isinstance(example, str | os.PathLike):
                message, help = f"this example is of type `{type(example).__name__}`", "pass the path of an audio file"
                findings.add("error", Code.INVALID_EXAMPLE, message, given.places[index], help, cause=self.kind)
        findings.raise_errors()
        return self._checked(Examples([Path(path) for path in given.items], given.places), findings)

    def _checked(self, examples: Examples[Path], findings: Findings) -> Examples[Path]:
        """Headers show most faults in a moment, before anything is decoded."""
        for index, path in enumerate(examples.items):
            try:
                rate, channels = audio_format(path)
            except AudioError as error:
                _report_unreadable(examples, index, error, findings)
                continue
            if (rate, channels) != (self.rate, 1):
                found = f"{rate:,} Hz in {counted(channels, 'channel')}"
                message = f"`{Location.of(path)}` is converted from {found} to {self.rate:,} Hz in one"
                help = "nothing to do, unless its channels differ or the model should have another `sample_rate`"
                at, cause = examples.places[index], examples.places.whole
                findings.add("note", Code.CONVERTED_AUDIO, message, at, help, cause=cause)
        return examples

    def fit(self, train: Examples[Path], peers: Mapping[str, Peer], findings: Findings) -> Scaler:
        log_mel = LogMel(self.features, self.rate)

        def features() -> Iterator[Array]:
            for path in _sample(train.items):
                with suppress(AudioError):  # `encode` reports it
                    samples = torch.from_numpy(read_audio(path, self.rate))
                    if len(samples) >= log_mel.window.span:
                        yield log_mel(Sequences(samples[None], torch.tensor([len(samples)]))).values[0].numpy()

        return Scaler.fit(features(), self.features.filters)

    def encode(self, examples: Examples[Path], state: Scaler, findings: Findings) -> Iterator[Array]:
        for index, path in enumerate(examples.items):
            try:
                yield read_audio(path, self.rate)
            except AudioError as error:
                _report_unreadable(examples, index, error, findings)
                yield np.zeros(0, np.float32)

    def shape(self) -> Shape:
        with under("features"):
            return self.features.shape(self.rate)

    def front_end(self, state: Scaler) -> nn.Module:
        return Features(self.features, self.rate, state)

    def describe_length(self, steps: int) -> str:
        return f"{steps / self.rate:.3g} s"


def _sample(paths: Sequence[Path]) -> Sequence[Path]:
    return paths[:: 1 + len(paths) // _SAMPLED_RECORDINGS]


def _report_unreadable(examples: Examples[Path], index: int, error: AudioError, findings: Findings) -> None:
    path, at, cause = examples.items[index], examples.places[index], examples.places.whole
    if os.path.exists(path):  # noqa: PTH110 (never raises)
        message = f"`{Location.of(path)}` cannot be decoded: {error}"
        help = "convert it to WAV, FLAC, Ogg or MP3, or leave it out"
        findings.add("error", Code.UNREADABLE_AUDIO, message, at, help, cause=cause)
    else:
        help = "correct the path; it is relative to the file that names it"
        findings.add("error", Code.MISSING_FILE, f"`{Location.of(path)}` does not exist", at, help, cause=cause)
