"""This module finds a table within what people put around it: titles, units, footers, totals and repeated headers.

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
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqwright.data.audio import has_audio_suffix
from seqwright.data.content import TextBlock
from seqwright.data.examples import Places
from seqwright.data.name_normalization import are_counted, column_key
from seqwright.data.tables.numbers import MISSING, NumberParser, is_numeric, is_numeric_column
from seqwright.data.tables.table import Block, Table
from seqwright.data.tables.times import TIME_NAMES
from seqwright.data.tables.wide_to_long import are_years
from seqwright.findings import Code, Findings, counted, listed, quoted, refusal

DELIMITERS = ("\t", ";", ",", "|")
HINT = re.compile(r'"?sep=([^\w\n"])"?')  # a first line that tells Excel the delimiter

_UNLESS_DATA = "nothing to do, unless it is data"
_HEAD = 2**15  # characters in which a header is looked for
_MOST_TITLE_ROWS = 20
_MOST_LINES = 200  # above or below a table
_REMARK = re.compile(
    r'"?(# |```|©|\(\d+ rows?\b|(sources?|notes?|exported|generated|created|printed|downloaded)\b[^:]{0,20}:)', re.I
)
_PROSE = re.compile(r'"?[^\w"]*[^\W\d]\S* \S')
_TOTAL = re.compile(r"((grand |sub)?totals?|totale|sum|summe|somme|suma|gesamt|average|mean|合计|合計|итого):?", re.I)
_FEWEST_SUMMED = 5  # rows, below which a number may be their sum by chance
_SAMPLED_ROWS = 100
_MOST_LEVELS = 4  # rows of a header below its first
_FEWEST_WORDS = 6  # of a cell that is hardly the name of a column
_SENTENCE_END = re.compile("[.!?\u3002\uff01\uff1f]$")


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
    """Count the lines above the table. Its header is known by the `wanted` columns, or by the numbers below it."""
    readings = [list(islice(_rows(text[:_HEAD], delimiter), _MOST_LINES)) for delimiter in DELIMITERS]
    # Decimal commas make rows of steady width too, so a header of several known names counts for more.
    rows = max(
        readings, key=lambda rows: (_named_header(rows[:_MOST_TITLE_ROWS], wanted, 0)[1] > 1, _usual_width(rows)[1])
    )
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


def note_title(lines: Sequence[str], places: Places, findings: Findings) -> None:
    """Say that the `lines` above a table are left out."""
    if filled := [index for index, line in enumerate(lines) if re.search(r"\w", line) and not HINT.match(line)]:
        message = f"leaving out {counted(len(filled), 'line')} above the table"
        findings.add("note", Code.SKIPPED_LINES, message, places[filled[0]], _UNLESS_DATA, cause=(places.name, "title"))


def _rows(head: str, delimiter: str) -> Iterator[_Row]:
    """Parse the rows that are not blank."""
    reader, line = csv.reader(io.StringIO(head.replace("\r", " ")), delimiter=delimiter, skipinitialspace=True), 0
    with suppress(csv.Error):
        for cells in reader:
            if (row := _Row(line, [cell.strip() for cell in cells])).filled:
                yield row
            line = reader.line_num


def _usual_width(rows: Sequence[_Row]) -> tuple[int, int]:
    """Return the commonest number of cells, and the number of rows that have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _named_header(rows: Sequence[_Row], wanted: Collection[str], width: int) -> tuple[int | None, int]:
    """Find the row that holds the most of the `wanted` names, and say how many."""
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
            below = [cell for other in rows[index + 1 : index + 2 + _MOST_LEVELS] for cell in other.cells]
            numbers = list(filter(is_numeric, row.cells))
            return index if (not numbers or are_years(numbers)) and any(map(is_numeric, below)) else None
    return None


def header_names(head: Block, wanted: Collection[str], has_header: bool | None, findings: Findings) -> list[str] | None:
    """Return the first row if it is a header. The `wanted` columns may settle that."""
    first, at = _row(head.cells, 0), head.places[0]
    if len(head) > 1 and len(first) > 2 and not any(first[1:]) and not is_numeric(first[0]) and 0 not in head.faults:
        message, help = "this line looks like a title, but no header follows it", "start the file with its header"
        raise refusal(Code.MALFORMED_LINE, message, at, help)
    if has_header is not None:
        return first if has_header else None
    if set(map(column_key, wanted)) & set(map(column_key, first)):
        return first
    if are_counted(wanted) or all(cell.lower() in MISSING for cell in first):
        return None
    # A header has no numbers, or has names above the next row's numbers.
    if not (numbers := list(filter(is_numeric, first))):
        if not _is_example(head):
            return first
        message = "this row is like those below it, so it is no header, and the columns are `c0`, `c1`, …"
        findings.add("note", Code.INFERRED_SETTING, message, at, "to name them, add a header above it")
        return None
    if are_years(numbers):
        return first
    second = _row(head.cells, min(1, len(head) - 1))
    above_numbers = (cell for cell, below in zip(first, second, strict=True) if is_numeric(below))
    names = [cell for cell in above_numbers if not is_numeric(cell) and cell.lower() not in MISSING]
    # One word among numbers is a faulty cell, unless those count up, as positions and years do.
    whole = [float(cell) for cell in numbers if cell.isdigit()]
    counts_up = len(whole) == len(numbers) and whole == sorted(set(whole))
    if not names or (len(names) == 1 and not counts_up):
        return None
    message = f"this row holds numbers, but is read as the header because of {quoted(names[0])}"
    findings.add("note", Code.INFERRED_SETTING, message, at, f"{_UNLESS_DATA}: then correct that cell")
    return first


