"""With a `base_model`, an `audio` input hands the samples to that network."""

import heapq
import math
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import Self

import numpy as np
from torch import nn

from seqwright.data import Array, DataFile, Examples, Scaler, Stored
from seqwright.data.audio import Recording
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, refusal
from seqwright.inputs.audio.input import Audio, AudioState, headers, sample_of
from seqwright.inputs.audio.segmentation import cut_at_pauses
from seqwright.inputs.base import InputContext
from seqwright.inputs.pretrained import BaseContext, PretrainedInput
from seqwright.layers import Layer, Purpose
from seqwright.layers.activations import Gelu
from seqwright.layers.containers import Residual
from seqwright.layers.conv import Conv
from seqwright.layers.dropout import Dropout, SpecAugment
from seqwright.layers.linear import Linear
from seqwright.layers.norms import BatchNorm, LayerNorm
from seqwright.pretrained.whisper import Whisper

_KEPT_SHARE = 2 / 3  # of a frozen encoder; the layers above serve its own task, and say less of the sounds
_UPPER_LAYERS = 4  # that learn on a CPU, below a head that is kept
_HEAD_WIDTH = 192
_PERTURBATION = 0.15
_FEWEST_TO_SHORTEN = 200  # recordings; from fewer, Whisper does not get used to a shorter window
_SHORTEST_WINDOW = 5  # seconds
_LOOKED_AT, _LISTENED_TO, _MOST_BLOCKS = 30, 3, 30
_LEAST_FILLED = 0.6  # of Whisper's window, which costs the same however little it holds
_UNTRAINED_SECONDS = 20  # the pieces of a long recording


class PretrainedAudio(PretrainedInput[Recording, AudioState], Audio):
    """`PretrainedAudio` is an `audio` input with a `base_model`."""

    def with_base_defaults(self, context: BaseContext, files: Sequence[DataFile]) -> Self:
        base, is_whisper = self.base, self.backbone_type is Whisper
        decodes = is_whisper and self.may_keep_head(context)
        if decodes or context.has_compute:
            base = base.with_defaults(learn=self.usual_learning(context))
        elif context.needs_head and self.may_keep_head(context):
            base = base.with_defaults(learn=min(_UPPER_LAYERS, base.depth))
        base = base.with_defaults(learn=0)
        if base.is_frozen and not is_whisper and self.layers != []:
            base = base.with_defaults(layers=math.ceil(_KEPT_SHARE * base.depth))
        if is_whisper and files and not base.seconds:
            base = base.with_defaults(seconds=self._window_for(files))
        keeps_head = decodes or (self.may_keep_head(context) and base.is_whole and not is_whisper)
        keeps_head = keeps_head and (base.learns or decodes or self.layers == [])
        chosen = self.with_base(**dict(base) | {"gives": "memory" if decodes else "steps", "keeps_head": keeps_head})
        # Cached features are stretched in place of the samples, which costs next to nothing.
        is_open = (
            files and "speed_perturbation" not in self.model_fields_set and context.purpose != "steps" and not self.join
        )
        return (
            chosen.model_copy(update={"speed_perturbation": _PERTURBATION})
            if is_open and not chosen.base.learns
            else chosen
        )

    def _window_for(self, files: Sequence[DataFile]) -> int:
        most, seconds = Whisper.seconds(self.base), list[float]()
        for file in files:
            with Findings().scope():  # reading the data reports its faults
                recordings = file.recordings(self.column, Findings(), self._first_folder, self.segments)
                seconds += [info.seconds for info in headers(recordings.items)]
        if len(seconds) < _FEWEST_TO_SHORTEN:
            return most
        return min(max(math.ceil(max(seconds) + 1), _SHORTEST_WINDOW), most)

    def languages_heard(self, front_end: nn.Module, file: DataFile) -> list[str]:
        """Listen to the longest of some recordings, as a word or two say little of their language."""
        if not isinstance(front_end, Whisper) or not Whisper.languages(self.base):
            return []
        recordings = file.recordings(self.column, Findings(), self._first_folder, self.segments)
        sample = recordings.take(np.arange(0, len(recordings), 1 + len(recordings) // _LOOKED_AT))
        starts = (
            np.concatenate([np.zeros(0, np.float32), *islice(blocks, _MOST_BLOCKS)])
            for blocks in self.model_copy(update={"sample_rate": self._base_rate}).encode(sample, _state(0), Findings())
        )
        longest = heapq.nlargest(_LISTENED_TO, filter(len, starts), len)
        stored = (
            Stored.in_memory([each[: front_end.window_samples] for each in longest], sample.places) if longest else None
        )
        return front_end.heard_languages(stored.padded()) if stored else []

    def layers_after_frozen_base(self, purpose: Purpose, stride: int) -> list[Layer]:
        width = self.base.facts.width
        masks = SpecAugment(frequency_masks=8, frequency_width=width // 20, time_masks=2, time_width=8)
        if purpose in ("summary", "attention"):
            return [BatchNorm(), masks, *[Linear(size=_HEAD_WIDTH)] * (purpose == "attention")]
        block = Residual(layers=[LayerNorm(), Conv(channels=_HEAD_WIDTH, kernel=5), Gelu(), Dropout(rate=0.2)])
        first = [Linear(size=_HEAD_WIDTH), Gelu(), Conv(channels=_HEAD_WIDTH, kernel=5, stride=stride)]
        return [BatchNorm(), masks, *first, block, block, LayerNorm()]

    def complete(self, file: DataFile, context: InputContext, findings: Findings) -> Self:
        self.refuse_beside_base("features")
        if self.sample_rate not in (None, self._base_rate):
            message = f"the base model has learnt from {self._base_rate:,} Hz, and would hear all else at a wrong pitch"
            raise refusal(Code.INVALID_VALUE, message, ("sample_rate",), "remove it: recordings are resampled")
        return Audio.complete(self.with_defaults(sample_rate=self._base_rate), file, context, findings)

    @property
    def _base_rate(self) -> int:
        return int(self.base.facts.preprocessor["sampling_rate"])

    def untrained(self, horizon: int) -> tuple[Self, AudioState]:
        state = _state(self.longest_input() or _UNTRAINED_SECONDS * self._base_rate)
        return self.with_defaults(sample_rate=self._base_rate), state

    def fit(self, train: Examples[Recording], peers: Mapping[str, Peer], findings: Findings) -> AudioState:
        seconds = chain([0.0], (info.seconds for info in headers(sample_of(train.items))))
        return _state(round(max(seconds) * self.rate))

    def agrees_with(self, state: AudioState, inputs: Mapping[str, object]) -> bool:
        return self.base.is_complete() and self.sample_rate == self._base_rate

    def front_end(self, state: AudioState) -> nn.Module:
        return self.backbone_type(self.base)

    def longest_uncut(self, state: AudioState) -> int:
        return self.longest_input() or super().longest_uncut(state)

    def cut(self, example: Array, state: AudioState, is_whole: bool = True) -> tuple[list[slice], int]:
        if not (window := self.longest_input()):
            return super().cut(example, state, is_whole)
        return cut_at_pauses(example, self.rate, window, is_whole, _LEAST_FILLED)

    def dummy_input(self, state: AudioState, steps: int, random: np.random.Generator) -> Array:
        most = self.longest_input() or steps
        return super().dummy_input(state, steps if steps <= most else int(random.integers(most // 2, most)), random)

    def help_for_stride(self, stride: int) -> str | None:
        return None


def _state(longest: int) -> AudioState:
    return AudioState(scaler=Scaler.fit((), 0), longest=longest)
