"""Examples that are a line each, a file each, or a text or a path from Python."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from seqwright.data.examples import Examples, Places
from seqwright.data.lines import clean_lines
from seqwright.data.listing import Listing
from seqwright.data.numbered import NumberedFiles
from seqwright.data.pieces.entries import NUMBERS_PER_PIECE, Entries, Entry
from seqwright.data.reader import DataFile
from seqwright.findings import Findings, Location

_RECORDING = NUMBERS_PER_PIECE // 500  # what one counts for; its samples wait on disk, not in memory


class _Strings(Entries):
    """Each content is a text, or the path of a recording as it was typed."""

    def __init__(self, file: DataFile) -> None:
        self._file, self.origin = file, Places.of_lines(file.path, 0)

    def piece(self, entries: Sequence[Entry]) -> DataFile:
        ids = None if entries[0].id is None else [entry.id or "" for entry in entries]
        return _StringsPiece(self._file, Examples([entry.content for entry in entries], self.places(entries), ids))


class _StringsPiece(DataFile):
    is_listing = False

    def __init__(self, whole: DataFile, examples: Examples[str]) -> None:
        super().__init__(whole.path, whole.layout, holds_several_fields=False)
        self._examples = examples

    def texts(self, column: str | None, findings: Findings, may_be_empty: bool = True) -> Examples[str]:
        return self._examples

    def is_recording(self) -> bool:
        return False

    def _recording_names(self, column: str | None, findings: Findings) -> Examples[str]:
        return self._examples


class Lines(_Strings):
    def __init__(self, file: DataFile) -> None:
        super().__init__(file)
        deque(file.content.mended_blocks(), 0)  # a file that is cut off is refused before its first answer

    def __iter__(self) -> Iterator[Entry]:
        for block in self._file.content.mended_blocks():
            for number, text in enumerate(clean_lines([block.text]), block.first):
                yield Entry(text, number, size=len(text), fault=block.faults.get(number))


class ListLines(Lines):
    """The recordings of a list, or else its transcripts."""

    def __init__(self, file: DataFile, recordings: bool, findings: Findings) -> None:
        super().__init__(file)
        self._recordings = recordings
        for block in file.content.mended_blocks():
            Listing.parse(block.text, file.path, own := Findings())
            for each in (each for each in own if each.severity != "error"):
                at = Location.of(file.path, block.first + (each.line or 1) - 1)
                findings.add(each.severity, each.code, each.message, at, each.help, cause=each.help)

    def __iter__(self) -> Iterator[Entry]:
        for line in super().__iter__():
            listing = Listing.parse(line.content, self._file.path, findings := Findings())
            if listing.ids:
                [content] = listing.recordings if self._recordings else listing.transcripts
                yield replace(line, content=content, id=listing.ids[0], size=_RECORDING)
            elif fault := next((each for each in findings if each.severity == "error"), None):
                fault = line.fault or replace(fault, at=Location.of(self._file.path, line.line))
                yield replace(line, id=line.content.split()[0], fault=fault)


class Known(_Strings):
    """Examples that are in memory in any case."""

    def __init__(self, file: DataFile, examples: Examples[str] | Examples[Path]) -> None:
        super().__init__(file)
        self._examples, self.origin = examples, examples.places

    def __iter__(self) -> Iterator[Entry]:
        ids, parts, lines = self._examples.ids, self.origin.parts.tolist(), self.origin.lines.tolist()
        for index, item in enumerate(self._examples.items):
            size = len(item) if isinstance(item, str) else _RECORDING
            yield Entry(str(item), lines[index], parts[index], ids[index] if ids else None, size)


class Files(Entries):
    """Numbered files, each of which is one sequence or one text."""

    def __init__(self, whole: NumberedFiles, are_tables: bool, findings: Findings) -> None:
        self._whole, self._files = whole, whole.files
        self._by_stem = whole.path.is_dir() and not are_tables
        self.has_times = bool(whole.layout.time)
        self.origin = Places(str(whole.path), list(map(str, self._files.values())), np.zeros(0), np.zeros(0))
        whole.report_other_files(findings)

    def __iter__(self) -> Iterator[Entry]:
        for part, (name, path) in enumerate(self._files.items()):
            yield Entry(name, 0, part, path.stem if self._by_stem else name, path.stat().st_size)

    def piece(self, entries: Sequence[Entry]) -> DataFile:
        return _SomeFiles(self._whole, {entry.content: self._files[entry.content] for entry in entries})


class _SomeFiles(NumberedFiles):
    def __init__(self, whole: NumberedFiles, files: dict[str, Path]) -> None:
        super().__init__(whole.path, whole.layout, whole.holds_several_fields, whole.wanted)
        self.files, self.keeps_empty_rows = files, whole.keeps_empty_rows

    def report_other_files(self, findings: Findings) -> None:
        """Those of other pieces are not left out."""
