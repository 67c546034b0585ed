"""This module reads the UCR archive's text files: no header, and on each line a class and then a series."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqwright.data.content import Content
from seqwright.data.examples import Places
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.csv_table_bounds import note_title
from seqwright.data.formats.series_archive import LABEL, MalformedError, SeriesArchive, channels_of, is_comment
from seqwright.data.tables.numbers import MISSING, is_numeric
from seqwright.data.tables.table import Declared, Table
from seqwright.data.tables.wide_to_long import FEWEST_STEPS, SERIES, VALUE, Series, are_years, rows_are_series
from seqwright.findings import Code, Findings

_NAME = re.compile(r".*_(TRAIN|TEST)(?i:\.(tsv|txt|csv))?(?i:\.gz)?")
_SAMPLED_LINES = 200
_MOST_TITLE_LINES = 20


class _Start(NamedTuple):
    """This is where the data starts, below any title."""

    line: int  # from 0
    delimiter: str


def _delimiter(text: str) -> str:
    return next((each for each in "\t;," if each in text.strip()), " ")


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip(' "') for cell in line.split(None if delimiter == " " else delimiter)]


def _start(content: Content) -> _Start | None:
    """Find the first line of many cells, if it is a whole number and then mostly numbers."""
    for index, line in enumerate(content.first_lines(_MOST_TITLE_LINES)):
        delimiter = _delimiter(line)
        if len(cells := _cells(line, delimiter)) > FEWEST_STEPS and not is_comment(line, Ucr.comment):
            numbers = sum(is_numeric(cell) or cell.lower() in MISSING for cell in cells)
            is_header = are_years(cells[1:]) or cells == list(map(str, range(len(cells))))
            is_data = _number(cells[0]).is_integer() and numbers > 0.8 * len(cells) and not is_header
            return _Start(index, delimiter) if is_data else None
    return None


def _number(cell: str) -> float:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    return math.nan


class Ucr(SeriesArchive):
    """Its content could be any table of numbers, so its name counts too, or a config that reads `value`."""

    name = "ucr"
    description = "UCR's format, with a class and a series on each line"
    is_guessed = True
    comment = "#`"
    help = "write the class and then the values, parted by tabs"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if any(re.fullmatch(r"c[1-9]\d*", name) for name in options.columns):
            return False
        is_for_texts = options.reads_recordings is not None and not options.reads_rows and not options.columns
        if is_for_texts or (start := _start(content)) is None:
            return False
        if VALUE in options.columns or _NAME.fullmatch(content.path.name):
            return True
        if options.reads_recordings is not None:  # only `init` guesses, and its config then names `value`
            return False
        lines = content.first_text.split("\n", _SAMPLED_LINES)[start.line : _SAMPLED_LINES]
        rows = [list(map(_number, _cells(line, start.delimiter))) for line in lines]
        matrix = np.array([row for row in rows if len(row) == len(rows[0])])
        classes, values = matrix[:, 0], np.nan_to_num(matrix[:, 1:], posinf=0, neginf=0)
        has_classes = np.isin(classes, np.arange(-1, 1000)).all() and 1 < len(set(classes)) <= len(matrix) / 2
        return bool(has_classes and (values % 1).any()) and rows_are_series(values)

    def declared(self) -> Declared:
        return Declared(group_by=SERIES, target=self._label, type="classes")

    def table(self, findings: Findings) -> Table:
        message = f"each line is read as a class and then a series, in the columns `{self._label}` and `{VALUE}`"
        help = "if each line is a step, set `data.format: csv`"
        findings.add("note", Code.INFERRED_SETTING, message, self.content.location, help)
        above = self.content.first_lines(_MOST_TITLE_LINES)[: self._start.line]
        note_title(above, Places.within(self.path, np.arange(len(above)) + 1), findings)
        table = super().table(findings)
        table.delimiter = self._start.delimiter.replace(" ", ",")
        return table

    def data_lines(self) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in self._lines() if number > self._start.line and line.strip(',;"'))

    @cached_property
    def _start(self) -> _Start:
        # `data.format` may name a file whose series are too short to tell.
        return _start(self.content) or _Start(0, _delimiter(self.content.first_text))

    def parse(self, line: str) -> Series:
        label, *values = _cells(line, self._start.delimiter)
        if not values:
            raise MalformedError("this line has a class, but no values")
        if _number(label).is_integer():  # older files write a class as `1.0000000e+00`
            label = f"{_number(label):.15g}"
        return Series(0, {self._label: label}, channels_of([values]))

    @property
    def _label(self) -> str:
        """Return the name of the classes, which is that of any first column without a header if the config says so."""
        return "c0" if "c0" in (*self.options.columns, *(self.options.model_columns or ())) else LABEL
