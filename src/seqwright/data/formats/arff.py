"""This module reads Weka's ARFF: as series where the UCR and UEA archives lay it out so, and else as a table."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from seqwright.data.content import Content
from seqwright.data.faults import Fault
from seqwright.data.formats.base import ReadOptions, Row, blocks_of
from seqwright.data.formats.series_archive import LABEL, MalformedError, SeriesArchive, channels_of, header_keywords
from seqwright.data.tables.table import Declared, Table
from seqwright.data.tables.wide_to_long import FEWEST_STEPS, SERIES, Series
from seqwright.findings import Code, Findings, Location, counted, refusal

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_CELL = re.compile(rf""" *+({_QUOTED}|(?!['"])[^,\t]*+) *+([,\t]|$)""")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(\S.*)")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class _Attribute(NamedTuple):
    name: str
    type: str  # in lower case; a nominal one is its values in braces


def _unquoted(cell: str) -> str:
    if cell[:1] not in ("'", '"'):
        return "" if cell.strip() == "?" else cell.strip()
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1]).strip()


class Arff(SeriesArchive):
    """A series is a relational attribute with a row for each dimension, or the attributes `att1`, `att2`, …"""

    name = "arff"
    description = "an ARFF file"
    comment = "%"
    help = "write a value for each attribute, parted by commas, and quote those that hold one"

    def __init__(self, content: Content, options: ReadOptions) -> None:
        super().__init__(content, options)
        names = [each.name for each in self._attributes]
        self._steps = [index for index, each in enumerate(self._attributes) if each.type == "relational"]
        numbered = [index for index, name in enumerate(names) if re.fullmatch(r"att(r|ribute)?_?\d+", name, re.I)]
        # As in the archives, all attributes but the class must be steps; and the config must not name any.
        if len(numbered) >= max(FEWEST_STEPS, len(names) - 1) and not {names[n] for n in numbered} & {*options.columns}:
            self._steps = numbered
        self.has_sequences = bool(self._steps)

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return {"relation", "attribute"} <= header_keywords(content.first_text)

    def declared(self) -> Declared:
        if len(self._attributes) - 1 in self._steps:
            return Declared(SERIES)
        is_nominal = self._attributes[-1].type.startswith(("{", "string"))
        return Declared(SERIES, LABEL, "classes") if is_nominal else Declared(SERIES, "target", "values")

    def table(self, findings: Findings) -> Table:
        if self.has_sequences:
            return super().table(findings)
        if not len(table := Table(blocks_of(self._rows(), self.path), Location.of(self.path, self.header[0][0]))):
            raise refusal(Code.NO_EXAMPLES, "this file has no line of data", self.content.location, "copy it again")
        return table

    def parse(self, line: str) -> Series:
        cells = self._cells(line)
        constants = {self._attributes[index].name: cells[index] for index in self._others}
        if target := self._target:
            constants[target] = constants.pop(self._attributes[-1].name)
        if self._attributes[self._steps[0]].type == "relational":
            return Series(0, constants, channels_of(row.split(",") for row in cells[self._steps[0]].split("\n")))
        return Series(0, constants, channels_of([[cells[index] for index in self._steps]]))

    @cached_property
    def _target(self) -> str | None:
        return self.declared().target

    @cached_property
    def _others(self) -> list[int]:
        return sorted(set(range(len(self._attributes))) - set(self._steps))

    @cached_property
    def _attributes(self) -> list[_Attribute]:
        """Return the outer attributes. Those within a relational one are its steps."""
        attributes, is_within = list[_Attribute](), False
        for number, keyword, rest in self.header:
            if keyword == "attribute" and not is_within:
                if not (found := _ATTRIBUTE.fullmatch(rest)):
                    raise self.bad_header(number, "this attribute lacks a name or a type")
                attributes.append(_Attribute(_unquoted(found[1]), found[2].lower().partition("%")[0].strip()))
                is_within = attributes[-1].type == "relational"
            is_within = is_within and keyword != "end"
        if not attributes or len({each.name for each in attributes}) < len(attributes):
            raise self.bad_header(None, "the attributes of this file do not each have a name of their own")
        if sum(each.type == "relational" for each in attributes) > 1:
            raise self.bad_header(None, "this file has several relational attributes, but only one can be read")
        return attributes

    def _rows(self) -> Iterator[Row]:
        names = [each.name for each in self._attributes]
        for number, line in self.data_lines():
            try:
                yield Row(dict(zip(names, self._cells(line), strict=True)), self.path, number)
            except MalformedError as error:
                yield Row(
                    dict.fromkeys(names, ""), self.path, number, Fault(Code.MALFORMED_LINE, str(error), self.help)
                )

    def _cells(self, line: str) -> list[str]:
        if line.startswith("{"):
            raise MalformedError("this row is sparse, which is not read")
        cells, position, goes_on = [], 0, True
        while goes_on:
            if not (found := _CELL.match(line, position)):
                raise MalformedError("a quote in this row does not close at the end of its value")
            cells.append(_unquoted(found[1]))
            position, goes_on = found.end(), bool(found[2])
        if len(cells) != len(self._attributes):
            raise MalformedError(f"this row has {counted(len(cells), 'value')}, but the header {len(self._attributes)}")
        return cells
