"""Delimited text as a table of cells, where every row knows its line."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqwright.data.delimited import find_delimiter, read_cells
from seqwright.data.examples import Indices
from seqwright.findings import Code, Findings, Location, quoted, refusal, suggestion

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# Wider than a number, so that `(36.4)` or `1 009` is reported as a faulty number and not passed over as text.
_LOOKS_NUMERIC = "^[(+$€£\u2212-]{0,2}[0-9.,' \u00a0]*[0-9][.,]?([eE][+-]?[0-9]+)? ?[)%€-]?$"
_DOTTED_DATE = r"^\d{1,4}\.\d{1,2}\.\d{1,4}$"
# A comma that cannot be parting thousands.
_DECIMAL_COMMA = r"^[+-]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][+-]?\d+)?$"
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
_MOST_ROUNDING = 0.05  # of a column's standard deviation
_SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Table:
    """Cells stay text until a field says what it needs, so that a bad one can be shown as it was typed."""

    path: Path
    names: list[str]
    cells: pa.Table  # without the spaces around each
    lines: Indices  # (rows,)
    header_line: int
    decimal_commas: bool

    @classmethod
    def parse(cls, text: str, path: Path, findings: Findings, wanted: Collection[str]) -> Self:
        body = text.lstrip("\n")
        first_line = len(text) - len(body) + 1
        if not body.strip():
            raise refusal(Code.NO_EXAMPLES, "this file is empty", Location.of(path), "add a header and rows")
        if body.startswith('{"'):
            raise refusal(Code.NOT_SUPPORTED, "JSONL is not supported yet", Location.of(path, first_line), "use CSV")
        delimiter = find_delimiter(body)
        cells, lines = read_cells(body, delimiter, path, first_line, findings)
        if not len(cells):
            raise refusal(Code.NO_EXAMPLES, "all cells are empty", Location.of(path), "add a header and rows")
        first, *rest = ([*row.values()] for row in cells.slice(0, 2).to_pylist())
        if rest and len(first) > 2 and not any(first[1:]):
            message, help = "this line looks like a title, not a header", "start the file with its header"
            raise refusal(Code.MALFORMED_LINE, message, Location.of(path, int(lines[0])), help)
        if _is_header(first, rest[0] if rest else first, wanted):
            names, skipped = [unicodedata.normalize("NFC", name) for name in first], 1
        else:
            names, skipped = [f"c{index}" for index in range(len(first))], 0
        cells = cells.slice(skipped)
        if not len(cells) and findings.ok:
            raise refusal(Code.NO_EXAMPLES, "this file has a header, but no examples", Location.of(path), "add rows")
        commas = delimiter != "," and any(_matching(column, _DECIMAL_COMMA).any() for column in _sample(cells).columns)
        return cls(path, names, cells, lines[skipped:], int(lines[0]), commas)

    @classmethod
    def of_words(cls, texts: Sequence[str], lines: Indices, path: Path) -> Self:
        """A row for each text, and a cell for each word. Short rows end in empty cells."""
        columns = list(zip_longest(*(text.split() or [""] for text in texts), fillvalue=""))
        names = [f"c{index}" for index in range(len(columns))]
        return cls(path, names, pa.table(list(map(pa.array, columns)), names), lines, int(lines[0]), False)

    def matches(self, name: str) -> list[int]:
        """The columns called `name`. Case counts only where it tells two apart."""
        name = unicodedata.normalize("NFC", name)
        if name in self.names:
            return [index for index, other in enumerate(self.names) if other == name]
        return [index for index, other in enumerate(self.names) if other.casefold() == name.casefold()]

    def column(self, name: str) -> pa.ChunkedArray:
        matches, header = self.matches(name), Location.of(self.path, self.header_line)
        if not matches:
            help = suggestion(name, self.names, "columns")
            raise refusal(Code.MISSING_COLUMN, f"there is no column {quoted(name)}", header, help)
        if len(matches) > 1:
            message = f"{len(matches)} columns are called {quoted(name)}"
            raise refusal(Code.MALFORMED_LINE, message, header, "give each column its own name")
        return self.cells.column(matches[0])

    def numeric_names(self) -> list[str]:
        """The named columns that hold mostly numbers: a few bad cells are a fault to report, not a sign of text."""
        return [
            name
            for name, cells in zip(self.names, _sample(self.cells).columns, strict=True)
            if name
            and 2 * (_matching(cells, _LOOKS_NUMERIC) & ~_matching(cells, _DOTTED_DATE)).sum()
            > (~_missing(cells)).sum()
        ]

    def texts(self, name: str) -> list[str]:
        return [unicodedata.normalize("NFC", cell) for cell in self.column(name).to_pylist()]

    def filled_texts(self, name: str, findings: Findings) -> list[str]:
        """A column of names, such as classes, none of which may be empty."""
        empty = pc.equal(self.column(name), "").to_numpy()
        self._report(empty, name, Code.MISSING_VALUE, "has no value", "fill it in, or remove the row", findings)
        return self.texts(name)

    def numbers(self, names: Sequence[str], findings: Findings) -> NDArray[np.float32]:
        """(rows, columns). A faulty cell is reported, and stands as zero."""
        values = np.zeros((len(self.cells), len(names)), np.float32)
        for index, name in enumerate(names):
            with findings.scope():
                values[:, index] = self._numbers(name, findings)
        return values

    def _numbers(self, name: str, findings: Findings) -> NDArray[np.float32]:
        cells = self.column(name)
        if self.decimal_commas:
            # Beside decimal commas, a point may well part thousands, so it must not pass as a decimal point.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        is_number = _matching(cells, _NUMBER)
        exact = pc.cast(pc.if_else(is_number, cells, "0"), pa.float64()).to_numpy()
        with np.errstate(over="ignore"):
            values = exact.astype(np.float32)
        faulty = ~is_number | ~np.isfinite(values)
        if faulty.any():
            missing = _missing(cells)
            self._report(missing, name, Code.MISSING_VALUE, "has no value", "fill it in, or remove the row", findings)
            example = "`-1234,5`, like the others" if self.decimal_commas else "`-1234.5`"
            help = f"write a number such as {example}, with no unit or mark for thousands; or leave the column out"
            self._report(faulty & ~missing, name, Code.NOT_A_NUMBER, "is not a finite number", help, findings)
        elif np.ptp(exact) > 0 and np.abs(values - exact).max() > _MOST_ROUNDING * exact.std():
            message = f"column {quoted(name)} varies too little for its size: 32-bit numbers blur its changes"
            help = f"subtract a constant, such as {exact[0]:.0f}, or leave the column out"
            findings.add("warning", Code.LOST_PRECISION, message, Location.of(self.path, int(self.lines[0])), help)
        return np.where(faulty, np.float32(0), values)

    def _report(
        self, faulty: NDArray[np.bool_], name: str, code: Code, fault: str, help: str, findings: Findings
    ) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            cell = self.column(name)[row].as_py()
            message = f"column {quoted(name)} {fault}" + (f": {quoted(cell)}" if cell else "")
            at = Location.of(self.path, int(self.lines[row]))
            findings.add("error", code, message, at, help, cause=(self.path, name), times=int(faulty.sum()))


def _sample(cells: pa.Table) -> pa.Table:
    return cells.take(np.arange(0, len(cells), max(1, len(cells) // _SAMPLED_ROWS)))


def _matching(cells: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern), np.bool_)


def _missing(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), np.bool_)


def _is_header(first: list[str], second: list[str], wanted: Collection[str]) -> bool:
    """The `wanted` columns may settle it. Else a header has no numbers, or a name where the next row has a number."""
    if {name.casefold() for name in wanted} & {cell.casefold() for cell in first}:
        return True
    if wanted and all(re.fullmatch(r"c\d+", name) for name in wanted):
        return False
    numeric = [[bool(re.match(_LOOKS_NUMERIC, cell)) for cell in row] for row in (first, second)]
    named = [cell.lower() not in MISSING for cell in first]
    return not any(numeric[0]) or any(
        name and below and not top for name, top, below in zip(named, *numeric, strict=True)
    )
