"""The sequences of a table as examples. Only a few are in memory at a time, if each one's rows stand together."""

from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby

import numpy as np

from seqwright.data.examples import Indices
from seqwright.data.pieces.blocks import ParsedRows, joined_tables, parsed_blocks, taken
from seqwright.data.pieces.entries import Entries, Entry, joined_windows
from seqwright.data.reader import DataFile
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Table
from seqwright.data.tables.times import Times
from seqwright.findings import Code, Finding, Findings, RefusedError, quoted


@dataclass(frozen=True, eq=False)
class _Sequence:
    table: Table
    rows: Indices


class TableSequences(Entries):
    def __init__(
        self,
        file: DataFile,
        read: Collection[str],
        known: Collection[str] | None,
        window: int | None,
        findings: Findings,
    ) -> None:
        """`read` are the columns that must be there. Given those `known` to the model, the file must hold sequences."""
        self._file, self._window = file, window
        head = next(self._blocks(Findings()))
        _require_columns(head, read)
        table, layout = head.table, file.layout
        self.origin, self._precedent = table.places.take(np.arange(0)), table
        self.has_times = bool(layout.time and table.matches(layout.time))
        self._group_by = layout.group_by if layout.group_by and table.matches(layout.group_by) else None
        if known is not None and not self._group_by:
            self._settle_one_sequence(table, known, findings)
        self._is_held_whole = not self._group_by and file.is_one_sequence
        self._time_form: str | None = None
        self._survey(findings)

    def _survey(self, findings: Findings) -> None:
        """Find out how the times are written, and whether some group comes back after others."""
        names, doubt = array("q"), None  # their hashes are all that grows with the file, and only until we return
        is_scattered = False
        for part in self._parts(findings):
            groups, _ = self._grouped(part)
            is_scattered |= any(rows[-1] - rows[0] >= len(rows) for rows in groups.rows)
            names.extend(map(hash, filter(None, groups.ids or ())))
            if self.has_times and not self._time_form:
                try:
                    self._time_form = Times.form_of(part.table, self._file.layout.time or "", groups.rows)
                except RefusedError as refused:  # later rows may tell the day from the month
                    doubt = doubt or refused
        if doubt and not self._time_form:
            raise doubt
        if self._group_by and (is_scattered or not np.diff(np.sort(names)).all()):
            self._is_held_whole = True
            self._grouped(next(self._parts(Findings())))[0].report_scattered(findings)
        findings.extend(self._file.remarks)

    def _settle_one_sequence(self, table: Table, known: Collection[str], findings: Findings) -> None:
        """Without its group column, a table is one sequence, unless another column could be the group's."""
        file, column = self._file, self._file.layout.group_by
        if not column or self._holder(table).has_own_groups:
            return
        if len({index for name in known for index in table.matches(name)}) < len(table.names):
            table.column(column)
        message = f"there is no column {quoted(column)}, so all rows are read as one sequence"
        findings.add("note", Code.INFERRED_SETTING, message, table.header, "if they are several, add that column")
        file.is_one_sequence = True

    def __iter__(self) -> Iterator[Entry]:
        for part in self._parts(Findings()):
            (groups, faults), table = self._grouped(part), part.table
            parts, lines = table.places.parts.tolist(), table.places.lines.tolist()
            faulty = np.array([fault is not None for fault in faults])
            times = table.texts(self._file.layout.time or "") if self._window and self.has_times else None
            for index, rows in enumerate(groups.rows):
                name, size = groups.ids[index] if groups.ids else None, len(rows) * len(table.names)
                whole = Entry(_Sequence(table, rows), lines[rows[0]], parts[rows[0]], name, size, rows=range(len(rows)))
                stamps = times and [times[row] for row in rows]
                for entry in self.windows(whole, self._window, stamps) if self._window else [whole]:
                    own = rows[entry.rows.start : entry.rows.stop]
                    yield replace(entry, fault=faults[own[faulty[own].argmax()]]) if faulty[own].any() else entry

    def piece(self, entries: Sequence[Entry]) -> DataFile:
        sequences, tables = joined_windows(entries), []
        for _, same in groupby(sequences, lambda entry: id(entry.content.table)):
            run = list(same)
            rows = np.concatenate([entry.content.rows[entry.rows.start : entry.rows.stop] for entry in run])
            tables.append(taken(run[0].content.table, rows))
        table, ends = joined_tables(tables), np.cumsum([len(entry.rows) for entry in sequences])
        table = replace(table, precedent=self._precedent, time_form=self._time_form)
        ids = None if entries[0].id is None else [entry.id or "" for entry in sequences]
        piece = _TablePiece(self._file, table)
        piece.groups = Groups(table, self._file.layout, np.split(np.arange(len(table)), ends[:-1]), ids)
        piece.is_one_sequence = True  # the groups are settled, so their column need not be there
        return piece

    def _blocks(self, findings: Findings) -> Iterator[ParsedRows]:
        if self._file.is_text_table:
            return parsed_blocks(self._file, findings)
        return iter([ParsedRows(self._file.table, [None] * len(self._file.table))])

    def _parts(self, findings: Findings) -> Iterator[ParsedRows]:
        """Each holds whole sequences."""
        blocks, held = self._blocks(findings), list[ParsedRows]()
        for block, following in _with_next(blocks):
            held.append(block)
            if following is None or self._is_held_whole or not len(block.table):
                continue
            if cut := self._start_of_last(block):
                yield ParsedRows.joined([*held[:-1], block.take(np.arange(cut))])
                held = [block.take(np.arange(cut, len(block.table)))]
        if len((rest := ParsedRows.joined(held)).table):
            yield rest

    def _start_of_last(self, block: ParsedRows) -> int:
        """The first row of the sequence that may go on in the next block."""
        if not self._group_by:
            return len(block.table)
        names = block.table.texts(self._group_by)
        sound = [row for row, name in enumerate(names) if name and not block.faults[row]]
        other = next((row for row in reversed(sound) if names[row] != names[sound[-1]]), None)
        return 0 if other is None else names.index(names[sound[-1]], other)

    def _grouped(self, part: ParsedRows) -> tuple[Groups, list[Finding | None]]:
        """And the fault of each row."""
        table, faults = part.table, list(part.faults)
        if not self._group_by:
            return self._holder(table).groups, faults
        names = table.texts(self._group_by)
        for row in (row for row, name in enumerate(names) if not name and not faults[row]):
            message, help = f"column {quoted(self._group_by)} has no value", "fill it in, or remove the row"
            faults[row] = Finding("error", Code.MISSING_VALUE, message, table.places[row], help)
        rows: dict[str | int, list[int]] = {}
        for row, name in enumerate(_owners(names, faults)):
            rows.setdefault(name or row, []).append(row)
        ids = [name if isinstance(name, str) else "" for name in rows]
        return Groups(table, self._file.layout, list(map(np.array, rows.values())), ids), faults

    def _holder(self, table: Table) -> DataFile:
        """A file that knows how the rows of `table` form sequences where no column says so."""
        return _TablePiece(self._file, table) if self._file.is_text_table else self._file


