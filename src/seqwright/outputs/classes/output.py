"""The `classes` output."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from seqwright.data import OUTPUT, Array, DataFile, Examples, Field, Split, Stored
from seqwright.data.field import ColumnField, Peer
from seqwright.data.table import MISSING
from seqwright.findings import Code, Findings, quoted, suggestion
from seqwright.layers import Shape
from seqwright.outputs.base import Head, Metrics, Prediction, Source
from seqwright.outputs.classes.head import UNSEEN, ClassesHead
from seqwright.outputs.classes.metrics import SIGNS, classification_metrics
from seqwright.outputs.readout import Labelling, readout_shape
from seqwright.settings import Record, Share

_FEWEST_TO_JUDGE = 20  # labels


class ClassesState(Record):
    classes: list[str]  # as typed
    majority: str


class Classes(Labelling[list[str], ClassesState], ColumnField[list[str], ClassesState]):
    """Labels come from a table's column, a list's transcripts, or lines: there, spaces part the labels of steps."""

    kind = "classes"
    has_probabilities = True
    state_type = ClassesState
    network_keys: ClassVar[set[str]] = {"projection", "pooling", "label_smoothing", "metrics"}
    reserved: ClassVar[Collection[str]] = ("columns", "weights")

    label_smoothing: Share = 0.0
    metrics: list[Literal["nll"]] = []  # noqa: RUF012 (pydantic copies defaults)

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if self.column is None:
            return self.with_defaults(per="sequence")
        self.require_column(file)
        labels = () if self.per else file.labels(self.column, Findings()).items
        return self.with_per(any(len(set(row)) > 1 for row in labels), findings)

    def read(self, file: DataFile, findings: Findings) -> Examples[list[str]]:
        if self.per_step and self.column is not None:
            return file.labels(self.column, findings)
        texts = file.texts(self.column, findings, may_be_empty=self.per_step)
        return Examples([text.split() if self.per_step else [text] for text in texts.items], texts.places, texts.ids)

    def texts(self, examples: Examples[list[str]]) -> Sequence[str]:
        return [json.dumps(labels) for labels in examples.items]  # an id cannot name a class unseen in training

    def fit(self, train: Examples[list[str]], peers: Mapping[str, Peer], findings: Findings) -> ClassesState:
        counts = Counter(label for labels in train.items for label in labels) or Counter([""])
        majority = counts.most_common(1)[0][0]
        if len(counts) == 1:
            message = f"every label is {quoted(majority)}, so there is nothing to learn"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, "check which labels are read")
        elif counts.total() >= _FEWEST_TO_JUDGE and len(counts) > 0.75 * counts.total():
            message = f"{counts.total():,} labels fall into {len(counts):,} classes, so most occur only once"
            help = "for numbers use `type: values`, for free text `type: text`; in a table, name the `column`"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, help)
        words = [name for name in counts if not re.fullmatch(r"[+-]?[\d.]+", name)]
        if len(words) == 1 < len(counts) - 1 and words[0].lower() in MISSING:
            index = next(index for index, labels in enumerate(train.items) if words[0] in labels)
            message = f"{quoted(words[0])} looks like a missing label among numbers, but is learnt as a class"
            findings.add("warning", Code.MISSING_VALUE, message, train.places[index], "fill it in, or remove it")
        return ClassesState(classes=sorted(counts, key=_natural_order), majority=majority)

    def symbols(self, state: ClassesState) -> Sequence[str]:
        return state.classes

    def encode(self, examples: Examples[list[str]], state: ClassesState, findings: Findings) -> Iterator[Array]:
        ids = {name: index for index, name in enumerate(state.classes)}
        for index, labels in enumerate(examples.items):
            if unseen := next((label for label in labels if label not in ids), None):
                message = f"no training example has the class {quoted(unseen)}, so it counts as an error"
                help, cause = suggestion(unseen, ids, "classes"), examples.places.whole
                findings.add("warning", Code.UNSEEN_CLASS, message, examples.places[index], help, cause=cause)
            yield np.array([ids.get(label, UNSEEN) for label in labels], np.int32)

    def shape(self, sources: Mapping[str, Source], state: ClassesState) -> Shape:
        return readout_shape(sources, len(state.classes), pooled=not self.per_step)

    def head(self, sources: Mapping[str, Source], state: ClassesState) -> Head:
        return ClassesHead(self.readout(sources, state, self.pooling), state.classes, self.label_smoothing)

    def metric_signs(self) -> dict[str, int]:
        return SIGNS | dict.fromkeys(self.metrics, -1)

    def score(self, values: Sequence[Any], targets: Stored, state: ClassesState, only: str | None = None) -> Metrics:
        predicted = [label for value in values for label in self._labels(value)]
        actual = [label for labels in targets.text_list() for label in json.loads(labels)]
        return classification_metrics(predicted, actual, state.classes)

    def metrics_of_loss(self, loss: float) -> Metrics:
        return dict.fromkeys(self.metrics, loss)

    def baselines(self, split: Split, state: ClassesState) -> dict[str, Sequence[Any]]:
        return {"majority": [[state.majority] * length for length in split[OUTPUT].lengths]}

    def lines(self, predictions: Sequence[Prediction], ids: Sequence[str], id_name: str) -> Iterator[str]:
        classes = (predictions[0].probabilities or ()) if predictions else ()
        rows = (
            zip(self._labels(each.value), *map(np.atleast_1d, (each.probabilities or {}).values()), strict=True)
            for each in predictions
        )
        return self.table(ids, id_name, [self.column or "class", *(f"p({name})" for name in classes)], rows)

    @staticmethod
    def _labels(value: str | list[str]) -> list[str]:
        return [value] if isinstance(value, str) else value


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """Puts `2` before `10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name))], name
