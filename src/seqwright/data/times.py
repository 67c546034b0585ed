"""A table's time column: that its rows are in order and evenly spaced, and which times come after the last."""

import calendar
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, islice, product
from typing import Self

import numpy as np

from seqwright.data.examples import Indices
from seqwright.data.store import Array
from seqwright.data.table import Table
from seqwright.findings import Code, Findings, Severity, quoted, refusal

_ISO = "iso"
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y")
_NAMED_DATES = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m", "%b %Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_COMPACT = {"%Y%m%d": r"(19|20)\d{6}", "%Y%m": r"(19|20)\d{4}"}  # else these would pass for numbers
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
    form: str | None  # how the dates are written; none for numbers

    @classmethod
    def read(cls, table: Table, name: str, groups: Sequence[Indices]) -> Self:
        findings = Findings()
        typed = table.filled_texts(name, findings)
        findings.raise_errors()
        compact = (form for form, digits in _COMPACT.items() if all(re.fullmatch(digits, text) for text in typed))
        forms = [*compact, None, _ISO, "%H:%M:%S", "%H:%M", *map("".join, product(_DATES + _NAMED_DATES, _CLOCKS))]
        attempts = {form: _parsed(typed, table, form) for form in forms}
        whole = [
            cls(name, typed, np.array(values), form) for form, values in attempts.items() if len(values) == len(typed)
        ]
        if not whole:
            row = max(map(len, attempts.values()))
            message = f"column {quoted(name)} holds no time here: {quoted(typed[row])}"
            raise refusal(
                Code.INVALID_TIME, message, table.places[row], "write numbers, or dates as `2024-01-31 13:00`"
            )
        if whole[0].form in (*_COMPACT, None, _ISO):
            return whole[0]
        # Day and month may be either way round. The wrong way jumps about.
        best, *others = sorted(whole, key=lambda times: times._irregular(groups))
        for other in others:
            if other._irregular(groups) == best._irregular(groups) and len(
                rows := np.flatnonzero(other.values != best.values)
            ):
                message = f"{quoted(typed[rows[0]])} may have its day or its month first, and no row tells which"
                raise refusal(Code.INVALID_TIME, message, table.places[int(rows[0])], "write dates as `2024-01-31`")
        return best

    def check(self, table: Table, groups: Sequence[Indices], windowed: bool, findings: Findings) -> None:
        before, after = _neighbours(groups)
        steps = self.values[after] - self.values[before]
        gaps = steps > _GAP * _usual(steps)
        usual_gaps: Severity = "warning" if windowed and gaps.mean() < _IRREGULAR_SHARE else "note"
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
                "the model takes rows as evenly spaced: add the missing ones, and see `missing`",
            ),
        ]
        # A row out of its place also leaves a gap, and the sorting mends both.
        for faulty, severity, code, verb, help in faults[: 2 if (steps < 0).any() else 3]:
            if faulty.any():
                first, second = int(before[faulty.argmax()]), int(after[faulty.argmax()])
                message = (
                    f"{quoted(self.name)} {verb} here, from {quoted(self.typed[first])} to {quoted(self.typed[second])}"
                )
                cause, times = table.places.name, int(faulty.sum())
                findings.add(severity, code, message, table.places[second], help, cause=cause, times=times)

    def following(self, rows: Indices, number: int) -> list[str]:
        """The times of the rows that would come after `rows`, written like them."""
        step, last = _usual(np.diff(self.values[rows])), self.typed[rows[-1]]
        if not np.isfinite(step):
            return [f"{last}+{ahead}" for ahead in range(1, number + 1)]
        if self.form is None:
            return [f"{self.values[rows[-1]] + ahead * step:.15g}" for ahead in range(1, number + 1)]
        start, months = _date(last, self.form), round(step / _MONTH)
        recent = [_date(self.typed[row], self.form) for row in rows[-_RECENT:]]
        at_end = all((date + timedelta(days=1)).day == 1 for date in recent)
        if months and (at_end or len({date.day for date in recent}) == 1):
            dates = (_months_later(start, months * ahead, at_end) for ahead in count(1))
        else:
            weekdays = set((self.values[rows] // _DAY + 3) % 7)  # the first day of 1970 was a Thursday
            skipped = (5, 6) if step == _DAY and weekdays == set(range(5)) and len(rows) > 5 else ()
            dates = (
                date for ahead in count(1) if (date := start + timedelta(seconds=step * ahead)).weekday() not in skipped
            )
        return [_written(date, self.form, last) for date in islice(dates, number)]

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


def _parsed(typed: Sequence[str], table: Table, form: str | None) -> list[float]:
    """As far as `form` reads them."""
    parse: Callable[[str], float] = table.number if form is None else partial(_seconds, form=form)
    values = []
    with suppress(ValueError, OverflowError):
        for text in typed:
            values.append(parse(text))
    return values


def _date(text: str, form: str) -> datetime:
    return datetime.fromisoformat(text) if form == _ISO else datetime.strptime(text, form)


def _seconds(text: str, form: str) -> float:
    date = _date(text, form)
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _written(date: datetime, form: str, like: str) -> str:
    if form != _ISO:
        return date.strftime(form)
    if len(like) <= len("2024-01-31"):
        return date.date().isoformat()
    precision = "auto" if like[16:17] == ":" else "minutes"
    return date.isoformat(like[10], precision).replace("+00:00", "Z" if like.endswith("Z") else "+00:00")


def _months_later(date: datetime, months: int, at_end: bool) -> datetime:
    year, month = divmod(12 * date.year + date.month - 1 + months, 12)
    days = calendar.monthrange(year, month + 1)[1]
    return date.replace(year=year, month=month + 1, day=days if at_end else min(date.day, days))
