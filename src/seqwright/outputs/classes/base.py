"""One class and a set of classes share their settings, their state and their pictures."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter
from torch import Tensor

from seqwright.data import Array
from seqwright.data.examples import Item
from seqwright.data.field import ColumnField, Field
from seqwright.findings import Code, counted, quoted, refusal, suggestion
from seqwright.layers import Shape
from seqwright.outputs.base import Source
from seqwright.outputs.capabilities import FEWEST_TO_DIFFER, HasClasses
from seqwright.outputs.head import DirectDecoder, OutputDecoder, Tables
from seqwright.outputs.label_base import Labelling
from seqwright.outputs.plot_data import Matrix, plain_numbers
from seqwright.outputs.prediction import Prediction
from seqwright.outputs.readout import readout_shape
from seqwright.settings import Name, Names, Positive, Record, Role, Share, invalid

NO_LABEL = "?"  # in place of a missing one
UNSEEN_NAME = "(not in training)"  # stands for all such classes in the metrics

_BY_CLASS = TypeAdapter(dict[Name, Positive])


def _read_weights(given: Any) -> Any:
    if isinstance(given, dict):
        return _BY_CLASS.validate_python(given)
    if given != "balanced":
        raise invalid(f"`weights` cannot be {quoted(given)}", "write `balanced`, or `{CLASS: WEIGHT, ...}`")
    return "balanced"


_Weights = Literal["balanced"] | dict[str, float]
Weights = Annotated[_Weights, PlainValidator(_read_weights, _Weights), PlainSerializer(lambda weights: weights)]


class Probabilities(Mapping[str, Any]):
    """`Probabilities` maps each class to its row of one array, where a dict would take 60 bytes for each."""

    def __init__(self, ids: Mapping[str, int], by_class: Array) -> None:
        self._ids, self._by_class = ids, by_class

    def __getitem__(self, name: str) -> Any:
        return self._by_class[self._ids[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return repr(dict(self))


class ClassesState(Record):
    """A `ClassesState` holds the classes of the training split, and how often each occurs there."""

    classes: list[str]  # as typed
    counts: list[int]  # of each class in the training data
    labelled: int  # the steps or sequences that they were counted in


class Categories(Labelling[Item, ClassesState], ColumnField[Item, ClassesState], HasClasses):
    """`Categories` is the base of `Classes` and `ClassSets`."""

    kind = "classes"
    state_type = ClassesState

    columns: Annotated[Names | None, Role.DATA] = None
    """Makes each target a set of classes: a column of 0 and 1 for each class."""
    separator: Annotated[Name | None, Role.ENCODING] = None
    """Makes each target a set of classes: what parts their names in one text."""

    classes: Annotated[Names | None, Role.ENCODING] = None
    """The classes, in the order of the scores. By default those of the training data. Not for sets."""
    crf: Annotated[bool, Role.NETWORK] = False
    """With `per: step`, also learns which class may follow which, and answers with the likeliest whole sequence: a
    conditional random field. Not for sets.
    """

    weights: Annotated[Weights | None, Role.OBJECTIVE] = None
    """Of the classes in the training loss: `{CLASS: WEIGHT}`, or `balanced`, which gives every class the same total; in
    a set, it gives a class's presence as much as its absence. By default all weigh 1.
    """
    label_smoothing: Annotated[Share, Role.TRAINING] = 0.0
    """In training, the share of each target that is spread over all classes."""
    metrics: Annotated[list[Literal["nll"]], Role.BOOKKEEPING] = []  # noqa: RUF012 (pydantic copies defaults)
    """Extras. `nll` is the negative log-likelihood, in nats a step or sequence."""

    def agrees_with(self, state: ClassesState, inputs: Mapping[str, Field[Any, Any]]) -> bool:
        are_counts = all(0 <= count <= state.labelled < 2**63 for count in state.counts)
        return (
            self.per is not None
            and are_counts
            and len(set(state.classes)) == len(state.classes) == len(state.counts) > 0
        )

    def symbols(self, state: ClassesState) -> Sequence[str]:
        return state.classes

    def shape(self, sources: Mapping[str, Source], state: ClassesState) -> Shape:
        return readout_shape(sources, len(state.classes), pooled=not self.per_step)

    def class_weights(self, state: ClassesState, balanced: Sequence[float]) -> list[float]:
        if not isinstance(self.weights, dict):
            return list(balanced) if self.weights else [1.0] * len(state.classes)
        for name in self.weights:
            if name not in state.classes:
                message = f"no training example has the class {quoted(name)}"
                help = suggestion(name, state.classes, "classes")
                raise refusal(Code.INVALID_VALUE, message, ("weights", name), help)
        return [self.weights.get(name, 1.0) for name in state.classes]

    def build_decoder(self, state: ClassesState, tables: Tables) -> OutputDecoder[Any]:
        ids = {name: index for index, name in enumerate(state.classes)}

        def predict(scores: Tensor) -> Prediction:
            values, score, probabilities = self._choose(scores, state.classes)
            value, by_class = (values, probabilities.T) if self.per_step else (values[0], probabilities[0])
            return Prediction(value, float(score), probabilities=Probabilities(ids, by_class.numpy()))

        return DirectDecoder(predict)

    @abstractmethod
    def _choose(self, scores: Tensor, classes: Sequence[str]) -> tuple[list[Any], Tensor, Tensor]:
        """Return each step's answer, the log-probability of them all, and the probabilities (steps, classes)."""

    @abstractmethod
    def names_of_steps(self, value: Any) -> list[str]:
        """Return one text for each step of a prediction's `value`."""

    def in_brief(self, value: Any) -> str:
        return super().in_brief(" ".join(self.names_of_steps(value)))

    def sameness(self, values: Sequence[Any], truths: Sequence[Any]) -> str | None:
        said, *others = {name for value in values for name in self.names_of_steps(value)}
        missed = sum(name not in (said, NO_LABEL) for truth in truths for name in self.names_of_steps(truth))
        return f"always {quoted(said)}" if not others and missed >= FEWEST_TO_DIFFER else None

    def examples_to_picture(self) -> int:
        return 1000


