"""JSONL as a table: an object on each line is a row, and its keys are the columns."""

import re
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.json

from seqwright.data.delimited import LineMap
from seqwright.data.examples import Indices
from seqwright.data.tables.arrow import as_text
from seqwright.findings import Code, refusal

_HELP = "write one JSON object on each line, and give a key the same type on all"
_DEEPEST = 64  # Arrow recurses into nested values, and has no limit of its own


def is_jsonl(text: str) -> bool:
    """Also one JSON array of objects, or objects below a comment, so that they are refused as such."""
    return bool(re.match(r'\s*+((//|```).*+\s*+)?(\[\s*+)?\{\s*"', text))


def read_jsonl(text: str, origin: LineMap) -> tuple[pa.Table, Indices]:
    """The cells as text, and the line of each row. A key that a line lacks is an empty cell."""
    lines = {number: row for number, line in enumerate(text.split("\n"), 1) if (row := line.strip())}
    numbers, rows = list(lines), list(lines.values())
    for number, row in lines.items():
        if not (row.startswith("{") and row.endswith("}")):
            raise refusal(Code.MALFORMED_LINE, "this line is not one whole JSON object", origin.at(number), _HELP)
        if row.count("{") + row.count("[") > _DEEPEST and _depth(row) > _DEEPEST:
            message = f"this object nests deeper than {_DEEPEST} levels"
            raise refusal(Code.MALFORMED_LINE, message, origin.at(number), _HELP)
    if isinstance(typed := _parsed(rows), str):
        # Arrow names no line, so we look for the shortest start of the file that it refuses.
        last = bisect_left(range(len(rows)), True, key=lambda index: isinstance(_parsed(rows[: index + 1]), str))
        message = f"this line cannot be read as a row: {_parsed(rows[: last + 1])}"
        raise refusal(Code.MALFORMED_LINE, message, origin.at(numbers[last]), _HELP)
    return as_text(typed), np.array(numbers)


def _parsed(rows: Sequence[str]) -> pa.Table | str:
    """The table, or why there is none."""
    content = pa.py_buffer("\n".join(rows).encode())
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=min(content.size + 1, 2**31 - 1))
    try:
        typed = pyarrow.json.read_json(content, reading)
        # Arrow takes texts that look like dates for times, which would respell them.
        if (schema := pa.schema(map(_without_times, typed.schema))) != typed.schema:
            typed = pyarrow.json.read_json(content, reading, pyarrow.json.ParseOptions(explicit_schema=schema))
    except pa.ArrowException as error:
        return re.sub(r"^JSON parse error: |\.? in row \d+$", "", str(error))
    return typed if len(typed) == len(rows) else "it holds several objects"


def _without_times(field: pa.Field) -> pa.Field:
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_times, field.type)))
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _depth(row: str) -> int:
    brackets = re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*+"?', "", row))
    return int(np.cumsum([1 if bracket in "[{" else -1 for bracket in brackets]).max())
