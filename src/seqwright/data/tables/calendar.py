"""This module puts a time together from several columns, and tells the seasons and the calendar of a frequency."""

import calendar
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Column
from seqwright.data.tables.times import Frequency, Times, as_dates
from seqwright.findings import Code, quoted, refusal

Cycle = Literal["day", "week", "month", "year"]

# The parts of a time, from the coarsest on, each with the names that its column goes by.
TIME_PARTS = {
    "year": ("year", "yr"),
    "quarter": ("quarter", "qtr"),
    "month": ("month", "mnth", "mon"),
    "day": ("day",),
    "hour": ("hour", "hr", "time"),
    "minute": ("minute", "min"),
}

_HOUR, _DAY, _WEEK = 3600, 86_400, 604_800
_RANGES = {"year": (1, 9999), "quarter": (1, 4), "month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 59)}
_MONTHS = {
    name.lower(): number for names in (calendar.month_name, calendar.month_abbr) for number, name in enumerate(names)
}
_HARMONICS = {"day": 3, "week": 3, "month": 2, "year": 2}


def time_column(groups: Groups, names: Sequence[str]) -> Column:
    """Return the column of times. Several make one of ISO dates: a year or a date, and then its finer parts."""
    table = groups.table
    first, *finer = columns = list(map(table.column, names))
    if not finer:
        return first
    years = _part(first, "year")
    if has_years := 2 * np.isfinite(years).sum() > len(years):
        starts = (np.nan_to_num(years, nan=1970) - 1970).astype("M8[Y]").astype("M8[s]").astype(np.int64)
        seconds = starts + 0 * years
    else:
        seconds = np.empty(len(table))
        dates = Times.read(groups, first, sort=True)
        seconds[dates.groups.rows_at(np.arange(len(table)))] = dates.values if dates.are_dates else np.nan
    open_parts = ["month", "day", "hour", "minute"] if has_years else ["hour", "minute"]
    for column in finer:
        part = part_named(column.name) or next(iter(open_parts), None)
        if part not in (*open_parts, *["quarter"] * ("month" in open_parts)) or "week" in column_key(column.name):
            help = "name a year or a date, and then any of its quarter, month, day, hour and minute, in this order"
            raise refusal(Code.INVALID_TIME, f"{quoted(column.name)} is no further part of a time", table.header, help)
        open_parts = open_parts[open_parts.index("month" if part == "quarter" else part) + 1 :]
        seconds = _moved(seconds, part, _part(column, part))
    unit: Literal["D", "m"] = "D" if "hour" in open_parts else "m"

    def cells(rows: slice) -> pa.Array:
        dates = pc.replace_substring(
            pa.array(np.datetime_as_string(as_dates(seconds[rows], unit)), pa.string()), "T", " "
        )
        typed = pc.binary_join_element_wise(*(each.take(np.arange(rows.start, rows.stop)) for each in columns), ", ")
        return pc.if_else(pa.array(np.isfinite(seconds[rows])), dates, typed)

    return table.derived(", ".join(names), cells)


def part_named(name: str) -> str | None:
    """Return the part of a time that a column of this name holds, if it is named like one."""
    return next((part for part, names in TIME_PARTS.items() if column_key(name) in names), None)


def _part(column: Column, part: str) -> Array:
    """Read a number for each row, and NaN where a cell holds no such part of a time."""
    low, high = _RANGES[part]

    def number(text: str) -> float:
        whole, *fractions = text.lower().removeprefix("q").removesuffix(".0").split(":")
        if part == "month" and _MONTHS.get(whole):
            return _MONTHS[whole]
        if not all(each.isdecimal() and len(each) <= 4 for each in (whole, *fractions)) or (
            fractions and part != "hour"
        ):
            return np.nan
        value = sum(int(each) / 60**place for place, each in enumerate((whole, *fractions)))
        return float(value) if low <= value <= high else np.nan

    codes, texts = column.factorize()
    return np.asarray(np.array(list(map(number, texts.to_pylist())), np.float64)[codes])


def _moved(seconds: Array, part: str, values: Array) -> Array:
    if part in ("hour", "minute"):
        return np.asarray(seconds + np.round(values * (_HOUR if part == "hour" else 60)))
    if part == "day":
        days = seconds + (values - 1) * _DAY
        return np.where(as_dates(days, "M") == as_dates(seconds, "M"), days, np.nan)
    months = np.nan_to_num((values - 1) * (3 if part == "quarter" else 1)).astype(np.int64)
    return np.asarray((as_dates(seconds, "M") + months).astype("M8[s]").astype(np.int64) + 0 * (seconds + values))


def seasons(times: Times, frequency: Frequency) -> list[int]:
    """Return the rows after which a series of this frequency usually repeats, the shortest first."""
    if not frequency.is_in_seconds:
        return []
    if months := frequency.months:
        return [12 // months] if months < 12 and 12 % months == 0 else [1]
    days = 7 if np.isin((times.values[:100_000] // _DAY + 3) % 7, (5, 6)).any() else 5
    spans = [_DAY, days * _DAY] if frequency.step <= _DAY else [52 * _WEEK]
    spans = [60, _HOUR] if frequency.step < 60 else spans
    return [int(span // frequency.step) for span in spans if span > frequency.step and span % frequency.step == 0]


def cycles(times: Times) -> list[Cycle]:
    """Return the cycles of the calendar that the rows resolve, and that the data goes through well over once."""
    if not (frequency := times.frequency()) or not times.are_dates:
        return []
    seconds_covered = np.nanmax(times.values) - np.nanmin(times.values)
    lengths: dict[Cycle, float] = {"day": _DAY, "week": _WEEK, "month": 30.44 * _DAY, "year": 365.25 * _DAY}
    found = [name for name, length in lengths.items() if 3.9 * frequency.step <= length <= seconds_covered / 1.5]
    return [name for name in found if name != "month" or frequency.step == _DAY]


def calendar_names(wanted: Sequence[Cycle]) -> list[str]:
    """Name the channels that `calendar_waves` gives."""
    waves = ((cycle, turns) for cycle in wanted for turns in range(1, _HARMONICS[cycle] + 1))
    return [f"{wave}({turns} a {cycle})" for cycle, turns in waves for wave in ("sin", "cos")]


def calendar_waves(seconds: Array, wanted: Sequence[Cycle]) -> Array:
    """Return (rows, channels): sines and cosines of how far each time has come through each cycle."""
    angles = []
    for cycle in wanted:
        if cycle in ("day", "week"):
            share = (seconds + 3 * _DAY) / (_DAY if cycle == "day" else _WEEK) % 1  # from Monday's midnight
        else:
            period = as_dates(seconds, cycle[0].upper())
            start, end = (each.astype("M8[s]").astype(np.int64) for each in (period, period + 1))
            share = (seconds - start) / (end - start)
        angles += [2 * np.pi * turns * share for turns in range(1, _HARMONICS[cycle] + 1)]
    waves = np.nan_to_num(np.array(angles, np.float32).T)
    return np.stack([np.sin(waves), np.cos(waves)], 2).reshape(len(seconds), -1)
