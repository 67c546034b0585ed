"""The `classes` output gives one class for each step or sequence."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor

from seqwright.data import OUTPUT, Array, DataFile, Examples, Field, Split, Stored
from seqwright.data.drift import other_frequencies
from seqwright.data.field import DetectsDrift, Peer
from seqwright.data.name_normalization import Labels, label_key, note_lookalikes
from seqwright.data.tables.numbers import MISSING
from seqwright.findings import Code, Findings, counted, natural_order, quoted, refusal, suggestion
from seqwright.layers import Bounds, Shape
from seqwright.outputs.base import Metrics, MetricSet, Source
from seqwright.outputs.capabilities import Objection, StartsFromHead, Targets
from seqwright.outputs.classes.base import NO_LABEL, UNSEEN_NAME, Categories, ClassesState, confusion_matrix
from seqwright.outputs.classes.crf import CrfDecoder, CrfHead
from seqwright.outputs.classes.head import UNLABELLED, UNSEEN, UNSEEN_INSIDE, ClassesHead
from seqwright.outputs.classes.multi_label import ClassSets
from seqwright.outputs.example_metrics import Tally, ratio
from seqwright.outputs.head import Head, OutputDecoder, Tables
from seqwright.outputs.metrics.classification import (
    OUTSIDE,
    SIGNS,
    EntityCounts,
    are_entity_tags,
    classification_metrics,
    continuation_of,
    continues_entity,
    entities,
)
from seqwright.outputs.plot_data import Picture, Sample
from seqwright.outputs.readout import for_softmax
from seqwright.pretrained import BaseModelSettings
from seqwright.pretrained.base_model_settings import HeadKind
from seqwright.settings import Choice

_FEWEST_TO_JUDGE = 20  # labels
_MOST_GRADES = 20  # numbers with a fraction that may still be classes, as half stars are


class Classes(Categories[list[str]], DetectsDrift, StartsFromHead):
    """This output is a class for each step or for each sequence. Without a `column`, the labels are a label file's only
    column, a list's transcripts, or lines, where spaces part the labels of steps.

    An empty label stands for a missing one.
    """

    @classmethod
    def variant(cls, keys: Mapping[str, Any]) -> type[Choice]:
        return cls if keys.get("columns") is None and keys.get("separator") is None else ClassSets

    @classmethod
    def variants(cls) -> Sequence[type[Choice]]:
        return [cls, ClassSets]

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Any:
        columns = [self.column] if self.column else file.own_columns()
        if len(columns) > 1:
            message = f"the targets have {counted(len(columns), 'column')}, so each is a class that is there or not"
            findings.add("note", Code.INFERRED_SETTING, message, help="set `column` if one of them names the class")
            return ClassSets(**dict(self) | {"columns": columns}).complete(file, inputs, findings)
        if not columns:
            return self.with_defaults(per="sequence")
        self.require_column(file)

        def varies() -> bool:
            return any(len(set(row) - {""}) > 1 for row in file.labels(columns[0], Findings(), may_be_empty=True).items)

        return self.with_defaults(column=columns[0]).with_per(file, varies, findings)

    def takes_head(self, base: BaseModelSettings, train: Targets) -> bool:
        is_plain = self.projects() and not self.pooling
        return is_plain and self._knows(base, {label for labels in train() for label in labels if label}, 0.5)

    def _knows(self, base: BaseModelSettings, classes: Collection[str], share: float) -> bool:
        """Tell whether the base has a head of this output's kind, which knows over that `share` of the `classes`."""
        known = set(map(str.casefold, base.facts.labels))
        is_alike = base.facts.head == ("tags" if self.per_step else "class")
        return is_alike and sum(name.casefold() in known for name in classes) > share * len(classes)

    def untrained(self, base: BaseModelSettings, inputs: Mapping[str, Field[Any, Any]]) -> tuple[Self, ClassesState]:
        labels = base.facts.labels
        return self.with_defaults(projection=True), ClassesState(classes=labels, counts=[0] * len(labels), labelled=0)

    def rows_of_head(self, labels: Sequence[str], state: ClassesState) -> list[int | None]:
        rows = {label.casefold(): row for row, label in enumerate(labels)} | {
            label: row for row, label in enumerate(labels)
        }
        return [rows.get(name, rows.get(name.casefold())) for name in state.classes]

    def head_labels(self, state: ClassesState) -> list[str]:
        return state.classes

    def published_kind(self) -> HeadKind | None:
        return None if self.crf or not self.projects() else "tags" if self.per_step else "class"

    def compares_with(self, base: BaseModelSettings, state: ClassesState) -> bool:
        return self._knows(base, state.classes, 0.5)

    def as_answers(self, values: Sequence[Any], targets: Stored, state: ClassesState) -> Sequence[Any]:
        """A class that the training data lacks counts as the commonest, such as `O`."""
        own, usual = {name.casefold(): name for name in state.classes}, state.classes[int(np.argmax(state.counts))]
        return [[own.get(name.casefold(), usual) for name in self.names_of_steps(value)] for value in values]

    def read(self, file: DataFile, findings: Findings) -> Examples[list[str]]:
        if self.reads_each_row(file) and self.column is not None and not self._labels_words(file):
            return file.labels(self.column, findings, may_be_empty=self.allows_missing())
        texts = file.texts(self.column, findings, may_be_empty=self.per_step or self.allows_missing())
        return Examples([text.split() if self.per_step else [text] for text in texts.items], texts.places, texts.ids)

    def _labels_words(self, file: DataFile) -> bool:
        """Tell whether the labels of all steps share a cell or a line, as the words of a text do."""
        assert self.column is not None
        if not self.per_step or file.series_files:
            return False
        return file.format.lacks_names(self.column) or file.groups.are_single_rows

    def padded(self, item: list[str], before: int, after: int) -> list[str]:
        return [*[""] * before, *item, *[""] * after]

    def strata(self, examples: Examples[list[str]]) -> Sequence[Hashable] | None:
        return None if self.per_step else [labels[-1] for labels in examples.items]

    def fit(self, train: Examples[list[str]], peers: Mapping[str, Peer], findings: Findings) -> ClassesState:
        every = [label for labels in train.items for label in labels]
        owners = np.repeat(np.arange(len(train)), list(map(len, train.items)))
        note_lookalikes(every, train.places.take(owners), findings)
        typed = Counter(filter(None, every)) or Counter([""])
        usual = {label_key(label): label for label, _ in reversed(typed.most_common())}
        counts = Counter[str]()
        for label, count in typed.items():
            counts[usual[label_key(label)]] += count
        if len(counts) == 1:
            message = f"every label is {quoted(next(iter(counts)))}, so there is nothing to learn"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, "check which labels are read")
        elif counts.total() >= _FEWEST_TO_JUDGE and len(counts) > 0.75 * counts.total():
            message = f"{counts.total():,} labels fall into {len(counts):,} classes, so most occur only once"
            help = "for numbers use `type: values`, for free text `type: text`; in a table, name the `column`"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, help)
        else:
            _warn_of_fractions(train, counts, findings)
        words = [name for name in counts if not re.fullmatch(r"[+-]?[\d.]+", name)]
        if len(words) == 1 < len(counts) - 1 and words[0].lower() in MISSING:
            index = next(index for index, labels in enumerate(train.items) if words[0] in labels)
            message = f"{quoted(words[0])} looks like a missing label among numbers, but is learnt as a class"
            findings.add("warning", Code.MISSING_VALUE, message, train.places[index], "fill it in, or remove it")
        classes = self.classes or sorted(counts, key=natural_order)
        known, found = Labels(classes), Counter[int]()
        for label, count in counts.items():
            found[known.find(label, UNSEEN)] += count
        if found[UNSEEN]:
            label = next(label for label in typed if known.find(label, UNSEEN) == UNSEEN)
            at = train.places[next((index for index, labels in enumerate(train.items) if label in labels), 0)]
            message = f"the label {quoted(label)} is not among the classes that the model is told to have"
            raise refusal(Code.UNSEEN_CLASS, message, at, f"add it to them; {suggestion(label, classes, 'classes')}")
        return ClassesState(
            classes=classes, counts=[found[index] for index in range(len(classes))], labelled=counts.total()
        )

    def covers(self, targets: Examples[list[str]], state: ClassesState) -> bool:
        known, labels = Labels(state.classes), {label for labels in targets.items for label in labels if label}
        return all(known.find(label, UNSEEN) != UNSEEN for label in labels)

    def encode(self, examples: Examples[list[str]], state: ClassesState, findings: Findings) -> Iterator[Array]:
        known = Labels(state.classes)
        for index, labels in enumerate(examples.items):
            found = {label: known.find(label, UNSEEN) if label else UNLABELLED for label in dict.fromkeys(labels)}
            if unseen := next((label for label, own in found.items() if own == UNSEEN), None):
                message = f"no training example has the class {quoted(unseen)}, so it counts as an error"
                help, cause = suggestion(unseen, state.classes, "classes"), examples.places.whole
                findings.add("warning", Code.UNSEEN_CLASS, message, examples.places[index], help, cause=cause)
                if self._tags_entities(state):
                    found |= {
                        tag: UNSEEN_INSIDE for tag, own in found.items() if own == UNSEEN and continues_entity(tag)
                    }
            yield np.array([found[label] for label in labels], np.int32)

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        if self.crf and not self.per_step:
            message, help = "a `crf` links the classes of steps, but there is one a sequence", "remove it"
            raise refusal(Code.INVALID_VALUE, message, ("crf",), help)
        if key := next((key for key in ("weights", "label_smoothing") if self.crf and getattr(self, key)), None):
            message = f"`{key}` acts on single labels, but the loss of a `crf` is that of whole sequences"
            raise refusal(Code.INVALID_VALUE, message, (key,), "keep one of the two")
        return super().attach(sources, findings)

    def shape(self, sources: Mapping[str, Source], state: ClassesState) -> Shape:
        shape = super().shape(sources, state)
        return shape.seeing_all(ahead=True) if self.crf else shape

    def build_decoder(self, state: ClassesState, tables: Tables) -> OutputDecoder[Any]:
        return CrfDecoder(state.classes) if self.crf else super().build_decoder(state, tables)

    def head(self, sources: Mapping[str, Source], state: ClassesState) -> Head:
        if self.crf:
            return CrfHead(self.readout(sources, state), len(state.classes))
        weights = self.class_weights(
            state, [state.labelled / len(state.counts) / max(count, 1) for count in state.counts]
        )
        return ClassesHead(self.readout(sources, state, self.pooling), weights, self.label_smoothing)

    def _choose(self, scores: Tensor, classes: Sequence[str]) -> tuple[list[Any], Tensor, Tensor]:
        best, ids = scores.max(1)
        return [classes[index] for index in ids.tolist()], best.sum(), scores.exp()

    def objection_to(self, bounds: Bounds, state: ClassesState) -> Objection | None:
        return for_softmax(bounds, len(state.classes))

    def export_metadata(self, state: ClassesState) -> dict[str, Any]:
        return {"classes": state.classes, "per": self.per, "sets": False}

    def metric_set(self) -> MetricSet:
        select_by = "f1" if self.weights else "accuracy"  # accuracy would undo the weights
        return MetricSet(
            SIGNS | dict.fromkeys(self.metrics, -1), select_by, dict.fromkeys(self.metrics, float), _advice_on_unseen
        )

    def headline(self, state: ClassesState) -> tuple[str, int]:
        return ("f1", 1) if self._tags_entities(state) else super().headline(state)

    def score(self, values: Iterable[Any], targets: Stored, state: ClassesState, only: str | None = None) -> Metrics:
        ids, unseen = {name: index for index, name in enumerate(state.classes)}, len(state.classes)
        counts = Counter[tuple[int, int]]()
        found = EntityCounts(state.classes) if self._tags_entities(state) else None
        for index, value in enumerate(values):
            said, actual = self.names_of_steps(value), targets[index].tolist()
            pairs = zip(actual, said, strict=True)
            counts.update((true if true >= 0 else unseen, ids[name]) for true, name in pairs if true != UNLABELLED)
            if found:
                labelled = (OUTSIDE if true == UNLABELLED else name for true, name in zip(actual, said, strict=True))
                found.add(entities(labelled), entities(_true_tags(actual, state.classes)))
        classes = state.classes + [UNSEEN_NAME] * any(true == unseen for true, _ in counts)
        return classification_metrics(counts, classes, self._positive(state)) | (found.metrics() if found else {})

    def tallies(self, targets: Stored, state: ClassesState) -> dict[str, Tally]:
        ids = {name: index for index, name in enumerate(state.classes)}

        def right_labels(index: int, value: Any) -> tuple[int, int]:
            said = [ids[name] for name in self.names_of_steps(value)]
            return int((targets[index] == said).sum()), int((targets[index] != UNLABELLED).sum())

        def right_entities(index: int, value: Any) -> tuple[int, int]:
            actual = targets[index].tolist()
            said = entities(OUTSIDE if true == UNLABELLED else name for true, name in zip(actual, value, strict=True))
            present = entities(_true_tags(actual, state.classes))
            return 2 * len(said & present), len(said) + len(present)

        by_entity = {"f1": Tally(right_entities, ratio)} if self._tags_entities(state) else {}
        return by_entity | {"accuracy": Tally(right_labels, ratio)}

    def _tags_entities(self, state: ClassesState) -> bool:
        return self.per_step and are_entity_tags(state.classes)

    def _positive(self, state: ClassesState) -> int | None:
        """Return the one of two classes that is to be found: the second, as in DL4J and scikit-learn, but never `O`."""
        if len(state.classes) != 2:
            return None
        return 0 if self.per_step and state.classes[1].upper() == OUTSIDE else 1

    def baselines(self, split: Split, state: ClassesState) -> dict[str, Iterable[Any]]:
        majority = state.classes[int(np.argmax(state.counts))]
        guesses: Iterable[Any] = ([majority] * length for length in split[OUTPUT].lengths)
        return {"majority": guesses} if state.labelled else {}  # a base model that is used as it is has no counts

    def baseline_losses(self, targets: Stored, state: ClassesState) -> dict[str, float]:
        ids = targets.rows()
        counts = np.array(state.counts)[ids[ids >= 0]]
        return {"majority": -np.log(counts / state.labelled).mean()} if len(counts) and state.labelled else {}

    def difference(self, train: Stored, other: Stored, state: ClassesState) -> str | None:
        return other_frequencies(state.classes, "class", train, other)

    def true_values(self, targets: Stored, state: ClassesState) -> list[Any]:
        names = dict(enumerate(state.classes)) | {UNSEEN: UNSEEN_NAME, UNSEEN_INSIDE: UNSEEN_NAME, UNLABELLED: NO_LABEL}
        return [[names[label] for label in targets[index].tolist()] for index in range(len(targets))]

    def names_of_steps(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else list(value)

    def pictures(self, sample: Sample, state: ClassesState) -> Sequence[Picture]:
        metrics = self.score((each.value for each in sample.predictions), sample.targets, state)
        return [confusion_matrix(metrics["confusion"])]

    def cell_names(self) -> Sequence[str]:
        return [self.column or "class"]

    def cells(self, value: Any) -> Iterable[Sequence[Any]]:
        return ([label] for label in self.names_of_steps(value))


def _true_tags(ids: Sequence[int], classes: Sequence[str]) -> list[str]:
    """Return the tags of stored `ids`. One that training lacks makes an entity which no prediction can match."""
    tags: list[str] = []
    for index in ids:
        if index >= 0:
            tags.append(classes[index])
        elif index == UNLABELLED:
            tags.append(OUTSIDE)
        elif index == UNSEEN_INSIDE and tags and (inside := continuation_of(tags[-1])):
            tags.append(inside)
        else:
            tags.append(f"B-{UNSEEN_NAME}")
    return tags


def _advice_on_unseen(metrics: Metrics) -> str | None:
    """Return what to do about poor `metrics`, if most labels are no classes of the model."""
    counts = {true: sum(guesses.values()) for true, guesses in metrics["confusion"].items()}
    if 2 * counts.get(UNSEEN_NAME, 0) <= sum(counts.values()):
        return None
    return "most of these labels are not in the training data: write them as they are written there, case included"


def _warn_of_fractions(train: Examples[list[str]], counts: Counter[str], findings: Findings) -> None:
    """Warn of labels such as 1.5. Many are measurements; a rare one is a slip, or fills a gap with a mean."""
    if not all(re.fullmatch(r"[+-]?\d*\.?\d+(e[+-]?\d+)?", name) for name in counts):
        return
    fractions = [name for name in counts if not float(name).is_integer()]
    rows = sum(counts[name] for name in fractions)
    if len(fractions) > _MOST_GRADES or len(fractions) == rows > 0:
        index = next(index for index, labels in enumerate(train.items) if fractions[0] in labels)
        numbers = list(map(float, counts))
        message = (
            f"the label {quoted(fractions[0])} is no whole number; {rows:,} of {counts.total():,} are not, and each of "
            f"the {len(counts):,} values from {min(numbers):g} to {max(numbers):g} is learnt as a class of its own"
        )
        help = "to predict a quantity, use `type: values`; if these are classes, check this label"
        findings.add("warning", Code.UNLEARNABLE_TARGET, message, train.places[index], help)
