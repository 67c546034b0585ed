"""This module guesses what each column of a table holds, and what it is for: time, groups, targets or inputs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from seqwright.data.audio import has_audio_suffix
from seqwright.data.column_matching import TRANSCRIPT_NAMES
from seqwright.data.examples import Indices
from seqwright.data.name_normalization import column_key
from seqwright.data.prepared_examples import Array
from seqwright.data.tables.calendar import TIME_PARTS, part_named, time_column
from seqwright.data.tables.groups import Groups, key_column
from seqwright.data.tables.numbers import NumberParser, is_numeric_column, missing, numeric_names
from seqwright.data.tables.table import Column as Cells
from seqwright.data.tables.table import Table
from seqwright.data.tables.times import TIME_NAMES, Times
from seqwright.findings import Code, RefusedError, quoted, refusal, suggestion
from seqwright.init.declared_columns import holds_tags, is_notice
from seqwright.init.questions import Question, Questions

if TYPE_CHECKING:
    from seqwright.init.file_types import Source

_SAMPLED_CELLS = 500
_FEW_VALUES = 20
_MOST_KEYS = 6  # columns that are tried together
_WORDY = re.compile(" |[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{3}")  # Thai, Lao, Japanese and Chinese have no spaces
_TARGET_NAMES = {"label", "labels", "class", "target", "transcript", "transcription", "translation", "output"}
_DATE_PARTS = {"year", "month", "day", "hour", "minute"}
_GROUP_NAMES = {"id", "sequence", "seq", "series", "group", "sample", "track", "trial", "session", "unit"}


@dataclass(frozen=True)
class Column:
    table: Table
    name: str
    parts: Sequence[str] = ()  # the columns that it is made of, if they are several
    derived: Cells | None = None  # and then its cells

    @property
    def cells(self) -> Cells:
        return self.table.column(self.name) if self.derived is None else self.derived

    @property
    def names(self) -> list[str]:
        return list(self.parts) or [self.name]

    @cached_property
    def codes(self) -> Indices:
        """Return the same number for equal cells, counted from 0."""
        return self.cells.factorize()[0].astype(np.int64)

    @cached_property
    def sample(self) -> list[str]:
        return [cell for cell in self.cells.sample(_SAMPLED_CELLS).to_pylist() if cell]

    @property
    def distinct(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def is_numeric(self) -> bool:
        return is_numeric_column(self.cells.sample())

    @cached_property
    def numbers(self) -> Array:
        """Return the numbers, with NaN where a cell holds none."""
        return NumberParser(self.table).parse(self.cells).values

    @property
    def has_fractions(self) -> bool:
        return self.is_numeric and bool((self.numbers[np.isfinite(self.numbers)] % 1).any())

    @property
    def has_gaps(self) -> bool:
        if self.is_numeric:
            return bool(self.cells.where(missing).any())
        return bool(self.cells.is_empty().any())

    @property
    def has_few_values(self) -> bool:
        return 1 < self.distinct <= min(_FEW_VALUES, len(self.table) / 2)

    @property
    def holds_many_labels(self) -> bool:
        return not (self.is_numeric or self._is_dates or self.holds_recordings) and are_labels(self.sample)

    @property
    def holds_recordings(self) -> bool:
        return self.name in self.table.embedded or 2 * sum(map(has_audio_suffix, self.sample)) > len(self.sample)

    @property
    def holds_sentences(self) -> bool:
        if self.table.declared and self.table.declared.source:
            return True
        is_wordy = 2 * sum(bool(_WORDY.search(cell)) for cell in self.sample) > len(self.sample)
        # Single words are texts too in a glossary, where nothing else could be an input.
        is_wordy = is_wordy or (
            len(self.table.names) == 2 and not numeric_names(self.table) and 2 * self.distinct > len(self.table)
        )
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
        """Tell a column such as `day` beside `month`, which neither orders the rows nor groups them."""
        if column_key(self.name) not in _DATE_PARTS:
            return False
        return len(_DATE_PARTS & set(map(column_key, self.table.names))) > 1 and self.is_numeric

    @cached_property
    def _is_dates(self) -> bool:
        if self.is_numeric:
            return False
        if column_key(self.name) in TIME_NAMES:
            return True  # if some are faulty, `check` will say so
        return self.holds_times

    @property
    def holds_times(self) -> bool:
        try:
            return bool(np.isfinite(Times.read(Groups.all_rows(self.table), self.cells).values).all())
        except RefusedError:
            return False

    @property
    def comes_in_runs(self) -> bool:
        """Tell whether the rows of each value stand together, and are several."""
        return 1 < self.distinct == 1 + int(np.count_nonzero(np.diff(self.codes))) <= len(self.table) / 2

    def is_constant_in(self, groups: Indices) -> bool:
        return self._pairs(groups) == int(groups.max()) + 1

    def is_unique_in(self, groups: Indices) -> bool:
        return self._pairs(groups) == len(groups)

    def counts_rows_in(self, groups: Indices) -> bool:
        within = np.diff(groups) == 0
        return self.is_numeric and bool(within.any() and (np.diff(self.numbers)[within] == 1).all())

    def _pairs(self, groups: Indices) -> int:
        return len(np.unique(groups.astype(np.int64) * self.distinct + self.codes))  # `groups` may be narrowed


def are_labels(texts: Sequence[str]) -> bool:
    """Tell whether the texts recur as the names of classes do, and sentences do not."""
    return len(set(texts)) <= max(2, len(texts) / 3) and all(len(text.split()) <= 4 for text in texts)


NO_COLUMN = "none"  # as an answer


@dataclass(frozen=True)
class Roles:
    source: "Source"
    questions: Questions

    def named(self, name: str) -> Column:
        table = self.source.file.table
        if not (matches := table.matches(name)):
            help = suggestion(name, table.names, "columns")
            raise refusal(Code.MISSING_COLUMN, f"there is no column {quoted(name)}", table.header, help)
        return Column(table, table.names[matches[0]])

    @cached_property
    def has_an_example_a_row(self) -> bool:
        """Tell a manifest of recordings, or a table of texts. Rows with times or ids that recur are a series."""
        columns = self.source.columns
        if any(column.holds_recordings for column in columns):
            return True
        is_grouped = self.questions.group_by not in (None, NO_COLUMN)
        is_series = is_grouped or self.questions.horizon or self.source.has_an_example_a_file
        return not is_series and any(column.holds_sentences for column in columns)

    @cached_property
    def time(self) -> Column | None:
        if self.questions.time:
            return None if self.questions.time == NO_COLUMN else self._time_of(self._listed(self.questions.time))
        times = [each for each in self._unasked if each.is_time and not each.is_part_of_date]
        likely = max(times, key=lambda each: each.distinct, default=None)  # of `year` and `date`, the finer one
        return (self._time_in_parts(times) if self.questions.horizon else None) or likely

    def _listed(self, answer: str) -> list[Column]:
        """Return the column that an answer names, or those that it lists with commas."""
        is_one = self.source.file.table.matches(answer)
        return [self.named(name.strip()) for name in ([answer] if is_one else answer.split(","))]

    def _time_of(self, columns: Sequence[Column]) -> Column:
        if len(columns) == 1:
            return columns[0]
        names, table = [column.name for column in columns], self.source.file.table
        return Column(table, ", ".join(names), names, time_column(Groups.all_rows(table), names))

    def _time_in_parts(self, times: Sequence[Column]) -> Column | None:
        """Find a date with its hour, or a year with its month, if they tell more rows apart than any one of `times`."""
        named = {part_named(column.name): column for column in self._unasked}
        dates = [each for each in times if not each.is_numeric and part_named(each.name) != "hour"]
        if not (first := max(dates, key=lambda each: each.distinct, default=named.get("year"))):
            return None
        finer = ["hour", "minute"] if dates else [part for part in TIME_PARTS if part != "year"]
        parts = [named[part] for part in finer if part in named and (part != "quarter" or "month" not in named)]
        joined = self._time_of([first, *parts])
        is_finer = all(joined.distinct > each.distinct for each in times)
        return joined if is_finer and joined.holds_times else None

    @cached_property
    def group(self) -> Column | None:
        answer = self.questions.group_by or self._likely_group()
        return None if answer in (None, NO_COLUMN) else self._key_of(self._listed(str(answer)))

    def _key_of(self, columns: Sequence[Column]) -> Column:
        names, table = [column.name for column in columns], self.source.file.table
        return columns[0] if len(columns) == 1 else Column(table, ",".join(names), names, key_column(table, names))

    @property
    def is_one_series(self) -> bool:
        return not (self.group or self.source.has_an_example_a_file or self.has_an_example_a_row)

    @cached_property
    def sequences(self) -> Indices:
        """Return the number of each row's sequence."""
        table = self.source.file.table
        if self.group:
            return self.group.codes
        return table.places.parts if self.source.has_an_example_a_file else np.zeros(len(table), np.int64)

    @cached_property
    def free(self) -> list[Column]:
        """Return the columns that could be inputs or targets."""
        if self.has_an_example_a_row:
            return self.source.columns
        taken = [name for column in (self.time, self.group) if column for name in column.names]
        return [each for each in self.source.columns if each.name not in taken]

    def likely_targets(self) -> list[Column]:
        """Return the columns that are named as targets, or else all that could only describe a whole example."""
        if named := [column for column in self.free if column.is_named_as_target]:
            return named
        if any(column.holds_recordings for column in self.free):
            named = [each for name in TRANSCRIPT_NAMES for each in self.free if column_key(each.name) == name]
            if named:
                return named[:1]
        if self.has_an_example_a_row:
            is_speech = any(column.holds_recordings for column in self.free)
            if not is_speech and (tags := list(filter(holds_tags, self.free))):
                return tags
            texts = [column for column in self.free if column.holds_sentences and not is_notice(column)]
            labels = [column for column in self.free if column.has_few_values]
            labels = labels or [each for each in self.free if each.distinct > 1 and each.holds_many_labels]
            return (texts or labels) if is_speech else labels if len(texts) == 1 else texts
        return [] if self.is_one_series else [each for each in self.free if self.describes_sequences(each)]

    def describes_sequences(self, column: Column) -> bool:
        return column.distinct > 1 and column.is_constant_in(self.sequences)

    @property
    def _unasked(self) -> Sequence[Column]:
        """Return the columns that no flag has made a target."""
        table = self.source.file.table
        taken = [table.names[index] for name in self.questions.target for index in table.matches(name)]
        return [] if self.has_an_example_a_row else [each for each in self.source.columns if each.name not in taken]

    def _likely_keys(self, time: Column, keys: Sequence[Column]) -> str | None:
        """Find the fewest columns that together leave each time once in a sequence, and make the fewest sequences."""
        keys = sorted(keys, key=lambda each: (each.is_numeric, each.distinct))[:_MOST_KEYS]
        for count in (2, 3):
            joined = (self._key_of(own) for own in combinations(keys, count))
            if found := [
                each for each in joined if 2 * each.distinct <= len(each.table) and time.is_unique_in(each.codes)
            ]:
                best = min(found, key=lambda each: each.distinct)
                return ",".join(name for name in best.table.names if name in best.names)
        return None

    def _likely_group(self) -> str | None:
        if self.source.has_an_example_a_file:
            return None
        time, rows = self.time, len(self.source.file.table)
        keys = [
            column
            for column in self._unasked
            if not (column.is_time or column.is_part_of_date or column.has_fractions or column.is_named_as_target)
            and column.name not in (time.names if time else ())
            and 1 < column.distinct <= rows / 2
        ]
        candidates = [
            column
            for column in keys
            if (time.is_unique_in(column.codes) if time and time.distinct < rows else column.comes_in_runs)
        ]
        if not candidates and time and time.distinct < rows:
            return self._likely_keys(time, keys)
        if named := [column for column in candidates if column.is_named_as_group]:
            return max(named, key=lambda column: column.distinct).name
        if not candidates or (time and time.distinct == rows):  # one clock runs through the whole table
            return None
        likely = max(candidates, key=lambda column: (column.comes_in_runs, not column.is_numeric, column.distinct))
        if len(candidates) == 1 and time:
            return likely.name
        choices = [*(column.name for column in candidates), NO_COLUMN]
        return self.questions.ask(
            Question("--group-by", "Which column tells the sequences apart?", choices, likely.name)
        )
