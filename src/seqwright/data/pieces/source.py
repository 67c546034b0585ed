"""The files of all fields, gone through side by side."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import accumulate, zip_longest
from typing import Any

from seqwright.data.examples import Examples
from seqwright.data.field import Field
from seqwright.data.given import GivenData
from seqwright.data.labels import resaved
from seqwright.data.numbered import NumberedFiles
from seqwright.data.pieces.entries import EXAMPLES_PER_PIECE, NUMBERS_PER_PIECE, Entries, Entry
from seqwright.data.pieces.lists import Files, Known, Lines, ListLines
from seqwright.data.pieces.records import Records
from seqwright.data.pieces.tables import TableSequences
from seqwright.data.reader import DataFile
from seqwright.data.records import RecordFile
from seqwright.data.settings import OpenPart
from seqwright.findings import Findings

Example = tuple[Entry, ...]  # its entry in each file


class Pieces:
    """Lists of examples, in their order. Faults of a whole file are raised before there is any."""

    def __init__(
        self,
        files: OpenPart,
        fields: Mapping[str, Field[Any, Any]],
        window: int | None,
        findings: Findings,
    ) -> None:
        """`fields` are all of the model's. Given a `window`, each run of so many rows is an example."""
        known = [name for field in fields.values() for name in field.columns_read()]
        # Fields that read one table share its rows.
        readers: dict[DataFile | str, list[str]] = {}
        for name, file in files.items():
            readers.setdefault(file if fields[name].reads_table_in(file) else name, []).append(name)
        self._names = list(readers.values())
        self._entries = [
            _entries(files[names[0]], [fields[name] for name in names], known, window, findings)
            for names in self._names
        ]

    @property
    def has_times(self) -> bool:
        return self._entries[0].has_times

    def __iter__(self) -> Iterator[list[Example]]:
        """The last is no smaller than the others, so that what is said of shares in a piece is never said of a few."""
        held: list[Example] = []
        shares: list[float] = []
        total = 0.0
        for example in zip(*self._entries, strict=False):
            held.append(example)
            shares.append(max(1 / EXAMPLES_PER_PIECE, sum(entry.size for entry in example) / NUMBERS_PER_PIECE))
            if (total := total + shares[-1]) >= 2 and len(held) > 1:
                count = max(1, sum(share <= 1 for share in accumulate(shares)))
                yield held[:count]
                held, shares = held[count:], shares[count:]
                total = sum(shares)
        if held:
            yield held

    def files(self, examples: Sequence[Example]) -> OpenPart:
        """The file of each field, as if it held only these `examples`."""
        pieces = [entries.piece(own) for entries, own in zip(self._entries, zip(*examples, strict=True), strict=True)]
        return {name: piece for names, piece in zip(self._names, pieces, strict=True) for name in names}

    def match(self) -> bool:
        """Whether the files hold the same examples. If one is longer, it may end in blank lines."""
        is_one_sided = False  # the last example that is not all blank: a blank line may stand in for a lost one
        for example in zip_longest(*self._entries) if len(self._entries) > 1 else ():
            there = list(filter(None, example))
            blank = list(map(_is_blank, there))
            if len(there) < len(example) and (is_one_sided or not all(blank)):
                return False
            if len({resaved(entry.id) for entry in there if entry.id and not entry.fault}) > 1:
                return False
            is_one_sided = is_one_sided if all(blank) else any(blank)
        return True

    def outlines(self) -> dict[str, Examples[str | None]]:
        """Of each file: where its examples are, their ids, and an empty text for those that are blank."""
        outlines = {}
        for names, entries in zip(self._names, self._entries, strict=True):
            own = [Entry("" if _is_blank(entry) else None, entry.line, entry.part, entry.id) for entry in entries]
            ids = [entry.id or "" for entry in own] if any(entry.id for entry in own) else None
            outlines[names[0]] = Examples([entry.content for entry in own], entries.places(own), ids)
        return outlines


def _is_blank(entry: Entry) -> bool:
    return isinstance(entry.content, str) and not entry.content


def _entries(
    file: DataFile, fields: Sequence[Field[Any, Any]], known: Collection[str], window: int | None, findings: Findings
) -> Entries:
    first, reads_table = fields[0], fields[0].reads_table_in(file)
    if isinstance(file, RecordFile) and all(field.by_rows for field in fields):
        return Records(file, window)
    if isinstance(file, RecordFile):
        next(field for field in fields if not field.by_rows).read(file, findings)  # it says what records cannot hold
    is_a_file_each = not (file.layout.group_by or window) if reads_table else not first.reads_recordings
    if isinstance(file, NumberedFiles) and is_a_file_each:
        return Files(file, reads_table, findings)
    if reads_table:
        read, roles = [name for field in fields for name in field.columns_read()], [file.layout.time or ""]
        is_series = any(field.by_rows for field in fields)
        return TableSequences(file, read, [*known, *roles] if is_series else None, window, findings)
    is_lines = not isinstance(file, GivenData | NumberedFiles)
    if first.reads_recordings:
        if is_lines and not file.is_recording():
            file.require_list()
            return ListLines(file, recordings=True, findings=findings)
        return Known(file, file.recordings(None, findings))
    if is_lines and file.is_listing:
        return ListLines(file, recordings=False, findings=findings)
    return Lines(file) if is_lines and not file.holds_several_fields else Known(file, file.texts(None, findings))
