"""This module reads delimited text, as a program, a spreadsheet or a person saved it, a block of lines at a time."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from seqwright.data.content import Content, TextBlock
from seqwright.data.faults import Fault
from seqwright.data.formats import csv_table_bounds
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.csv_table_bounds import DELIMITERS, HINT
from seqwright.data.formats.lines import TextFormat
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.table import Block, Table, counted_columns
from seqwright.findings import Code, Findings, Location, RefusedError, counted, refusal

FEWEST_LINES = 400  # of a block: the first must reach past any title, and the last must hold any footer

_HEAD = 2**20  # characters, enough for the first lines of any table
_ROWS_TO_COMPARE = 20
_LONGEST_CELL = 2**24  # characters; a quote that stays open for longer is a stray one
_DECIMAL_COMMA = re.compile(r"^-?[\d.]+,\d+$", re.M)
_QUOTED = r'"(?:[^"]++|"")*+"'
_STRAY_QUOTE = Fault(
    Code.MALFORMED_LINE,
    "a quote in this row does not close at the end of its cell",
    'wrap the whole cell in quotes, and write a quote inside it as `""`',
)


class Csv(TextFormat):
    """The cells are parted by commas, semicolons, tabs or bars."""

    name = "csv"
    description = "a table"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return True

    def table(self, findings: Findings) -> Table:
        return read_csv(self.content.text_blocks, self.content.location, self.options, findings)


def read_csv(
    text_blocks: Callable[[], Iterable[TextBlock]],
    whole: Location,
    options: ReadOptions,
    findings: Findings,
    has_header: bool | None = None,
    width: int | None = None,
    delimiter: str | None = None,
) -> Table:
    """Read a table out of the text around it. By default its first rows tell whether it `has_header`, and so on."""
    blocks = _marking_last(text_blocks())
    first, is_last = next(blocks, (None, True))
    if first is not None:
        first, delimiter = _without_title(first, options.columns, delimiter, findings)
    if first is None or delimiter is None or not (first.text.strip() or first.faults):
        raise refusal(Code.NO_EXAMPLES, "this file is empty", whole, "add a header and rows")
    dialect = _Dialect(delimiter, delimiter != "\t" or _tabs_have_quoting(first, text_blocks))
    if has_header is not False and not width:
        first = _with_cell_for_row_names(first, dialect, findings)
    width = width or dialect.width_of(first.text)
    parsed = _parse(chain([(first, is_last)], blocks), dialect, width, options.empty_rows, findings)
    head = next((block for block in parsed if len(block)), None)
    if head is None:
        raise refusal(Code.NO_EXAMPLES, "all cells are empty", whole, "add a header and rows")
    top, names = head.places[0], csv_table_bounds.header_names(head, options.columns, has_header, findings)
    if names:
        if 0 in head.faults:
            raise RefusedError([head.faults[0].at(top)])
        names, head = csv_table_bounds.with_lower_headers(names, head.take(np.arange(1, len(head))), findings)
        head = csv_table_bounds.without_units(head, findings)

    def rows() -> Iterator[Block]:
        for block in chain([head], parsed):
            block = csv_table_bounds.without_repeated_headers(block, names, findings) if names else block
            yield replace(block, cells=block.cells.rename_columns(names or counted_columns(width)))

    table = csv_table_bounds.without_totals(Table(rows(), top, delimiter), findings)
    if not len(table):
        raise refusal(Code.NO_EXAMPLES, "this file has a header, but no examples", whole, "add rows")
    if options.empty_rows == "keep" and not table.faults and not any(column[-1] for column in table.columns):
        message, help = "the last row is empty, and counts as missing values", "if the data ends earlier, remove it"
        findings.add("note", Code.MISSING_VALUE, message, table.places[-1], help)
    return table


def _marking_last(blocks: Iterable[TextBlock]) -> Iterator[tuple[TextBlock, bool]]:
    """Join blocks of too few lines with their neighbours, and tell of each whether it is the last."""
    ready = growing = None
    for block in blocks:
        growing = block if growing is None else growing + block
        if len(growing) >= FEWEST_LINES and not growing.text.isspace():
            if ready is not None:
                yield ready, False
            ready, growing = growing, None
    if rest := [block for block in (ready, growing) if block is not None]:
        yield sum(rest[1:], rest[0]), True


def _without_title(
    block: TextBlock, wanted: Collection[str], delimiter: str | None, findings: Findings
) -> tuple[TextBlock, str]:
    """Return the text from the table's first line on, and its delimiter."""
    hint = HINT.match(block.text)
    *above, rest = block.text.split("\n", max(csv_table_bounds.table_start(block.text, wanted), bool(hint)))
    csv_table_bounds.note_title(above, block.places, findings)
    start = len(block.text) - len(rest)
    blank = min(
        [len(rest) - len(rest.lstrip("\n")), *(line - len(above) for line in block.faults if line >= len(above))]
    )
    _, body = block.split(start + blank)
    if hint and hint[1] in DELIMITERS:
        return body, hint[1]
    # A table of one column has no delimiter, and so its writer quotes no decimal comma.
    header, _, rows = body.text.partition("\n")
    if column_key(header) in map(column_key, wanted) and _DECIMAL_COMMA.search(rows) and ";" not in rows:
        return body, ";"
    return body, delimiter or find_delimiter(body.text)


