"""This module reads one sheet of an Excel (`.xlsx`) or OpenDocument (`.ods`) workbook, as it would that sheet's CSV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import reduce
from itertools import islice
from typing import IO, Any

import numpy as np

from seqwright.data.content import Content, TextBlock
from seqwright.data.examples import Places
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.formats.csv import read_csv
from seqwright.data.formats.zipped import unzipping
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.table import Table
from seqwright.findings import Code, Findings, RefusedError, listed, quoted, refusal

_MOST_BYTES = 2**29  # unpacked
_MOST_CELLS = 2**24  # up to the last row and the last column of each sheet, all of which the library holds
_CELLS_PER_BLOCK = 2**18
_HEADER_ROWS = 30  # among which the config's columns are looked for
_PART = 2**22  # bytes
_CELL = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)([0-9]+)["']""")


class Workbook(Format):
    """The sheet is the visible one with the most of the config's columns, or else with the most cells."""

    name = "workbook"
    description = "a workbook"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if content.is_missing:
            return False
        names = content.zipped_names
        return "xl/workbook.xml" in names or ("content.xml" in names and b"opendocument.spreadsheet" in content.head)

    def table(self, findings: Findings) -> Table:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        self._require_modest()
        with self.content.regular_file.open("rb") as file, self._translated_errors():
            book = CalamineWorkbook.from_filelike(file)
            shown = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
            names = [each.name for each in shown if each.typ == SheetTypeEnum.WorkSheet]
            merits = {name: self._merit(book.get_sheet_by_name(name)) for name in names}
            if not (filled := [name for name in names if merits[name][1]]):
                raise refusal(
                    Code.NO_EXAMPLES, "this workbook is empty", self.content.location, "add a header and rows"
                )
            sheet = book.get_sheet_by_name(max(filled, key=merits.__getitem__))
            if others := [name for name in filled if name != sheet.name]:
                message = f"reading the sheet {quoted(sheet.name)}, and leaving out {listed(others, 5)}"
                help = "for another, name its columns, or save it as a file of its own"
                findings.add("note", Code.LEFT_OUT, message, self.content.location, help)
            return read_csv(
                lambda: self._text_blocks(sheet), self.content.location, self.options, findings, delimiter=","
            )

    def _merit(self, sheet: Any) -> tuple[int, int]:
        top = {column_key(str(cell)) for row in sheet.to_python(nrows=_HEADER_ROWS) for cell in row}
        return len(top & set(map(column_key, self.options.columns))), sheet.height * sheet.width

    def _text_blocks(self, sheet: Any) -> Iterator[TextBlock]:
        """Write the rows as CSV. Each is one line, so that a finding names its row."""
        top, left = sheet.start
        rows, first = iter(sheet.to_python()), top
        # pandas merges the cells of a header above several columns. A title is merged from the first column on.
        merged = [
            each for each in sheet.merged_cell_ranges or () if each[0][1] > left and each[0][0] < top + _HEADER_ROWS
        ]
        while run := list(islice(rows, _HEADER_ROWS + _CELLS_PER_BLOCK // sheet.width)):
            for (row, start), (_, end) in merged if first == top else ():
                if 0 <= row - top < len(run) and end - left < sheet.width and start < end:
                    run[row - top][start - left : end - left + 1] = [run[row - top][start - left]] * (end - start + 1)
            text = "".join(",".join(map(_written, row)) + "\n" for row in run)
            yield TextBlock(text, Places.within(self.path, np.arange(first, first + len(run)) + 1))
            first += len(run)

    def _require_modest(self) -> None:
        """Go through the XML before the library does: a few bytes can place a cell where no memory reaches."""
        with unzipping(self.content, _MOST_BYTES) as archive:
            for name in archive.namelist():
                with archive.open(name) as file:
                    if b"<!ENTITY" in (head := file.read(_PART)):
                        message = "this workbook declares entities, and those are never expanded"
                        raise refusal(Code.NOT_SUPPORTED, message, self.content.location, "save it again")
                    file.seek(0)
                    with self._translated_errors():
                        cells = (
                            _cells_of_ods(file) if name == "content.xml" else _cells_of_xlsx(file, b"sheetData" in head)
                        )
                if cells > _MOST_CELLS:
                    message = f"a sheet reaches over {_MOST_CELLS:,} cells, counting the empty ones among them"
                    help = "delete any cell far from the table, or save the sheet as CSV"
                    raise refusal(Code.NOT_SUPPORTED, message, self.content.location, help)

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        from python_calamine import CalamineError

        try:
            yield
        except RefusedError:
            raise
        except BaseException as error:
            # The library is in Rust, whose panics have a class that cannot be imported.
            is_panic = type(error).__name__ == "PanicException"
            if not is_panic and not isinstance(
                error, CalamineError | SyntaxError | ValueError | OverflowError | OSError
            ):
                raise
            message, help = f"this workbook cannot be read: {str(error)[:200]}", "open it, and save it again"
            raise refusal(Code.UNREADABLE_FILE, message, self.content.location, help) from None


def _written(cell: object) -> str:
    if isinstance(cell, str):
        text = " ".join(cell.split())
        return '"' + text.replace('"', '""') + '"' if re.search('[",;|]', text) else text
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else repr(cell)
    if isinstance(cell, datetime):  # a time is stored as a fraction of days, and so may be a little off
        return (cell + timedelta(microseconds=500)).isoformat(" ", "milliseconds").removesuffix(".000")
    return str(cell.total_seconds() if isinstance(cell, timedelta) else int(cell) if isinstance(cell, bool) else cell)


def _cells_of_xlsx(file: IO[bytes], is_sheet: bool) -> int:
    """Multiply the last row by the last column. Any other part is read to its end too, which tests its stated size."""
    rows = columns = 0
    rest = b""
    while part := file.read(_PART):
        if is_sheet and (found := _CELL.findall(rest + part)):
            letters, numbers = map(set, zip(*found, strict=True))
            rows = max(rows, *(int(number[:20]) for number in numbers))
            columns = max(columns, *(reduce(lambda n, c: 26 * n + c % 32, each[:20], 0) for each in letters))
        rest = part[-64:]
    return rows * columns


def _cells_of_ods(file: IO[bytes]) -> int:
    """Count as for xlsx, but in all sheets, as the library holds them together. Empty runs at the end are no cells."""
    from lxml import etree

    def repeats(element: Any, kind: str) -> int:
        return next((int(own) for key, own in element.items() if key.endswith(f"number-{kind}-repeated")), 1)

    total = row = rows = columns = 0
    for _, element in etree.iterparse(file, tag=("{*}table", "{*}table-row"), resolve_entities=False):
        if element.tag.endswith("table"):
            total, row, rows, columns = total + rows * columns, 0, 0, 0
        else:
            row, column = row + abs(repeats(element, "rows")), 0
            for cell in element.iterfind("*"):
                column += abs(repeats(cell, "columns"))
                if len(cell) or any(key.endswith(("value", "value-type", "formula")) for key in cell.attrib):
                    rows, columns = row, max(columns, column)
        element.clear()
    return total
