"""The rows of a table, as the sequences that they form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from seqwright.data.examples import Examples, Indices, Item
from seqwright.data.labels import note_lookalikes, warn_of_rounded_ids
from seqwright.data.layout import Layout
from seqwright.data.storage import Array
from seqwright.data.tables.table import Table
from seqwright.data.tables.times import Times
from seqwright.findings import Code, Findings, quoted


@dataclass(frozen=True)
class Groups:
    table: Table
    layout: Layout
    rows: list[Indices]  # of each example, in the table's order
    ids: Sequence[str] | None = None

    @classmethod
    def by_column(cls, table: Table, layout: Layout, column: str) -> Self:
        """In the order of their first rows. A group's rows need not be adjacent."""
        findings = Findings()
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(table.filled_texts(column, findings)):
            rows.setdefault(name, []).append(row)
        findings.raise_errors()
        return cls(table, layout, list(map(np.array, rows.values())), list(rows))

    @classmethod
    def by_runs(cls, table: Table, layout: Layout, keys: Indices, ids: Sequence[str] | None = None) -> Self:
        """A new group starts wherever the rows' `keys` change."""
        return cls(table, layout, np.split(np.arange(len(table)), np.flatnonzero(np.diff(keys)) + 1), ids)

    @property
    def lengths(self) -> Indices:
        return np.array(list(map(len, self.rows)), np.int64)

    def arrays(self, values: Array) -> Examples[Array]:
        return self._examples([values[rows] for rows in self.rows])

    def lists(self, cells: Sequence[str]) -> Examples[list[str]]:
        return self._examples([[cells[row] for row in rows] for rows in self.rows])

    def one_text_each(self, cells: Sequence[str], column: str, findings: Findings) -> Examples[str]:
        """A text may stand on one row of its group, or on all."""
        texts = []
        for example, own in enumerate(self.lists(cells).items):
            texts.append(next(filter(None, own), ""))
            if len(own) > 1:
                self.report_varying(example, np.array([cell not in ("", texts[-1]) for cell in own]), column, findings)
        return self._examples(texts)

    def _examples(self, items: list[Item]) -> Examples[Item]:
        return Examples(items, self.table.places.take(np.array([rows[0] for rows in self.rows], np.int64)), self.ids)

    @cached_property
    def times(self) -> Times | None:
        column = self.layout.time
        return Times.read(self.table, column, self.rows) if column and self.table.matches(column) else None

    def stamps(self, ahead: int) -> list[list[str]]:
        """What to call the rows of each sequence or, given `ahead`, so many rows after it: by time, or by number."""
        if self.times is None:
            return [list(map(str, range(rows, rows + ahead) if ahead else range(rows))) for rows in self.lengths]
        if ahead:
            return [self.times.following(rows, ahead) for rows in self.rows]
        return list(self.lists(self.times.typed).items)

    def check_order(self, findings: Findings) -> None:
        if self.times:
            self.times.check(self.table, self.rows, bool(self.layout.window), findings)
        if self.ids:
            places = self._examples(self.rows).places
            note_lookalikes(self.ids, places, findings)
            warn_of_rounded_ids(self.ids, places, findings)
        self.report_scattered(findings)

    def report_scattered(self, findings: Findings) -> None:
        # Rows sorted by time interleave all groups. A few that come back are more likely an id used twice.
        gaps = [np.flatnonzero(np.diff(rows) > 1) for rows in self.rows]
        if self.ids and 2 * sum(map(len, gaps)) < len(self.table) - len(gaps):
            for name, rows, after in zip(self.ids, self.rows, gaps, strict=True):
                if len(after):
                    at = self.table.places[rows[after[0] + 1]]
                    message = f"{quoted(name)} comes back after other rows, and goes on as one sequence"
                    help = "if these are two sequences, give each its own id"
                    findings.add("note", Code.SCATTERED_ROWS, message, at, help, cause=self.table.places.name)

    def report_varying(self, example: int, varies: NDArray[np.bool_], column: str, findings: Findings) -> None:
        """For a column that must hold one value a sequence; `varies` marks the rows that differ from the first."""
        if varies.any():
            places = self.table.places.take(self.rows[example])
            message = f"column {quoted(column)} changes within the sequence that starts at {places[0]}"
            help = "give all rows of a sequence the same value; for a target at each row, set `per: step`"
            at = places[int(varies.argmax())]
            findings.add("error", Code.VARYING_TARGET, message, at, help, cause=(places.name, column))
