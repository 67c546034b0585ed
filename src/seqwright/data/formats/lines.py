"""This module reads plain text, with one example on each line."""

import re
from collections.abc import Mapping
from itertools import chain

import numpy as np
import pyarrow as pa

from seqwright.data.content import Content
from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.data.formats.base import TEXT, Format, ReadOptions
from seqwright.data.name_normalization import are_counted, column_key
from seqwright.data.tables.table import Block, Table, counted_columns
from seqwright.findings import Findings

_SAMPLED_LINES = 500
_MOST_TITLE_LINES = 20
# A writer of cells puts no space after its delimiter, as prose does, and its commas do not part thousands.
_BETWEEN_CELLS = re.compile(r'\t|[;|](?! )|,(?! )(?<!\d,(?=\d{3}\b))|" *[,;|]|[,;|] *"(?=[^"]*"(?:$|[,;|]))')
_UNSPACED_COMMA = re.compile("(?<=[\u3040-\u9fff])[,;](?=[\u3040-\u9fff])")  # in Chinese or Japanese prose


class TextFormat(Format):
    """A `TextFormat` is text, and so gives its lines to a field that names no column."""

    is_guessed = True
    is_always_table = False

    def texts(self, findings: Findings) -> Table:
        return self._lines(TEXT)

    def _lines(self, name: str) -> Table:
        def block(lines: list[str], places: Places, faults: Mapping[int, Fault]) -> Block:
            cells = pa.array([line.replace("\r", " ").strip() for line in lines], pa.string())
            return Block(pa.table({name: cells}), places, faults)

        empty = block([], Places.within(self.path, np.zeros(0, np.int8)), {})
        return Table(
            chain([empty], (block(each.lines, each.places, each.faults) for each in self.content.text_blocks()))
        )


class Lines(TextFormat):
    """These lines are never cut into cells. A model that learnt its text from a table takes them too."""

    name = "lines"
    description = "lines of text"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if not options.may_be_lines or not options.columns:
            return False
        if are_counted(options.columns):
            return not has_cells(content.first_text)
        if has_cells(_UNSPACED_COMMA.sub(" ", content.first_text)):
            return False
        # A table of one column has no delimiter either, but it has a header, or a name that says what it is.
        first = content.first_text.split("\n", _MOST_TITLE_LINES)[:_MOST_TITLE_LINES]
        cells = {column_key(cell.strip('" ')) for line in first for cell in re.split("[,;|\t]", line)}
        return cells.isdisjoint(map(column_key, options.columns)) and {".csv", ".tsv"}.isdisjoint(content.suffixes)

    def table(self, findings: Findings) -> Table:
        return self._lines(counted_columns(1)[0])

    def lacks_names(self, column: str) -> bool:
        return True


def has_cells(text: str) -> bool:
    """Tell whether most of the first lines are parted as cells are, and not merely punctuated."""
    lines = [line for line in text.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES] if line.strip()]
    return 2 * sum(bool(_BETWEEN_CELLS.search(line)) for line in lines) > len(lines)