class _TablePiece(DataFile):
    is_listing = False

    def __init__(self, whole: DataFile, table: Table) -> None:
        super().__init__(whole.path, whole.layout, whole.holds_several_fields)
        self.table, self.content, self.is_one_sequence = table, whole.content, whole.is_one_sequence

    def is_recording(self) -> bool:
        return False


def _with_next(blocks: Iterator[ParsedRows]) -> Iterator[tuple[ParsedRows, ParsedRows | None]]:
    block = next(blocks)
    for following in chain(blocks, [None]):
        yield block, following
        block = following or block


def _require_columns(head: ParsedRows, names: Collection[str]) -> None:
    if head.faults and (fault := head.faults[0]) and not all(map(head.table.matches, names)):
        raise RefusedError([fault])  # its line may well have been the header
    findings = Findings()
    for name in names:
        with findings.scope():
            head.table.column(name)
    findings.raise_errors()


def _owners(names: list[str], faults: Sequence[Finding | None]) -> list[str]:
    """The group of each row. A faulty row that names none, in the midst of one group's rows, is that group's."""
    if not any(faults):
        return names
    sound = np.flatnonzero([not fault for fault in faults])
    owners, known = list(names), {names[row] for row in sound}
    for row in (row for row, name in enumerate(names) if name not in known):
        after = int(np.searchsorted(sound, row))
        if 0 < after < len(sound) and names[sound[after - 1]] == names[sound[after]]:
            owners[row] = names[sound[after]]
    return owners