def _is_example(head: Block) -> bool:
    """Tell a first row of texts that is no header: it holds a label that recurs, a recording, or sentences."""
    first, below = _row(head.cells, 0), head.cells.slice(1, _SAMPLED_ROWS)
    if len(first) < 2 or not len(below):
        return False
    same = np.array([pc.equal(column, cell).to_numpy() for column, cell in zip(below.columns, first, strict=True)])
    recurs = (same & ~same.all(0)).sum(1) >= max(2, len(below) // 25)  # a header may come again, but as a whole
    if any(cell and (own or has_audio_suffix(cell)) for cell, own in zip(first, recurs.tolist(), strict=True)):
        return True
    if any(map(is_numeric_column, below.columns)):
        return False
    # A header may be long where it is the question of a survey.
    is_long = any(len(cell.split()) >= _FEWEST_WORDS and "?" not in cell for cell in first)
    return is_long or all(_SENTENCE_END.search(cell) or len(cell.split()) > 2 for cell in first[:2])


def with_lower_headers(names: list[str], rows: Block, findings: Findings) -> tuple[list[str], Block]:
    """Join a header of several rows, as pandas writes one: a row for each level, and then the name of the index.

    A level that is the same throughout is left out of the names. The others are joined as in `Close.ACME`.
    """
    if len(names) < 2 or len(rows) <= _MOST_LEVELS or any(row < _MOST_LEVELS for row in rows.faults):
        return names, rows
    top, body = (
        [_row(rows.cells, index) for index in range(_MOST_LEVELS)],
        rows.cells.slice(_MOST_LEVELS, _SAMPLED_ROWS),
    )
    if any(map(is_numeric, top[0][1:])):
        return names, rows
    values = [index for index in range(1, len(names)) if is_numeric_column(body.column(index))]

    def is_level(row: list[str]) -> bool:
        return not any(is_numeric(row[index]) or row[index].lower() in MISSING for index in values)

    if not values:
        return names, rows
    levels, keys = list(takewhile(is_level, top[:-1])), values[0]  # the columns before the values are the index
    last = top[len(levels)]
    names_index = all(last[:keys]) and not any(last[index] for index in values) and not re.search(r"\d", last[0])
    if not levels:
        is_header = names_index and column_key(last[0]) in TIME_NAMES and column_key(names[0]) not in TIME_NAMES
    else:
        # Else it could be a row of units, or a faulty one. But each level repeats its names.
        own = [[row[index] for index in values] for row in (names, *levels)]
        has_one_name = len(set(own[1])) == 1 < len(values) and all(names) and all(top[0])
        is_header = names_index or len(set(own[0])) < len(values) or has_one_name
    if not is_header:
        return names, rows
    telling = [row for row in (names, *levels) if len({row[index] for index in values}) > 1] or [names]
    joined = [".".join(filter(None, (row[index] for row in telling))) or names[index] for index in range(len(names))]
    # What stands above the name of an index is that of a level.
    lowest = [next(filter(None, reversed(own)), "") for own in zip(names, *levels, strict=True)]
    joined[:keys] = last[:keys] if names_index else [name or f"c{index}" for index, name in enumerate(lowest[:keys])]
    count = len(levels) + names_index
    message = f"the header has {count + 1} rows, which give the columns {listed(joined, 6)}"
    findings.add("note", Code.INFERRED_SETTING, message, rows.places[0], _UNLESS_DATA)
    return joined, rows.take(np.arange(count, len(rows)))


def without_units(rows: Block, findings: Findings) -> Block:
    """Drop a first row that has words above numbers, and nothing above the columns of text."""
    if rows.cells.num_columns < 2 or len(rows) < 2 or 0 in rows.faults:
        return rows
    first = _row(rows.cells, 0)
    if all(first) or any(map(is_numeric, first)) or all(cell.lower() in MISSING and cell != "-" for cell in first):
        return rows
    numeric = list(map(is_numeric_column, rows.cells.slice(1, _SAMPLED_ROWS).columns))
    if all(numeric) or not all(is_number for cell, is_number in zip(first, numeric, strict=True) if cell):
        return rows
    message = "leaving out this row, which holds units and no data"
    findings.add("note", Code.SKIPPED_LINES, message, rows.places[0], _UNLESS_DATA)
    return rows.take(np.arange(1, len(rows)))


def without_repeated_headers(rows: Block, names: Sequence[str], findings: Findings) -> Block:
    """Drop the headers of files that were joined. One with its columns in another order is a fault."""
    if len(names) < 2 or all(is_numeric(name) for name in names if name):
        return rows
    repeats, own = np.ones(len(rows), np.bool_), [name.lower() for name in names]
    for column in rows.cells.columns:
        repeats &= np.asarray(pc.is_in(pc.utf8_lower(column), pa.array(own)), np.bool_)
        if not repeats.any():
            return rows
    for row in np.flatnonzero(repeats).tolist():
        found = [cell.lower() for cell in _row(rows.cells, row)]
        repeats[row] = found == own
        if found == own:
            message, help = "leaving out this row, which repeats the header", "nothing to do if files were joined here"
            cause = (rows.places.name, "header")
            findings.add("note", Code.SKIPPED_LINES, message, rows.places[row], help, cause=cause)
        elif sorted(found) == sorted(own):
            # All rows below it would be misread, so this is no fault of one example.
            message = "this row repeats the header, but with the columns in another order"
            help = "do not join such files: list them, as in `train: [first.csv, second.csv]`"
            raise refusal(Code.MALFORMED_LINE, message, rows.places[row], help)
    return rows.take(np.flatnonzero(~repeats))


def without_footer(block: TextBlock, delimiter: str, width: int, findings: Findings) -> TextBlock:
    """Drop short lines at the end that start as a remark does, or as prose after a blank line."""
    if width == 1:
        return block  # any line may be a cell
    upper, *lines = block.text.rsplit("\n", _MOST_LINES)
    end, start = len(block.text), len(block.text) + 1
    for line, above in zip(reversed(lines), reversed([upper, *lines][:-1]), strict=True):
        start -= len(line) + 1
        cells = re.sub(r'"[^"]*"', "x", line).split(delimiter)
        is_short = len(cells) < width or not any(map(str.strip, cells[1:]))
        if line.count('"') % 2 or (line.strip() and not is_short):
            break
        if _REMARK.match(line) or (_PROSE.match(line) and not above.replace(delimiter, "").strip()):
            end = start
    body, footer = block.split(end)
    if filled := sum(bool(line.replace(delimiter, "").strip()) for line in footer.lines):
        message, cause = f"leaving out {counted(filled, 'line')} below the table", (block.places.name, "footer")
        findings.add("note", Code.SKIPPED_LINES, message, footer.places[0], _UNLESS_DATA, cause=cause)
    return body


def without_totals(table: Table, findings: Findings) -> Table:
    """Drop a last row of sums or means. The numbers must bear it out, as `Total` could be the name of a sequence."""
    if len(table.names) < 2 or len(table) < 2 or len(table) - 1 in table.faulty_rows:
        return table
    last = [(column[-1], column) for column in table.columns]
    words = [(cell, column) for cell, column in last if cell and not is_numeric(cell)]
    numeric = [column for cell, column in last if is_numeric(cell)]
    label = words[0][0] if len(words) == 1 and _TOTAL.fullmatch(words[0][0]) else None
    is_labelled = label and words[0][1].where(lambda cells: pc.equal(cells, label)).sum() == 1
    if not numeric or not (is_labelled or (not words and len(numeric) > 1 and len(table) > _FEWEST_SUMMED)):
        return table
    parser = NumberParser(table)
    columns = (parser.parse(column).values for column in numeric)
    if any(map(_ends_in_sum_or_mean, columns)) if is_labelled else all(map(_ends_in_new_sum, columns)):
        message = "leaving out this row, which sums up those above it"
        findings.add("note", Code.SKIPPED_LINES, message, table.places[-1], _UNLESS_DATA)
        return table.head(len(table) - 1)
    if is_labelled:
        message = f"this row is called {quoted(label)}, but does not sum up those above it, so it is read as data"
        findings.add("warning", Code.MALFORMED_LINE, message, table.places[-1], "if it holds totals, remove it")
    return table


def _ends_in_sum_or_mean(values: NDArray[np.float64]) -> bool:
    """Tell whether the last value is the sum or the mean; or more than the sum, as below rows that were filtered."""
    is_known = np.isfinite(values[:-1])
    count, total = int(is_known.sum()), values[:-1].sum(where=is_known)
    if count >= _FEWEST_SUMMED and abs(values[-1]) > np.abs(values[:-1]).sum(where=is_known):
        return True
    return any(math.isclose(values[-1], total / divisor, rel_tol=5e-3) for divisor in (1, count or 1))


def _ends_in_new_sum(values: NDArray[np.float64]) -> bool:
    """Tell whether the last value is a sum that stands nowhere above, as it often does in a sparse column."""
    total = values[:-1].sum(where=np.isfinite(values[:-1]))
    return math.isclose(values[-1], total, rel_tol=1e-4) and values[-1] != 0 and values[-1] not in values[:-1]


def _row(cells: pa.Table, index: int) -> list[str]:
    return [column[index].as_py() for column in cells.columns]
