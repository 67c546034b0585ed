"""This module turns typed columns into text, so that they meet the same checks as CSV. Numbers keep every digit."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.data.tables.table import TOKEN_LISTS

# NumPy's units for those of pandas' periods, which are stored as their count since 1970.
_UNITS = {"Y": "M", "A": "M", "H": "m", "h": "m", "T": "m", "min": "m", "S": "s"}
_UNITS |= {unit: unit for unit in ("M", "D", "s", "ms", "us", "ns")}
_IN_UNITS = {"Y": 12, "A": 12, "H": 60, "h": 60}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def as_text(typed: pa.Table) -> pa.Table:
    """Cast each column to strings, unless it holds bytes, or lists of anything but tokens.

    The members of a structure become columns such as `audio.path`.
    """
    while any(map(pa.types.is_struct, typed.schema.types)):
        typed = typed.flatten()
    columns = list(map(_column_as_text, typed.schema, typed.columns))
    fields = [
        pa.field(field.name, column.type, metadata=TOKEN_LISTS if _holds_tokens(field.type) else None)
        for field, column in zip(typed.schema, columns, strict=True)
    ]
    return pa.table(columns, schema=pa.schema(fields))


def joined_tokens(tokens: Iterable[str]) -> str:
    """Write tokens as a text with as many words. A space within one, or an empty one, becomes `_`."""
    return " ".join("_".join(token.split()) or "_" for token in tokens)


def _holds_tokens(type: pa.DataType) -> bool:
    item = type.value_type if pa.types.is_list(type) or pa.types.is_large_list(type) else pa.null()
    return bool(pa.types.is_integer(item) or item in (pa.string(), pa.large_string()))


def _column_as_text(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.string() and not column.null_count:
        return pc.utf8_trim_whitespace(column)
    if frequency := _frequency(field):
        column = _periods(column.cast(pa.int64()), frequency)
    if _holds_tokens(column.type):
        lists = (["" if each is None else str(each) for each in own or ()] for own in column.to_pylist())
        return pa.chunked_array([pa.array(map(joined_tokens, lists), pa.string())])
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    if pa.types.is_timestamp(column.type):
        with suppress(pa.ArrowInvalid):  # it has fractions of a second
            column = column.cast(pa.timestamp("s", column.type.tz))
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowException):  # else large whole numbers, such as times, would be written like `1.7e+15`
            column = column.cast(pa.int64())
    try:
        return pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return column


def _frequency(field: pa.Field) -> str | None:
    """Return the frequency of a column of periods. Arrow knows their type only once pandas has used it."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    is_period = metadata.get(b"ARROW:extension:name") == b"pandas.period"
    return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"]) if is_period else None


def _periods(ordinals: pa.ChunkedArray, frequency: str) -> pa.ChunkedArray:
    """Write a quarter by its name, a week by its last day, and any other period by its start."""
    unit, _, anchor = re.sub(r"^\d+", "", frequency).partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    if unit == "Q":
        texts = np.array([f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts.tolist()], str)
    elif unit == "W":
        # Week 1 ends on Sunday, 4 January 1970, or on one of the six days after.
        texts = (7 * (counts - 1) + _WEEKDAYS.index(anchor or "SUN") + 3).astype("datetime64[D]").astype(str)
    elif unit == "B":
        texts = np.busday_offset(np.datetime64("1970-01-01"), counts).astype(str)
    elif unit in _UNITS:
        texts = (counts * _IN_UNITS.get(unit, 1)).astype(f"datetime64[{_UNITS[unit]}]").astype(str)
    else:
        return pa.chunked_array([pa.nulls(len(ordinals), pa.struct({f"period[{frequency}]": pa.int64()}))])
    return pc.if_else(ordinals.is_valid(), pa.array(texts, pa.string()), "")
