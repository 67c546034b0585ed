"""One sequence a file, as DL4J keeps them: a folder, or a pattern such as `features/%d.csv`."""

import os
import re
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from seqwright.data.delimited import LineMap
from seqwright.data.examples import Examples, Places
from seqwright.data.file import DataFile, Groups
from seqwright.data.table import Table, is_numeric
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
        lines = [self._lines_of(file) for file in self._files.values()]
        header = self._shared_header(lines)
        firsts = np.array([first for first, _ in lines])
        bodies = [rows for _, rows in lines]
        if header:
            firsts[1:] += 1
            bodies[1:] = [rows[1:] for rows in bodies[1:]]
        heights = np.array(list(map(len, bodies)))
        origin = LineMap(str(self.path), list(map(str, self._files.values())), np.cumsum(heights) - heights + 1, firsts)
        findings = Findings()
        table = Table.parse("\n".join(row for rows in bodies for row in rows), origin, findings, self._wanted, header)
        for index in np.setdiff1d(np.arange(len(lines)), table.places.parts).tolist() if findings.ok else ():
            at = Location.of(origin.files[index])
            findings.add(
                "error", Code.NO_EXAMPLES, "this file has no rows", at, "fill it, or remove it", cause=self.path
            )
        findings.raise_errors()
        return table

    def report_oddities(self, findings: Findings) -> None:
        super().report_oddities(findings)
        if others := [file.name for file in self._others()]:
            message = f"reading {counted(len(self._files), 'file')}, and leaving out {listed(others, 5)}"
            findings.add("note", Code.LEFT_OUT, message, self.location, "give every file to be read the same suffix")

    def watched(self) -> list[Path]:
        return [self.path if self.path.is_dir() else self.path.parent, *self._files.values(), *self.named_files]

    def recordings(self, column: str | None, findings: Findings, first_folder: Path | None = None) -> Examples[Path]:
        if column is not None:
            return super().recordings(column, findings, first_folder)
        files, parts = list(self._files.values()), np.arange(len(self._files))
        places = Places(str(self.path), list(map(str, files)), parts, np.zeros_like(parts))
        return Examples(files, places, list(self._files))

    def _lines(self) -> Examples[str]:
        files = self.recordings(None, Findings())
        return Examples([" ".join(read_text(file).split()) for file in files.items], files.places, files.ids)

    def _own_groups(self) -> Groups:
        starts = np.flatnonzero(np.diff(self.table.places.parts)) + 1
        return Groups(np.split(np.arange(len(self.table)), starts), list(self._files))

    @cached_property
    def _files(self) -> dict[str, Path]:
        if not (files := numbered_files(self.path)):
            raise refusal(Code.MISSING_FILE, "there are no files here", self.location, "check the path")
        return files

    def _others(self) -> list[Path]:
        return sorted(set(_visible(self.path)) - set(self._files.values())) if self.path.is_dir() else []

    @staticmethod
    def _lines_of(file: Path) -> tuple[int, list[str]]:
        """The number of the first line that is not blank, and the lines from there."""
        text = read_text(file).rstrip()
        body = text.lstrip("\n")
        return len(text) - len(body) + 1, body.split("\n") if body else []

    def _shared_header(self, lines: list[tuple[int, list[str]]]) -> bool:
        """A header is a first line without numbers that no other line repeats. Then all files must have the same."""
        filled = [(file, first, rows) for file, (first, rows) in zip(self._files.values(), lines, strict=True) if rows]
        if not filled:
            raise refusal(Code.NO_EXAMPLES, "all these files are empty", self.location, "check the path")
        header = filled[0][2][0]
        cells = _cells(header)
        if any(map(is_numeric, cells)) or len(filled[0][2]) == 1 or any(header in rows[1:] for *_, rows in filled):
            return False
        for file, first, rows in filled:
            if _cells(rows[0]) != cells:
                message = f"this file does not start with the header of `{Location.of(filled[0][0])}`: {quoted(header)}"
                raise refusal(
                    Code.MALFORMED_LINE, message, Location.of(file, first), "give all files one header, or none"
                )
        return True


def _cells(line: str) -> list[str]:
    return [cell.strip(' "').casefold() for cell in re.split(r"[,;\t|]", line)]
