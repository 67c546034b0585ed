"""`values` and `classes` both give one answer for each step, or one for each sequence."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, cast

import numpy as np

from seqwright.data import DataFile, Examples, Stored
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.data.tables.groups import key_cells
from seqwright.findings import Code, Findings
from seqwright.layers import Pooling, Purpose
from seqwright.outputs.base import LineForm, Source, encoded_shapes
from seqwright.outputs.capabilities import LabelsRows, Previewable
from seqwright.outputs.example_metrics import Detail
from seqwright.outputs.prediction import Prediction, csv_line, plain
from seqwright.outputs.readout import ReadoutOutput
from seqwright.settings import Role


class Labelling(ReadoutOutput[Item, State], LabelsRows, Previewable):
    """`Labelling` is the base of the outputs whose targets stand beside rows, and are written as CSV."""

    unit = None
    by_rows = True

    per: Annotated[Literal["step", "sequence"] | None, Role.ENCODING] = None
    """One answer for each step, or for each sequence. By default `sequence` if the target never changes within one, or
    with a `window`; else `step`.
    """
    pooling: Annotated[Pooling | None, Role.NETWORK] = None
    """How steps become one vector, with `per: sequence`. By default `mean`; `last` with `align: end` or a `horizon`."""
    align: Annotated[Literal["equal", "start", "end"], Role.ENCODING] = "equal"
    """With `start` or `end`, there may be fewer targets than rows, and they stand at that side."""
    missing: Annotated[Literal["refuse", "mask"], Role.DATA] = "refuse"
    """With `mask`, an empty target counts in no loss and no metric."""

    def with_per(self, file: DataFile, varies: Callable[[], bool], findings: Findings) -> Self:
        """Fill in `per`, given whether the target `varies` within some sequence."""
        if self.per:
            return self
        if file.layout.window:
            per, reason = "sequence", "is taken from each window's last row"
        elif self.align == "start":
            per, reason = "step", "stands beside the first rows"
        else:
            per, reason = ("step", "changes within sequences") if varies() else ("sequence", "has one value a sequence")
        if file.has_sequences() or file.series_files or per == "step":  # else a row is a whole text or recording
            message = f"the target {reason}, so it is predicted `per: {per}`"
            findings.add("note", Code.INFERRED_SETTING, message, help="set `per` to say otherwise")
        return self.with_defaults(per=per)

    def reads_each_row(self, file: DataFile) -> bool:
        """Return whether each row has a target of its own. Else one stands for all rows of a sequence."""
        return self.per_step or bool(file.layout.window)

    def has_one_row(self) -> bool:
        return self.per == "sequence"

    def allows_missing(self) -> bool:
        return self.missing == "mask"

    @abstractmethod
    def padded(self, item: Item, before: int, after: int) -> Item:
        """Return `item` with so many steps that have no target."""

    def aligned(self, targets: Examples[Item], rows: Sequence[int]) -> Examples[Item]:
        if self.align == "equal" or not self.per_step:
            return targets
        lacking = (max(count - len(cast(Sized, item)), 0) for item, count in zip(targets.items, rows, strict=True))
        sides = ((count, 0) if self.align == "end" else (0, count) for count in lacking)
        return replace(targets, items=[self.padded(item, *own) for item, own in zip(targets.items, sides, strict=True)])

    def reads_last_step(self) -> bool:
        return self.purpose == "summary" and self.pooling == "last"

    @property
    def per_step(self) -> bool:
        return self.per == "step"

    @property
    def purpose(self) -> Purpose:
        return "steps" if self.per_step else "summary"

    def attach(self, sources: Mapping[str, Source], findings: Findings) -> Self:
        shapes = encoded_shapes(sources)
        if self.pooling and (self.per_step or not any(shape.has_time for shape in shapes)):
            reason = "the output is per step" if self.per_step else "the layers have already pooled"
            findings.add("warning", Code.NO_EFFECT, f"`pooling` has no effect: {reason}", ("pooling",), "remove it")
        if self.per_step:
            for shape in shapes:
                shape.require_time("an output per step")
            return self.model_copy(update={"pooling": None})
        return self.with_defaults(pooling="last" if self.align == "end" else "mean")

    @abstractmethod
    def cell_names(self) -> Sequence[str]:
        """Return the columns that a prediction is written in."""

    @abstractmethod
    def cells(self, value: Any) -> Iterable[Sequence[Any]]:
        """Return a prediction's `value` as rows of those columns."""

    def details(self, values: Sequence[Any], targets: Stored, state: State) -> Iterator[Detail]:
        names = self.cell_names()
        for index, value in enumerate(values):
            [truth] = self.true_values(targets.take(np.array([index])), state)
            rows = [
                {f"true_{name}": plain(cell) for name, cell in zip(names, true, strict=False)}
                | {f"predicted_{name}": plain(cell) for name, cell in zip(names, said, strict=True)}
                for true, said in zip(self.cells(truth), self.cells(value), strict=False)  # the data may end sooner
            ]
            yield Detail(rows[0]) if self.purpose == "summary" else Detail({}, rows)

    def lines(self, predictions: Iterable[tuple[str, Prediction]], form: LineForm) -> Iterator[str]:
        def line(name: str, time: str | int, cells: Iterable[Any]) -> str:
            ids = key_cells(name, len(form.id_names)) if len(form.id_names) > 1 else [name] * len(form.id_names)
            return csv_line([*ids, *[time] * bool(form.time_name), *cells])

        names = [*self.cell_names(), *(f"p({name})" for name in form.classes), *["token"] * form.has_tokens]
        yield csv_line([*form.id_names, *[form.time_name] * bool(form.time_name), *names])
        for name, prediction in predictions:
            if prediction.error:
                yield line(name, prediction.times[0] if prediction.times else "", [""] * len(names))
                continue
            probabilities = list(map(np.atleast_1d, (prediction.probabilities or {}).values()))
            for step, cells in enumerate(self.cells(self.scored(prediction))):
                time = prediction.times[step] if prediction.times else step
                token = [prediction.tokens[step] if prediction.tokens else ""] * form.has_tokens
                yield line(name, time, [*cells, *(each[step] for each in probabilities), *token])
