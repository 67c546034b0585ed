"""This module reads the UCR archive's text files: no header, and on each line a class and then a series."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.series_archive import LABEL, MalformedError, SeriesArchive, channels_of
from seqwright.data.tables.table import Declared, Table
from seqwright.data.tables.wide import FEWEST_STEPS, SERIES, VALUE, Series, rows_are_series
from seqwright.findings import Code, Findings

_NAME = re.compile(r".*_(TRAIN|TEST)(\.(tsv|txt|csv))?(\.gz)?")
_SAMPLED_LINES = 200


def _cells(line: str) -> list[str]:
    return re.split(r" *[\t,] *| +", line.strip(" "))


class Ucr(SeriesArchive):
    """Its content could be any table of numbers, so its name counts too, or a config that reads `value`."""

    name = "ucr"
    description = "UCR's format, with a class and a series on each line"
    is_guessed = True
    help = "write the class and then the values, parted by tabs"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if any(re.fullmatch(r"c[1-9]\d*", name) for name in options.columns):
            return False
        first = _cells(content.first_text.lstrip().partition("\n")[0])
        if len(first) <= FEWEST_STEPS or not _are_numbers(first) or not float(first[0]).is_integer():
            return False
        if VALUE in options.columns or _NAME.fullmatch(content.path.name):
            return True
        if options.reads_recordings is not None:  # only `init` guesses, and its config then names `value`
            return False
        rows = map(_cells, content.first_text.lstrip().split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES])
        matrix = np.array([row for row in rows if len(row) == len(first) and _are_numbers(row)], np.float64)
        classes, values = matrix[:, 0], np.nan_to_num(matrix[:, 1:], posinf=0, neginf=0)
        has_classes = np.isin(classes, np.arange(-1, 1000)).all() and 1 < len(set(classes)) <= len(matrix) / 2
        return bool(has_classes and (values % 1).any()) and rows_are_series(values)

    def declared(self) -> Declared:
        return Declared(group_by=SERIES, target=self._label, type="classes")

    def table(self, findings: Findings) -> Table:
        message = f"each line is read as a class and then a series, in the columns `{self._label}` and `{VALUE}`"
        help = "if each line is a step, set `data.format: csv`"
        findings.add("note", Code.INFERRED_SETTING, message, self.content.location, help)
        return super().table(findings)

    def data_lines(self) -> Iterator[tuple[int, str]]:
        return self._lines()

    def parse(self, line: str) -> Series:
        label, *values = _cells(line)
        if not values:
            raise MalformedError("this line has a class, but no values")
        with suppress(ValueError):  # older files write a class as `1.0000000e+00`
            label = f"{float(label):.15g}"
        return Series(0, {self._label: label}, channels_of([values]))

    @property
    def _label(self) -> str:
        """Return the name of the classes, which is that of any first column without a header if the config says so."""
        return "c0" if "c0" in (*self.options.columns, *(self.options.model_columns or ())) else LABEL


def _are_numbers(cells: list[str]) -> bool:
    with suppress(ValueError):
        return bool([float(cell) for cell in cells])
    return False
