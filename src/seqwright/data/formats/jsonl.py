"""This module reads JSONL as a table: the object on each line is a row, and its keys are the columns."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from seqwright.data.content import Content, TextBlock
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.lines import TextFormat
from seqwright.data.tables.cast_to_text import joined_tokens
from seqwright.data.tables.table import TOKEN_LISTS, Block, Table
from seqwright.findings import Code, Findings, Location, quoted, refusal

_HELP = "write one JSON object on each line"
_DEEPEST = 64  # levels
_MOST_KEYS = 2**16  # different ones; each is a column
_MOST_NESTED = 100  # keys of a single row
_LEGIBLE_PAIR = re.compile(r'"([^"]*)"\s*:\s*(?:"([^"]*)"|([-\d.]+)\s*[,}])')
_MOST_LEGIBLE = 8192  # characters of a faulty line that are looked at

Row = dict[str, str | list[Any]]


class JsonLines(TextFormat):
    """A key that a line lacks is an empty cell. Numbers stay as they were written, and lists of tokens become texts."""

    name = "jsonl"
    description = "a table in JSONL"

    def __init__(self, content: Content, options: ReadOptions) -> None:
        super().__init__(content, options)
        self.is_structured = content.first_text.lstrip().partition("\n")[0].rstrip().endswith("}")

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return is_jsonl(content.first_text)

    def table(self, findings: Findings) -> Table:
        return read_jsonl(self.content.text_blocks(), self.content.location)


def is_jsonl(text: str) -> bool:
    """Tell JSONL by its start. An array or objects below a comment count too, to be refused as such."""
    return bool(re.match(r'\s*+((//|```).*+\s*+)?(\[\s*+)?\{\s*"', text))


def read_jsonl(blocks: Iterable[TextBlock], whole: Location) -> Table:
    def parsed() -> Iterator[Block]:
        keys: dict[str, None] = {}
        for text in blocks:
            yield _block(text, keys)
        if not keys:
            raise refusal(Code.NO_EXAMPLES, "this file holds no JSON object with a key", whole, _HELP)

    table = Table(parsed())
    table.header = table.places[0]
    if len(table) == 1 and sum("." in name for name in table.names) > _MOST_NESTED:
        message = f"this file is one JSON object that holds all examples, under keys such as {quoted(table.names[0])}"
        help = "write an object for each example on a line of its own, or a CSV file; a recording needs its path"
        raise refusal(Code.NOT_SUPPORTED, message, table.header, help)
    return table


def _block(text: TextBlock, keys: dict[str, None]) -> Block:
    """Parse the lines of one block. Their keys are added to the file's `keys`."""
    rows, kept, faults = list[Row](), [], {}
    for index, line in enumerate(map(str.strip, text.lines)):
        if not line:
            continue
        fault = text.faults.get(index)
        try:
            row = _parse(line)
        except ValueError as error:
            fault = fault or Fault(Code.MALFORMED_LINE, str(error), _HELP)
            # What can be made out may tell whose row this is.
            row = {key: own or number for key, own, number in _LEGIBLE_PAIR.findall(line[:_MOST_LEGIBLE])}
        if fault:
            faults[len(rows)] = fault
        rows.append(row)
        kept.append(index)
        keys.update(dict.fromkeys(row))
        if len(keys) > _MOST_KEYS:
            message = f"up to this line, the objects have over {_MOST_KEYS:,} different keys"
            raise refusal(Code.NOT_SUPPORTED, message, text.places[index], "give all lines the same keys")
    columns: dict[str, tuple[list[int], list[Any]]] = {}
    for number, row in enumerate(rows):
        for key, cell in row.items():
            numbers, cells = columns.setdefault(key, ([], []))
            numbers.append(number)
            cells.append(cell)
    table = pa.table({key: _column(numbers, cells, len(rows)) for key, (numbers, cells) in columns.items()})
    lists = {key for key, (_, cells) in columns.items() if _Tokens in map(type, cells)}
    fields = [each.with_metadata(TOKEN_LISTS) if each.name in lists else each for each in table.schema]
    table = pa.table(table.columns, schema=pa.schema(fields))
    return Block(table, text.places.take(np.array(kept, np.int64)), faults)


def _column(numbers: list[int], cells: list[Any], rows: int) -> pa.Array:
    if any(isinstance(cell, list) for cell in cells):
        return pa.nulls(rows, pa.list_(pa.string()))
    chosen = np.zeros(rows, np.int64)
    chosen[numbers] = np.arange(1, len(cells) + 1)
    return pa.array(["", *cells], pa.string()).take(chosen)


def _parse(line: str) -> Row:
    if not (line.startswith("{") and line.endswith("}")):
        raise ValueError("this line is not one whole JSON object")
    if line.count("{") + line.count("[") > _DEEPEST and _depth(line) > _DEEPEST:
        raise ValueError(f"this object nests deeper than {_DEEPEST} levels")
    try:
        row: Row = _DECODER.decode(line)
        if "\\ud" in line.lower():
            json.dumps(row, ensure_ascii=False).encode()
    except json.JSONDecodeError as error:
        raise ValueError(f"this line cannot be read as a row: {error.msg[0].lower()}{error.msg[1:]}") from None
    except UnicodeEncodeError:
        raise ValueError("this line holds half of a character: a lone surrogate") from None
    return row


def _flattened(pairs: list[tuple[str, Any]]) -> Row:
    """Turn an object into cells. The members of an object within it become columns such as `audio.path`."""
    row: Row = {}
    for key, value in pairs:
        if key in row:
            raise ValueError(f"this object has the key {quoted(key)} twice")
        if isinstance(value, dict):
            row |= {f"{key}.{inner}": cell for inner, cell in value.items()}
        elif isinstance(value, bool):
            row[key] = str(int(value))
        elif isinstance(value, list) and all(type(item) is str for item in value):
            row[key] = _Tokens(joined_tokens(value))
        else:
            row[key] = value.strip() if isinstance(value, str) else "" if value is None else value
    return row


class _Tokens(str):
    """This text was a list of tokens."""


class _Fraction(str):
    """This is a number with a fraction, as it was written. A list of those is no list of tokens."""


_DECODER = json.JSONDecoder(
    object_pairs_hook=_flattened, parse_float=_Fraction, parse_int=str, parse_constant=_Fraction
)


def _depth(line: str) -> int:
    brackets = re.findall(r"[][{}]", re.sub(r'"(?:[^"\\]|\\.)*+"?', "", line))
    return int(np.cumsum([1 if bracket in "[{" else -1 for bracket in brackets]).max(initial=0))
