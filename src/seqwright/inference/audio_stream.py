"""This module follows a recording as it is made.

`predict` cuts a long recording at its pauses, and so does a stream, as soon as each cut is certain. What lies before it
is then settled and forgotten, which keeps the memory flat and the network within the lengths that it has learnt from.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from seqwright.data import Array, Split, Stored
from seqwright.data.audio import Converter
from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.data.formats.in_memory import as_samples
from seqwright.data.growing_array import Growing
from seqwright.findings import RefusedError
from seqwright.inference.evaluation import spanning
from seqwright.inference.predictor import Predictor
from seqwright.inference.streams import PIECE, Online, Stream, Tell, Update
from seqwright.outputs import Prediction
from seqwright.outputs.capabilities import WritesText
from seqwright.outputs.metrics.text import joined_sentences


class AudioStream(Stream):
    """An `AudioStream` takes samples of one channel, at `sample_rate` or else at the model's own."""

    def __init__(self, predictor: Predictor, tell: Tell, sample_rate: int | None = None) -> None:
        super().__init__(predictor, tell)
        [(self._name, self._input)] = self._architecture.inputs.items()
        output, rate = self._architecture.output, round(1 / self._input.step_duration())
        self.sample_rate = sample_rate or rate
        self._converter, self._state = Converter(self.sample_rate, rate), self._spec.states[self._name]
        self._writer = output if isinstance(output, WritesText) else None
        self._held, self._start = Growing(), 0  # the samples since the last cut, and where that is
        self._answered, self._guess = 0, Update()  # how many of them a network without state has heard, and as what
        self._parts: list[Prediction] = []
        self._offsets: list[float] = []
        self._said = Prediction("")

    def feed(self, piece: Any) -> Prediction:
        if self._writer is None:
            return super().feed(piece)
        update = self.advance(piece)
        for part in update.settled:
            self._said = _followed(self._said, part)
        return _followed(self._said, update.provisional) if update.provisional else self._said

    def _advance(self, piece: Any) -> Update:
        if isinstance(samples := as_samples(piece), Fault):
            raise RefusedError([samples._replace(help="pass one channel of samples, from -1 to 1").at(PIECE)])
        samples, start = self._converter.convert(samples[:, None]), self._start
        if self._writer or not self._online:
            self._held.append(samples)
        settled = self._settle(is_whole=False)
        if self._online and start == self._start:
            update = self._online.advance(samples)
        elif self._online:
            self._online = Online(self._predictor)
            update = self._online.advance(self._held.array)
        else:
            update = self._guess_at_pause()
        if self._writer is None:
            return update
        return Update(settled, update.provisional and self._placed(update.provisional, self._start))

    def _finish(self) -> Prediction:
        self._held.append(last := self._converter.flush())
        if self._writer and self._is_long:
            self._settle(is_whole=True)
            return self._writer.joined(self._parts, self._offsets, 1)
        if not self._online:
            return self._predict(self._held.array, is_whole=True)
        self._online.advance(last)
        return spanning(self._spec, self._online.finish(), self._as_split([self._held.array]), 0)

    @property
    def _is_long(self) -> bool:
        return self._start + len(self._held) > (self._input.longest_uncut(self._state) or np.inf)

    def _settle(self, is_whole: bool) -> list[Prediction]:
        """Answer the pieces that `predict` is now certain to cut, and drop their samples."""
        if not (self._writer and self._is_long):
            return []
        spans, rest = self._input.cut(self._held.array, self._state, is_whole)
        parts = self._predictor.answer(self._as_split([self._held.array[span] for span in spans])) if spans else []
        starts = [self._start + span.start for span in spans]
        self._parts += parts
        self._offsets += [start * self._input.step_duration() for start in starts]
        if rest:
            self._held.drop(rest)
            self._start, self._answered, self._guess = self._start + rest, 0, Update()
        return list(map(self._placed, parts, starts))

    def _guess_at_pause(self) -> Update:
        if len(self._held) and self._input.has_paused(self._held.array, self._answered):
            guess = self._predict(self._held.array, is_whole=False)
            self._answered, self._guess = len(self._held), Update(provisional=None if guess.error else guess)
        return self._guess

    def _placed(self, prediction: Prediction, start: int) -> Prediction:
        assert self._writer
        return self._writer.joined([prediction], [start * self._input.step_duration()], 1) if start else prediction

    def _as_split(self, recordings: list[Array]) -> Split:
        return Split({self._name: Stored.in_memory(recordings, Places.in_python("stream", np.arange(len(recordings))))})


def _followed(first: Prediction, second: Prediction) -> Prediction:
    if not first.value:
        return second
    # Only the end of the first text decides the joint, however long that text has grown.
    value = first.value[:-2] + joined_sentences([first.value[-2:], second.value])
    return replace(
        second, value=value, score=(first.score or 0) + (second.score or 0), words=first.words + second.words
    )
