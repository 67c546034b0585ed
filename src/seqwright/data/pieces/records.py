"""The records of a TFRecord file as examples."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.formats.tfrecord import RecordError
from seqwright.data.memmap import Array
from seqwright.data.pieces.entries import Entries, Entry, joined_windows
from seqwright.data.reader import DataFile
from seqwright.data.records import RecordFile
from seqwright.findings import Finding, Findings


class Records(Entries):
    def __init__(self, file: RecordFile, window: int | None) -> None:
        self._file, self._window, self.origin = file, window, Places.of_records(file.path, 0)
        deque(_Scan(file), 0)  # after a damaged frame, nothing says where the next record starts

    def __iter__(self) -> Iterator[Entry]:
        for index, rows, fault in _Scan(self._file):
            entry = Entry(rows, ~index, size=rows.size, fault=fault, rows=range(len(rows)))
            yield from self.windows(entry, self._window) if self._window else [entry]

    def piece(self, entries: Sequence[Entry]) -> DataFile:
        sequences = joined_windows(entries)
        return _RecordsPiece(self._file, sequences, self.places(sequences))


class _Scan(RecordFile):
    """Each record's index, its rows, and its own fault."""

    def __init__(self, whole: RecordFile) -> None:
        super().__init__(whole.path, whole.layout, whole.holds_several_fields)
        self._faults: dict[int, Finding] = {}

    def __iter__(self) -> Iterator[tuple[int, Array, Finding | None]]:
        return ((index, rows, self._faults.pop(index, None)) for index, rows in self._records(Findings()))

    def _report(self, index: int, error: RecordError, findings: Findings) -> None:
        super()._report(index, error, findings)
        super()._report(index, error, own := Findings())
        [self._faults[index]] = own


class _RecordsPiece(RecordFile):
    def __init__(self, whole: RecordFile, entries: Sequence[Entry], places: Places) -> None:
        super().__init__(whole.path, whole.layout, whole.holds_several_fields)
        self._entries, self._places = entries, places

    def _records(self, findings: Findings | None = None) -> Iterator[tuple[int, Array]]:
        return ((~entry.line, entry.content[entry.rows.start : entry.rows.stop]) for entry in self._entries)

    def _read(
        self, width: int, whose: str, columns: Indices | None, findings: Findings, keep_missing: bool
    ) -> Examples[Array]:
        return replace(super()._read(width, whose, columns, findings, keep_missing), places=self._places)
