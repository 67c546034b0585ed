"""What each column of a table seems to hold."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqwright.data.audio import AUDIO_SUFFIX
from seqwright.data.examples import Indices
from seqwright.data.labels import column_key
from seqwright.data.storage import Array
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.numbers import NumberParser, is_numeric_column, missing
from seqwright.data.tables.table import Table
from seqwright.data.tables.times import TIME_NAMES, Times
from seqwright.findings import RefusedError

_SAMPLED_CELLS = 500
_FEW_VALUES = 20
_TARGET_NAMES = {"label", "labels", "class", "target", "transcript", "transcription", "translation", "output"}
_DATE_PARTS = {"year", "month", "day", "hour", "minute"}
_GROUP_NAMES = {"id", "sequence", "seq", "series", "group", "sample", "track", "trial", "session", "unit"}


@dataclass(frozen=True)
class Column:
    table: Table
    name: str

    @cached_property
    def codes(self) -> Indices:
        """The same number for equal cells, counted from 0."""
        return self.table.column(self.name).factorize()[0].astype(np.int64)

    @cached_property
    def sample(self) -> list[str]:
        return [cell for cell in self.table.column(self.name).sample(_SAMPLED_CELLS).to_pylist() if cell]

    @property
    def distinct(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def is_numeric(self) -> bool:
        return is_numeric_column(self.table.column(self.name).sample())

    @cached_property
    def numbers(self) -> Array:
        """NaN where a cell holds none."""
        return NumberParser(self.table).parse(self.table.column(self.name)).values

    @property
    def has_fractions(self) -> bool:
        return self.is_numeric and bool((self.numbers[np.isfinite(self.numbers)] % 1).any())

    @property
    def has_gaps(self) -> bool:
        if self.is_numeric:
            return bool(self.table.column(self.name).where(missing).any())
        return bool(self.table.column(self.name).is_empty().any())

    @property
    def has_few_values(self) -> bool:
        return 1 < self.distinct <= min(_FEW_VALUES, len(self.table) / 2)

    @property
    def holds_recordings(self) -> bool:
        return 2 * sum(bool(re.search(f"{AUDIO_SUFFIX}$", cell)) for cell in self.sample) > len(self.sample)

    @property
    def holds_sentences(self) -> bool:
        is_wordy = 2 * sum(" " in cell for cell in self.sample) > len(self.sample)
        return is_wordy and not (self.is_numeric or self.holds_recordings or are_labels(self.sample) or self._is_dates)

    @property
    def is_named_as_target(self) -> bool:
        return column_key(self.name) in _TARGET_NAMES

    @property
    def is_named_as_group(self) -> bool:
        return column_key(self.name).rpartition(" ")[2] in _GROUP_NAMES

    @property
    def is_time(self) -> bool:
        return self._is_dates or (self.is_numeric and column_key(self.name) in TIME_NAMES)

    @property
    def is_part_of_date(self) -> bool:
        """As `day` is beside `month`. It neither orders the rows nor groups them."""
        parts = _DATE_PARTS & set(map(column_key, self.table.names))
        return len(parts) > 1 and column_key(self.name) in parts and self.is_numeric

    @cached_property
    def _is_dates(self) -> bool:
        if self.is_numeric:
            return False
        if column_key(self.name) in TIME_NAMES:
            return True  # if some are faulty, `check` will say so
        try:
            return bool(np.isfinite(Times.read(Groups.all_rows(self.table), self.name).values).all())
        except RefusedError:
            return False

    @property
    def comes_in_runs(self) -> bool:
        """Whether the rows of each value stand together, and are several."""
        return 1 < self.distinct == 1 + int(np.count_nonzero(np.diff(self.codes))) <= len(self.table) / 2

    def is_constant_in(self, groups: Indices) -> bool:
        return self._pairs(groups) == int(groups.max()) + 1

    def is_unique_in(self, groups: Indices) -> bool:
        return self._pairs(groups) == len(groups)

    def counts_rows_in(self, groups: Indices) -> bool:
        within = np.diff(groups) == 0
        return self.is_numeric and bool(within.any() and (np.diff(self.numbers)[within] == 1).all())

    def _pairs(self, groups: Indices) -> int:
        return len(np.unique(groups * self.distinct + self.codes))


def are_labels(texts: Sequence[str]) -> bool:
    """Whether they recur as the names of classes do, and sentences do not."""
    return len(set(texts)) <= max(2, len(texts) / 3) and all(len(text.split()) <= 4 for text in texts)
