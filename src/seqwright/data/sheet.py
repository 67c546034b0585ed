"""From delimited text, as a spreadsheet or a person saved it, to its header and its rows of data."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pyarrow as pa

from seqwright.data.delimited import DELIMITERS, LineMap, find_delimiter, read_cells
from seqwright.data.examples import Places
from seqwright.data.labels import are_counted, column_key
from seqwright.data.margins import data_rows, table_end, table_start
from seqwright.data.tables.numbers import MISSING, is_numeric
from seqwright.findings import Code, Findings, Location, counted, quoted, refusal

_HINT = re.compile(r'"?sep=([^\w\n"])"?')  # a first line that tells Excel the delimiter
_DECIMAL_COMMA = re.compile(r"^-?[\d.]+,\d+$", re.M)


@dataclass(frozen=True)
class Sheet:
    names: list[str] | None  # those of the header, if there is one
    cells: pa.Table
    places: Places  # of the rows
    top: Location  # the header, or else the first row
    delimiter: str


def read_sheet(
    text: str, origin: LineMap, findings: Findings, wanted: Collection[str], has_header: bool | None, keep_empty: bool
) -> Sheet:
    """With `keep_empty`, a row of empty cells is data."""
    whole = Location.of(origin.name)
    body, first_line, delimiter = _body(text, origin, findings, wanted)
    if not body or body.isspace():
        raise refusal(Code.NO_EXAMPLES, "this file is empty", whole, "add a header and rows")
    cells, lines = read_cells(body, delimiter, origin, first_line, findings, keep_empty)
    if not len(cells):
        raise refusal(Code.NO_EXAMPLES, "all cells are empty", whole, "add a header and rows")
    first, *rest = ([*row.values()] for row in cells.slice(0, 2).to_pylist())
    top, names = origin.at(int(lines[0])), None
    if rest and len(first) > 2 and not any(first[1:]) and not is_numeric(first[0]):
        message, help = "this line looks like a title, but no header follows it", "start the file with its header"
        raise refusal(Code.MALFORMED_LINE, message, top, help)
    if _is_header(first, rest[0] if rest else first, wanted, top, findings) if has_header is None else has_header:
        names, cells, lines = [unicodedata.normalize("NFC", name) for name in first], cells.slice(1), lines[1:]
    if not (kept := data_rows(names, cells, delimiter, origin.places(lines), findings)).all():
        cells, lines = cells.filter(kept), lines[kept]
    if not len(cells) and findings.ok:
        raise refusal(Code.NO_EXAMPLES, "this file has a header, but no examples", whole, "add rows")
    if keep_empty and len(cells) and not any(column[-1].as_py() for column in cells.columns):
        message, help = "the last row is empty, and counts as missing values", "if the data ends earlier, remove it"
        findings.add("note", Code.MISSING_VALUE, message, origin.at(int(lines[-1])), help)
    return Sheet(names, cells, origin.places(lines), top, delimiter)


def note_title(lines: Sequence[str], origin: LineMap, findings: Findings, cause: str) -> None:
    """`lines` are all that stand above a table."""
    if filled := [number for number, line in enumerate(lines, 1) if re.search(r"\w", line) and not _HINT.match(line)]:
        message = f"leaving out {counted(len(filled), 'line')} above the table"
        help = "nothing to do, unless it is data"
        findings.add("note", Code.SKIPPED_LINES, message, origin.at(filled[0]), help, cause=(cause, "title"))


def _body(text: str, origin: LineMap, findings: Findings, wanted: Collection[str]) -> tuple[str, int, str]:
    """The text between any title and footer, the number of its first line, and its delimiter."""
    hint = _HINT.match(text)
    *above, rest = text.split("\n", max(table_start(text, wanted), bool(hint)))
    note_title(above, origin, findings, origin.name)
    body = rest.lstrip("\n")
    first_line = 1 + len(above) + len(rest) - len(body)
    delimiter = hint[1] if hint and hint[1] in DELIMITERS else _delimiter(body, wanted)
    end = table_end(body, delimiter)
    if footer := sum(bool(line.replace(delimiter, "").strip()) for line in body[end:].split("\n")):
        message, help = f"leaving out {counted(footer, 'line')} below the table", "nothing to do, unless it is data"
        at = origin.at(first_line + body.count("\n", 0, end))
        findings.add("note", Code.SKIPPED_LINES, message, at, help, cause=(origin.name, "footer"))
    return body[:end], first_line, delimiter


def _delimiter(body: str, wanted: Collection[str]) -> str:
    """A table of one column has none, and so its writer quotes no decimal comma."""
    header, _, rows = body.partition("\n")
    if column_key(header) in map(column_key, wanted) and _DECIMAL_COMMA.search(rows) and ";" not in rows:
        return ";"
    return find_delimiter(body)


def _is_header(first: list[str], second: list[str], wanted: Collection[str], at: Location, findings: Findings) -> bool:
    """The `wanted` columns may settle it. Else a header has no numbers, or has names above the next row's numbers."""
    if set(map(column_key, wanted)) & set(map(column_key, first)):
        return True
    if are_counted(wanted) or all(cell.lower() in MISSING for cell in first):
        return False
    if not (numbers := list(filter(is_numeric, first))):
        return True
    above_numbers = (cell for cell, below in zip(first, second, strict=True) if is_numeric(below))
    names = [cell for cell in above_numbers if not is_numeric(cell) and cell.lower() not in MISSING]
    # One word among numbers is a faulty cell, unless those count up, as positions and years do.
    whole = [float(cell) for cell in numbers if cell.isdigit()]
    counts_up = len(whole) == len(numbers) and whole == sorted(set(whole))
    if not names or (len(names) == 1 and not counts_up):
        return False
    message = f"this row holds numbers, but is read as the header because of {quoted(names[0])}"
    findings.add("note", Code.INFERRED_SETTING, message, at, "nothing to do, unless it is data: then correct that cell")
    return True
