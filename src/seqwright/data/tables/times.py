"""A table's time column: that its rows are in order and evenly spaced, and which times come after the last."""

import calendar
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from typing import Self

import numpy as np

from seqwright.data.examples import Indices
from seqwright.data.storage import Array
from seqwright.data.tables.dates import FORMS, ISO, forms_in_digits, read_date, written
from seqwright.data.tables.table import Table
from seqwright.findings import Code, Findings, Severity, quoted, refusal

_NUMBERS = "numbers"  # the form of times that are no dates
_SAMPLED_ROWS = 12  # on which every form is tried
_DAY = 86_400
_MONTH = 30.44 * _DAY
_RECENT = 24  # rows; if all fall on one day of the month, or on its last, they go by the calendar
_GAP = 1.5  # times the usual step, which leaves room for months and for jitter
_IRREGULAR_SHARE = 0.1  # with more gaps than this, as at weekends, they are the data's nature


@dataclass(frozen=True)
class Times:
    name: str
    typed: list[str]
    values: Array  # numbers as they are; dates in seconds
    form: str  # how they are written

    @classmethod
    def read(cls, table: Table, name: str, groups: Sequence[Indices]) -> Self:
        findings = Findings()
        table.filled_texts(name, findings)
        findings.raise_errors()
        times = cls._best_reading(table, name, groups)
        if len(faulty := np.flatnonzero(~np.isfinite(times.values))):
            row, help = int(faulty[0]), "write numbers, or all dates alike, such as `2024-01-31 13:00`"
            message = f"column {quoted(name)} holds no time here: {quoted(times.typed[row])}"
            findings.add("error", Code.INVALID_TIME, message, table.places[row], help, cause=name, times=len(faulty))
        findings.raise_errors()
        return times

    @classmethod
    def form_of(cls, table: Table, name: str, groups: Sequence[Indices]) -> str:
        """The one that reads the most cells, whatever the others hold."""
        return cls._best_reading(table, name, groups).form

    @classmethod
    def _best_reading(cls, table: Table, name: str, groups: Sequence[Indices]) -> Self:
        """Its values are NaN where a cell has another form."""
        typed, readings = table.texts(name), []
        forms = _possible_forms(typed) if table.time_form is None else [table.time_form]
        for form in forms:
            values = table.numerals(name).values if form == _NUMBERS else _seconds(typed, form)
            readings.append(cls(name, typed, values, form))
            if form not in FORMS and np.isfinite(values).all():
                return readings[-1]
        most = max(np.isfinite(times.values).sum() for times in readings)
        readings = [times for times in readings if np.isfinite(times.values).sum() == most]
        if readings[0].form not in FORMS:
            return readings[0]
        # Day and month may be either way round. The wrong way jumps about.
        best, *others = sorted(readings, key=lambda times: times._irregular(groups))
        for other in others:
            rows = np.flatnonzero(np.abs(other.values - best.values) > 0)
            if len(rows) and other._irregular(groups) == best._irregular(groups):
                message = f"{quoted(typed[rows[0]])} may have its day or its month first, and no row tells which"
                raise refusal(Code.INVALID_TIME, message, table.places[int(rows[0])], "write dates as `2024-01-31`")
        return best

    def check(self, table: Table, groups: Sequence[Indices], windowed: bool, findings: Findings) -> None:
        before, after = _neighbours(groups)
        steps = self.values[after] - self.values[before]
        gaps = steps > _GAP * _usual(steps)
        usual_gaps: Severity = "warning" if windowed and gaps.sum() < _IRREGULAR_SHARE * len(gaps) else "note"
        faults: list[tuple[Array, Severity, Code, str, str]] = [
            (
                steps < 0,
                "error",
                Code.TIME_ORDER,
                "goes back",
                "sort the rows by time, or set `group_by` if several series share the file",
            ),
            (
                steps == 0,
                "error",
                Code.REPEATED_TIME,
                "stands still",
                "keep one row for each time, or set `group_by` if several series share the file",
            ),
            (
                gaps,
                usual_gaps,
                Code.TIME_GAP,
                "jumps",
                "the model takes rows as evenly spaced: add the lost ones with empty cells, and `missing: previous`",
            ),
        ]
        # A row out of its place also leaves a gap, and the sorting mends both.
        for faulty, severity, code, verb, help in faults[: 2 if (steps < 0).any() else 3]:
            if faulty.any():
                first, second = int(before[faulty.argmax()]), int(after[faulty.argmax()])
                message = (
                    f"{quoted(self.name)} {verb} here, from {quoted(self.typed[first])} to {quoted(self.typed[second])}"
                )
                if code == Code.TIME_GAP:
                    usual = _usual(steps)
                    message += f"; the usual step is {f'{usual:g}' if self.form == _NUMBERS else timedelta(0, usual)}"
                cause, times = table.places.name, int(faulty.sum())
                findings.add(severity, code, message, table.places[second], help, cause=cause, times=times)

    def following(self, rows: Indices, number: int) -> list[str]:
        """The times of the rows that would come after `rows`, written like them."""
        step, last = _usual(np.diff(self.values[rows])), self.typed[rows[-1]]
        if not np.isfinite(step):
            return [f"{last}+{ahead}" for ahead in range(1, number + 1)]
        if self.form == _NUMBERS:
            return [f"{self.values[rows[-1]] + ahead * step:.15g}" for ahead in range(1, number + 1)]
        start, months = read_date(last, self.form), round(step / _MONTH)
        recent = [read_date(self.typed[row], self.form) for row in rows[-_RECENT:]]
        at_end = all((date + timedelta(days=1)).day == 1 for date in recent)
        if months and (at_end or len({date.day for date in recent}) == 1):
            dates = (_months_later(start, months * ahead, at_end) for ahead in count(1))
        else:
            weekdays = set((self.values[rows] // _DAY + 3) % 7)  # the first day of 1970 was a Thursday
            skipped = (5, 6) if step == _DAY and weekdays == set(range(5)) and len(rows) > 5 else ()
            dates = (
                date for ahead in count(1) if (date := start + timedelta(seconds=step * ahead)).weekday() not in skipped
            )
        fullest = max((self.typed[row] for row in rows[::-1][:_RECENT]), key=len)  # midnight may lack its time
        return [written(date, self.form, fullest) for date in islice(dates, number)]

    def _irregular(self, groups: Sequence[Indices]) -> tuple[int, int]:
        """The steps that go back, and those that jump."""
        before, after = _neighbours(groups)
        steps = self.values[after] - self.values[before]
        return int((steps < 0).sum()), int((steps > _GAP * _usual(steps)).sum())


def _neighbours(groups: Sequence[Indices]) -> tuple[Indices, Indices]:
    return np.concatenate([rows[:-1] for rows in groups]), np.concatenate([rows[1:] for rows in groups])


def _usual(steps: Array) -> float:
    forward = np.sort(steps[steps > 0])
    return float(forward[(len(forward) - 1) // 2]) if len(forward) else np.inf


def _possible_forms(typed: Sequence[str]) -> list[str]:
    """Those that read some of a sample; of two that read as much, the first counts."""
    sample = typed[:: max(1, len(typed) // _SAMPLED_ROWS)]
    dates = (form for form in (ISO, *FORMS) if np.isfinite(_seconds(sample, form)).any())
    return list(dict.fromkeys([*forms_in_digits(sample), _NUMBERS, *dates]))


def _seconds(typed: Sequence[str], form: str) -> Array:
    values = np.full(len(typed), np.nan)
    for row, text in enumerate(typed):
        with suppress(ValueError, OverflowError):
            date = read_date(text, form)
            values[row] = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return values


def _months_later(date: datetime, months: int, at_end: bool) -> datetime:
    year, month = divmod(12 * date.year + date.month - 1 + months, 12)
    days = calendar.monthrange(year, month + 1)[1]
    return date.replace(year=year, month=month + 1, day=days if at_end else min(date.day, days))
