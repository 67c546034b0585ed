"""A `Stream` takes an example in pieces, answers as it goes, and ends with what `predict` gives for the whole.

A network that can do so carries its state from piece to piece. Any other is run again on what it has been given.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqwright.data import Array, Sequences
from seqwright.data.growing_array import Growing
from seqwright.findings import Code, Finding, Location, RefusedError, refusal
from seqwright.inference.predictor import Predictor
from seqwright.layers.streaming import SingleCarry
from seqwright.model.length_checks import shortfall
from seqwright.model.streaming import Latency, StreamingNetwork
from seqwright.ops.torch_state import standard_torch_state
from seqwright.outputs import Prediction
from seqwright.outputs.head import DirectDecoder

PIECE = Location("piece")
Tell = Callable[[Iterable[Finding]], None]


@dataclass(frozen=True)
class Update:
    """An `Update` is what one piece has brought: answers that will not change, and a guess at what follows them."""

    settled: Sequence[Prediction] = ()
    provisional: Prediction | None = None


class Stream(ABC):
    """A `Stream` is one example that arrives in pieces. `Model.stream` gives it, for one thread at a time."""

    def __init__(self, predictor: Predictor, tell: Tell) -> None:
        self._predictor, self._spec, self._architecture = predictor, predictor.spec, predictor.spec.architecture
        self._tell, self._told, self._is_finished = tell, set[Code](), False
        latency = Latency.of(self._architecture, self._spec.states, self._spec.data.window, predictor.network)
        self._online = Online(predictor) if latency and latency.ahead is not None else None

    def feed(self, piece: Any) -> Prediction:
        """Take samples or rows, and return the text so far, the answers for these rows, or the answer so far.

        Its `value` is None while there is nothing to say yet. A faulty piece raises `RefusedError`, and is left out.
        """
        update = self.advance(piece)
        return update.provisional or next(iter(update.settled), Prediction(None))

    def advance(self, piece: Any) -> Update:
        """Do as `feed`, but return only what is new, with what is settled apart."""
        self._require_open()
        with standard_torch_state():
            return self._advance(piece)

    def finish(self) -> Prediction:
        """End the stream, and return what `predict` gives for all its pieces together."""
        self._require_open()
        self._is_finished = True
        with standard_torch_state():
            return self._finish()

    @abstractmethod
    def _advance(self, piece: Any) -> Update: ...

    @abstractmethod
    def _finish(self) -> Prediction: ...

    def _require_open(self) -> None:
        if self._is_finished:
            raise ValueError("this stream is finished; start another")

    def _predict(self, example: Any, is_whole: bool) -> Prediction:
        """Answer an example as `predict` does. Only a whole one raises its fault, or is worth a warning."""
        predictions = replace(self._predictor, keep_going=True).for_examples([example])
        [prediction] = predictions
        if is_whole and prediction.error:
            raise RefusedError([replace(prediction.error, at=Location("stream"))])
        if is_whole:
            self._remark(predictions.findings)
        return prediction

    def _remark(self, findings: Iterable[Finding]) -> None:
        new = {each.code: replace(each, at=PIECE) for each in findings if each.code not in self._told}
        self._told |= new.keys()
        self._tell(new.values())


class Online:
    """`Online` is a network and its decoder, with the state that they carry through one stream."""

    def __init__(self, predictor: Predictor) -> None:
        self._architecture, self._head = predictor.spec.architecture, predictor.network.head
        self._network, self._device = StreamingNetwork(self._architecture, predictor.network), predictor.network.device
        self._decoder = predictor.spec.decoder
        self._search = self._decoder.online(self._head)
        self._state: list[Tensor] = []
        self._scores, self._latest = Growing(), Update()
        self._nothing: Array = np.zeros(0, np.float32)
        self._steps = 0

    def advance(self, steps: Array) -> Update:
        """Take further steps, as the input stores them."""
        scores = self._step(steps, is_last=False)
        if not len(scores):
            return self._latest
        if self._search:
            self._latest = Update(provisional=self._search.so_far())
        elif self._network.pools:
            self._latest = Update(provisional=self._answer(scores))
        else:
            return Update(settled=[self._answer(scores)])
        return self._latest

    def finish(self) -> Prediction:
        scores = self._step(self._nothing, is_last=True) if self._steps else self._nothing
        if self._search:
            return self._search.finish()
        if len(scores := scores if self._network.pools else self._scores.array):
            return self._answer(scores)
        fault, needed = shortfall(self._architecture, self._network.name, self._steps)
        raise refusal(Code.INPUT_TOO_SHORT, f"this stream {fault}", Location("stream"), f"feed it at least {needed}")

    @torch.inference_mode()
    def _step(self, steps: Array, is_last: bool) -> Array:
        """Return the scores of the steps that have become final, or of all so far if they are pooled."""
        self._nothing, self._steps = steps[:0].copy(), self._steps + len(steps)
        padded = steps if len(steps) else np.zeros((1, *steps.shape[1:]), np.float32)
        piece = Sequences(torch.tensor(padded[None]), torch.tensor([len(steps)])).to(self._device)
        carry = SingleCarry(self._state, torch.tensor([is_last], device=self._device))
        encoded, self._state = self._network(piece, carry), carry.kept
        scores = self._head.scores(self._network.scored(encoded)).values[0, : int(encoded.sources[0].lengths)]
        found = scores.float().cpu().numpy()
        if self._search:
            self._search.advance(found)
        elif not self._network.pools:
            self._scores.append(found)
        return found

    def _answer(self, scores: Array) -> Prediction:
        assert isinstance(self._decoder, DirectDecoder)
        return self._decoder.predict(torch.from_numpy(scores))


def later_steps(prediction: Prediction, start: int) -> Prediction:
    """Return an answer for each step, without its first ones. The score was that of all."""
    probabilities = prediction.probabilities and {name: own[start:] for name, own in prediction.probabilities.items()}
    times = prediction.times and prediction.times[start:]
    return replace(prediction, value=prediction.value[start:], score=None, probabilities=probabilities, times=times)
