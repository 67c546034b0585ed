"""What people put around a table's data: titles, units, footers, totals, and the headers of files that were joined.

A line is left out only if it can hardly be data, and then with a note. Any other stays, and is judged as a row.
"""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqwright.data.delimited import DELIMITERS
from seqwright.data.examples import Places
from seqwright.data.labels import are_counted, column_key
from seqwright.data.tables.numbers import MISSING, Numerals, decimal_mark, is_numeric, is_numeric_column
from seqwright.findings import Code, Findings, quoted

_HEAD = 2**15  # characters in which a header is looked for
_MOST_LINES = 200  # above or below a table
_REMARK = re.compile(
    r'"?(# |```|©|\(\d+ rows?\b|(sources?|notes?|exported|generated|created|printed|downloaded)\b[^:]{0,20}:)', re.I
)
_PROSE = re.compile(r'"?[^\w"]*[^\W\d]\S* \S')
_TOTAL = re.compile(r"((grand |sub)?totals?|totale|sum|summe|somme|suma|gesamt|average|mean|合计|合計|итого):?", re.I)
_FEWEST_SUMMED = 5  # rows, below which a number may be their sum by chance
_SAMPLED_ROWS = 100


@dataclass(frozen=True)
class _Row:
    line: int  # from 0
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def is_comment(self) -> bool:
        return bool(re.match("#.|```", self.cells[0]))


def table_start(text: str, wanted: Collection[str]) -> int:
    """The number of lines above the table. Its header is known by the `wanted` columns, or by the numbers below it."""
    readings = [list(islice(_rows(text[:_HEAD], delimiter), _MOST_LINES)) for delimiter in DELIMITERS]
    rows = max(readings, key=lambda rows: _usual_width(rows)[1])
    width = _usual_width(rows)[0]
    header, named = _named_header(rows, wanted, width)
    if header is None and not are_counted(wanted):
        header = _likely_header(rows, width)
    if header is not None:
        names = rows[header]
        if named > 1 or all(
            row.is_comment or len(row.cells) != len(names.cells) or row.filled < names.filled for row in rows[:header]
        ):
            return names.line if header else 0
    first = next((row for row in rows if not row.is_comment or len(row.cells) == width), None)
    return first.line if first and first is not rows[0] else 0


