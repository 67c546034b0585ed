"""One sequence a file, as DL4J keeps them: a folder, or a pattern such as `features/%d.csv`."""

import os
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from seqwright.data.delimited import LineMap
from seqwright.data.examples import Examples, Places
from seqwright.data.jsonl import is_jsonl
from seqwright.data.labels import column_key
from seqwright.data.listing import is_audio_or_named_so
from seqwright.data.margins import table_start
from seqwright.data.reader import DataFile
from seqwright.data.sheet import note_title
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.numbers import is_numeric
from seqwright.data.tables.table import Table
from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, counted, listed, natural_order, quoted, refusal

NUMBER = re.compile(r"%(0\d)?d")


def is_numbered(path: Path) -> bool:
    return os.path.isdir(path) or (bool(NUMBER.search(path.name)) and not os.path.exists(path))  # noqa: PTH110, PTH112 (never raise)


def numbered_files(path: Path) -> dict[str, Path]:
    """By id, in numeric order. Of a folder, the files with its commonest suffix."""
    if (number := NUMBER.search(path.name)) and not path.is_dir():
        before, after = map(re.escape, (path.name[: number.start()], path.name[number.end() :]))
        files = [file for file in _visible(path.parent) if re.fullmatch(f"{before}[0-9]+{after}", file.name)]
        names = [file.name[number.start() : len(file.name) - len(path.name[number.end() :])] for file in files]
    else:
        suffixes = Counter(file.suffix.lower() for file in _visible(path))
        usual = max(suffixes, key=suffixes.__getitem__, default="")
        files = [file for file in _visible(path) if file.suffix.lower() == usual]
        names = [file.stem for file in files]
    # `x_007` in one folder goes with `y_7` in another.
    forms = {re.sub("[0-9]+", "0", name, count=1) for name in names}
    numbers = [str(int(found[0])) for name in names if (found := re.search("[0-9]+", name))]
    ids = numbers if len(forms) == 1 and len(set(numbers)) == len(names) else names
    return dict(sorted(zip(ids, files, strict=True), key=lambda pair: natural_order(pair[0])))


