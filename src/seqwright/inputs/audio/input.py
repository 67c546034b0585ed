"""This module holds the `audio` input. Samples are stored, and features are made at batch time."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import soxr
import torch
from pydantic import Field
from torch import nn

from seqwright.data import Array, DataFile, Examples, Layout, Scaler, Sequences, Stored
from seqwright.data.audio import AudioError, AudioInfo, AudioReader, Recording, SegmentError
from seqwright.data.faults import Fault, report_fault
from seqwright.data.field import Augments, ColumnField, DetectsDrift, Peer
from seqwright.data.formats.base import Format
from seqwright.data.formats.in_memory import PythonRecordings
from seqwright.findings import Code, Findings, Location, counted, refusal, under
from seqwright.inputs.audio.checks import compare_durations, other_loudness, report_silence
from seqwright.inputs.audio.effects import AnyEffect
from seqwright.inputs.audio.features import AnyFeatures, Mfsc
from seqwright.inputs.audio.segmentation import cut_at_pauses, ends_in_pause
from seqwright.inputs.audio.word_spans import spoken_spans
from seqwright.inputs.base import Input, InputContext
from seqwright.layers import Layer, Purpose, Shape
from seqwright.layers.activations import Relu
from seqwright.layers.containers import Residual
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout
from seqwright.layers.norms import BatchNorm
from seqwright.settings import Choice, Count, Record, Role, Share, Whole

_SPEECH_RATE = 16_000  # Hz; higher rates add cost to speech, and nothing else
_SAMPLED_RECORDINGS = 200  # enough to settle the sample rate and the bands' statistics
_LONG_SECONDS = 30  # up to here, a recording is never cut
_RAW_STRIDE = 64  # layers that take this many steps at a time were made for samples


class AudioState(Record):
    scaler: Scaler
    longest: int  # samples, among the training recordings that were looked at


class Audio(ColumnField[Recording, AudioState], Input[Recording, AudioState], Augments, DetectsDrift):
    """This input takes recordings from a `.lst` list, a column of paths, a folder or a speech corpus. They are mixed
    down to one channel and resampled.
    """

    kind = "audio"
    state_type = AudioState
    unit = "frames"
    reads_recordings = True

    paths_from: Annotated[Literal["list", "working_directory"], Role.DATA] = "list"
    """Where a relative path is looked for first: beside the list or table that names it, or in the working directory.
    """
    segments: Annotated[bool, Role.DATA] = True
    """Whether a table's columns `offset` and `duration`, or `start` and `end`, cut segments out of the recordings. They
    are in seconds.
    """
    sample_rate: Annotated[Annotated[Count, Field(le=768_000)] | None, Role.ENCODING] = None
    """In Hz. By default, the commonest rate of the training data, up to 16,000."""
    features: Annotated[AnyFeatures, Role.ENCODING] = Mfsc()
    """What the network computes from the samples before its first layer."""
    speed_perturbation: Annotated[Share, Field(le=0.5), Role.TRAINING] = 0
    """In training, each recording is played up to this share faster or slower."""
    effects: Annotated[list[AnyEffect], Role.TRAINING] = []  # noqa: RUF012 (pydantic copies defaults)
    """In training, each recording passes through these in turn, with values that are drawn anew each time."""
    effects_start_step: Annotated[Whole, Role.TRAINING] = 0
    """The first steps go without the `effects`."""

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type[Choice]:
        from seqwright.inputs.audio.pretrained import PretrainedAudio  # a subclass of this

        return Audio if keys.get("base_model") is None else PretrainedAudio

    def default_layers(self, purpose: Purpose, file: DataFile) -> list[Layer]:
        # Letters need a frame every 20 ms, and labels of steps need every frame.
        strides = {"steps": (1, 1), "alignment": (2, 1), "summary": (2, 2), "attention": (2, 2)}[purpose]
        front = [layer for s in strides for layer in (Conv(channels=128, kernel=5, stride=s), BatchNorm(), Relu())]
        blocks = [
            Residual(layers=[Conv(channels=128, kernel=5, dilation=dilation), BatchNorm(), Relu(), Dropout()])
            for dilation in (1, 2, 3, 1)
        ]
        return [*self.features.first_layers(), *front, *blocks]

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        self.require_column(file)
        if self.speed_perturbation and context.keeps_step:
            message = "recordings cannot change speed while a target or another input must match them step for step"
            raise refusal(Code.INVALID_VALUE, message, ("speed_perturbation",), "remove it")
        if self.effects and self.base_model and self.base_model.is_cached:
            message = "a frozen base model hears each recording only once, so `effects` cannot vary it"
            raise refusal(Code.INVALID_VALUE, message, ("effects",), "remove them, or let some of its layers `learn`")
        if self.sample_rate:
            return self
        recordings = file.recordings(self.column, findings, self._first_folder, segments=False)
        rates = Counter(info.sample_rate for info in headers(list(dict.fromkeys(sample_of(recordings.items)))))
        return self.with_defaults(
            sample_rate=min(max(rates, key=rates.__getitem__, default=_SPEECH_RATE), _SPEECH_RATE)
        )

    @property
    def rate(self) -> int:
        assert self.sample_rate
        return self.sample_rate

    @property
    def _first_folder(self) -> Path | None:
        return Path.cwd() if self.paths_from == "working_directory" else None

    def data_settings(self) -> dict[str, Any]:
        return super().data_settings() | {"paths_from": str(self._first_folder)}

    def read(self, file: DataFile, findings: Findings) -> Examples[Recording]:
        """Read the headers too, which show most faults in a moment, before anything is decoded."""
        recordings = file.recordings(self.column, findings, self._first_folder, self.segments)
        seconds = np.zeros(len(recordings))
        with AudioReader() as reader:
            for index, recording in enumerate(recordings.items):
                try:
                    info = reader.info(recording)
                except AudioError as error:
                    _report_unreadable(recordings, index, error, findings)
                    continue
                seconds[index] = 0 if info.is_cut_short else info.seconds  # one warning of it is enough
                if info.is_cut_short or (info.sample_rate, info.channels) != (self.rate, 1):
                    self._remark_on(recording, info, recordings.places[index], findings)
        if sizes := file.listed_sizes():
            compare_durations(seconds, sizes, recordings.places, findings)
        return recordings

    def _remark_on(self, recording: Recording, info: AudioInfo, at: Location, findings: Findings) -> None:
        shown = f"`{Location.of(recording.path)}`" if recording.embedded is None else "this recording"
        if info.is_cut_short:
            message = f"{shown} is cut short: the file ends before its sound does"
            help = "copy or download it again; until then, only the part that is there is heard"
            findings.add("warning", Code.SUSPECT_AUDIO, message, at, help, cause="cut short")
        if (info.sample_rate, info.channels) != (self.rate, 1):
            found = f"{info.sample_rate:,} Hz in {counted(info.channels, 'channel')}"
            message = f"{shown} is converted from {found} to {self.rate:,} Hz in one"
            help = "nothing to do, unless its channels differ or the model should have another `sample_rate`"
            findings.add("note", Code.CONVERTED_AUDIO, message, at, help, cause=self.kind)

    def fit(self, train: Examples[Recording], peers: Mapping[str, Peer], findings: Findings) -> AudioState:
        extractor, frames = self.features.extractor(self.rate), self.features.frames(self.rate)
        lengths = [0]

        def features() -> Iterator[Array]:
            for recording in sample_of(train.items):
                lengths.append(0)
                with suppress(AudioError):  # `encode` reports it
                    for block in reader.read(recording, self.rate):
                        lengths[-1] += len(block)
                        if frames.lengths(len(block)):
                            samples = Sequences(torch.tensor(block[None]), torch.tensor([len(block)]))
                            yield extractor(samples).values[0].numpy()

        with AudioReader() as reader:
            return AudioState(scaler=Scaler.fit(features(), frames.width), longest=max(lengths))

    def agrees_with(self, state: AudioState, inputs: Mapping[str, object]) -> bool:
        return self.sample_rate is not None and state.scaler.has_width(self.features.frames(self.rate).width)

    def encode(self, examples: Examples[Recording], state: AudioState, findings: Findings) -> Iterator[Iterator[Array]]:
        def blocks(index: int, recording: Recording) -> Iterator[Array]:
            try:
                yield from reader.read(recording, self.rate)
            except AudioError as error:
                _report_unreadable(examples, index, error, findings)

        with AudioReader() as reader:
            yield from map(blocks, range(len(examples)), examples.items)

    def stored_bytes(self, examples: Examples[Recording]) -> int:
        sample = sample_of(examples.items)
        seconds = sum(info.seconds for info in headers(sample))
        return round(seconds * self.rate * np.float32().itemsize * len(examples) / max(len(sample), 1))

    def check(self, train: Stored, state: AudioState, encoder: Sequence[Layer], findings: Findings) -> None:
        report_silence(train, findings)
        for index, effect in enumerate(self.effects):
            with findings.scope("effects", index, effect.kind):
                effect.check(findings)

    def difference(self, train: Stored, other: Stored, state: AudioState) -> str | None:
        return other_loudness(train, other)

    def longest_uncut(self, state: AudioState) -> int:
        return max(_LONG_SECONDS * self.rate, 2 * state.longest)

    def cut(self, example: Array, state: AudioState, is_whole: bool = True) -> tuple[list[slice], int]:
        return cut_at_pauses(example, self.rate, state.longest, is_whole)

    def has_paused(self, example: Array, since: int) -> bool:
        return ends_in_pause(example, self.rate, since)

    def word_spans(self, spans: Array, example: Array) -> Array:
        return spoken_spans(spans, example, self.rate)

    def from_python(self, given: Examples[Any], layout: Layout) -> Format:
        return PythonRecordings(given, self.rate)

    def varies(self) -> bool:
        return self.speed_perturbation > 0 or bool(self.effects)

    def at_step(self, step: int) -> Self:
        return self if step >= self.effects_start_step else self.model_copy(update={"effects": []})

    def vary(self, examples: Stored, state: AudioState, random: np.random.Generator) -> list[Array]:
        varied = [examples[index] for index in range(len(examples))]
        if self.speed_perturbation:
            # In whole percents, as resampling is quickest at simple ratios.
            most = max(1, round(100 * self.speed_perturbation))
            speeds = random.integers(100 - most, 100 + most, len(examples), endpoint=True).tolist()
            varied = [soxr.resample(samples, speed, 100, "LQ") for samples, speed in zip(varied, speeds, strict=True)]
        for effect in self.effects:
            varied = [effect.apply(samples, self.rate, random) for samples in varied]
        return varied

    def shape(self) -> Shape:
        with under("features"):
            return self.features.shape(self.rate)

    def front_end(self, state: AudioState) -> nn.Module:
        return self.features.build(self.rate, state.scaler)

    def dummy_input(self, state: AudioState, steps: int, random: np.random.Generator) -> Array:
        """Make a gliding tone in noise, both swelling and fading."""
        seconds = random.uniform(0, 10) + np.arange(steps) / self.rate
        tone = np.sin(2 * np.pi * np.cumsum(0.06 + 0.05 * np.sin(3 * seconds)))
        return np.asarray((tone + random.normal(0, 0.3, steps)) * 0.05 * (1.1 + np.sin(20 * seconds)), np.float32)

    def export_metadata(self, state: AudioState) -> dict[str, Any]:
        return {"sample_rate": self.rate}

    def step_duration(self) -> float:
        return 1 / self.rate

    def help_for_stride(self, stride: int) -> str | None:
        if stride < _RAW_STRIDE or self.shape().stride == 1:
            return None
        return f"layers with a stride of {stride} are made for samples: use `raw` features, not `{self.features.kind}`"

    def describe_length(self, steps: int) -> str:
        return f"{steps / self.rate:.3g} s"


def sample_of(recordings: Sequence[Recording]) -> Sequence[Recording]:
    """Return some of the recordings, at even steps."""
    return recordings[:: 1 + len(recordings) // _SAMPLED_RECORDINGS]


def headers(recordings: Sequence[Recording]) -> Iterator[AudioInfo]:
    """Yield what is known of each readable recording without decoding it."""
    with AudioReader() as reader:
        for recording in recordings:
            with suppress(AudioError):  # reading the data reports it
                yield reader.info(recording)


def _report_unreadable(examples: Examples[Recording], index: int, error: AudioError, findings: Findings) -> None:
    path = examples.items[index].path
    shown = f"`{Location.of(path)}`" if examples.items[index].embedded is None else "this recording"
    if isinstance(error, SegmentError):
        help = "give segments in seconds; if these columns mean something else, set `segments: false`"
        fault = Fault(Code.INVALID_VALUE, f"this segment is not within `{Location.of(path)}`: {error}", help)
    elif examples.items[index].embedded or os.path.exists(path):  # noqa: PTH110 (never raises)
        help = "convert it to WAV, FLAC, Ogg or MP3, or leave it out"
        fault = Fault(Code.UNREADABLE_AUDIO, f"{shown} cannot be decoded: {error}", help)
    else:
        help = "correct the path; it is relative to the file that names it"
        fault = Fault(Code.MISSING_FILE, f"`{Location.of(path)}` does not exist", help)
    report_fault(fault, index, examples.places, findings)