def _rows(head: str, delimiter: str) -> Iterator[_Row]:
    """Those that are not blank."""
    reader, line = csv.reader(io.StringIO(head.replace("\r", " ")), delimiter=delimiter, skipinitialspace=True), 0
    with suppress(csv.Error):
        for cells in reader:
            if (row := _Row(line, [cell.strip() for cell in cells])).filled:
                yield row
            line = reader.line_num


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """And the number of rows that have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _named_header(rows: Sequence[_Row], wanted: Collection[str], width: int) -> tuple[int | None, int]:
    """The row that holds the most of the `wanted` names, and how many."""
    keys = {column_key(name) for name in wanted if not is_numeric(name)}
    if not keys:
        return None, 0
    # A title may happen to be the name of one column.
    merits = [(len(keys.intersection(map(column_key, row.cells))), 2 * row.filled > width) for row in rows]
    best = max(merits, default=(0, False))
    return merits.index(best) if best[0] else None, best[0]


def _likely_header(rows: Sequence[_Row], width: int) -> int | None:
    for index, row in enumerate(rows):
        if len(row.cells) == width and 2 * row.filled > width and not row.is_comment:
            below = [cell for other in rows[index + 1 : index + 3] for cell in other.cells]
            return index if not any(map(is_numeric, row.cells)) and any(map(is_numeric, below)) else None
    return None


def table_end(body: str, delimiter: str) -> int:
    """The number of characters before any footer: short lines that start as a remark, or as prose after a blank."""
    width = body[: body.find("\n") + 1].count(delimiter) + 1
    if width == 1:
        return len(body)  # any line may be a cell
    upper, *lines = body.rsplit("\n", _MOST_LINES)
    end, start = len(body), len(body) + 1
    for line, above in zip(reversed(lines), reversed([upper, *lines][:-1]), strict=True):
        start -= len(line) + 1
        cells = re.sub(r'"[^"]*"', "x", line).split(delimiter)
        is_short = len(cells) < width or not any(map(str.strip, cells[1:]))
        if line.count('"') % 2 or (line.strip() and not is_short):
            break
        if _REMARK.match(line) or (_PROSE.match(line) and not above.replace(delimiter, "").strip()):
            end = start
    return end


def data_rows(
    names: Sequence[str] | None, cells: pa.Table, delimiter: str, places: Places, findings: Findings
) -> NDArray[np.bool_]:
    """Which rows are data. `names` are those of the header, if there is one."""
    kept = np.ones(len(cells), np.bool_)
    if cells.num_columns < 2 or len(cells) < 2:
        return kept
    if names:
        kept = ~_repeated_headers(names, cells, places, findings)
        if _holds_units(cells):
            kept[0], message = False, "leaving out this row, which holds units and no data"
            findings.add("note", Code.SKIPPED_LINES, message, places[0], "nothing to do, unless it is data")
    if kept[-1] and _ends_in_totals(cells if kept.all() else cells.filter(kept), delimiter, places, findings):
        kept[-1] = False
    return kept


def _repeated_headers(names: Sequence[str], cells: pa.Table, places: Places, findings: Findings) -> NDArray[np.bool_]:
    repeats, own = np.ones(len(cells), np.bool_), [name.lower() for name in names]
    if all(is_numeric(name) for name in names if name):
        return ~repeats
    for column in cells.columns:
        repeats &= np.asarray(pc.is_in(pc.utf8_lower(column), pa.array(own)), np.bool_)
        if not repeats.any():
            return repeats
    for row in np.flatnonzero(repeats).tolist():
        found = [cell.lower() for cell in _row(cells, row)]
        if found == own:
            message, help = "leaving out this row, which repeats the header", "nothing to do if files were joined here"
            findings.add("note", Code.SKIPPED_LINES, message, places[row], help, cause=(places.name, "header"))
        elif sorted(found) == sorted(own):
            message = "this row repeats the header, but with the columns in another order"
            help = "do not join such files: list them, as in `train: [first.csv, second.csv]`"
            findings.add("error", Code.MALFORMED_LINE, message, places[row], help, cause=(places.name, "header"))
        else:
            repeats[row] = False
    return repeats


def _holds_units(cells: pa.Table) -> bool:
    """Whether the first row has words above numbers, and nothing above the columns of text."""
    first = _row(cells, 0)
    if all(first) or any(map(is_numeric, first)) or all(cell.lower() in MISSING and cell != "-" for cell in first):
        return False
    numeric = list(map(is_numeric_column, cells.slice(1, _SAMPLED_ROWS).columns))
    return not all(numeric) and all(is_number for cell, is_number in zip(first, numeric, strict=True) if cell)


def _ends_in_totals(cells: pa.Table, delimiter: str, places: Places, findings: Findings) -> bool:
    """The numbers must bear it out, as `Total` could be the name of a sequence."""
    last, above, at = _row(cells, len(cells) - 1), cells.slice(0, len(cells) - 1), places[-1]
    words = [(cell, column) for cell, column in zip(last, above.columns, strict=True) if cell and not is_numeric(cell)]
    numeric = [column for cell, column in zip(last, cells.columns, strict=True) if is_numeric(cell)]
    is_labelled = len(words) == 1 and _TOTAL.fullmatch(words[0][0]) and pc.index(words[0][1], words[0][0]).as_py() < 0
    if not numeric or not (is_labelled or (not words and len(numeric) > 1 and len(above) >= _FEWEST_SUMMED)):
        return False
    marks = set(filter(None, map(decimal_mark, numeric))) if is_labelled else ()
    columns = (Numerals.read(column, delimiter, None, marks).values for column in numeric)
    if any(map(_ends_in_sum_or_mean, columns)) if is_labelled else all(map(_ends_in_new_sum, columns)):
        message = "leaving out this row, which sums up those above it"
        findings.add("note", Code.SKIPPED_LINES, message, at, "nothing to do, unless it is data")
        return True
    if is_labelled:
        message = f"this row is called {quoted(words[0][0])}, but does not sum up those above it, so it is read as data"
        findings.add("warning", Code.MALFORMED_LINE, message, at, "if it holds totals, remove it")
    return False


def _ends_in_sum_or_mean(values: NDArray[np.float64]) -> bool:
    """Or in more than the sum, as the end of a file that is read in pieces does."""
    known = values[:-1][np.isfinite(values[:-1])].tolist()
    if len(known) >= _FEWEST_SUMMED and abs(values[-1]) > sum(map(abs, known)):
        return True
    return any(math.isclose(values[-1], sum(known) / count, rel_tol=5e-3) for count in (1, len(known) or 1))


def _ends_in_new_sum(values: NDArray[np.float64]) -> bool:
    """In sparse columns, a number is often the sum of those before it by being equal to the only one."""
    known = values[:-1][np.isfinite(values[:-1])].tolist()
    return math.isclose(values[-1], sum(known), rel_tol=1e-4) and values[-1] not in (0, *known)


def _row(cells: pa.Table, index: int) -> list[str]:
    return [column[index].as_py() for column in cells.columns]