_MOST_CLASSES = 20


def confusion_matrix(confusion: Mapping[str, Mapping[str, int]]) -> Matrix:
    """Picture counts by true and then by predicted class. Rare classes share a row and a column."""
    classes = list(confusion)
    kept = _commonest([sum(guesses.values()) for guesses in confusion.values()])
    names = [classes[index] for index in kept]
    position = {name: index for index, name in enumerate(names)}
    names += [f"({len(classes) - len(kept):,} more)"] * (len(kept) < len(classes))
    counts = np.zeros((len(names), len(names)), np.int64)
    for true, guesses in confusion.items():
        for guess, count in guesses.items():
            counts[position.get(true, -1), position.get(guess, -1)] += count
    note = f"Rows are true classes and columns predicted ones, for {counted(int(counts.sum()), 'label')}."
    shares = list(map(plain_numbers, _row_shares(counts)))
    return Matrix(title="Confusion", note=note, rows=names, columns=names, shares=shares, counts=counts.tolist())


def outcomes_matrix(predicted: Array, actual: Array, classes: Sequence[str]) -> Matrix:
    """Picture what is found and missed, from two arrays (sets, classes) of booleans."""
    kept = _commonest(actual.sum(0).tolist())
    said, there = predicted[:, kept], actual[:, kept]
    counts = np.stack([said & there, ~said & there, said & ~there, ~said & ~there], 2).sum(0)
    shares = np.hstack([_row_shares(counts[:, :2]), _row_shares(counts[:, 2:])])
    which = f"the {len(kept)} commonest of {len(classes):,} classes" if len(kept) < len(classes) else "each class"
    return Matrix(
        title="Confusion",
        note=f"For {which}, in {counted(len(actual), 'set')}.",
        rows=[classes[index] for index in kept],
        columns=["found", "missed", "false alarm", "rightly absent"],
        shares=list(map(plain_numbers, shares)),
        counts=counts.tolist(),
    )


def _commonest(counts: Sequence[int]) -> list[int]:
    return sorted(sorted(range(len(counts)), key=lambda index: -counts[index])[:_MOST_CLASSES])


def _row_shares(counts: Array) -> Array:
    return np.asarray(counts / counts.sum(1, keepdims=True).clip(min=1))
