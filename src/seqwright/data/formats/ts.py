"""This module reads the `.ts` format of aeon and sktime: colons part the dimensions of a series and its target."""

import re
from functools import cached_property

from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.series_archive import LABEL, MalformedError, SeriesArchive, channels_of, header_keywords
from seqwright.data.tables.table import Declared
from seqwright.data.tables.wide_to_long import SERIES, Series
from seqwright.findings import quoted

_KEYWORDS = {"problemname", "timestamps", "univariate", "classlabel", "targetlabel"}
_STEP = re.compile(r"\(([^(),]*),([^(),]*)\)")  # a time and its value


class Ts(SeriesArchive):
    """A class is in the column `label`, and a number to predict in `target`."""

    name = "ts"
    description = "a `.ts` file of series"
    comment = "#%"
    help = "part the values by commas, and the dimensions and the target by colons, as the header says"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        keywords = header_keywords(content.first_text)
        return "data" in keywords and not keywords.isdisjoint(_KEYWORDS)

    def declared(self) -> Declared:
        if self._is_true("classlabel"):
            return Declared(group_by=SERIES, target=LABEL, type="classes")
        return Declared(SERIES, "target", "values") if self._is_true("targetlabel") else Declared(SERIES)

    def parse(self, line: str) -> Series:
        constants = {}
        if target := self._target:
            line, _, cell = (part.strip() for part in line.rpartition(":"))
            if not line or "," in cell:
                raise MalformedError(f"this series does not end in its {target}")
            if self._classes and cell.lower() not in self._classes:
                raise MalformedError(f"the header does not list the class {quoted(cell)}")
            constants[target] = "" if cell == "?" else cell
        if not self._has_times:
            return Series(0, constants, channels_of(each.split(",") for each in line.split(":")))
        if _STEP.sub("", line).strip(" ,:"):
            raise MalformedError("not every step of this series is written as `(time,value)`")
        dimensions = [_STEP.findall(each) for each in re.split(r"(?<=\))\s*:", line)]
        times = [[time.strip() for time, _ in each] for each in dimensions]
        if any(each != times[0] for each in times):
            raise MalformedError("the dimensions of this series have different times")
        return Series(0, constants, channels_of([value for _, value in each] for each in dimensions), times[0])

    @cached_property
    def _target(self) -> str | None:
        return self.declared().target

    @cached_property
    def _has_times(self) -> bool:
        return self._is_true("timestamps")

    @cached_property
    def _classes(self) -> set[str]:
        listed = self.setting("classlabel").lower().split()[1:]
        return {*listed, "?"} if listed else set()

    def _is_true(self, keyword: str) -> bool:
        return self.setting(keyword).lower().split()[:1] == ["true"]
