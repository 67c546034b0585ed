"""A text table, a block of rows at a time. A line that cannot be parsed stays in it, as a row with a fault."""

import csv
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from seqwright.data.delimited import LineMap
from seqwright.data.examples import Indices, Places
from seqwright.data.jsonl import is_jsonl
from seqwright.data.mending import Block
from seqwright.data.reader import DataFile
from seqwright.data.tables.table import Table
from seqwright.findings import Code, Finding, Findings, RefusedError

_FRAMING_ROWS = 5
_FEWEST_LINES = 100  # of a block: the first must reach past any title and the header
_MOST_JOINED = 8  # blocks, while waiting for a quote to close
_MOST_REFUSALS = 100  # lines of one block that stop the parser; more, and the file itself is at fault
_MOST_LEGIBLE = 8192  # characters of such a line that are looked at
_JSON_PAIR = re.compile(r'"([^"]*)"\s*:\s*(?:"([^"]*)"|([-\d.]+)\s*[,}])')


@dataclass(frozen=True)
class ParsedRows:
    table: Table
    faults: list[Finding | None]  # of each row

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(joined_tables([part.table for part in parts]), [fault for part in parts for fault in part.faults])

    def take(self, rows: Indices) -> Self:
        return type(self)(taken(self.table, rows), [self.faults[row] for row in rows.tolist()])


def taken(table: Table, rows: Indices) -> Table:
    return replace(table, cells=table.cells.take(rows), places=table.places.take(rows))


def joined_tables(tables: Sequence[Table]) -> Table:
    """Of one file."""
    parts, lines = (np.concatenate([getattr(each.places, name) for each in tables]) for name in ("parts", "lines"))
    cells = pa.concat_tables(table.cells for table in tables).combine_chunks()
    return replace(tables[0], cells=cells, places=replace(tables[0].places, parts=parts, lines=lines))


def parsed_blocks(file: DataFile, findings: Findings) -> Iterator[ParsedRows]:
    """Each block is parsed within the file's first lines and rows, so that it is read as it would be in the whole."""
    blocks = _whole_rows(file.content.mended_blocks())
    first, following = next(blocks, Block(1, [], {})), next(blocks, None)
    head = _parsed(file, first, [], [], None, Findings() if following else findings)
    if following is None:
        yield head
        return
    before, after = _frame(first, head)
    yield _parsed(file, first, [], after, None, findings)
    while block := following:
        following = next(blocks, None)
        yield _parsed(file, block, before, after if following else [], head.table, findings)


def _frame(first: Block, head: ParsedRows) -> tuple[list[str], list[str]]:
    """The lines through the first few rows; and those rows alone, which keep a block's end from being the table's."""
    lost = {fault.line for fault in head.faults if fault and fault.code != Code.NOT_UTF8}
    lines = ["" if number in lost else line for number, line in enumerate(first.lines, 1)]
    starts = [line for line in head.table.places.lines.tolist() if line not in lost][: _FRAMING_ROWS + 1]
    before = lines[: starts[-1] - 1] if len(starts) > _FRAMING_ROWS else lines
    return before, before[starts[0] - 1 :] if starts else []


def _whole_rows(blocks: Iterable[Block]) -> Iterator[Block]:
    """Cut anew, so that none ends inside a quoted cell. A quote that stays open for long is a stray one."""
    held, count = None, 0
    for block in blocks:
        held, count = held.followed_by(block) if held else block, count + 1
        closed = np.flatnonzero(np.cumsum([line.count('"') for line in held.lines]) % 2 == 0)
        size = len(held.lines) if count >= _MOST_JOINED else int(closed.max(initial=-1)) + 1
        if size >= _FEWEST_LINES:
            whole, held = held.split(size)
            count = 0
            yield whole
    if held and held.lines:
        yield held


class _EachFinding(Findings):
    """Counts none as the repeat of another."""

    def add(self, *arguments: Any, cause: Hashable = None, **keywords: Any) -> None:
        super().add(*arguments, **keywords)


def _parsed(
    file: DataFile, block: Block, before: list[str], after: list[str], like: Table | None, findings: Findings
) -> ParsedRows:
    """The rows of `block`. A line that stops the parser is blanked, and the parser run again."""
    own, lines = range(block.first, block.first + len(block.lines)), list(block.lines)
    origin = replace(LineMap.of(file.path), firsts=np.array([block.first - len(before)]))
    lost: dict[int, Finding] = {}
    while True:
        try:
            text, said = "\n".join([*before, *lines, *after, ""]), _EachFinding()
            table = Table.parse(text, origin, said, file.wanted, keep_empty=file.keeps_empty_rows)
            break
        except RefusedError as refused:
            line = (fault := refused.findings[0]).line
            if line is None or line not in own or line in lost or len(lost) >= _MOST_REFUSALS:
                raise RefusedError(list(lost.values())[:1] or refused.findings) from None
            lost[line], lines[line - block.first] = fault, ""
    mine = [each for each in said if each.line in own or (each.line is None and like is None)]
    lost |= {each.line: each for each in mine if each.line and each.severity == "error"}
    findings.extend(each for each in mine if each.severity != "error")
    table = taken(table, np.flatnonzero((table.places.lines >= own.start) & (table.places.lines < own.stop)))
    table = _with_columns_of(like, table) if like else table
    table = _with_stand_ins(table, {line: block.lines[line - block.first] for line in lost})
    faults: list[Finding | None] = [None] * len(table)
    for line, fault in (block.faults | lost).items():
        if (row := int(np.searchsorted(table.places.lines, line, side="right")) - 1) < 0:
            raise RefusedError([fault])  # it is in the header
        faults[row] = fault
    return ParsedRows(table, faults)


def _with_columns_of(first: Table, table: Table) -> Table:
    """Lines of JSON need not all have the same keys."""
    if table.names == first.names:
        return table
    found, empty = dict(zip(table.names, table.cells.columns, strict=True)), pa.array([""] * len(table), pa.string())
    cells = pa.table([found.get(name, empty) for name in first.names], schema=first.cells.schema)
    return replace(table, names=first.names, cells=cells)


def _with_stand_ins(table: Table, lost: dict[int, str]) -> Table:
    """A row for each `lost` line, with whatever cells can be made out: they may tell whose row it is."""
    if not (lines := sorted(set(lost) - set(table.places.lines.tolist()))):
        return table
    columns = zip(*(_legible_cells(lost[line][:_MOST_LEGIBLE], table) for line in lines), strict=True)
    cells = pa.table(list(map(pa.array, columns)), schema=table.cells.schema)
    places = Places(table.places.name, table.places.files, np.zeros(len(lines), np.int64), np.array(lines))
    both = joined_tables([table, replace(table, cells=cells, places=places)])
    return taken(both, np.argsort(both.places.lines, kind="stable"))


def _legible_cells(line: str, table: Table) -> list[str]:
    if is_jsonl(line):
        found = {key: text or number for key, text, number in _JSON_PAIR.findall(line)}
        return [found.get(name, "") for name in table.names]
    cells = next(csv.reader([line.replace("\r", " ")], delimiter=table.delimiter), [])
    return [*map(str.strip, cells), *[""] * len(table.names)][: len(table.names)]
