"""This module cuts stored sequences into sliding windows. Each is a view, so no row is copied."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from seqwright.data.examples import Indices
from seqwright.data.field import OUTPUT
from seqwright.data.lazy import narrowed
from seqwright.data.storage import Array, Split
from seqwright.findings import Code, Findings, counted

_ROWS_PER_RUN = 2**18


@dataclass(frozen=True)
class Windows:
    length: int | None  # the input's rows; with none, all but the horizon's
    horizon: int  # the target is so many rows after the input; with 0, the input's own last row or rows
    per_step: bool  # whether each of the input's rows has a target

    @property
    def lead(self) -> int:
        """Return the number of rows before the first that can be a target."""
        return 0 if self.per_step else (self.length or 1) - (not self.horizon)

    @property
    def answers_at_end(self) -> bool:
        """Tell whether a window has one target, which stands in its last row."""
        return not self.horizon and not self.per_step

    def cut(self, split: Split, findings: Findings, step: int | None = None, part: str = "") -> Split:
        """Cut all windows. Without a `step`, each target is in one window; or with a horizon, is first in one."""
        self._report_short(split, part, findings)
        owners, starts, lengths = self.positions(split, step)
        fields = {name: field.views(owners, starts, lengths) for name, field in split.fields.items() if name != OUTPUT}
        if OUTPUT in split.fields and (self.horizon or self.answers_at_end):
            starts += lengths - self.answers_at_end
            lengths = np.broadcast_to(np.int64(self.horizon or 1), len(starts))
        return Split(
            {
                name: fields[name] if name in fields else field.views(owners, starts, lengths)
                for name, field in split.fields.items()
            }
        )

    @property
    def _fewest_rows(self) -> int:
        return self.lead + max(self.horizon, 1)

    def _report_short(self, split: Split, part: str, findings: Findings) -> None:
        rows = next(iter(split.fields.values())).lengths
        if len(short := np.flatnonzero(rows < self._fewest_rows)):
            where = f" for the {part} data" if part else ""
            message = (
                f"this sequence has {counted(int(rows[short[0]]), 'row')}{where}, but one example takes "
                f"{self._fewest_rows:,}; {len(short):,} of {counted(len(rows), 'sequence')} too short, and left out"
            )
            help = "lower `window` or `horizon`" + f", or give the {part} data more rows" * bool(part)
            at = split.places[int(short[0])]
            findings.add("error" if len(short) == len(rows) else "warning", Code.INPUT_TOO_SHORT, message, at, help)

    def positions(self, split: Split, step: int | None = None) -> tuple[Indices, Indices, Indices]:
        """Return each window's sequence, first row and rows of input."""
        rows, needed = next(iter(split.fields.values())).lengths, self._fewest_rows
        room = rows - self.horizon
        if self.length is None:
            owners = np.flatnonzero(rows >= needed)
            return owners, np.zeros_like(owners), room[owners]
        step = step or (self.length if self.per_step else 1)
        # With a target per step, a last, shorter window takes the rows that are left.
        last_starts = (
            np.minimum(np.maximum(room - self.length, 0) + step - 1, room - 1) if self.per_step else room - self.length
        )
        counts = np.where(rows >= needed, last_starts // step + 1, 0)
        # There may be a window for each of very many rows, so these arrays are made with few copies.
        owners = np.repeat(narrowed(np.arange(len(rows))), counts)
        starts = np.arange(len(owners))
        starts -= np.repeat(np.cumsum(counts) - counts, counts)
        starts *= step
        if not self.per_step:
            return owners, starts, np.broadcast_to(np.int64(self.length), len(starts))
        return owners, starts, np.minimum(self.length, room[owners] - starts)

    def latest(self, split: Split, findings: Findings) -> Split:
        """Return what to predict from: the last window of each sequence, or all of it if each row is answered."""
        if self.per_step or self.length is None:
            return split
        fields = {}
        for name, field in split.fields.items():
            if len(short := np.flatnonzero(field.lengths < self.length)):
                rows = counted(int(field.lengths[short[0]]), "row")
                message = f"this sequence has {rows}, but the model learnt from windows of {self.length:,}"
                at, help = field.places[int(short[0])], "give it more of its past"
                findings.add("warning", Code.INPUT_TOO_SHORT, message, at, help, cause=name, times=len(short))
            lengths = np.minimum(field.lengths, self.length)
            fields[name] = field.views(np.arange(len(field)), field.lengths - lengths, lengths)
        return Split(fields)


def overlapping_runs(sequences: Iterable[Array], overlap: int) -> Iterator[Array]:
    """Cut very long sequences into runs of rows, so that each window of `overlap + 1` rows lies in just one."""
    for rows in sequences:
        for start in range(0, max(len(rows) - overlap, 1), _ROWS_PER_RUN):
            yield rows[start : start + _ROWS_PER_RUN + overlap]
