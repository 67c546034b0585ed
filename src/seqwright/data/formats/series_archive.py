"""This module holds what the formats of archives of time series share: each line is one series."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from seqwright.data.examples import Places
from seqwright.data.faults import Fault
from seqwright.data.formats.base import Format
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Declared, Table
from seqwright.data.tables.wide_to_long import SERIES, VALUE, Series, long_blocks
from seqwright.findings import Code, Findings, Location, RefusedError, counted, listed, refusal

LABEL = "label"


class MalformedError(ValueError):
    """This says in a few words what is wrong with a line."""


class SeriesArchive(Format):
    """A `SeriesArchive` has a header of `@` lines, if any, and then a line for each series.

    Its table has a row for each step, with the series' number in `id`. The channels are `value`, or `dim_0`, `dim_1`, …
    """

    has_sequences = True
    comment = "#"
    help: str  # for a line that cannot be parsed

    @abstractmethod
    def parse(self, line: str) -> Series:
        """Parse one line of data, or raise `MalformedError`. The `row` of the result does not count."""

    @abstractmethod
    def declared(self) -> Declared: ...

    def table(self, findings: Findings) -> Table:
        declared, numbers = self.declared(), np.fromiter((number for number, _ in self.data_lines()), np.int64)
        if not len(numbers):
            raise refusal(Code.NO_EXAMPLES, "this file has no line of data", self.content.location, "copy it again")
        table = Table(long_blocks(self._with_model_names(self._series(), findings), Places.within(self.path, numbers)))
        table.declared = declared
        return table

    def sequences(self, table: Table) -> Groups:
        return Groups.by_column(table, table.column(SERIES))

    @cached_property
    def header(self) -> list[tuple[int, str, str]]:
        """Return the number, the keyword in lower case and the rest of each line up to `@data`, which is the last."""
        header = []
        for number, line in self._lines():
            if not line.startswith("@"):
                raise self.bad_header(number, "this line stands before `@data`, but does not start with `@`")
            keyword, *rest = line[1:].split(maxsplit=1) or [""]
            header.append((number, keyword.lower(), "".join(rest)))
            if keyword.lower() == "data":
                return header
        raise self.bad_header(None, "this file has no line `@data`")

    def setting(self, keyword: str) -> str:
        return next((rest for _, own, rest in self.header if own == keyword), "")

    def bad_header(self, line: int | None, message: str) -> RefusedError:
        return refusal(Code.MALFORMED_LINE, message, Location.of(self.path, line), "correct it, or copy the file again")

    def data_lines(self) -> Iterator[tuple[int, str]]:
        last = self.header[-1][0]
        return ((number, line) for number, line in self._lines() if number > last)

    def _lines(self) -> Iterator[tuple[int, str]]:
        # Comments are often in another encoding than UTF-8.
        lines = self.content.lines(lambda line: is_comment(line, self.comment))
        return ((number, line.strip()) for number, line in lines if line.strip())

    def _with_model_names(self, series: Iterable[Series], findings: Findings) -> Iterator[Series]:
        """Name the channels as a trained model does, in their order, since these formats have no names for them."""
        wanted = self.options.channels if self.options.model_columns is not None else ()
        for each in series:
            if wanted and len(each.channels) == len(wanted) and {*each.channels, *each.constants}.isdisjoint(wanted):
                message = f"the dimensions are read as the model's columns, in their order: {listed(wanted, 6)}"
                findings.add("note", Code.INFERRED_SETTING, message, self.content.location, "check that order")
                each = each._replace(channels=dict(zip(wanted, each.channels.values(), strict=True)))
            yield each

    def _series(self) -> Iterator[Series]:
        channels = 0
        for row, (_, line) in enumerate(self.data_lines()):
            try:
                series = self.parse(line)
                if len(series.channels) != (channels := channels or len(series.channels)):
                    found = counted(len(series.channels), "dimension")
                    raise MalformedError(f"this series has {found}, but the first has {channels}")
            except MalformedError as error:
                series = Series(row, {}, {}, fault=Fault(Code.MALFORMED_LINE, str(error), self.help))
            yield series._replace(row=row, constants={SERIES: str(row + 1), **series.constants})


def is_comment(line: str, marks: str) -> bool:
    return line.lstrip().startswith(tuple(marks))


def header_keywords(text: str) -> set[str]:
    """Return the keywords of the `@` lines with which a text starts, below any comments."""
    keywords = set()
    for line in (each.strip() for each in text.split("\n") if each.strip() and not is_comment(each, "#%")):
        if not line.startswith("@"):
            break
        keywords.add(line.split()[0][1:].lower())
    return keywords


def channels_of(dimensions: Iterable[Sequence[str]]) -> dict[str, list[str]]:
    """Name the dimensions of a series, which must be equally long."""
    cells = [[cell.strip() for cell in each] for each in dimensions]
    if len(lengths := set(map(len, cells))) > 1:
        raise MalformedError(f"the dimensions of this series have from {min(lengths)} to {max(lengths)} steps")
    return {VALUE: cells[0]} if len(cells) == 1 else {f"dim_{index}": each for index, each in enumerate(cells)}
