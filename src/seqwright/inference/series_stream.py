"""This module follows a series as its rows arrive. Each piece goes through the reader that `predict` uses."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from seqwright.data import Array, Examples, Sequences
from seqwright.data.field import HasChannels
from seqwright.data.formats.in_memory import as_array, by_input, frame_as_text, is_frame
from seqwright.data.tables.numbers import missing
from seqwright.findings import Code, Finding, Findings, RefusedError, listed, refusal
from seqwright.inference.data_loading import open_examples
from seqwright.inference.predictor import Predictor
from seqwright.inference.streams import PIECE, Stream, Tell, Update, later_steps
from seqwright.layers.streaming import Carry
from seqwright.model.dataset import read_fields
from seqwright.outputs import Prediction

Rows = dict[str, Any]  # by input: an array, or a table of text


class SeriesStream(Stream):
    """A `SeriesStream` takes rows as an array or a data frame; with several inputs, a dict of those by name."""

    def __init__(self, predictor: Predictor, tell: Tell) -> None:
        super().__init__(predictor, tell)
        self._held: Rows = {}  # as they were given; only the last row, if the network carries its state
        self._gaps: list[Tensor] = []
        self._times: list[str] = []
        self._answered = 0  # steps

    def _advance(self, piece: Any) -> Update:
        rows = self._as_rows(piece)
        if not any(map(len, rows.values())):
            return Update()
        joined = {name: _appended(self._held[name], own) for name, own in rows.items()} if self._held else rows
        update = self._step(joined) if self._online else self._guess(joined)
        if self._architecture.output.purpose != "steps" or not (
            answer := update.provisional or next(iter(update.settled), None)
        ):
            return update
        start = self._answered
        if update.provisional:
            self._answered = len(answer.value)
            return Update(provisional=later_steps(answer, start))
        self._answered += len(answer.value)
        return Update([replace(answer, times=self._times[start : self._answered] or None)])

    def _finish(self) -> Prediction:
        if self._online:
            return replace(self._online.finish(), times=self._times or None)
        return self._predict(self._held or {name: [] for name in self._architecture.inputs}, is_whole=True)

    def _as_rows(self, piece: Any) -> Rows:
        inputs = self._architecture.inputs
        columns = {name: input.columns_read() for name, input in inputs.items()}
        [given], rows = by_input([piece], columns, self._spec.data.time_columns), {}
        for name, [value] in ((name, each.items) for name, each in given.items()):
            rows[name] = frame_as_text(value) if is_frame(value) else _as_matrix(value, len(columns[name]))
        return rows

    def _step(self, joined: Rows) -> Update:
        """Read the new rows after the last one, so that their times are checked against it, and pass them on."""
        assert self._online
        [(name, input)], [files], known = (
            self._architecture.inputs.items(),
            open_examples(self._spec, [joined]),
            len(self._held),
        )
        with (findings := Findings(self._predictor.allow)).scope():
            examples = read_fields(self._architecture, [files], findings)[name]
        if errors := [each for each in findings if each.severity == "error"]:
            raise RefusedError(replace(each, at=PIECE) for each in errors)
        self._remark(findings)
        rows, carry = torch.tensor(examples.items[0][None, known:]), Carry(self._gaps, torch.tensor([False]))
        filled = input.carried_over_gaps(Sequences(rows, torch.tensor([rows.shape[1]])), carry).values[0].numpy()
        [stored] = input.encode(Examples.from_python([filled]), self._spec.states[name], findings)
        self._held, self._gaps = {name: joined[name][-1:]}, carry.kept
        names_rows = (
            self._architecture.output.purpose == "steps" and self._architecture.shapes(name)[-1].lengths(2**20) == 2**20
        )
        if names_rows and (times := files[name].times):
            self._times += times.typed(times.groups.span(0))[known:]
        return self._online.advance(np.asarray(stored))

    def _guess(self, joined: Rows) -> Update:
        prediction = self._predict(joined, is_whole=False)
        if prediction.error and not self._may_pass(prediction.error):
            raise RefusedError([replace(prediction.error, at=PIECE)])
        self._held, windows = joined, self._architecture.windows(self._spec.data)
        if windows and windows.length and not windows.per_step:
            # Nothing before the last window matters, unless that has gaps to fill or is partly the future.
            latest = {name: rows[-windows.length :] for name, rows in joined.items()}
            self._held = latest if self._are_complete(latest) else joined
        return Update(provisional=None if prediction.error else prediction)

    def _may_pass(self, fault: Finding) -> bool:
        """Tell whether later rows can mend a fault: there are too few, or those of the future are still to come."""
        inputs = self._architecture.inputs.values()
        looks_ahead = any(isinstance(each, HasChannels) and each.covariates().ahead for each in inputs)
        return fault.code == Code.INPUT_TOO_SHORT or (looks_ahead and fault.code == Code.MISSING_VALUE)

    @staticmethod
    def _are_complete(rows: Mapping[str, Any]) -> bool:
        def has_gaps(own: Any) -> bool:
            if not is_frame(own):
                return bool(np.isnan(own).any())
            return any(
                np.asarray(missing(each.combine_chunks())).any() for each in own.columns if each.type == pa.string()
            )

        return not any(map(has_gaps, rows.values()))


def _as_matrix(piece: Any, width: int) -> Array:
    """Return (rows, channels). Of several channels, a flat array is one row."""
    with suppress(TypeError, ValueError, RuntimeError, OverflowError), np.errstate(over="ignore"):
        if (given := as_array(piece)).dtype.kind not in "cM" and given.ndim <= 2:
            rows = given.astype(np.float32)
            return rows if rows.ndim == 2 else rows.reshape((-1, 1) if width == 1 or not rows.size else (1, -1))
    help = "pass a data frame, or a (rows, channels) array; with several inputs, a dict of those by name"
    raise refusal(Code.INVALID_EXAMPLE, "this piece is no rows of numbers", PIECE, help)


def _appended(earlier: Any, later: Any) -> Any:
    if is_frame(earlier) and is_frame(later) and sorted(earlier.column_names) == sorted(later.column_names):
        with suppress(pa.ArrowException, KeyError):
            return pa.concat_tables([earlier, later.select(earlier.column_names)]).combine_chunks()
    if not (is_frame(earlier) or is_frame(later)) and earlier.shape[1] == later.shape[1]:
        return np.concatenate([earlier, later])
    forms = [listed(each.column_names) if is_frame(each) else f"{each.shape[1]} numbers" for each in (later, earlier)]
    message = f"the rows of this piece have {forms[0]}, but the earlier ones had {forms[1]}"
    raise refusal(Code.INVALID_EXAMPLE, message, PIECE, "give all pieces of a stream the same form")