def _visible(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*") if not file.name.startswith((".", "~$")) and file.is_file())


class NumberedFiles(DataFile):
    """Their rows form one table, in which each file is a sequence unless `group_by` names a column."""

    is_listing = False
    _can_only_be_table = True

    @cached_property
    def table(self) -> Table:
        """The files are parsed as one text, as each alone would cost more than its few rows do."""
        findings = Findings()
        lines = [self._lines_of(file, findings) for file in self.files.values()]
        header = self._shared_header(lines)
        firsts = np.array([first for first, _ in lines])
        bodies = [rows for _, rows in lines]
        if header:
            firsts[1:] += 1
            bodies[1:] = [rows[1:] for rows in bodies[1:]]
        heights = np.array(list(map(len, bodies)))
        origin = LineMap(str(self.path), list(map(str, self.files.values())), np.cumsum(heights) - heights + 1, firsts)
        table = Table.parse(
            "\n".join(row for rows in bodies for row in rows),
            origin,
            findings,
            self.wanted,
            header,
            self.keeps_empty_rows,
        )
        for index in np.setdiff1d(np.arange(len(lines)), table.places.parts).tolist() if findings.ok else ():
            at = Location.of(origin.files[index])
            findings.add(
                "error", Code.NO_EXAMPLES, "this file has no rows", at, "fill it, or remove it", cause=self.path
            )
        findings.raise_errors()
        self.remarks += findings
        return table

    def has_sequences(self) -> bool:
        return True

    def report_oddities(self, findings: Findings) -> None:
        super().report_oddities(findings)
        self.report_other_files(findings)

    def report_other_files(self, findings: Findings) -> None:
        self._report_left_out(list(self.files.values()), "give every file to be read the same suffix", findings)

    def watched(self) -> list[Path]:
        return [self.path if self.path.is_dir() else self.path.parent, *self.files.values(), *self.named_files]

    def recordings(self, column: str | None, findings: Findings, first_folder: Path | None = None) -> Examples[Path]:
        """Of a folder, all that are or are named like recordings, whatever their formats."""
        if column is not None:
            return super().recordings(column, findings, first_folder)
        files = list(self.files.values())
        if self.path.is_dir():
            found = filter(is_audio_or_named_so, _visible(self.path))
            files = sorted(found, key=lambda file: natural_order(file.stem)) or files
        self._report_left_out(files, "these are no recordings", findings)
        self.named_files += files
        return self._whole(files)

    def holds_audio(self) -> bool:
        return is_audio_or_named_so(next(iter(self.files.values())))

    def is_recording(self) -> bool:
        return False

    def _lines(self) -> Examples[str]:
        files = self._whole(list(self.files.values()))
        return Examples([" ".join(read_text(file).split()) for file in files.items], files.places, files.ids)

    def _whole(self, files: list[Path]) -> Examples[Path]:
        parts, ids = np.arange(len(files)), [file.stem for file in files] if self.path.is_dir() else list(self.files)
        return Examples(files, Places(str(self.path), list(map(str, files)), parts, np.zeros_like(parts)), ids)

    def _report_left_out(self, read: list[Path], help: str, findings: Findings) -> None:
        if others := sorted(set(_visible(self.path)) - set(read)) if self.path.is_dir() else []:
            message = (
                f"reading {counted(len(read), 'file')}, and leaving out {listed((file.name for file in others), 5)}"
            )
            findings.add("note", Code.LEFT_OUT, message, self.location, help)

    def _own_groups(self) -> Groups:
        return Groups.by_runs(self.table, self.layout, self.table.places.parts, list(self.files))

    @cached_property
    def files(self) -> dict[str, Path]:
        """By id."""
        if not (files := numbered_files(self.path)):
            raise refusal(Code.MISSING_FILE, "there are no files here", self.location, "check the path")
        return files

    def _lines_of(self, file: Path, findings: Findings) -> tuple[int, list[str]]:
        """The number of the first line that counts, and the lines from there to the last that does."""
        lines = read_text(file).removesuffix("\n").split("\n")
        if self.keeps_empty_rows and all(len(_cells(line)) == 1 for line in lines):
            return 1, [line or '""' for line in lines]
        filled = [index for index, line in enumerate(lines) if line.strip(" ")]
        if not filled:
            return 1, []
        first, last = filled[0], filled[-1]
        # The search for a title costs more than a small file does, so it waits for a sign of one.
        if sum(map(bool, _cells(lines[first]))) != sum(map(bool, _cells(lines[last]))) or lines[first][0] == "#":
            first = max(first, table_start("\n".join(lines), self.wanted))
            note_title(lines[:first], LineMap.of(file), findings, cause=str(self.path))
        return first + 1, lines[first : last + 1]

    def _shared_header(self, lines: list[tuple[int, list[str]]]) -> bool:
        """A header is a first line without numbers that no other line repeats. Then all files must have the same."""
        filled = [(file, first, rows) for file, (first, rows) in zip(self.files.values(), lines, strict=True) if rows]
        if not filled:
            raise refusal(Code.NO_EXAMPLES, "all these files are empty", self.location, "check the path")
        header = filled[0][2][0]
        cells = _cells(header)
        # pandas numbers the columns of a bare array, which no data would do at the top of every file.
        is_counted = len(cells) > 1 and all(_cells(rows[0]) == list(map(str, range(len(cells)))) for *_, rows in filled)
        has_numbers = any(map(is_numeric, cells)) and not (is_counted and len(filled) > 1)
        if is_jsonl(header):
            return False
        if has_numbers or not any(cells) or len(filled[0][2]) == 1 or any(header in rows[1:] for *_, rows in filled):
            return False
        for file, first, rows in filled:
            if _cells(rows[0]) != cells:
                message = f"this file does not start with the header of `{Location.of(filled[0][0])}`: {quoted(header)}"
                raise refusal(
                    Code.MALFORMED_LINE, message, Location.of(file, first), "give all files one header, or none"
                )
        return True


def _cells(line: str) -> list[str]:
    return [column_key(cell.strip(' "')) for cell in re.split(r"[,;\t|]", line)]