def _with_cell_for_row_names(block: TextBlock, dialect: "_Dialect", findings: Findings) -> TextBlock:
    """Complete a header as R's `write.table` writes it, with no cell above the rows' numbers, which are in quotes."""
    header, *rows = block.text.split("\n", _ROWS_TO_COMPARE + 1)[:-1] or [""]
    width = header.startswith('"') and dialect.width_of(header)
    if not (width and rows and all(re.match(r'"\d+"', row) and dialect.width_of(row) == width + 1 for row in rows)):
        return block
    if all(row.endswith(dialect.delimiter) for row in rows):
        return block
    message = "the header has one cell fewer than the rows, so their first is taken for R's row names"
    findings.add("note", Code.INFERRED_SETTING, message, block.places[0], "if it is not, name every column")
    return replace(block, text=f'""{dialect.delimiter}{block.text}')


def find_delimiter(text: str) -> str:
    """Pick one that the first two lines hold equally often. A comma inside a cell is common; a tab is not."""
    first, *others = re.sub(r'"[^"]*"', "", text[:_HEAD]).split("\n", 2)[:2]
    present = [delimiter for delimiter in DELIMITERS if delimiter in first]
    steady = [each for each in present if all(line.count(each) == first.count(each) for line in others)]
    return (*steady, *present, ",")[0]


def _tabs_have_quoting(first: TextBlock, text_blocks: Callable[[], Iterable[TextBlock]]) -> bool:
    """Tell whether every quote wraps a whole cell. Most writers of tab-separated text quote nothing."""
    cell = r'(?:"(?:[^"\n]++|"")*+"|(?!")[^\t\n]*+)'
    rows = re.compile(rf"(?:{cell}(?:\t{cell})*+\n)*+")
    # The first block is judged without its title.
    texts = chain([first.text], (block.text for index, block in enumerate(text_blocks()) if index))
    return all('"' not in text or rows.fullmatch(text) for text in texts)


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    has_quoting: bool

    @cached_property
    def _cell(self) -> str:
        plain = rf"[^{self.delimiter}\n]*+"
        return rf'(?: *+{_QUOTED} *+(?=[{self.delimiter}\n])|(?!"){plain})' if self.has_quoting else plain

    def width_of(self, text: str) -> int:
        """Count the cells of the first row."""
        cell, width, position = re.compile(f"{self._cell}[{self.delimiter}]"), 1, 0
        while found := cell.match(text, position):
            width, position = width + 1, found.end()
        return width

    def mend_quotes(self, block: TextBlock, is_last: bool) -> tuple[TextBlock, TextBlock | None]:
        """Return the whole rows, and the start of one whose quoted cell goes on in the next block.

        Arrow would take all rows from one stray quote to the next for a cell. So such a line gets a fault instead.
        """
        if not self.has_quoting or '"' not in block.text:
            return block, None
        cells = f"(?:{self._cell}[{self.delimiter}])*+"
        rows, still_open = re.compile(f"(?:{cells}{self._cell}\n)*+"), re.compile(rf'{cells} *+"(?:[^"]++|"")*+\Z')
        text, parts, faults, position, line, rest = block.text, [], dict(block.faults), 0, 0, None
        while position < len(text):
            sound = rows.match(text, position)
            assert sound
            parts.append(sound[0])
            position, line = sound.end(), line + sound[0].count("\n")
            if position == len(text):
                break
            if not is_last and len(text) - position < _LONGEST_CELL and still_open.match(text, position):
                block, rest = block.split(position)
                break
            end = text.index("\n", position) + 1
            parts.append(text[position:end].replace('"', ""))
            faults.setdefault(line, _STRAY_QUOTE)
            position, line = end, line + 1
        faults = {index: fault for index, fault in faults.items() if index < len(block)}
        return TextBlock(self._without_spaces_around_quotes("".join(parts)), block.places, faults), rest

    def _without_spaces_around_quotes(self, text: str) -> str:
        """Mend `a, "b, c"`, in which Arrow would take the quotes for part of the text."""
        delimiter = self.delimiter
        if not any(padded in text for padded in (f'{delimiter} "', f'" {delimiter}', '" \n', '  "', '"  ', '\n "')):
            return text
        return re.sub(rf"(?<![^{delimiter}\n]) *+({_QUOTED}) *+(?=[{delimiter}\n])", r"\1", text)


