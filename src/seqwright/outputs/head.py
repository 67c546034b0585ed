"""An output's `Head` turns encoded inputs into scores and a loss, and its `OutputDecoder` turns those into predictions.

Predicting changes neither, so any number of threads may share them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor, nn

from seqwright.data import Array, Batch, Sequences
from seqwright.decoding import SpecialIds, StepDecoder
from seqwright.outputs.prediction import Prediction

# Arrays that only prediction needs, such as a language model's, by the setting that they come from and by name.
Tables = Mapping[str, Mapping[str, Array]]


@dataclass(frozen=True)
class Encoded:
    """An `Encoded` is a batch after the inputs' layers, as a head receives it."""

    sources: list[Sequences]  # one for each encoder
    inputs: Batch  # as stored: not scaled
    typed_tokens: Callable[[], Sequence[Sequence[str]]] = list  # of each example of the first source, if that is text
    typed_texts: Callable[[], Sequence[str]] = list  # likewise
    token_ends: Callable[[str], Array] | None = None  # where in such a text each of its tokens ends
    others: Sequence[tuple["Head", "Encoded"]] = ()  # the further members of an ensemble, each with the same batch


class Head(nn.Module):
    """A `Head` is the output's part of the network: its last projection and its loss.

    Unless it has a `stepper`, its `forward` takes `Encoded` and returns `Sequences`, which an exported graph gives too.
    """

    special: SpecialIds  # only of a head that has a `stepper`
    needs_all_steps: ClassVar[bool] = False  # whether its answer for a step may change with any later one

    @abstractmethod
    def loss(self, encoded: Encoded, targets: Sequences) -> tuple[Tensor, Tensor]:
        """Return the summed loss and the weight of that sum, so that batches can be added up before dividing."""

    def weighted_loss(self, encoded: Encoded, targets: Sequences, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Do as `loss`, with each example counted by its one of `weights`. A costly head overrides this."""
        total = count = weights.new_zeros(())
        for weight in weights.unique().tolist():
            rows = (weights == weight).nonzero()[:, 0]
            inputs = {name: each.take(rows) for name, each in encoded.inputs.items()}
            own = self.loss(Encoded([source.take(rows) for source in encoded.sources], inputs), targets.take(rows))
            total, count = total + weight * own[0], count + weight * own[1]
        return total, count

    def scores(self, encoded: Encoded) -> Sequences:
        """Return what the output's decoder reads, which is by default the result of `forward`."""
        result: Sequences = self(encoded)
        return result

    def mean_of(self, scores: Sequence[Tensor]) -> Tensor:
        """Return the `scores` of an ensemble, from the values of those of its members."""
        return torch.stack(list(scores)).mean(0)

    def stepper(self) -> StepDecoder | None:
        """Return what a search drives, if predictions are made a token at a time."""
        return None

    def export_metadata(self) -> dict[str, Any]:
        """Return what has been learnt, and is needed outside an exported graph."""
        return {}


def joint_scores(head: Head, encoded: Encoded) -> Sequences:
    """Return the head's scores, averaged with those of any other members of an ensemble."""
    scores, others = head.scores(encoded), [own.scores(its).values for own, its in encoded.others]
    return scores.with_values(head.mean_of([scores.values, *others])) if others else scores


SomeHead = TypeVar("SomeHead", bound=Head)


class OnlineSearch(ABC):
    """An `OnlineSearch` takes the scores of one example as they come."""

    @abstractmethod
    def advance(self, scores: Array) -> None:
        """Search on through (steps, width)."""

    @abstractmethod
    def so_far(self) -> Prediction:
        """Return the answer that leads at present."""

    @abstractmethod
    def finish(self) -> Prediction:
        """Return what `decode` gives for all the steps."""


class OutputDecoder(ABC, Generic[SomeHead]):
    """An `OutputDecoder` turns a head's scores into predictions. It holds no weights, and never changes."""

    takes_ensembles: ClassVar[bool] = False  # whether `decode` heeds the `others` of an `Encoded`

    @abstractmethod
    def decode(self, head: SomeHead, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        """Return one prediction for each example of the batch."""

    def online(self, head: SomeHead) -> OnlineSearch | None:
        """Start a search over the scores of a stream, if this decoder searches through steps."""
        return None

    def detailed(self) -> Self:
        """Return a decoder whose predictions hold all that the report's pictures are made from."""
        return self

    def for_evaluation(self) -> "OutputDecoder[SomeHead]":
        """Return the decoder whose predictions the output's metrics are made from."""
        return self

    def going_on(self) -> Self:
        """Return the decoder for the later pieces of an input that was cut."""
        return self


@dataclass(frozen=True)
class DirectDecoder(OutputDecoder[Head]):
    """A `DirectDecoder` needs no search: `predict` maps one example's scores, (steps, width), to its prediction."""

    takes_ensembles = True

    predict: Callable[[Tensor], Prediction]

    def decode(self, head: Head, encoded: Encoded, n_best: int = 1) -> list[Prediction]:
        scores = joint_scores(head, encoded)
        examples = zip(scores.values.cpu(), scores.lengths.tolist(), strict=True)
        return [self.predict(padded[:length]) for padded, length in examples]
