"""This module reads numbers as people write them: with a decimal point or comma, and with marks between thousands."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqwright.data.examples import Examples
from seqwright.data.memmap import Array
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.spool import SpooledMatrix
from seqwright.data.tables.table import Column, Mask, Table
from seqwright.findings import Code, Findings, quoted

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")

_MINUS = "[\u2212\u2013]"  # the typographic sign, and the dash that word processors put in its place
_GAPS = " \u00a0\u202f\u2009'\u2019"  # these part thousands whatever the decimal mark
_OTHER = {".": ",", ",": "."}
# Wider than a number, so that `(36.4)` or `12%` is reported as a faulty number and not passed over as text.
_LOOKS_NUMERIC = f"^[(+$€£\u2212\u2013-]{{0,2}}[0-9.,{_GAPS}]*[0-9][.,]?([eE][+-]?[0-9]+)? ?[)%€-]?$"
_DOTTED_DATE = r"^\d{1,4}\.\d{1,2}\.\d{1,4}$"

_MOST_ROUNDING = 0.05  # of a column's standard deviation
_MOST_JUDGED = 2**20  # rows, from which a column's range and spread are taken
_FEWEST_OTHERS = 20  # rows beside a sentinel
# Nines are suspect once they are farther from the other numbers than those are spread. Any other value must be so many
# times as far, from numbers that vary enough to show their range.
_FAR = 10
_FEWEST_DIFFERENT = 10


def is_numeric(cell: str) -> bool:
    return bool(re.match(_LOOKS_NUMERIC, cell))


def is_numeric_column(cells: pa.Array) -> bool:
    """Tell whether most cells are numbers: a few bad ones are a fault to report, not a sign of text."""
    return bool(2 * (matching(cells, _LOOKS_NUMERIC) & ~matching(cells, _DOTTED_DATE)).sum() > (~missing(cells)).sum())


def numeric_names(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.name and is_numeric_column(column.sample())]


def matching(cells: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, pattern), np.bool_)


def missing(cells: pa.Array) -> Mask:
    return np.asarray(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), np.bool_)


@dataclass(frozen=True)
class ParsedNumbers:
    """This is a column of cells, read with one decimal mark."""

    values: NDArray[np.float64]  # NaN where a cell is no number
    mark: str = "."
    grouped: Mask | None = None  # the cells whose thousands are parted
    doubtful: Mask | None = None  # those such as `1,234`, if nothing in the table tells what their mark is


class NumberParser:
    """A `NumberParser` reads the columns of one table.

    A column's own cells decide its decimal mark; failing that, the marks of the other columns do.
    """

    def __init__(self, table: Table) -> None:
        self._table, self._delimiter = table, table.delimiter

    def parse(self, column: Column) -> ParsedNumbers:
        # Among commas, a point is always a decimal point. Semicolons are the choice of those who write otherwise.
        trusts_points = self._delimiter == "," or (self._delimiter != ";" and "," not in _marks_of(self._table))
        if trusts_points and (values := _plain_numbers(column)) is not None:
            return ParsedNumbers(values)
        mark, doubtful = _proven_mark(column.chunks()), None
        if mark is None:
            has_point, has_comma = (column.where(_marked(each)) for each in ".,")
            if len(marks := _marks_of(self._table)) == 1 and (self._delimiter != "," or has_comma.any()):
                [mark] = marks
            else:
                mark, doubtful = ".", has_comma | (has_point & (not trusts_points))
        values, grouped, start = np.empty(len(column)), np.zeros(len(column), np.bool_), 0
        for cells in map(_with_plain_signs, column.chunks()):
            rows, start = slice(start, start + len(cells)), start + len(cells)
            readable = _readable(cells, mark)
            grouped[rows] = readable & ~matching(cells, _plain(mark))
            if grouped[rows].any():
                cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_GAPS}]", "")
            values[rows] = pc.cast(pc.if_else(readable, pc.replace_substring(cells, ",", "."), "nan"), pa.float64())
        return ParsedNumbers(values, mark, grouped, doubtful)


def _plain_numbers(column: Column) -> NDArray[np.float64] | None:
    """Take the quick way, if every cell is written as a program would write it, or is missing."""
    values, start = np.empty(len(column)), 0
    for cells in column.chunks():
        rows, start = slice(start, start + len(cells)), start + len(cells)
        try:
            values[rows] = pc.cast(cells, pa.float64())
        except pa.ArrowInvalid:
            try:
                values[rows] = pc.cast(pc.if_else(missing(cells), "nan", cells), pa.float64())
            except pa.ArrowInvalid:
                return None
        if np.isinf(values[rows]).any():  # Arrow reads the word `inf` too
            return None
    return values


def _plain(mark: str) -> str:
    return rf"^[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?$"


def _readable(cells: pa.Array, mark: str) -> Mask:
    grouped = rf"^[+-]?[1-9]\d{{0,2}}(([{_OTHER[mark]}]\d{{3}})+|([{_GAPS}]\d{{3}})+)([{mark}]\d*)?$"
    return matching(cells, f"{_plain(mark)}|{grouped}")


def _marked(mark: str) -> Callable[[pa.Array], Mask]:
    """Make the test for numbers that hold this `mark`."""
    return lambda cells: _readable(_with_plain_signs(cells), ".") & matching(cells, f"[{mark}]")


def _proven_mark(chunks: Iterable[pa.Array]) -> str | None:
    """Return the decimal mark of most of the numbers that can be read in only one way."""
    points = commas = 0
    for cells in map(_with_plain_signs, chunks):
        with_point, with_comma = _readable(cells, "."), _readable(cells, ",")
        points += (with_point & ~with_comma).sum()
        commas += (with_comma & ~with_point).sum()
    return "," if commas > points else "." if points else None


_MARKS = WeakKeyDictionary[Table, set[str]]()  # each column may ask, and the answer takes a look at all of them


def _marks_of(table: Table) -> set[str]:
    if table not in _MARKS:
        samples = (column.sample() for column in table.columns)
        _MARKS[table] = {mark for cells in samples if is_numeric_column(cells) and (mark := _proven_mark([cells]))}
    return _MARKS[table]


def _with_plain_signs(cells: pa.Array) -> pa.Array:
    if matching(cells, f"(?i)^({_MINUS}|true$|false$)").any():
        for pattern, plain in ((f"^{_MINUS}", "-"), ("(?i)^true$", "1"), ("(?i)^false$", "0")):
            cells = pc.replace_substring_regex(cells, pattern, plain)
    return cells


def read_numbers(
    groups: Groups,
    names: Sequence[str],
    findings: Findings,
    keep_missing: bool = False,
    are_flags: bool = False,
    *,
    excused: Mask | None = None,
    absent: Mapping[str, float] = {},
) -> Examples[Array]:
    """Read a (rows, columns) array of float32 for each example, with one column in memory at a time.

    A faulty cell is reported, and stands as zero. A missing one that is kept, or whose row is `excused`, stands as NaN.
    An absent row repeats the one before, but in the columns for which `absent` has a value.
    """
    table, parser = groups.table, NumberParser(groups.table)

    def read_column(name: str) -> NDArray[np.float32]:
        with findings.scope():
            column = table.column(name, of_numbers=True)
            values = _checked(parser.parse(column), column, groups, findings, keep_missing or excused)
            if are_flags:
                faulty = (values != 0) & (values != 1) & ~np.isnan(values)
                help = "for numbers, use `type: values`; for one class, name its `column`"
                groups.report_cells(faulty, column, Code.INVALID_VALUE, "is neither 0 nor 1", help, findings)
            values = groups.in_order(values)
            if groups.absent is not None and name in absent:
                values[groups.absent] = absent[name]
            return values
        return np.zeros(groups.total_rows, np.float32)

    return groups.spans(SpooledMatrix(map(read_column, names), groups.total_rows, table.in_memory).read, len(names))


def _checked(
    parsed: ParsedNumbers, column: Column, groups: Groups, findings: Findings, may_be_empty: Mask | bool | None
) -> NDArray[np.float32]:
    exact, judged = parsed.values, slice(None, None, 1 + len(column) // _MOST_JUDGED)
    _check_marks(parsed, column, groups, findings)
    _note_sentinels(exact, _sentinels(exact[judged]), column, groups.table, findings)
    with np.errstate(over="ignore"):
        values = exact.astype(np.float32)
    if (faulty := ~np.isfinite(values)).any():
        empty = column.where(missing)
        kept = empty & (False if may_be_empty is None else may_be_empty)
        help = "fill it in, remove the row, or set `missing`: as in `missing: previous`, or for a target `mask`"
        groups.report_cells(empty & ~kept, column, Code.MISSING_VALUE, "has no value", help, findings)
        help = f"write a number such as `-1234{parsed.mark}5`, with no unit, and with one decimal mark throughout"
        help += "; or leave the column out"
        groups.report_cells(
            np.isnan(exact) & ~empty, column, Code.NOT_A_NUMBER, "is not a finite number", help, findings
        )
        fault, help = "is not finite in 32 bits, which end at 3.4e38", "use a larger unit, or empty the cell"
        groups.report_cells(np.isinf(values), column, Code.NOT_A_NUMBER, fault, help, findings)
        values[faulty & ~kept] = 0
    elif _is_blurred(exact[judged], values[judged]):
        message = f"column {quoted(column.name)} varies too little for its size: 32-bit numbers blur its changes"
        help = f"subtract a constant, such as {exact[0]:.0f}, or leave the column out"
        findings.add("warning", Code.LOST_PRECISION, message, groups.table.places[0], help)
    return values


def _is_blurred(exact: Array, rounded: Array) -> bool:
    return bool(len(exact) and np.ptp(exact) > 0 and np.abs(rounded - exact).max() > _MOST_ROUNDING * exact.std())


def _check_marks(parsed: ParsedNumbers, column: Column, groups: Groups, findings: Findings) -> None:
    """Report marks before three digits: taken the wrong way, one makes a number 1,000 times too large or too small."""
    if parsed.grouped is None:
        return
    doubtful = np.zeros_like(parsed.grouped) if parsed.doubtful is None else parsed.doubtful
    help = "save the numbers with no mark for thousands, and with commas between cells"
    # Decimals of fixed length would leave no whole number without its point.
    if doubtful.any() and column.where(lambda cells: matching(cells, r",|^-?\d+$")).any():
        fault = "may have a decimal mark or a mark for thousands, and no other number tells which"
        groups.report_cells(doubtful, column, Code.NOT_A_NUMBER, fault, help, findings)
    elif (marked := doubtful | parsed.grouped).any():
        row, places = int(marked.argmax()), groups.table.places
        message = f"in column {quoted(column.name)}, {quoted(column[row])} is read as {parsed.values[row]:.15g}"
        cause = (places.name, column.name)
        findings.add("note", Code.INFERRED_SETTING, message, places[row], f"if that is wrong, {help}", cause=cause)


def _sentinels(values: NDArray[np.float64]) -> list[float]:
    """Find numbers such as -9999 and 999.9, which many instruments and archives write where they have no value.

    They are the lowest or the highest of a column, and repeat far outside the rest. Zero is none: sparse data holds it.
    """
    if len(values) < _FEWEST_OTHERS:
        return []
    known = values[np.abs(values) <= np.finfo(np.float32).max]  # any other has a finding of its own
    low, high = float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))
    others = known[(known > low) & (known < high)]
    if len(others) < _FEWEST_OTHERS or not (spread := np.ptp(others)):
        return []

    def is_far(value: float, gap: float) -> bool:
        if re.fullmatch(r"-?99+(\.9+)?", f"{value:.15g}"):
            return bool(gap > spread)
        return bool(gap > _FAR * spread) and len(np.unique(others)) >= _FEWEST_DIFFERENT

    ends = ((low, others.min() - low), (high, high - others.max()))
    return [value for value, gap in ends if value and is_far(value, gap) and (known == value).sum() > 1]


def _note_sentinels(values: Array, sentinels: list[float], column: Column, table: Table, findings: Findings) -> None:
    if not sentinels:
        return
    is_sentinel = np.isin(values, sentinels)
    row, is_other = int(is_sentinel.argmax()), ~is_sentinel & ~np.isnan(values)
    extent = f"{values.min(where=is_other, initial=np.inf):.6g} to {values.max(where=is_other, initial=-np.inf):.6g}"
    message = f"column {quoted(column.name)} holds {quoted(column[row])}, far outside its other numbers, {extent}"
    help = "if it stands for a missing value, empty these cells and set `missing`; else it is read as it is"
    cause, times = (table.places.name, column.name, "sentinel"), int(is_sentinel.sum())
    findings.add("note", Code.MISSING_VALUE, message, table.places[row], help, cause=cause, times=times)
