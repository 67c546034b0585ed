"""This module groups the rows of a table into the sequences that are its examples."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.data.examples import Examples, Indices, Item, Places
from seqwright.data.faults import Fault, Faults
from seqwright.data.lazy import Lazy, Spans, narrowed
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import note_lookalikes, warn_of_rounded_ids
from seqwright.data.tables.table import Column, Mask, Table
from seqwright.findings import Code, Finding, Findings, quoted

_READ_AHEAD = 2**18  # numbers or labels
_MOST_COMPARED_IDS = 50_000
_FILL_IN = "fill it in, or remove the row"


class _Names(Lazy[str]):
    """These are strings in an Arrow array, which takes a tenth of a list's memory."""

    def __init__(self, names: pa.Array) -> None:
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def pick(self, indices: Indices) -> Any:
        return iter(self._names.take(indices).to_pylist())


@dataclass(frozen=True)
class Groups:
    """`Groups` say which rows of a `table` form each example, and report the faults of rows by their examples."""

    table: Table
    ends: Array  # narrowed; where each example ends, among the rows as `order` has them
    order: Array | None = None  # the rows, example by example; none if they already stand so
    ids: Sequence[str] | None = None
    id_column: Column | None = None
    absent: Mask | None = None  # the places in `order` that stand for a time without a row; they repeat the row before

    @classmethod
    def each_row(cls, table: Table, ids: Sequence[str] | None = None) -> Self:
        return cls(table, narrowed(np.arange(1, len(table) + 1)), ids=ids)

    @classmethod
    def all_rows(cls, table: Table) -> Self:
        return cls(table, np.array([len(table)]))

    @classmethod
    def by_runs(cls, table: Table, keys: Array, ids: Sequence[str] | None = None) -> Self:
        """Start a new group wherever the rows' `keys` change."""
        return cls(table, np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, len(table)), ids=ids)

    @classmethod
    def by_column(cls, table: Table, column: Column) -> Self:
        """Group the rows with equal cells, which need not be adjacent, in the order of their first rows."""
        codes, names = column.factorize()
        nameless = pc.index(names, "").as_py()
        if table.faults or nameless >= 0:
            codes, names = _with_lost_rows_placed(codes, names, nameless, table.faulty_rows)
        order = narrowed(np.argsort(codes, kind="stable")) if (codes[1:] < codes[:-1]).any() else None
        sizes = np.zeros(len(names), np.int64)
        np.add.at(sizes, codes, 1)  # `bincount` would first copy the codes to 64 bits
        return cls(table, narrowed(np.cumsum(sizes)), order, _Names(names), column)

    def sorted_by(self, keys: Array) -> tuple[Self, Indices]:
        """Sort each example's rows by `keys`, which are `in_order`. Also return where each row stood before."""
        moves = np.lexsort([keys, np.repeat(narrowed(np.arange(len(self))), self.lengths)])
        return replace(self, order=narrowed(self.rows_at(moves))), moves

    def with_absent_rows(self, repeats: Indices) -> Self:
        """Let each row, as they stand `in_order`, take up so many places: its own, and those of absent ones."""
        ends = np.cumsum(repeats)
        absent = np.ones(ends[-1], np.bool_)
        absent[ends - repeats] = False
        order = np.repeat(narrowed(self.rows_at(np.arange(len(repeats)))), repeats)
        return replace(self, ends=narrowed(ends[self.ends - 1]), order=order, absent=absent)

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def total_rows(self) -> int:
        return len(self.table if self.order is None else self.order)

    @property
    def lengths(self) -> Indices:
        return np.diff(self.ends, prepend=0).astype(np.int64, copy=False)

    @property
    def are_single_rows(self) -> bool:
        return self.order is None and len(self) == len(self.table)

    @cached_property
    def places(self) -> Places:
        """Return the place of each example's first row."""
        if self.are_single_rows:
            return self.table.places
        return self.table.places.take(self.first_rows)

    @property
    def first_rows(self) -> Indices:
        return self.rows_at(self.ends - self.lengths)

    def span(self, example: int) -> slice:
        """Return where an example lies among values that are `in_order`."""
        return slice(int(self.ends[example - 1]) if example else 0, int(self.ends[example]))

    def rows_at(self, positions: Indices) -> Indices:
        """Return the rows of the table that stand at `positions`, once they are `in_order`."""
        return positions if self.order is None else self.order[positions].astype(np.int64)

    def position_of(self, row: int) -> int:
        return row if self.order is None else int(self._positions[row])

    def head(self, rows: int) -> Self:
        """Return the sequences that the first `rows` of the table form."""
        if rows >= len(self.table):
            return self
        table = self.table.head(rows)
        if self.id_column is not None:
            ids = self.id_column.take(np.arange(rows))
            return self.by_column(table, table.derived(self.id_column.name, ids.__getitem__))
        return type(self)(table, np.append(self.ends[self.ends < rows], rows))

    def in_order(self, values: Array) -> Array:
        """Sort a value for each row of the table, so that those of an example stand together."""
        return values if self.order is None else values[self.order]

    def examples(self, items: Sequence[Item]) -> Examples[Item]:
        return Examples(items, self.places, self.ids)

    def spans(self, read: Callable[[int, int], Any], width: int = 1) -> Examples[Any]:
        """Return each example as `read(start, stop)` of its rows, from values that are `in_order`."""
        return self.examples(Spans(read, self.ends, _READ_AHEAD // max(width, 1)))

    def labels(self, column: Column) -> Examples[list[str]]:
        """Return the cells of each example. Each different text is held only once."""
        codes, names = column.factorize()
        codes, labels = self.in_order(codes), np.array(names.to_pylist(), object)
        return self.spans(lambda start, stop: labels[codes[start:stop]].tolist())

    def one_text_each(self, column: Column, findings: Findings) -> Examples[str]:
        """Return a text for each example. It may stand on one row of its group, or on all."""
        if self.are_single_rows:
            return self.examples(column.texts())
        codes, texts = column.factorize()
        codes, lengths = self.in_order(codes), self.lengths
        is_filled = codes != pc.index(texts, "").as_py()
        starts = self.ends - lengths
        firsts = np.minimum.reduceat(
            np.where(is_filled, np.arange(len(codes), dtype=self.ends.dtype), len(codes)), starts
        )
        chosen = codes[np.where(firsts < len(codes), firsts, starts)]
        self._report_varying(np.flatnonzero(is_filled & (codes != chosen.repeat(lengths))), column.name, findings)
        return self.examples(_Names(texts.take(chosen)))

    # Findings

    def report_rows(self, rows: Indices, describe: Callable[[int], Fault], cause: Hashable, findings: Findings) -> None:
        """Report faulty `rows` of the table. A row that could not even be parsed has only that fault."""
        self._report(
            rows[~np.isin(rows, self.table.faulty_rows)] if self.table.faults else rows, describe, cause, findings
        )

    def report_cells(self, faulty: Mask, column: Column, code: Code, fault: str, help: str, findings: Findings) -> None:
        def describe(row: int) -> Fault:
            cell = column[row]
            return Fault(code, f"column {quoted(column.name)} {fault}" + (f": {quoted(cell)}" if cell else ""), help)

        self.report_rows(np.flatnonzero(faulty), describe, (self.table.places.name, column.name), findings)

    def require_filled(self, column: Column, findings: Findings, excused: Mask | None = None) -> None:
        empty = column.is_empty() if excused is None else column.is_empty() & ~excused
        self.report_cells(empty, column, Code.MISSING_VALUE, "has no value", _FILL_IN, findings)

    def require_constant(self, column: Column, findings: Findings) -> None:
        """Report the rows in which a static column has another value than in the first row of their sequence."""
        codes, texts = column.factorize()
        codes = self.in_order(codes)
        differs = (codes != codes[self.ends - self.lengths].repeat(self.lengths)) & (
            codes != pc.index(texts, "").as_py()
        )
        help = "a `static` column has one value for a whole sequence; if it changes, list it in `known_ahead`"
        fault = Fault(Code.VARYING_TARGET, f"column {quoted(column.name)} changes within its sequence here", help)
        self.report_rows(self.rows_at(np.flatnonzero(differs)), lambda _: fault, column.name, findings)

    def report_unreadable_rows(self, findings: Findings) -> None:
        """Report the rows that the format could not parse, and those that name no group."""
        for fault, rows in sorted(self.table.faults.items(), key=lambda pair: pair[1][0]):
            self._report(rows, lambda _, fault=fault: fault, (self.table.places.name, fault.help), findings)  # type: ignore[misc]
        if self.id_column is not None:
            self.require_filled(self.id_column, findings)

    def _report(self, rows: Indices, describe: Callable[[int], Fault], cause: Hashable, findings: Findings) -> None:
        if not len(rows):
            return

        def finding(occurrence: int) -> Finding:
            row = int(rows[occurrence])
            return describe(row).at(self.table.places[row])

        positions = rows if self.order is None else self._positions[rows]
        examples = np.searchsorted(self.ends, positions, side="right")
        Faults(cause, examples, finding, positions - np.where(examples, self.ends[examples - 1], 0)).report(findings)

    @cached_property
    def _positions(self) -> Array:
        assert self.order is not None
        real = narrowed(np.arange(len(self.order)) if self.absent is None else np.flatnonzero(~self.absent))
        positions = np.empty_like(real)
        positions[self.order[real]] = real
        return positions

    def report_steps(self, example: int, faulty: Mask, fault: Fault, findings: Findings) -> None:
        """Report the rows of one example that `faulty` marks, each at its own line."""
        rows = self.rows_at(self.span(example).start + np.flatnonzero(faulty))
        self.report_rows(rows, lambda _: fault, (self.table.places.name, fault), findings)

    def report_varying(self, example: int, varies: Mask, column: str, findings: Findings) -> None:
        """Report a column that must hold one value a sequence. `varies` marks the rows that differ from the first."""
        if varies.any():
            self._report_varying(self.span(example).start + np.flatnonzero(varies), column, findings)

    def _report_varying(self, positions: Indices, column: str, findings: Findings) -> None:
        examples, firsts = np.unique(np.searchsorted(self.ends, positions, side="right"), return_index=True)
        rows = self.rows_at(positions[firsts])

        def describe(occurrence: int) -> Finding:
            message = f"column {quoted(column)} changes within the sequence that starts at "
            message += str(self.places[int(examples[occurrence])])
            help = "give all rows of a sequence the same value; for a target at each row, set `per: step`"
            return Finding("error", Code.VARYING_TARGET, message, self.table.places[int(rows[occurrence])], help)

        Faults((self.table.places.name, column), examples, describe).report(findings)

    def check_ids(self, findings: Findings, may_be_scattered: bool = False) -> None:
        """Remark on ids that may join two sequences, or part one."""
        if not self.ids:
            return
        ids = self.ids[:_MOST_COMPARED_IDS]
        note_lookalikes(ids, self.places, findings)
        warn_of_rounded_ids(ids, self.places, findings)
        if self.order is None or may_be_scattered:
            return
        # Rows sorted by time interleave all groups. A few that come back are more likely an id used twice.
        comes_back = np.diff(self.order) > 1
        comes_back[self.ends[:-1] - 1] = False
        if 0 < 2 * comes_back.sum() < len(self.table) - len(self):
            positions = np.flatnonzero(comes_back) + 1
            examples = np.unique(np.searchsorted(self.ends, positions, side="right"))
            message = f"{quoted(self.ids[int(examples[0])])} comes back after other rows, and goes on as one sequence"
            at, help = self.table.places[self.order[positions[0]]], "if these are two sequences, give each its own id"
            cause = self.table.places.name
            findings.add("note", Code.SCATTERED_ROWS, message, at, help, cause=cause, times=len(examples))


def key_column(table: Table, names: Sequence[str]) -> Column:
    """Return the column that names each row's sequence. The cells of several are joined, as in `north/7`."""
    columns = list(map(table.column, names))
    if len(columns) == 1:
        return columns[0]

    def joined(rows: slice) -> pa.Array:
        parts = [column.take(np.arange(rows.start, rows.stop)) for column in columns]
        keys = pc.binary_join_element_wise(*(pc.replace_substring_regex(own, r"[/\\]", r"\\\0") for own in parts), "/")
        return pc.if_else(pa.array(np.any([pc.equal(own, "") for own in parts], 0)), "", keys)

    return table.derived("/".join(names), joined)


def key_cells(key: str, count: int) -> list[str]:
    """Part a key of `key_column` into the cells of its `count` columns. Any other name stands in the first."""
    cells = [re.sub(r"\\(.)", r"\1", cell) for cell in re.findall(r"(?:[^/\\]|\\.)+", key)]
    return cells if len(cells) == count > 1 else [key, *[""] * (count - 1)]


def _with_lost_rows_placed(codes: Array, names: pa.Array, nameless: int, faulty: Indices) -> tuple[Array, pa.Array]:
    """Give a faulty row that names no group to the sequence around it. Between two sequences, it stands alone."""
    is_sound = codes != nameless
    is_sound[faulty] = False
    is_known = np.bincount(codes[is_sound], minlength=len(names)) > 0
    sound, lost = np.flatnonzero(is_sound), np.flatnonzero(~is_known[codes])
    around = np.concatenate([[-1], codes[sound], [-2]])
    before, after = around[np.searchsorted(sound, lost)], around[np.searchsorted(sound, lost) + 1]
    alone = np.where(codes[lost] == nameless, len(names) + np.arange(len(lost)), codes[lost])
    placed = codes.astype(np.int64)
    placed[lost] = np.where(before == after, before, alone)
    renumbered = pc.dictionary_encode(pa.array(placed))
    kept = renumbered.dictionary.to_numpy()
    return narrowed(renumbered.indices.to_numpy()), names.take(np.where(kept < len(names), kept, nameless))
