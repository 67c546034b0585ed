"""This module reads the `.tsf` format of the Monash archive: a series' attributes and its values, parted by colons."""

import re
from datetime import datetime
from functools import cached_property

import numpy as np

from seqwright.data.content import Content
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.series_archive import MalformedError, SeriesArchive, channels_of, header_keywords
from seqwright.data.tables.table import Declared
from seqwright.data.tables.wide_to_long import SERIES, Series
from seqwright.findings import quoted

_NAME, _START = "series_name", "start_timestamp"
_MONTHS = {"yearly": 12, "quarterly": 3, "monthly": 1}
_SECONDS = {"weekly": 604_800, "daily": 86_400, "hourly": 3600, "half_hourly": 1800, "minutely": 60}
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400}  # as in `10_minutes`


class Tsf(SeriesArchive):
    """The start and the `@frequency` give each step its `time`. Without them, there is no such column."""

    name = "tsf"
    description = "a `.tsf` file of series to forecast"
    help = "write each attribute and a colon, and then the values, parted by commas"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        keywords = header_keywords(content.first_text)
        # ARFF has attributes too, but none of these.
        is_own = not keywords.isdisjoint({"frequency", "horizon", "missing", "equallength"})
        return {"attribute", "data"} <= keywords and (is_own or ".tsf" in content.suffixes)

    def declared(self) -> Declared:
        horizon = self.setting("horizon")
        return Declared(group_by=SERIES, horizon=int(horizon) if re.fullmatch("[0-9]{1,6}", horizon) else None)

    def parse(self, line: str) -> Series:
        *cells, values = line.split(":")
        if len(cells) != len(self._attributes):
            raise MalformedError(f"this line has {len(cells)} attributes, but the header {len(self._attributes)}")
        constants, channels = (
            dict(zip(self._attributes, map(str.strip, cells), strict=True)),
            channels_of([values.split(",")]),
        )
        start = constants.pop(_START, None)
        if _NAME in constants and self._has_unique_names:
            constants[SERIES] = constants.pop(_NAME)
        return Series(0, constants, channels, self._times(start, values.count(",") + 1) if start else None)

    @cached_property
    def _attributes(self) -> list[str]:
        names = ("".join(rest.split()[:1]) for _, keyword, rest in self.header if keyword == "attribute")
        return [f"series {name}" if name in (SERIES, "time", "value") else name for name in names]

    @cached_property
    def _has_unique_names(self) -> bool:
        place = self._attributes.index(_NAME)
        names = ["".join(line.split(":", place + 1)[place : place + 1]).strip() for _, line in self.data_lines()]
        return len(set(names)) == len(names)

    def _times(self, typed: str, count: int) -> list[str] | None:
        try:
            start = datetime.strptime(typed, "%Y-%m-%d %H-%M-%S")
        except ValueError:
            raise MalformedError(f"{quoted(typed)} is no start such as `2024-01-31 13-00-00`") from None
        frequency = self.setting("frequency").lower()
        if frequency in _MONTHS:
            months = np.datetime64(start, "M") + _MONTHS[frequency] * np.arange(count)
            firsts, nexts = months.astype("datetime64[D]"), (months + 1).astype("datetime64[D]")
            return list(np.minimum(firsts + (start.day - 1), nexts - 1).astype(str).tolist())
        multiple = re.fullmatch(rf"([0-9]{{1,4}})_({'|'.join(_UNITS)})s?", frequency)
        if not (step := int(multiple[1]) * _UNITS[multiple[2]] if multiple else _SECONDS.get(frequency)):
            return None
        times = np.datetime64(start, "s") + step * np.arange(count)
        return list(times.astype("datetime64[s]" if step % _UNITS["day"] else "datetime64[D]").astype(str).tolist())
