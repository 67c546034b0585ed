"""What the columns of one table are for: time, groups, targets and inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqwright.data.examples import Indices
from seqwright.findings import Code, quoted, refusal, suggestion
from seqwright.init.columns import Column
from seqwright.init.questions import Question, Questions
from seqwright.init.sources import Source

NO_COLUMN = "none"  # as an answer


@dataclass(frozen=True)
class Roles:
    source: Source
    questions: Questions

    def named(self, name: str) -> Column:
        table = self.source.file.table
        if not (matches := table.matches(name)):
            help = suggestion(name, table.names, "columns")
            raise refusal(Code.MISSING_COLUMN, f"there is no column {quoted(name)}", table.header, help)
        return Column(table, table.names[matches[0]])

    @cached_property
    def has_an_example_a_row(self) -> bool:
        """As in a manifest of recordings, or a table of texts. Rows with times or ids that recur are a series."""
        columns = self.source.columns
        if any(column.holds_recordings for column in columns):
            return True
        is_grouped = self.questions.group_by not in (None, NO_COLUMN)
        is_series = is_grouped or self.questions.horizon or self.source.has_an_example_a_file
        return not is_series and any(column.holds_sentences for column in columns)

    @cached_property
    def time(self) -> Column | None:
        if self.questions.time:
            return None if self.questions.time == NO_COLUMN else self.named(self.questions.time)
        times = [each for each in self._unasked if each.is_time and not each.is_part_of_date]
        return max(times, key=lambda each: each.distinct, default=None)  # of `year` and `date`, the finer one

    @cached_property
    def group(self) -> Column | None:
        answer = self.questions.group_by or self._likely_group()
        return None if answer in (None, NO_COLUMN) else self.named(str(answer))

    @property
    def is_one_series(self) -> bool:
        return not (self.group or self.source.has_an_example_a_file or self.has_an_example_a_row)

    @cached_property
    def sequences(self) -> Indices:
        """The number of each row's."""
        table = self.source.file.table
        if self.group:
            return self.group.codes
        return table.places.parts if self.source.has_an_example_a_file else np.zeros(len(table), np.int64)

    @cached_property
    def free(self) -> list[Column]:
        """The columns that could be inputs or targets."""
        if self.has_an_example_a_row:
            return self.source.columns
        taken = [column.name for column in (self.time, self.group) if column]
        return [each for each in self.source.columns if each.name not in taken]

    def likely_targets(self) -> list[Column]:
        """One that is named as such; or else all that could only describe a whole example."""
        if named := [column for column in self.free if column.is_named_as_target]:
            return named
        if self.has_an_example_a_row:
            is_speech = any(column.holds_recordings for column in self.free)
            texts = [column for column in self.free if column.holds_sentences]
            labels = [column for column in self.free if column.has_few_values]
            return (texts or labels) if is_speech else labels if len(texts) == 1 else texts
        return [] if self.is_one_series else [each for each in self.free if self.describes_sequences(each)]

    def describes_sequences(self, column: Column) -> bool:
        return column.distinct > 1 and column.is_constant_in(self.sequences)

    @property
    def _unasked(self) -> Sequence[Column]:
        """The columns that no flag has made a target."""
        table = self.source.file.table
        taken = [table.names[index] for name in self.questions.target for index in table.matches(name)]
        return [] if self.has_an_example_a_row else [each for each in self.source.columns if each.name not in taken]

    def _likely_group(self) -> str | None:
        if self.source.has_an_example_a_file:
            return None
        time, rows = self.time, len(self.source.file.table)
        candidates = [
            column
            for column in self._unasked
            if not (column.is_time or column.is_part_of_date or column.has_fractions or column.is_named_as_target)
            and 1 < column.distinct <= rows / 2
            and (time.is_unique_in(column.codes) if time and time.distinct < rows else column.comes_in_runs)
        ]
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
