"""This module cuts stored sequences into sliding windows. Each is a view, so no row is copied."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from seqwright.data.examples import Indices
from seqwright.data.field import OUTPUT
from seqwright.data.lazy import narrowed
from seqwright.data.prepared_examples import Array, Split
from seqwright.findings import Code, Findings, counted

_ROWS_PER_RUN = 2**18
_MOST_TRAINING_WINDOWS = 2**21
_MOST_DEV_WINDOWS = 4000


@dataclass(frozen=True)
class Windows:
    length: int | None  # the input's rows; with none, all but the horizon's
    horizon: int  # the target is so many rows after the input; with 0, the input's own last row or rows
    per_step: bool  # whether each of the input's rows has a target
    shortest: int | None = None  # the fewest rows of history that a forecast learns from, if less than a window will do
    needed: int = 1  # the fewest that its layers can take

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
        if self.shortest:
            return self._cut_forecasts(split, findings, step or 1, part)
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

    def _cut_forecasts(self, split: Split, findings: Findings, step: int, part: str) -> Split:
        """Cut a window at each origin. Its history may be short, and so may the targets at the end of a sequence."""
        assert self.length and self.shortest
        rows, leads = split[OUTPUT].lengths, split[OUTPUT].leads
        if part == "train":
            first, last = np.maximum(np.minimum(self.shortest, rows // 2), self.needed), rows - 1
            if (rows < first + self.horizon).all():  # some window must have a whole horizon
                first = np.maximum(rows - self.horizon, self.needed)
                last = last if (rows >= first + self.horizon).any() else first - 1
            owners, origins = _balanced_origins(first, last, step)
        else:
            # Without any history of its own, a sequence gives as much of a window as it can spare.
            first = np.where(leads > 0, leads, np.clip(rows - self.horizon, self.shortest, self.length))
            first = np.maximum(first, self.needed)
            last = np.where(rows > first, np.maximum(rows - self.horizon, first), 0)
            owners, origins = _origins(first, last, step)
            if part == "dev" and len(owners) > _MOST_DEV_WINDOWS:
                chosen = np.sort(np.random.default_rng(0).choice(len(owners), _MOST_DEV_WINDOWS, replace=False))
                owners, origins = owners[chosen], origins[chosen]
        # A sequence may well have no row for this part. It is too short if it has some, and no history for them.
        short = np.flatnonzero((last < first) & ((rows > leads) | (part == "train" or not len(owners))))
        self._report(split, short, first[short] + (1 if len(owners) else self.horizon), part, findings)
        lengths = np.minimum(origins, self.length)
        ahead = np.minimum(rows[owners] - origins, self.horizon)
        fields = {name: field.views(owners, origins - lengths, lengths) for name, field in split.fields.items()}
        return Split(fields | {OUTPUT: split[OUTPUT].views(owners, origins, ahead)})

    @property
    def _fewest_rows(self) -> int:
        return self.lead + max(self.horizon, 1)

    def _report_short(self, split: Split, part: str, findings: Findings) -> None:
        rows = next(iter(split.fields.values())).lengths
        short = np.flatnonzero(rows < self._fewest_rows)
        self._report(split, short, np.array([self._fewest_rows]), part, findings)

    def _report(self, split: Split, short: Indices, needed: Indices, part: str, findings: Findings) -> None:
        rows = next(iter(split.fields.values())).lengths
        if len(short):
            where = f" for the {part} data" if part else ""
            message = (
                f"this sequence has {counted(int(rows[short[0]]), 'row')}{where}, but one example takes "
                f"{needed[0]:,}; {len(short):,} of {counted(len(rows), 'sequence')} too short, and left out"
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
            # An empty one has a finding of its own.
            if len(short := np.flatnonzero((field.lengths > 0) & (field.lengths < (self.shortest or self.length)))):
                rows = counted(int(field.lengths[short[0]]), "row")
                message = f"this sequence has {rows}, but the model learnt from windows of {self.length:,}"
                if self.shortest:
                    message = f"this sequence has {rows}, but the model needs {self.shortest:,} to forecast well"
                at, help = field.places[int(short[0])], "give it more of its past"
                findings.add("warning", Code.INPUT_TOO_SHORT, message, at, help, cause=name, times=len(short))
            lengths = np.minimum(field.lengths, self.length)
            fields[name] = field.views(np.arange(len(field)), field.lengths - lengths, lengths)
        return Split(fields)


def _origins(first: Indices, last: Indices, step: int) -> tuple[Indices, Indices]:
    """Return the sequence and the row of every origin from `first` to `last`."""
    counts = np.maximum((last - first) // step + 1, 0)
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, first[owners] + step * (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners])


def _balanced_origins(first: Indices, last: Indices, step: int) -> tuple[Indices, Indices]:
    """Give every sequence equally many origins: those of a short one repeat, and those of a long one are spread."""
    usable = np.flatnonzero(last >= first)
    counts = (last - first)[usable] // step + 1
    each = max(1, min(int(np.median(counts)) if len(usable) else 0, _MOST_TRAINING_WINDOWS // max(len(usable), 1)))
    shares = (np.arange(each) + np.random.default_rng(0).random((len(usable), 1))) / each
    origins = first[usable, None] + step * (shares * counts[:, None]).astype(np.int64)
    return usable.repeat(each), origins.ravel()


def overlapping_runs(sequences: Iterable[Array], overlap: int) -> Iterator[Array]:
    """Cut very long sequences into runs of rows, so that each window of `overlap + 1` rows lies in just one."""
    for rows in sequences:
        for start in range(0, max(len(rows) - overlap, 1), _ROWS_PER_RUN):
            yield rows[start : start + _ROWS_PER_RUN + overlap]
