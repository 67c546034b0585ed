"""This module reads a table's time column, checks its order and spacing, and tells which times come next."""

import calendar
import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import count, islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.data.examples import Indices
from seqwright.data.faults import Fault, Faults
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.dates import FORMS, ISO, forms_in_digits, read_date, written
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.numbers import NumberParser, is_numeric, is_numeric_column
from seqwright.data.tables.table import Column
from seqwright.findings import Code, Finding, Findings, RefusedError, Severity, counted, quoted, refusal
from seqwright.settings import Record

TIME_NAMES = {"t", "time", "timestamp", "date", "datetime", "step", "timestep", "frame", "year", "day", "cycle"}

_NUMBERS = "numbers"  # the form of times that are no dates
_SAMPLED_ROWS = 12  # on which every form is tried
_SAMPLED_STEPS = 2**20  # from which the usual one is taken
_SURVEYED_ROWS = 200_000  # of a table without `time`
_DAY = 86_400
_MONTH = 30.44 * _DAY
_IN_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_IN_SECONDS = {"week": 7 * _DAY, "day": _DAY, "hour": 3600, "minute": 60, "second": 1}
_MOST_FILLED = 1000  # times the rows of a table; more comes from a mistyped date
_RECENT = 24  # rows; if all fall on one day of the month, or on its last, they go by the calendar
_GAP = 1.5  # times the usual step, which leaves room for months and for jitter
_IRREGULAR_SHARE = 0.1  # with more gaps than this, as at weekends, they are the data's nature
_REGULAR_SHARE = 0.7  # of the steps are the usual one, if the rows have a frequency; working days have 0.8
_FEWEST_STEPS = 3  # of a sequence, to tell another frequency from a gap


