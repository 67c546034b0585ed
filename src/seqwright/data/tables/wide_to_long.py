"""This module turns data with a whole series on each row into the table that all else reads: a row for each step."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.dates import FORMS, ISO, read_date
from seqwright.data.tables.numbers import MISSING, is_numeric_column
from seqwright.data.tables.table import Block, Declared, Table
from seqwright.data.tables.times import TIME_NAMES
from seqwright.findings import Code, Findings, counted, listed, quoted

SERIES, TIME, VALUE = "id", "time", "value"  # the columns that such a table gets
FEWEST_STEPS = 8  # columns, below which they are more likely to be measures of one step

_CELLS_PER_BLOCK = 2**18
_FEWEST_UNNAMED_STEPS = 16
_SMOOTH = 0.5  # a correlation of neighbours
_STEP = re.compile(r"(d|t|day|week|month|hour|step|time|period|v)[ _.]?(\d+)", re.I)
_YEAR = re.compile(
    r"X?((?:1[89]|2[01])\d\d)(?: \[YR\d{4}\])?"
)  # R puts an X before it, and the World Bank a code after
_MISSING = frozenset(MISSING)


class Series(NamedTuple):
    """A `Series` is one row of such data."""

    row: int  # among the `Places` that go with it
    constants: Mapping[str, str]  # what holds for all its steps, with its id
    channels: Mapping[str, Sequence[str]]  # the cells of each, step by step
    times: Sequence[str] | None = None
    fault: Fault | None = None

    def known_steps(self) -> slice:
        """Leave out the missing values that pad it at the end and, if the steps have times, at the start."""

        def is_known(step: int) -> bool:
            return any(cells[step].lower() not in _MISSING for cells in self.channels.values())

        count = min(map(len, self.channels.values()), default=0)
        stop = next(filter(is_known, reversed(range(count))), -1) + 1
        return slice(0 if self.times is None else next(filter(is_known, range(stop)), 0), stop)


def long_blocks(series: Iterable[Series], places: Places) -> Iterator[Block]:
    """Give each step of the `series` a row. One that is faulty or empty gets a single row, which holds its place."""
    columns, rows, faults = dict[str, list[str]](), list[int](), dict[int, Fault]()

    def block() -> Block:
        filled = {name: [*cells, *repeat("", len(rows) - len(cells))] for name, cells in columns.items()}
        cells = pa.table({name: pa.array(own, pa.string()) for name, own in filled.items()})
        return Block(cells, places.take(np.array(rows, np.int64)), faults)

    for each in series:
        steps = slice(0, 0) if each.fault else each.known_steps()
        count = max(steps.stop - steps.start, 1)
        varying = {**({} if each.times is None else {TIME: each.times}), **each.channels}
        own = {name: [cell] * count for name, cell in each.constants.items()}
        for name, cells in chain(own.items(), ((name, cells[steps]) for name, cells in varying.items())):
            column = columns.setdefault(name, [])
            column += [*repeat("", len(rows) - len(column)), *cells]
        if each.fault:
            faults[len(rows)] = each.fault
        rows += repeat(each.row, count)
        if len(rows) * len(columns) >= _CELLS_PER_BLOCK:
            yield block()
            columns, rows, faults = {}, [], {}
    yield block()


def rows_are_series(matrix: Array) -> bool:
    """Guess this of numbers without names. The steps of one series would resemble those above them, and not beside."""
    if matrix.shape[1] < _FEWEST_UNNAMED_STEPS or len(matrix) < 3:
        return False

    def smoothness(values: Array) -> float:
        with np.errstate(all="ignore"):
            centred = np.nan_to_num(values - values.mean(0), posinf=0, neginf=0)
            return float(np.median(np.nan_to_num((centred[1:] * centred[:-1]).sum(0) / np.square(centred).sum(0))))

    with np.errstate(all="ignore"):
        return smoothness(matrix) < max(_SMOOTH, smoothness((matrix - matrix.mean(0)).T))


def are_years(cells: Sequence[str]) -> bool:
    """Tell whether the cells are many years in their order, as in the header of a table with a series on each row."""
    years = [int(cell) for cell in cells if re.fullmatch(r"(1[89]|2[01])\d\d", cell)]
    return len(years) == len(cells) >= FEWEST_STEPS and set(np.diff(years).tolist()) in ({1}, {-1}, {5}, {10})


def turned(table: Table, wanted: Collection[str], findings: Findings) -> Table:
    """Return a table whose columns are times with a row for each of them, and any other as it is.

    It also stays as it is if the `wanted` columns are among those times.
    """
    if len(table.names) < FEWEST_STEPS or not len(table) or not all(map(table.is_readable, filter(None, table.names))):
        return table
    times = _times_among(table)
    if len(times) < FEWEST_STEPS or any(index in times for name in wanted for index in table.matches(name)):
        return table
    columns = table.columns
    others = [each for index, each in enumerate(columns) if index not in times and each.name]
    if any(column_key(each.name) in {*TIME_NAMES, VALUE} for each in others):
        return table
    key = next((each.name for each in others[:1] if len(each.factorize()[1]) == len(table)), None)
    numbered = None if key else "series" if table.matches(SERIES) else SERIES
    faults = table.faults_by_row()
    stamps, empty = list(times.values()), []

    def series() -> Iterator[Series]:
        rows = 1 + _CELLS_PER_BLOCK // len(columns)
        for start in range(0, len(table), rows):
            own = [each[start : start + rows] for each in (*others, *(columns[index] for index in times))]
            for row, cells in enumerate(zip(*own, strict=True), start):
                constants = {numbered: str(row + 1)} if numbered else {}
                constants |= {each.name: cell for each, cell in zip(others, cells, strict=False)}
                each = Series(row, constants, {VALUE: cells[len(others) :]}, stamps, faults.get(row))
                if each.fault or each.known_steps().stop:
                    yield each
                else:
                    empty.append(row)

    long = Table(long_blocks(series(), table.places), table.header, table.delimiter)
    if not len(long):
        return table
    long.declared = Declared(group_by=key or numbered)
    message = f"each row is read as a series from {quoted(stamps[0])} to {quoted(stamps[-1])}"
    message += f", in the columns {listed([key or numbered, TIME, VALUE])}"
    findings.add("note", Code.INFERRED_SETTING, message, table.header, "if the rows are steps, name their `columns`")
    if empty:
        message = f"leaving out {counted(len(empty), 'row')} without any value"
        findings.add("note", Code.SKIPPED_LINES, message, table.places[empty[0]], "nothing to do")
    return long


def _times_among(table: Table) -> dict[int, str]:
    """Find the columns whose names are dates, years or counted steps, and return those times by their indices."""
    names = dict(enumerate(table.names))
    years = {index: found[1] for index, name in names.items() if (found := _YEAR.fullmatch(name))}
    if are_years(list(years.values())):
        return dict(sorted(years.items(), key=lambda pair: pair[1]))
    steps = {index: found for index, name in names.items() if (found := _STEP.fullmatch(name))}
    if len(steps) >= FEWEST_STEPS and len(prefixes := {each[1].lower() for each in steps.values()}) == 1:
        first = table.columns[0].sample(100)
        is_named = not is_numeric_column(first) and all(cell[:1].isalpha() for cell in first.to_pylist())
        if is_named:
            steps.pop(0, None)
        # `t1` and `V1` name sensors too, and then the rows have no names of their own.
        is_plain = prefixes.isdisjoint("tv") or (is_named and len(table.columns[0].factorize()[1]) == len(table))
        if is_plain and set(np.diff([int(each[2]) for each in steps.values()]).tolist()) == {1}:
            return {index: str(int(each[2])) for index, each in steps.items()}
    last = next((name for name in reversed(table.names) if re.search(r"\d", name)), "")
    readings = (_dates_among(names, form) for form in (ISO, *FORMS) if _dates_among({0: last}, form))
    return max(readings, key=len, default={})


def _dates_among(names: Mapping[int, str], form: str) -> dict[int, str]:
    """Return the names that are dates in this form, from the earliest on, if they stand in an order."""
    dates = {}
    for index, name in names.items():
        with suppress(ValueError, OverflowError):
            dates[index] = read_date(name, form).replace(tzinfo=None)
    order = sorted(dates, key=dates.__getitem__)
    return {index: names[index] for index in order} if list(dates) in (order, order[::-1]) else {}
