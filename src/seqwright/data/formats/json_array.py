"""This module reads a JSON array as a table: each of its items is a row, as a line of JSONL is."""

import json
import re
from collections.abc import Iterator

import numpy as np

from seqwright.data.content import BLOCK_BYTES, Content, TextBlock
from seqwright.data.examples import Places
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.formats.jsonl import read_jsonl
from seqwright.data.tables.table import Table, counted_columns
from seqwright.files import read_text
from seqwright.findings import Code, Findings, Location, refusal

_START = re.compile(r'\ufeff?\s*+(?:(?://|```).*+\s*+)*+\[\s*+(?=[{[]\s*")')  # it may follow comments, or a fence
_BETWEEN = re.compile(r"\s*+(?:(?P<end>(?:,\s*+)?\]\s*+(?:```\s*+)?\Z)|,\s*+)")
_HELP = "write one array of objects, or one object on each line"


class JsonArray(Format):
    """An item is an object, or else an array, whose cells are then `c0`, `c1`, …"""

    name = "json"
    description = "a table in a JSON array"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return options.format != "lines" and bool(_START.match(content.head.decode(errors="replace")))

    def table(self, findings: Findings) -> Table:
        return read_jsonl(self._text_blocks(), self.content.location)

    def _text_blocks(self) -> Iterator[TextBlock]:
        lines, numbers, size = list[str](), list[int](), 0
        for number, item in self._items():
            lines.append(item.replace("\n", " ") + "\n")
            numbers.append(number)
            if (size := size + len(item)) >= BLOCK_BYTES:
                yield TextBlock("".join(lines), Places.within(self.path, np.array(numbers)))
                lines, numbers, size = [], [], 0
        yield TextBlock("".join(lines), Places.within(self.path, np.array(numbers, np.int64)))

    def _items(self) -> Iterator[tuple[int, str]]:
        """Yield the line on which each item starts, and its text as an object."""
        text, decoder = read_text(self.content.regular_file), json.JSONDecoder(parse_int=str, parse_float=str)
        start = _START.match(text)
        position, counted_to, line = start.end() if start else 0, 0, 1
        while True:
            line, counted_to = line + text.count("\n", counted_to, position), position
            try:
                item, end = decoder.raw_decode(text, position)
                if not (after := _BETWEEN.match(text, end)):
                    raise json.JSONDecodeError("Expecting `,`, or `]` at the very end", text, end)
            except json.JSONDecodeError as error:
                message = f"this is not whole JSON: {error.msg[0].lower()}{error.msg[1:]}"
                raise refusal(Code.MALFORMED_LINE, message, Location.of(self.path, error.lineno), _HELP) from None
            except RecursionError:
                raise refusal(
                    Code.MALFORMED_LINE, "this item nests too deep", Location.of(self.path, line), _HELP
                ) from None
            if isinstance(item, list):
                yield line, json.dumps(dict(zip(counted_columns(len(item)), item, strict=True)))
            else:
                yield line, text[position:end]
            if after["end"]:
                return
            position = after.end()