class Frequency(Record):
    """A `Frequency` is the usual step from one row to the next."""

    step: float
    is_in_seconds: bool  # else the times are plain numbers

    def __str__(self) -> str:
        if not self.is_in_seconds:
            return f"{self.step:g}"
        step, units = (self.months, _IN_MONTHS) if self.months else (self.step, _IN_SECONDS)
        unit = next((name for name, size in units.items() if step % size == 0), None)
        return counted(int(step // units[unit]), unit) if unit else f"{step:g} seconds"

    @property
    def months(self) -> int:
        """Return the step in calendar months, or 0 if it is no whole number of them."""
        months = round(self.step / _MONTH) if self.is_in_seconds else 0
        return months if months and abs(self.step - months * _MONTH) < 1.5 * _DAY else 0


@dataclass(frozen=True)
class Times:
    """`Times` are those of a table's rows, sequence by sequence."""

    groups: Groups
    column: Column
    values: Array  # in the groups' order: dates in seconds, numbers as they are; NaN where a cell has another form
    form: str  # how they are written

    @classmethod
    def read(cls, groups: Groups, column: Column, sort: bool = False) -> Self:
        """Read the column in the form that suits the most cells. With `sort`, the rows get the order of their times."""
        readings: list[Self] = []
        most = -1
        for form in _possible_forms(column.sample(_SAMPLED_ROWS).to_pylist()):
            values = _numbers(column, groups) if form == _NUMBERS else _column_seconds(column, form)
            times, known = cls(groups, column, groups.in_order(values), form), int(np.isfinite(values).sum())
            times = times._sorted() if sort else times
            if form not in FORMS and known == len(values):
                return times
            if known >= most:
                readings, most = [*readings, times] if known == most else [times], known
        if readings[0].form not in FORMS:
            return readings[0]
        # Day and month may be either way round. The wrong way jumps about.
        best, *others = sorted(readings, key=cls._irregular_steps)
        for other in others:
            differs = np.abs(other.values - best.values) > 0
            if differs.any() and other._irregular_steps() == best._irregular_steps():
                row = int(groups.rows_at(np.flatnonzero(differs)).min())
                message = f"{quoted(column[row])} may have its day or its month first, and no row tells which"
                raise refusal(Code.INVALID_TIME, message, groups.table.places[row], "write dates as `2024-01-31`")
        return best

    def _sorted(self) -> Self:
        if not (self.steps < 0).any():
            return self
        groups, moves = self.groups.sorted_by(self.values)
        return replace(self, groups=groups, values=self.values[moves])

    def with_absent_rows(self, expected: Frequency | None) -> Self:
        """Give each sequence a row for every step from its first time to its last, if all times lie on such steps."""
        step = expected or self.frequency()
        if step and not (self.steps > _GAP * step.step).any():
            return self
        distinct = np.unique(self.values)
        if len(distinct) < 2 or not np.isfinite(distinct).all():
            return self
        # Where most rows are absent, a sequence's own steps do not show the frequency.
        step = step or Frequency(step=_commonest(np.diff(distinct)), is_in_seconds=self.are_dates)
        clock = _Clock.of(step, distinct)
        moves = np.append(np.diff(clock.ticks(self.values)), 1)
        moves[self.groups.ends - 1] = 1
        repeats = np.maximum(moves.round(), 1).astype(np.int64)
        if np.abs(moves - repeats).max() > 0.25 or not len(moves) < repeats.sum() <= _MOST_FILLED * len(moves):
            return self
        groups = self.groups.with_absent_rows(repeats)
        values, since = np.repeat(self.values, repeats), np.arange(groups.total_rows)
        since -= np.repeat(np.cumsum(repeats) - repeats, repeats)
        values[groups.absent] = clock.later(values[groups.absent], since[groups.absent])
        return replace(self, groups=groups, values=values)

    @property
    def are_dates(self) -> bool:
        return self.form != _NUMBERS

    @cached_property
    def steps(self) -> Array:
        """Return the time from each row to the next; NaN at the end of a sequence. Its sign is exact."""
        steps = np.full(len(self.values), np.nan, np.float32)
        np.subtract(self.values[1:], self.values[:-1], out=steps[:-1], casting="same_kind")
        steps[self.groups.ends - 1] = np.nan
        return steps

    @cached_property
    def _usual_step(self) -> float:
        return _usual(self.steps[:: 1 + len(self.steps) // _SAMPLED_STEPS])

    def _irregular_steps(self) -> tuple[int, int]:
        """Count the steps that go back, and those that jump."""
        return int((self.steps < 0).sum()), int((self.steps > _GAP * self._usual_step).sum())

    def frequency(self) -> Frequency | None:
        """Return the step that all sequences share, if they are evenly spaced."""
        if not math.isfinite(self._usual_step):
            return None
        usual = Frequency(step=float(f"{self._usual_step:.7g}"), is_in_seconds=self.are_dates)
        is_regular = self._are_like(usual).sum() >= _REGULAR_SHARE * np.isfinite(self.steps).sum()
        return usual if is_regular and not len(self._unlike(usual)) else None

    def _has_few_gaps(self) -> bool:
        """Tell whether some rows are absent, and too few for that to be the data's nature."""
        gaps = int((self.steps > _GAP * self._usual_step).sum())
        return 0 < gaps < _IRREGULAR_SHARE * (len(self.steps) - len(self.groups))

    def _are_like(self, frequency: Frequency) -> Array:
        return np.asarray((self.steps > frequency.step / _GAP) & (self.steps < frequency.step * _GAP))

    def _unlike(self, frequency: Frequency) -> Indices:
        """Find the sequences that have several steps, and never one of this `frequency`."""
        starts = self.groups.ends - self.groups.lengths
        has_several = np.add.reduceat(self.steps > 0, starts, dtype=np.int32) >= _FEWEST_STEPS
        return np.flatnonzero(has_several & ~np.logical_or.reduceat(self._are_like(frequency), starts))

    def check(self, windowed: bool, expected: Frequency | None, findings: Findings) -> None:
        """Report cells that hold no time, rows out of order, gaps, and another frequency than the `expected` one."""
        groups, column = self.groups, self.column
        if len(unread := np.sort(groups.rows_at(np.flatnonzero(~np.isfinite(self.values))))):
            groups.require_filled(column, findings)
            help = "write numbers, or all dates alike, such as `2024-01-31 13:00`"

            def describe(row: int) -> Fault:
                message = f"column {quoted(column.name)} holds no time here: {quoted(column[row])}"
                return Fault(Code.INVALID_TIME, message, help)

            groups.report_rows(unread[~column.is_empty()[unread]], describe, column.name, findings)
        several = "or set `group_by` if several series share the file"
        goes_back = self.steps < 0
        self._report_steps(goes_back, Code.TIME_ORDER, "goes back", f"sort the rows by time, {several}", findings)
        help = f"keep one row for each time, {several}"
        self._report_steps(self.steps == 0, Code.REPEATED_TIME, "stands still", help, findings)
        if not goes_back.any():  # a row out of its place also leaves a gap, and the sorting mends both
            self._check_gaps(windowed, findings)
        if expected and expected.is_in_seconds == self.are_dates:
            self._check_frequency(expected, findings)

    def _change(self, position: int, verb: str) -> str:
        first, second = self.column.pick(self.groups.rows_at(np.array([position, position + 1])))
        return f"{quoted(self.column.name)} {verb} here, from {quoted(first)} to {quoted(second)}"

    def _report_steps(self, faulty: Array, code: Code, verb: str, help: str, findings: Findings) -> None:
        if faulty.any():
            self.groups.report_rows(
                self.groups.rows_at(np.flatnonzero(faulty) + 1),
                lambda row: Fault(code, self._change(self.groups.position_of(row) - 1, verb), help),
                self.groups.table.places.name,
                findings,
            )

    def _check_gaps(self, windowed: bool, findings: Findings) -> None:
        gaps, places = self.steps > _GAP * self._usual_step, self.groups.table.places
        if times := int(gaps.sum()):
            severity: Severity = "warning" if windowed and self._has_few_gaps() else "note"
            position, usual = int(gaps.argmax()), float(f"{self._usual_step:.7g}")
            message = f"{self._change(position, 'jumps')}; the usual step is "
            message += str(Frequency(step=usual, is_in_seconds=self.are_dates))
            help = "the model takes rows as evenly spaced: add the lost ones with empty cells, and `missing: previous`"
            at = places[int(self.groups.rows_at(np.array([position + 1]))[0])]
            findings.add(severity, Code.TIME_GAP, message, at, help, cause=places.name, times=times)

    def _check_frequency(self, expected: Frequency, findings: Findings) -> None:
        examples = self._unlike(expected)

        def describe(occurrence: int) -> Finding:
            example = int(examples[occurrence])
            own = Frequency(step=_usual(self.steps[self.groups.span(example)]), is_in_seconds=self.are_dates)
            message = f"the rows of this sequence are {own} apart, but those of the training data are {expected} apart"
            help = "the model counts rows, not time: give it rows as far apart as in training, or train one on these"
            return Finding("error", Code.OTHER_FREQUENCY, message, self.groups.places[example], help)

        Faults(self.groups.table.places.name, examples, describe).report(findings)

    def report_backward_sequences(self, findings: Findings) -> bool:
        """Report the sequences that run from the newest row to the oldest, if this column orders rows at all."""
        starts = self.groups.ends - self.groups.lengths
        back, forward = (np.add.reduceat(each, starts, dtype=np.int64) for each in (self.steps < 0, self.steps > 0))
        is_long = back + forward >= _FEWEST_STEPS
        is_backward, is_forward = is_long & (back > 9 * forward), is_long & (forward > 9 * back)
        if not is_backward.any() or (is_backward | is_forward).sum() < 0.9 * is_long.sum():
            return False
        examples, steps_back = np.flatnonzero(is_backward), np.flatnonzero(self.steps < 0)
        positions = steps_back[np.searchsorted(steps_back, starts[examples])]
        rows = self.groups.rows_at(positions + 1)

        def describe(occurrence: int) -> Finding:
            message = self._change(int(positions[occurrence]), "goes back")
            message += ", so the model would see time run backwards"
            at = self.groups.table.places[int(rows[occurrence])]
            return Finding("error", Code.TIME_ORDER, message, at, "sort the rows by time, the oldest first")

        Faults(self.groups.table.places.name, examples, describe).report(findings)
        return True

    def typed(self, span: slice) -> list[str]:
        """Return the times of a `span` of the rows in the groups' order, as they were typed."""
        return list(self.column.pick(self.groups.rows_at(np.arange(span.start, span.stop))))

    def continued(self, values: Array, number: int, frequency: Frequency | None) -> Array:
        """Return the `values` of a sequence, and then those of so many rows after it."""
        step = frequency or Frequency(step=np.nan_to_num(self._usual_step, posinf=0), is_in_seconds=self.are_dates)
        return np.append(values, _Clock.of(step, values).later(values[-1:].repeat(number), np.arange(1, number + 1)))

    def following(self, span: slice, number: int, frequency: Frequency | None = None) -> list[str]:
        """Return the times of the rows that would come after a `span` of one sequence, written like its own."""
        values, recent = self.values[span], self.typed(slice(max(span.start, span.stop - _RECENT), span.stop))
        step = frequency.step if frequency and len(values) < 2 else _usual(np.diff(values))
        if not np.isfinite(step):
            return [f"{recent[-1]}+{ahead}" for ahead in range(1, number + 1)]
        if not self.are_dates:
            return list(islice(_later_numbers(recent[-1], float(values[-1]), step), number))
        skips_weekends = _Clock.of(Frequency(step=step, is_in_seconds=True), values).skips_weekends
        return list(_later_dates(tuple(recent), self.form, step, skips_weekends, number))


@lru_cache(16)  # many sequences end together
def _later_dates(recent: tuple[str, ...], form: str, step: float, skips_weekends: bool, number: int) -> list[str]:
    dates = [read_date(text, form) for text in recent]
    at_end, months = all((date + timedelta(days=1)).day == 1 for date in dates), round(step / _MONTH)
    if months and (at_end or len({date.day for date in dates}) == 1):
        later = (_months_later(dates[-1], months * ahead, at_end) for ahead in count(1))
    else:
        every = (dates[-1] + timedelta(seconds=step * ahead) for ahead in count(1))
        later = (date for date in every if not skips_weekends or date.weekday() < 5)
    fullest = max(reversed(recent), key=len)  # midnight may lack its time
    return [written(date, form, fullest) for date in islice(later, number)]


@dataclass(frozen=True)
class _Clock:
    """A `_Clock` counts time in rows: by calendar months, by working days, or by a fixed step."""

    frequency: Frequency
    skips_weekends: bool

    @classmethod
    def of(cls, frequency: Frequency, times: Array) -> Self:
        is_daily = frequency.is_in_seconds and frequency.step == _DAY and len(times) > 5
        weekdays = (np.nan_to_num(times).astype(np.int64) // _DAY + 3) % 7  # the first day of 1970 was a Thursday
        return cls(frequency, is_daily and np.flatnonzero(np.bincount(weekdays)).tolist() == [*range(5)])

    def ticks(self, times: Array) -> Array:
        if months := self.frequency.months:
            return np.asarray(as_dates(times, "M").astype(np.int64) / months)
        if self.skips_weekends:
            return np.busday_count(np.datetime64(0, "D"), as_dates(times, "D")).astype(np.float64)
        return times / self.frequency.step

    def later(self, times: Array, rows: Indices) -> Array:
        if months := self.frequency.months:
            starts = as_dates(times, "M")
            return np.asarray(times + (starts + months * rows - starts.astype("M8[s]")).astype(np.int64))
        if self.skips_weekends:
            days = as_dates(times, "D")
            return np.asarray(times + _DAY * (np.busday_offset(days, rows) - days).astype(np.int64))
        return np.asarray(times + rows * self.frequency.step)


def as_dates(seconds: Array, unit: str) -> Array:
    """Return NumPy's dates of a `unit` such as `D`, rounded down."""
    return np.nan_to_num(seconds).astype("M8[s]").astype(f"M8[{unit}]")


def check_unread_times(groups: Groups, read: Collection[str], findings: Findings) -> None:
    """Report the sequences that run backwards in time by a column that is not `read`, in a table without `time`."""
    used = {index for name in read for index in groups.table.matches(name)}
    unread = [name for index, name in enumerate(groups.table.names) if index not in used]
    first = groups.head(_SURVEYED_ROWS) if unread else groups
    for name in filter(first.table.is_readable, unread):
        cells = first.table.column(name).sample(_SAMPLED_ROWS)
        is_named_so = column_key(name) in TIME_NAMES
        if not is_named_so and (is_numeric_column(cells) or [*_possible_forms(cells.to_pylist())] == [_NUMBERS]):
            continue
        with suppress(RefusedError):  # its day and month cannot be told apart, which is no fault in a column unread
            if Times.read(first, first.table.column(name)).report_backward_sequences(findings):
                return


def _usual(steps: Array) -> float:
    forward = np.sort(steps[steps > 0])
    return float(forward[(len(forward) - 1) // 2]) if len(forward) else np.inf


def _commonest(steps: Array) -> float:
    sizes, counts = np.unique(steps, return_counts=True)
    return float(sizes[counts.argmax()])


def _possible_forms(sample: Sequence[str]) -> Iterator[str]:
    """Yield the forms that read some of a `sample`. Of two that read as much, the first counts.

    Each is tried only when it is asked for, as trying them all takes longer than answering a short sequence.
    """
    dates = (form for form in (ISO, *FORMS) if np.isfinite(_seconds(sample, form)).any())
    yield from (in_digits := forms_in_digits(sample))
    first = [] if any(map(is_numeric, sample)) else list(islice(dates, 1))
    yield from first or [_NUMBERS]
    yield from (form for form in dates if form not in in_digits)


def _numbers(column: Column, groups: Groups) -> Array:
    values = NumberParser(groups.table).parse(column).values
    if len(values) and abs(values[0]) > 2**53:  # as nanoseconds are, which a float would round
        with suppress(pa.ArrowInvalid):
            whole = np.concatenate([pc.cast(cells, pa.int64()) for cells in column.chunks()])
            return np.asarray(whole - whole[0], np.float64)
    return values


def _column_seconds(column: Column, form: str) -> Array:
    values, start = np.empty(len(column)), 0
    for cells in column.chunks():
        rows, start = slice(start, start + len(cells)), start + len(cells)
        if form == ISO:
            with suppress(pa.ArrowInvalid):  # Arrow is a hundred times as quick, but reads fewer spellings
                values[rows] = pc.cast(pc.cast(cells, pa.timestamp("us")), pa.int64()).to_numpy() / 1e6
                continue
        encoded = pc.dictionary_encode(cells)  # many sequences share their times
        values[rows] = _seconds(encoded.dictionary.to_pylist(), form)[encoded.indices.to_numpy()]
    return values


def _seconds(typed: Sequence[str], form: str) -> Array:
    values = np.full(len(typed), np.nan)
    for row, text in enumerate(typed):
        with suppress(ValueError, OverflowError):
            date = read_date(text, form)
            values[row] = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return values


def _later_numbers(typed: str, last: float, step: float) -> Iterator[str]:
    if re.fullmatch(r"-?\d{1,30}", typed) and step.is_integer():
        return (str(int(typed) + ahead * int(step)) for ahead in count(1))
    # Rounding drops the noise of floats, and keeps the microseconds of a Unix time.
    decimals = max(6, 14 - math.floor(math.log10(max(abs(last), step))))
    later = (last + ahead * round(step, decimals) for ahead in count(1))
    return (np.format_float_positional(round(time, decimals), trim="-") for time in later)


def _months_later(date: datetime, months: int, at_end: bool) -> datetime:
    year, month = divmod(12 * date.year + date.month - 1 + months, 12)
    days = calendar.monthrange(year, month + 1)[1]
    return date.replace(year=year, month=month + 1, day=days if at_end else min(date.day, days))
