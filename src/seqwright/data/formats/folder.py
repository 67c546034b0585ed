"""This module reads one example a file, as DL4J keeps them: a folder, or a pattern such as `features/%d.csv`."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from seqwright.data import content as text_content
from seqwright.data.audio import is_audio_or_named_so
from seqwright.data.content import Content, TextBlock, is_visible
from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.data.formats.audio import recordings_table
from seqwright.data.formats.base import ID, TEXT, Format, ReadOptions
from seqwright.data.formats.csv import find_delimiter, read_csv
from seqwright.data.formats.csv_table_bounds import note_title, table_start
from seqwright.data.formats.jsonl import is_jsonl, read_jsonl
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.numbers import is_numeric
from seqwright.data.tables.table import Block, Table
from seqwright.files import read_text, require_utf8_name
from seqwright.findings import Code, Findings, Location, RefusedError, counted, listed, natural_order, quoted, refusal

NUMBER = re.compile(r"%(0\d)?d")

_NO_ROWS = Fault(Code.NO_EXAMPLES, "this file has no rows", "fill it, or remove it")
_SAME_SUFFIX = "give every file to be read the same suffix"


def is_numbered(path: Path) -> bool:
    return os.path.isdir(path) or (bool(NUMBER.search(path.name)) and not os.path.exists(path))  # noqa: PTH110, PTH112 (never raise)


def numbered_files(path: Path) -> dict[str, Path]:
    """List the files by id, in numeric order. Of a folder, these are the files with its commonest suffix."""
    if (number := NUMBER.search(path.name)) and not path.is_dir():
        before, after = map(re.escape, (path.name[: number.start()], path.name[number.end() :]))
        files = [file for file in _visible(path.parent) if re.fullmatch(f"{before}[0-9]+{after}", file.name)]
        names = [file.name[number.start() : len(file.name) - len(path.name[number.end() :])] for file in files]
    else:
        visible = _visible(path)
        suffixes = Counter(file.suffix.lower() for file in visible)
        usual = max(suffixes, key=suffixes.__getitem__, default="")
        files = [file for file in visible if file.suffix.lower() == usual]
        names = [file.stem for file in files]
    # `x_007` in one folder goes with `y_7` in another.
    forms = {re.sub("[0-9]+", "0", name, count=1) for name in names}
    numbers = [str(int(found[0])) for name in names if (found := re.search("[0-9]+", name))]
    ids = numbers if len(forms) == 1 and len(set(numbers)) == len(names) else names
    return dict(sorted(zip(ids, files, strict=True), key=lambda pair: natural_order(pair[0])))


def _visible(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*") if is_visible(file.name) and file.is_file())


@dataclass(frozen=True)
class _FileLines:
    """These are the lines of one file, from the first that counts to the last that does."""

    part: int  # the file's index
    first: int  # the number of the first line; 0 if there is none
    lines: list[str]
    fault: Fault | None = None


class Folder(Format):
    """The files' rows form one table, in which each file is a sequence. Or each file is a text, or a recording."""

    name = "folder"
    description = "a folder with an example in each file"
    has_sequences = True

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return is_numbered(content.path)

    @cached_property
    def files(self) -> dict[str, Path]:
        """Return the files by id."""
        if not (files := numbered_files(self.path)):
            raise refusal(Code.MISSING_FILE, "there are no files here", self.content.location, "check the path")
        return {name: require_utf8_name(path) for name, path in files.items()}

    def watched(self) -> Iterator[Path]:
        yield self.path if self.path.is_dir() else self.path.parent
        yield from numbered_files(self.path).values()
        yield from self.content.tree.folders if self.options.reads_recordings else ()

    def lacks_names(self, column: str) -> bool:
        return bool(self.options.reads_recordings and self._nested_recordings) or is_audio_or_named_so(
            next(iter(self.files.values()))
        )

    def sequences(self, table: Table) -> Groups:
        parts, ids = table.places.parts, list(self.files)
        return Groups.by_runs(table, parts, [ids[part] for part in np.unique(parts).tolist()])

    def texts(self, findings: Findings) -> Table:
        files = list(self.files.values())
        self._report_left_out(files, _SAME_SUFFIX, findings)
        ids, places = self._ids(files), self._places(files)

        def block(index: int) -> Block:
            try:
                text, fault = " ".join(read_text(files[index]).split()), None
            except RefusedError as refused:
                text, fault = "", self._fault_of(refused)
            own = places.take(slice(index, index + 1))
            return Block.of_rows([ID, TEXT], [[ids[index], text]], own, {0: fault} if fault else {})

        return Table(map(block, range(len(files))))

    def recordings(self, findings: Findings) -> Table:
        """Return all recordings in a folder and below it, whatever their formats."""
        found = filter(is_audio_or_named_so, _visible(self.path) if self.path.is_dir() else ())
        files = sorted(found, key=lambda file: natural_order(file.stem)) + self._nested_recordings
        files = files or list(self.files.values())
        self._report_left_out(files, "these are no recordings", findings)
        return recordings_table(files, self._ids(files), self._places(files))

    def table(self, findings: Findings) -> Table:
        """Parse the files as one text, as each alone would cost more than its few rows do."""
        self._report_left_out(list(self.files.values()), _SAME_SUFFIX, findings)
        run = next(self._runs(Findings()))
        first = [each for each in run if each.lines and not each.fault]
        if not first:
            raise refusal(Code.NO_EXAMPLES, "all these files are empty", self.content.location, "check the path")
        if is_jsonl(first[0].lines[0]):
            return read_jsonl(self._text_blocks(None, findings), self.content.location)
        header = first[0] if _starts_with_header(first) else None
        # So that a first file of another width is the faulty one, and not all the others.
        delimiter = find_delimiter("\n".join(first[0].lines))
        widths = Counter(re.sub(r'"[^"]*"', "", each.lines[0]).count(delimiter) + 1 for each in first)
        is_uniform = len(widths) == 1 and not run[0].fault and bool(run[0].lines)
        remarks = iter([findings])  # the text may be gone through twice, but is remarked on once
        return read_csv(
            lambda: self._text_blocks(header, next(remarks, Findings())),
            self.content.location,
            self.options,
            findings,
            has_header=bool(header),
            width=None if is_uniform else widths.most_common(1)[0][0],
            delimiter=None if is_uniform else delimiter,
        )

    def _text_blocks(self, header: _FileLines | None, findings: Findings) -> Iterator[TextBlock]:
        """Join the files' rows below one `header`. A faulty file stands as one empty line with its fault."""
        places = self._places(list(self.files.values()))
        above = [replace(header, lines=header.lines[:1])] if header else []
        for run in self._runs(findings):
            files, above = [*above, *(self._rows_of(each, header) for each in run)], []
            heights = np.array([len(each.lines) for each in files])
            starts = np.cumsum(heights) - heights
            firsts = np.array([each.first for each in files])
            parts = np.repeat([each.part for each in files], heights)
            lines = np.arange(heights.sum()) + np.repeat(firsts - starts, heights)
            faults = {start: each.fault for start, each in zip(starts.tolist(), files, strict=True) if each.fault}
            text = "\n".join(chain.from_iterable(each.lines for each in files)) + "\n"
            yield TextBlock(text, replace(places, parts=parts, lines=lines), faults)

    def _rows_of(self, file: _FileLines, header: _FileLines | None) -> _FileLines:
        if file.fault:
            return file
        if header and file.lines:
            if _cells(file.lines[0]) != _cells(header.lines[0]):
                path = next(islice(self.files.values(), header.part, None))
                message = (
                    f"this file does not start with the header of `{Location.of(path)}`: {quoted(header.lines[0])}"
                )
                fault = Fault(Code.MALFORMED_LINE, message, "give all files one header, or none")
                return replace(file, lines=[""], fault=fault)
            file = replace(file, first=file.first + 1, lines=file.lines[1:])
        keeps_any = self.options.empty_rows == "keep" or any(any(_cells(line)) for line in file.lines)
        return file if file.lines and keeps_any else _FileLines(file.part, 0, [""], _NO_ROWS)

    def _runs(self, findings: Findings) -> Iterator[list[_FileLines]]:
        """Read as many files at a time as fill a block. The first run reaches the first file with any line."""
        run, size = [], 0
        for part, path in enumerate(self.files.values()):
            run.append(self._read(part, path, findings))
            if (size := size + sum(map(len, run[-1].lines))) >= text_content.BLOCK_BYTES:
                yield run
                run, size = [], 0
        if run:
            yield run

    def _read(self, part: int, file: Path, findings: Findings) -> _FileLines:
        try:
            lines = read_text(file).removesuffix("\n").split("\n")
        except RefusedError as refused:
            return _FileLines(part, refused.findings[0].line or 0, [""], self._fault_of(refused))
        if self.options.empty_rows == "keep" and all(len(_cells(line)) == 1 for line in lines):
            return _FileLines(part, 1, [line or '""' for line in lines])
        filled = [index for index, line in enumerate(lines) if line.strip(" ")]
        if not filled:
            return _FileLines(part, 0, [])
        first, last = filled[0], filled[-1]
        # The search for a title costs more than a small file does, so it waits for a sign of one.
        if sum(map(bool, _cells(lines[first]))) != sum(map(bool, _cells(lines[last]))) or lines[first][0] == "#":
            first = max(first, table_start("\n".join(lines), self.options.columns))
            places = Places.within(file, np.arange(1, first + 1))
            note_title(lines[:first], replace(places, name=str(self.path)), findings)
        return _FileLines(part, first + 1, lines[first : last + 1])

    def _fault_of(self, refused: RefusedError) -> Fault:
        if not self.options.keep_going:
            raise refused
        finding = refused.findings[0]
        return Fault(finding.code, finding.message, finding.help)

    def _ids(self, files: list[Path]) -> list[str]:
        if not self.path.is_dir():
            return list(self.files)
        paths = [file.relative_to(self.path) for file in files]
        ids = [(path.parent / path.stem).as_posix() for path in paths]
        return ids if len(set(ids)) == len(ids) else [path.as_posix() for path in paths]

    @cached_property
    def _nested_recordings(self) -> list[Path]:
        return [file for file in self.content.tree.recordings if file.parent != self.path]

    def _places(self, files: list[Path]) -> Places:
        parts = np.arange(len(files))
        return Places(str(self.path), list(map(str, files)), parts, np.zeros_like(parts))

    def _report_left_out(self, read: list[Path], help: str, findings: Findings) -> None:
        if others := sorted(set(_visible(self.path)) - set(read)) if self.path.is_dir() else []:
            names = listed((file.name for file in others), 5)
            message = f"reading {counted(len(read), 'file')}, and leaving out {names}"
            findings.add("note", Code.LEFT_OUT, message, self.content.location, help)


def _starts_with_header(files: list[_FileLines]) -> bool:
    """Tell whether the first line has no numbers, and no line further down in any file repeats it."""
    header = files[0].lines[0]
    cells = _cells(header)
    # pandas numbers the columns of a bare array, which no data would do at the top of every file.
    counted_up = list(map(str, range(len(cells))))
    is_counted = len(cells) > 1 and len(files) > 1 and all(_cells(each.lines[0]) == counted_up for each in files)
    if (any(map(is_numeric, cells)) and not is_counted) or not any(cells):
        return False
    return len(files[0].lines) > 1 and not any(header in each.lines[1:] for each in files)


def _cells(line: str) -> list[str]:
    return [column_key(cell.strip(' "')) for cell in re.split(r"[,;\t|]", line)]
