"""This module reads tables of numbers whose cells are parted by spaces, as NumPy, R and many instruments write them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from seqwright.data.content import Content, TextBlock
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.csv import read_csv
from seqwright.data.formats.lines import TextFormat
from seqwright.data.tables.numbers import MISSING, is_numeric
from seqwright.data.tables.table import Table
from seqwright.findings import Findings

# A date and its time of day are one cell.
_CELL = re.compile(r'"([^"]*)"(?!\S)|(\d+[-/.]\d+[-/.]\d+ \d\d?:\d\d\S*|\S+)')
_THOUSANDS = re.compile(r"-?\d{1,3}( \d{3})+([.,]\d+)?")
_SAMPLED_LINES = 200


def _cells(line: str) -> list[str]:
    if '"' not in line and ":" not in line:
        return line.split()
    return [quoted.replace("\t", " ") or plain for quoted, plain in _CELL.findall(line)]


def _first_rows(content: Content) -> tuple[list[str], int]:
    """Return the first lines that are no comments, and their usual number of cells."""
    lines = (line.strip() for line in content.first_lines(_SAMPLED_LINES))
    rows = [line for line in lines if line and not line.startswith("#")]
    widths = Counter(len(_cells(line)) for line in rows[1:] or rows)
    return rows, max(widths, key=widths.__getitem__, default=0)


class Spaced(TextFormat):
    """A header may follow a `#`, as NumPy writes it, or lack a name for the row names, as R does."""

    name = "spaces"
    description = "a table parted by spaces"
    is_always_table = True

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        lines, width = _first_rows(content)
        body = lines[1:] or lines
        rows = [cells for line in body if len(cells := _cells(line)) == width]
        if (
            width < 2
            or len(rows) < 0.8 * len(body)
            or 2 * sum(bool(_THOUSANDS.fullmatch(line)) for line in body) > len(body)
        ):
            return False
        if 2 * sum(bool(re.search("[,;|\t]", re.sub('"[^"]*"', "", line))) for line in body) > len(body):
            return False
        numeric = [
            column
            for column in zip(*rows, strict=True)
            if any(map(is_numeric, column))
            and sum(is_numeric(cell) or cell.lower() in MISSING for cell in column) > 0.8 * len(rows)
        ]
        first = _cells(lines[0])
        has_header = not any(map(is_numeric, first)) and len(first) in (width, width - 1) and len(first) > 1
        if len(first) == 1 or not numeric or (2 * len(numeric) < width and not has_header):
            return False
        # Whole numbers alone may be the tokens of a text, unless a field asks for columns.
        has_fractions = any("." in cell for column in numeric for cell in column)
        return has_header or has_fractions or bool(options.columns) or options.reads_rows

    def table(self, findings: Findings) -> Table:
        return read_csv(self._with_tabs, self.content.location, self.options, findings, delimiter="\t")

    def _with_tabs(self) -> Iterator[TextBlock]:
        width, is_above = _first_rows(self.content)[1], True
        for block in self.content.text_blocks():
            lines = block.lines
            for index, line in enumerate(lines):
                is_comment = line.lstrip().startswith("#")
                cells = _cells(line.lstrip("# ") if is_comment else line)
                if is_comment:
                    below = _cells("".join(lines[index + 1 : index + 2]))
                    is_header = is_above and len(cells) == width == len(below) and any(map(is_numeric, below))
                    cells = cells if is_header and "#" not in below[0] else [" ".join(line.split())]
                elif is_above and cells:
                    cells = ["", *cells] if len(cells) == width - 1 and not any(map(is_numeric, cells)) else cells
                    is_above = False
                lines[index] = "\t".join(cells)
            yield replace(block, text="".join(f"{line}\n" for line in lines))