def _parse(
    blocks: Iterable[tuple[TextBlock, bool]], dialect: _Dialect, width: int, empty_rows: str, findings: Findings
) -> Iterator[Block]:
    unfinished = None
    for block, is_last in blocks:
        block = replace(block, text=block.text.replace("\r", " "))  # Arrow would end a row at a stray CR
        block = block if unfinished is None else unfinished + block
        if is_last:
            block = csv_table_bounds.without_footer(block, dialect.delimiter, width, findings)
            blank = "\n" if empty_rows != "inner" else f"\n {dialect.delimiter}"
            filled, end = block.split(block.text.find("\n", len(block.text.rstrip(blank))) + 1)
            block = block if end.faults else filled
        block, unfinished = dialect.mend_quotes(block, is_last)
        if block.text:
            yield _parse_block(block, dialect, width, keep_empty=empty_rows != "skip")


def _parse_block(block: TextBlock, dialect: _Dialect, width: int, keep_empty: bool) -> Block:
    """Parse whole rows. Blank ones are left out unless there is only one column, or they hold delimiters to keep."""
    names, content = counted_columns(width), block.text.encode()
    ragged: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            # Rows are numbered only without threads.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.has_quoting and '"',
                newlines_in_values=dialect.has_quoting,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise refusal(
            Code.MALFORMED_LINE, f"this is not a table: {error}", block.places.whole, "save it as CSV"
        ) from None

    faults = {}
    if ragged:
        # Each keeps its place, with the cells that can be made out: they may tell whose row it is.
        numbers = [row.number - 1 for row in ragged]
        rows = [row.text.replace('"', "").split(dialect.delimiter) for row in ragged]
        order = np.argsort(np.r_[np.delete(np.arange(len(cells) + len(ragged)), numbers), numbers])
        cells = pa.concat_tables([cells, Block.of_rows(names, rows, block.places).cells]).take(order)
        pairs = zip(numbers, ragged, rows, strict=True)
        faults = {number: _ragged(row.actual_columns, width) for number, row, own in pairs if "".join(own).strip()}

    # A quoted cell may span lines, so a row starts where the rows above it end.
    heights = np.ones(len(cells), np.int64)
    if len(cells) < len(block):
        heights += sum(pc.count_substring(column, "\n").to_numpy() for column in cells.columns)
        heights[[row.number - 1 for row in ragged]] = [1 + row.text.count("\n") for row in ragged]
    lines = np.cumsum(heights) - heights
    for line, fault in block.faults.items():
        faults[int(np.searchsorted(lines, line, side="right")) - 1] = fault

    cells = pa.table([pc.utf8_trim_whitespace(column) for column in cells.columns], names)
    is_row = np.full(len(cells), width == 1)
    for column in cells.columns:
        if not is_row.all():
            is_row |= pc.binary_length(column).to_numpy() > 0
    is_row[list(faults)] = True
    if keep_empty and not is_row.all():
        texts = block.lines
        is_row |= [dialect.delimiter in texts[line] for line in lines.tolist()]
        is_row[[row.number - 1 for row in ragged if row.number - 1 not in faults]] = False
    return Block(cells, block.places.take(lines), faults).take(np.flatnonzero(is_row))


def _ragged(cells: int, width: int) -> Fault:
    help = "give every row the same cells, and quote those with a delimiter"
    if cells == width + 1:
        help += "; if all rows have one more, add the name that the header lacks"
    if width == 1:
        help = "if the first line is a title, remove it; else quote the cells that hold a delimiter"
    return Fault(Code.MALFORMED_LINE, f"this row has {counted(cells, 'cell')}, but the first has {width}", help)
