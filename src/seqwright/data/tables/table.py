"""A table of cells, where every row knows its place."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqwright.data.delimited import LineMap
from seqwright.data.examples import Places
from seqwright.data.jsonl import is_jsonl, read_jsonl
from seqwright.data.labels import column_key
from seqwright.data.sheet import read_sheet
from seqwright.data.tables.arrow import NO_CELLS
from seqwright.data.tables.numbers import Numerals, decimal_mark, is_numeric_column, matching, missing, sentinels
from seqwright.findings import Code, Findings, Location, quoted, refusal, suggestion

_MOST_ROUNDING = 0.05  # of a column's standard deviation
_SAMPLED_ROWS = 1000


@dataclass(frozen=True)
class Table:
    """Cells stay text until a field says what it needs, so that a bad one can be shown as it was typed."""

    names: list[str]
    cells: pa.Table  # without the spaces around each
    places: Places  # of the rows
    header: Location
    delimiter: str = ","
    # For a few rows of a larger file, which must be read like the rest:
    precedent: "Table | None" = None  # other rows of it, which settle the decimal marks
    time_form: str | None = None  # from `Times.form_of`

    @classmethod
    def parse(
        cls,
        text: str,
        origin: LineMap,
        findings: Findings,
        wanted: Collection[str],
        has_header: bool | None = None,
        keep_empty: bool = False,
    ) -> Self:
        """Delimited text or JSONL. The `wanted` columns help to find the header."""
        if is_jsonl(text):
            cells, lines = read_jsonl(text, origin)
            return replace(cls.of_columns(cells, origin.places(lines)), header=origin.at(int(lines[0])))
        sheet = read_sheet(text, origin, findings, wanted, has_header, keep_empty)
        names = sheet.names or counted_columns(sheet.cells.num_columns)
        return cls(names, sheet.cells, sheet.places, sheet.top, sheet.delimiter)

    @classmethod
    def of_words(cls, texts: Sequence[str], places: Places) -> Self:
        """A row for each text, and a cell for each word. Short rows end in empty cells."""
        columns = list(zip_longest(*(text.split() or [""] for text in texts), fillvalue=""))
        names = counted_columns(len(columns))
        return cls(names, pa.table(list(map(pa.array, columns)), names), places, places[0])

    @classmethod
    def of_columns(cls, cells: pa.Table, places: Places) -> Self:
        """From what `as_text` gives."""
        if not len(cells):
            raise refusal(Code.NO_EXAMPLES, "this table has no rows", places.whole, "add some")
        return cls(
            [unicodedata.normalize("NFC", name.strip()) for name in cells.column_names], cells, places, places.whole
        )

    def __len__(self) -> int:
        return len(self.cells)

    def matches(self, name: str) -> list[int]:
        """The columns called `name`. Case, spaces and underscores count only where they tell two apart."""
        name = unicodedata.normalize("NFC", name)
        if name in self.names:
            return [index for index, other in enumerate(self.names) if other == name]
        key = column_key(name)
        return [index for index, other in enumerate(self.names) if column_key(other) == key]

    def column(self, name: str) -> pa.ChunkedArray:
        matches, header = self.matches(name), self.header
        if not matches:
            help = suggestion(name, self.names, "columns")
            raise refusal(Code.MISSING_COLUMN, f"there is no column {quoted(name)}", header, help)
        if len(matches) > 1:
            message = f"{len(matches)} columns are called {quoted(name)}"
            raise refusal(Code.MALFORMED_LINE, message, header, "give each column its own name")
        cells = self.cells.column(matches[0])
        if len(cells) and (first := cells[0].as_py()).startswith(NO_CELLS):
            message = f"column {quoted(name)} is of the type {quoted(first.removeprefix(NO_CELLS))}"
            help = "give each cell one number or text: a row for each step, and the path of each recording"
            raise refusal(Code.NOT_SUPPORTED, message, header, help)
        return cells

    def numeric_names(self) -> list[str]:
        columns = zip(self.names, _sample(self.cells).columns, strict=True)
        return [name for name, cells in columns if name and is_numeric_column(cells)]

    def texts(self, name: str) -> list[str]:
        return [unicodedata.normalize("NFC", cell) for cell in self.column(name).to_pylist()]

    def filled_texts(self, name: str, findings: Findings) -> list[str]:
        """A column of names, such as classes, none of which may be empty."""
        empty = pc.equal(self.column(name), "").to_numpy()
        self._report(empty, name, Code.MISSING_VALUE, "has no value", "fill it in, or remove the row", findings)
        return self.texts(name)

    def numbers(self, names: Sequence[str], findings: Findings, keep_missing: bool = False) -> NDArray[np.float32]:
        """(rows, columns). A faulty cell is reported, and stands as zero; a missing one that is kept, as NaN."""
        values = np.zeros((len(self.cells), len(names)), np.float32)
        for index, name in enumerate(names):
            with findings.scope():
                values[:, index] = self._numbers(name, findings, keep_missing)
        return values

    def flags(self, names: Sequence[str], findings: Findings, keep_missing: bool) -> NDArray[np.float32]:
        """As `numbers`, where each must be 0 or 1."""
        values = self.numbers(names, findings, keep_missing)
        help = "for numbers, use `type: values`; for one class, name its `column`"
        for name, column in zip(names, values.T, strict=True):
            faulty = (column != 0) & (column != 1) & ~np.isnan(column)
            self._report(faulty, name, Code.INVALID_VALUE, "is neither 0 nor 1", help, findings)
        return values

    def numerals(self, name: str) -> Numerals:
        """In full precision, and with no fault reported."""
        cells = self.column(name)
        follows_commas = self.precedent is not None and "," in self.precedent._decimal_marks.values()
        if self.delimiter == "," and not follows_commas and (plain := Numerals.if_plain(cells)):
            return plain
        marks = (self if self.precedent is None else self.precedent)._decimal_marks
        settled = None if self.precedent is None else marks.get(self.names[self.matches(name)[0]])
        return Numerals.read(cells, self.delimiter, settled, set(marks.values()))

    @cached_property
    def _decimal_marks(self) -> dict[str, str]:
        columns = zip(self.names, _sample(self.cells).columns, strict=True)
        return {name: mark for name, cells in columns if (mark := decimal_mark(cells))}

    def _numbers(self, name: str, findings: Findings, keep_missing: bool) -> NDArray[np.float32]:
        numerals = self.numerals(name)
        self._report_marks(name, numerals, findings)
        exact = numerals.values
        self._note_sentinels(name, exact, findings)
        with np.errstate(over="ignore"):
            values = exact.astype(np.float32)
        if (faulty := ~np.isfinite(values)).any():
            empty = missing(self.column(name))
            help = "fill it in, remove the row, or set `missing`: as in `missing: previous`, or for a target `mask`"
            self._report(empty & (not keep_missing), name, Code.MISSING_VALUE, "has no value", help, findings)
            help = f"write a number such as `-1234{numerals.mark}5`, with no unit, and with one decimal mark throughout"
            help += "; or leave the column out"
            self._report(np.isnan(exact) & ~empty, name, Code.NOT_A_NUMBER, "is not a finite number", help, findings)
            fault, help = "is not finite in 32 bits, which end at 3.4e38", "use a larger unit, or empty the cell"
            self._report(np.isinf(values), name, Code.NOT_A_NUMBER, fault, help, findings)
            return np.where(empty & keep_missing, np.float32("nan"), np.where(faulty, np.float32(0), values))
        if len(exact) and np.ptp(exact) > 0 and np.abs(values - exact).max() > _MOST_ROUNDING * exact.std():
            message = f"column {quoted(name)} varies too little for its size: 32-bit numbers blur its changes"
            help = f"subtract a constant, such as {exact[0]:.0f}, or leave the column out"
            findings.add("warning", Code.LOST_PRECISION, message, self.places[0], help)
        return np.asarray(values)

    def _report_marks(self, name: str, numerals: Numerals, findings: Findings) -> None:
        """A mark before three digits, taken the wrong way, would make a number 1,000 times too large or too small."""
        cells, help = self.column(name), "save the numbers with no mark for thousands, and with commas between cells"
        # Decimals of fixed length would leave no whole number without its point.
        if numerals.doubtful.any() and matching(cells, r",|^-?\d+$").any():
            fault = "may have a decimal mark or a mark for thousands, and no other number tells which"
            self._report(numerals.doubtful, name, Code.NOT_A_NUMBER, fault, help, findings)
        elif (marked := numerals.doubtful | numerals.grouped).any():
            row = int(marked.argmax())
            message = f"in column {quoted(name)}, {quoted(cells[row].as_py())} is read as {numerals.values[row]:.15g}"
            at, cause = self.places[row], (self.places.name, name)
            findings.add("note", Code.INFERRED_SETTING, message, at, f"if that is wrong, {help}", cause=cause)

    def _note_sentinels(self, name: str, values: NDArray[np.float64], findings: Findings) -> None:
        if found := sentinels(values):
            rows = np.flatnonzero(np.isin(values, found))
            cell, others = self.column(name)[int(rows[0])].as_py(), np.delete(values, rows)
            extent = f"{np.nanmin(others):.6g} to {np.nanmax(others):.6g}"
            message = f"column {quoted(name)} holds {quoted(cell)}, far outside its other numbers, {extent}"
            help = "if it stands for a missing value, empty these cells and set `missing`; else it is read as it is"
            at, cause = self.places[int(rows[0])], (self.places.name, name, "sentinel")
            findings.add("note", Code.MISSING_VALUE, message, at, help, cause=cause, times=len(rows))

    def _report(
        self, faulty: NDArray[np.bool_], name: str, code: Code, fault: str, help: str, findings: Findings
    ) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            cell = self.column(name)[row].as_py()
            message = f"column {quoted(name)} {fault}" + (f": {quoted(cell)}" if cell else "")
            findings.add(
                "error", code, message, self.places[row], help, cause=(self.places.name, name), times=int(faulty.sum())
            )


def counted_columns(count: int) -> list[str]:
    """The names of columns that have none."""
    return [f"c{index}" for index in range(count)]


def _sample(cells: pa.Table) -> pa.Table:
    return cells.take(np.arange(0, len(cells), max(1, len(cells) // _SAMPLED_ROWS)))
