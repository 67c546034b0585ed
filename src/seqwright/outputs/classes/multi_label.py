"""In this variant of the `classes` output, any number of classes may apply at once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from seqwright.data import OUTPUT, Array, DataFile, Examples, Field, Split, Stored
from seqwright.data.field import Peer
from seqwright.findings import Code, Findings, natural_order, quoted, refusal, suggestion
from seqwright.layers import Bounds
from seqwright.outputs.base import Metrics, MetricSet, Source
from seqwright.outputs.capabilities import Objection
from seqwright.outputs.classes.base import UNSEEN_NAME, Categories, ClassesState, outcomes_matrix
from seqwright.outputs.classes.head import UNLABELLED, SetsHead
from seqwright.outputs.example_metrics import Tally
from seqwright.outputs.head import Head
from seqwright.outputs.metrics.classification import label_metrics, mean_f1
from seqwright.outputs.plot_data import Picture, Sample
from seqwright.outputs.readout import for_sigmoid

Steps = list[tuple[str, ...] | None]  # the classes of each step; none where its target is missing


class ClassSets(Categories[Steps]):
    """With `columns` or a `separator`, the output is a set of classes for each step or sequence. A class is predicted
    where its probability is over a half.
    """

    def columns_read(self) -> Sequence[str]:
        return self.columns or super().columns_read()

    def complete(self, file: DataFile, inputs: Mapping[str, Field[Any, Any]], findings: Findings) -> Self:
        if self.columns and (self.column or self.separator):
            help = "use `columns` for zeros and ones, or `column` and `separator` for lists of names"
            raise refusal(Code.INVALID_VALUE, "the classes cannot stand in two places", ("columns",), help)
        if key := next((key for key in ("classes", "crf") if getattr(self, key)), None):
            raise refusal(Code.INVALID_VALUE, f"`{key}` is for one class at a time, not for sets", (key,), "remove it")
        if not self.reads_table():
            return self.with_defaults(per="sequence")
        self.require_column(file)
        file.require_columns({("columns", index): name for index, name in enumerate(self.columns or ())})
        return self.with_per(
            file, lambda: any(len(set(rows) - {None}) > 1 for rows in self._rows(file, Findings()).items), findings
        )

    def read(self, file: DataFile, findings: Findings) -> Examples[Steps]:
        examples = self._rows(file, findings)
        if self.reads_each_row(file):
            return examples
        firsts = [next((row for row in rows if row is not None), None) for rows in examples.items]
        for index, rows in enumerate(examples.items if self.reads_table() else ()):
            file.groups.report_varying(
                index, np.array([row not in (None, firsts[index]) for row in rows]), self.columns_read()[0], findings
            )
        return replace(examples, items=[[first] for first in firsts])

    def _rows(self, file: DataFile, findings: Findings) -> Examples[Steps]:
        if not self.columns:
            texts = file.labels(self.column, findings, may_be_empty=True) if self.column else file.texts(None, findings)
            rows = ([cells] if isinstance(cells, str) else cells for cells in texts.items)
            return Examples([list(map(self._listed, cells)) for cells in rows], texts.places, texts.ids)
        flags, names = file.flags(self.columns, findings, keep_missing=self.allows_missing()), np.array(self.columns)
        sets = [
            [None if np.isnan(row).any() else tuple(names[row > 0].tolist()) for row in rows] for rows in flags.items
        ]
        return Examples(sets, flags.places, flags.ids)

    def _listed(self, text: str) -> tuple[str, ...] | None:
        return tuple(sorted(set(map(str.strip, text.split(self.separator))) - {""}))

    def padded(self, item: Steps, before: int, after: int) -> Steps:
        return [*[None] * before, *item, *[None] * after]

    def fit(self, train: Examples[Steps], peers: Mapping[str, Peer], findings: Findings) -> ClassesState:
        sets = [row for rows in train.items for row in rows if row is not None]
        counts = Counter(name for row in sets for name in row)
        if len(set(sets)) < 2:
            message = "every target is the same set of classes, so there is nothing to learn"
            findings.add("error", Code.UNLEARNABLE_TARGET, message, train.places.whole, "check which labels are read")
        classes = self.columns or sorted(counts, key=natural_order) or [""]
        return ClassesState(classes=classes, counts=[counts[name] for name in classes], labelled=len(sets))

    def covers(self, targets: Examples[Steps], state: ClassesState) -> bool:
        return set(state.classes).issuperset(name for steps in targets.items for names in steps for name in names or ())

    def encode(self, examples: Examples[Steps], state: ClassesState, findings: Findings) -> Iterator[Array]:
        ids = {name: index for index, name in enumerate(state.classes)}
        width = len(ids) + (not self.covers(examples, state))  # a last flag stands for the unseen classes
        for index, rows in enumerate(examples.items):
            if unseen := next((name for row in rows for name in row or () if name not in ids), None):
                message = f"no training example has the class {quoted(unseen)}, so it counts as missed"
                help, cause = suggestion(unseen, state.classes, "classes"), examples.places.whole
                findings.add("warning", Code.UNSEEN_CLASS, message, examples.places[index], help, cause=cause)
            yield _flags(rows, ids, width)

    def head(self, sources: Mapping[str, Source], state: ClassesState) -> Head:
        shares = _shares(state)
        weights = self.class_weights(state, balanced=((1 - shares) / shares).tolist())
        return SetsHead(self.readout(sources, state, self.pooling), weights, self.label_smoothing, shares.tolist())

    def _choose(self, scores: Tensor, classes: Sequence[str]) -> tuple[list[Any], Tensor, Tensor]:
        sets = [[classes[index] for index in row.nonzero()[0]] for row in (scores > 0).numpy()]
        return sets, F.logsigmoid(scores.abs()).sum(), scores.sigmoid()

    def objection_to(self, bounds: Bounds, state: ClassesState) -> Objection | None:
        return for_sigmoid(bounds)

    def export_metadata(self, state: ClassesState) -> dict[str, Any]:
        return {"classes": state.classes, "per": self.per, "sets": True}

    def metric_set(self) -> MetricSet:
        signs = dict.fromkeys(self.metrics, -1) | {"f1": 1, "accuracy": 1, "precision": 1, "recall": 1}
        select_by = next(iter(self.metrics), "loss")  # a threshold makes the other metrics jump
        return MetricSet(signs, select_by, dict.fromkeys(self.metrics, float))

    def score(self, values: Iterable[Any], targets: Stored, state: ClassesState, only: str | None = None) -> Metrics:
        return label_metrics(*self._outcomes(values, targets, state))

    def tallies(self, targets: Stored, state: ClassesState) -> dict[str, Tally]:
        ids = {name: index for index, name in enumerate(state.classes)}

        def count(index: int, value: Any) -> Array:
            known = targets[index][:, 0] != UNLABELLED
            said, actual = _flags(self._steps(value), ids, targets.values.shape[1])[known], targets[index][known]
            return np.concatenate([2 * (said & actual).sum(0), said.sum(0) + actual.sum(0)])

        return {"f1": Tally(count, mean_f1)}

    def _outcomes(self, values: Iterable[Any], targets: Stored, state: ClassesState) -> tuple[Array, Array, list[str]]:
        """Return the predicted and the true sets, (steps with a target, classes) of booleans, and those classes."""
        actual = targets.rows()
        classes = [*state.classes, UNSEEN_NAME][: actual.shape[1]]
        ids = {name: index for index, name in enumerate(classes)}
        predicted = _flags([row for value in values for row in self._steps(value)], ids, len(classes))
        known = actual[:, 0] != UNLABELLED
        return predicted[known] > 0, actual[known] > 0, classes

    def baselines(self, split: Split, state: ClassesState) -> dict[str, Iterable[Any]]:
        usual = [name for name, share in zip(state.classes, _shares(state), strict=True) if share > 0.5]
        return {"majority": [[usual] * length if self.per_step else usual for length in split[OUTPUT].lengths]}

    def baseline_losses(self, targets: Stored, state: ClassesState) -> dict[str, float]:
        rows, shares = targets.rows()[:, : len(state.classes)], _shares(state)
        losses = -np.log(np.where(rows[rows[:, 0] != UNLABELLED] > 0, shares, 1 - shares)).sum(1)
        return {"majority": losses.mean()} if len(losses) else {}

    def true_values(self, targets: Stored, state: ClassesState) -> list[Any]:
        names = np.array([*state.classes, UNSEEN_NAME])
        sets = [[names[np.flatnonzero(row > 0)].tolist() for row in targets[index]] for index in range(len(targets))]
        return sets if self.per_step else [steps[0] for steps in sets]

    def names_of_steps(self, value: Any) -> list[str]:
        return [f"{{{', '.join(names)}}}" for names in self._steps(value)]

    def pictures(self, sample: Sample, state: ClassesState) -> Sequence[Picture]:
        values = (each.value for each in sample.predictions)
        return [outcomes_matrix(*self._outcomes(values, sample.targets, state))]

    def cell_names(self) -> Sequence[str]:
        return self.columns or [self.column or "classes"]

    def cells(self, value: Any) -> Iterable[Sequence[Any]]:
        if self.columns:
            return ([int(name in names) for name in self.columns] for names in self._steps(value))
        return ([(self.separator or "").join(names)] for names in self._steps(value))

    def _steps(self, value: Any) -> list[Any]:
        return list(value) if self.per_step else [value]


def _shares(state: ClassesState) -> Array:
    """Return how often each class is there, with one more example of each kind so that none is certain."""
    return np.asarray(np.add(state.counts, 1) / (state.labelled + 2))


def _flags(sets: Sequence[Sequence[str] | None], ids: Mapping[str, int], width: int) -> Array:
    """Return a row of `width` flags for each set. Classes without an id share the last flag."""
    flags = np.zeros((len(sets), width), np.int8)
    for row, names in zip(flags, sets, strict=True):
        if names is None:
            row[:] = UNLABELLED
        else:
            row[[ids.get(name, -1) for name in names]] = 1
    return flags
