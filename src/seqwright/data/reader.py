"""This module is the one reader behind `check`, `train`, `evaluate` and `predict`.

A `Format` parses a file once, block by block, into a table of cells. Each field then takes what it needs from that:
numbers, labels, texts or recordings. What it gets is lazy, so no file has to fit in memory.
"""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import numpy as np
from pydantic import PlainValidator, TypeAdapter

from seqwright.data.audio import Recording
from seqwright.data.content import Content
from seqwright.data.examples import Examples, Indices
from seqwright.data.faults import Fault
from seqwright.data.formats import find_format
from seqwright.data.formats.base import ID, PATH, SIZE, Format, ReadOptions, VectorFormat
from seqwright.data.formats.corpus import CHANNEL, Corpus
from seqwright.data.formats.in_memory import PythonData
from seqwright.data.formats.lines import TextFormat
from seqwright.data.formats.wav2letter_list import Wav2letterList
from seqwright.data.lazy import Chosen, Mapped
from seqwright.data.memmap import Array
from seqwright.data.segment_columns import segments_of
from seqwright.data.tables.calendar import time_column
from seqwright.data.tables.groups import Groups, key_column
from seqwright.data.tables.numbers import missing, numeric_names, read_numbers
from seqwright.data.tables.table import Column, Mask, Table, counted_columns
from seqwright.data.tables.times import Frequency, Times, check_unread_times
from seqwright.data.tables.wide_to_long import turned
from seqwright.files import on_disk, protect, require_utf8_name
from seqwright.findings import (
    Code,
    Finding,
    Findings,
    Key,
    Location,
    RefusedError,
    SetKey,
    certain_match,
    counted,
    listed,
    quoted,
    refusal,
    suggestion,
)
from seqwright.settings import Count, Name, Names, Role, Settings, ShortForm

_NAME, _NAMES = TypeAdapter[str](Name), TypeAdapter[list[str]](Names)


def _no_window(given: Any) -> Any:
    return None if given == "none" else given


def _name_or_names(given: Any) -> Any:
    names = _NAMES.validate_python(given) if isinstance(given, list) else [_NAME.validate_python(given)]
    return names if len(names) > 1 else names[0]


NameOrNames = Annotated[str | list[str], PlainValidator(_name_or_names, Name | list[Name])]

_CLIPS = "clips"  # the folder in which Common Voice keeps the recordings that its tables name


class Layout(Settings):
    """A `Layout` says how the rows of tables form examples."""

    group_by: Annotated[NameOrNames | None, Role.DATA] = None
    """In tables, rows with the same value in this column, or in each of a list, form one sequence, in the file's order.
    In a table without that column, each row is an example.
    """
    time: Annotated[NameOrNames | None, Role.DATA] = None
    """A column of numbers or dates, or a list such as `[year, month]` or `[date, hour]`. Its order, repeats and gaps
    are checked, and predictions name it. A forecast sorts its rows by it.
    """
    absent: Annotated[Literal["zero", "unknown"] | None, Role.DATA] = None
    """For a forecast, what the targets are at a time that has no row; other columns repeat the row before. By default
    `unknown`, if the training data has such gaps and is mostly evenly spaced; else none is filled.
    """
    window: Annotated[Count | None, ShortForm(Literal["none"], _no_window), Role.DATA] = None
    """Cuts sequences into windows of so many rows. Without `group_by`, a file is then one long sequence. A forecast by
    default has one that follows from its horizon and season; with `none`, each sequence is one example.
    """
    window_step: Annotated[Count | None, Role.TRAINING] = None
    """Rows from one training window to the next. By default 1, or the whole window with a target per step."""

    @property
    def group_columns(self) -> list[str]:
        return [self.group_by] if isinstance(self.group_by, str) else self.group_by or []

    @property
    def time_columns(self) -> list[str]:
        return [self.time] if isinstance(self.time, str) else self.time or []

    @property
    def columns_with_roles(self) -> list[str]:
        """Return the columns that no field reads unless it is told to."""
        return [*self.group_columns, *self.time_columns]


class DataFile:
    """A `DataFile` is a file, a folder or data from Python. It is parsed at most once, and only when asked.

    A faulty cell is reported to the `findings` that each method takes. A row that cannot be parsed refuses the file,
    unless the `options` say `keep_going`: then it is reported in the same way, as a fault of its example.
    """

    def __init__(self, source: Path | Format, layout: Layout, options: ReadOptions = ReadOptions()) -> None:  # noqa: B008 (frozen)
        self._source, self.layout = source, layout
        self._roles = layout.columns_with_roles
        self.options = replace(options, columns=[*options.columns, *self._roles])
        self.path = source if isinstance(source, Path) else source.path
        self.location = Location.of(self.path)
        protect(self.path)
        self.opened_at = time.time_ns()  # before anything is read
        self.remarks = Findings()  # on what parsing has left out or found odd
        self.series_files: Sequence[DataFile] = ()  # those of the same examples that hold a series input
        self.frequency: Frequency | None = None  # of its rows, once a series has read them
        self.extents: Array | None = None  # likewise (sequences, 2), the first and the last time of their pasts
        self._recordings: list[Sequence[Recording]] = []  # that were handed out
        self._reported: set[str] = set()

    @cached_property
    def format(self) -> Format:
        if isinstance(self._source, Format):
            return self._source
        return find_format(Content(self._source, self.options.keep_going), self.options)

    @property
    def holds_several_fields(self) -> bool:
        return self.options.holds_several_fields

    @property
    def holds_vectors(self) -> bool:
        return isinstance(self.format, VectorFormat)

    @property
    def is_listing(self) -> bool:
        return isinstance(self.format, Wav2letterList)

    @property
    def is_corpus(self) -> bool:
        return isinstance(self.format, Corpus)

    @cached_property
    def identity(self) -> str:
        """Return what the cache knows this data by, for as long as the `watched` files stay the same."""
        return self._source.digest() if isinstance(self._source, PythonData) else str(self.path)

    def watched(self) -> Iterator[Path]:
        recordings = (each.path for own in self._recordings[-1:] for each in own)
        return map(require_utf8_name, chain(self.format.watched(), recordings))

    # Columns

    @cached_property
    def table(self) -> Table:
        table = self.format.table(self.remarks)
        if not (self.format.has_sequences or isinstance(self.format, PythonData)):
            table = turned(table, self.options.columns, self.remarks)
        self._refuse_faults(Groups.each_row(table) if table.faults else None)
        return table

    @property
    def has_read_table(self) -> bool:
        return "table" in vars(self)

    def require_columns(self, names: Mapping[Key, str]) -> None:
        """Refuse unknown columns at the settings that name them: for the training file, the config is the suspect."""
        findings = []
        for key, name in names.items():
            if not (table := self.table).matches(name):
                message = f"`{self.location}` has no column {quoted(name)}"
                match = certain_match(name, table.names)
                fix = SetKey(key, match) if match and match not in names.values() else None
                help = suggestion(name, table.names, "columns")
                findings.append(Finding("error", Code.MISSING_COLUMN, message, key, help, fix))
        if findings:
            raise RefusedError(findings)

    def settle_numeric_columns(
        self, columns: list[str] | None, taken: Sequence[str], findings: Findings, optional: bool = False
    ) -> list[str]:
        """Return the setting `columns` or, in its absence, the numeric columns that no other field has `taken`."""
        table = self.table
        if self.holds_vectors and not columns:
            columns = [name for name in table.names if name not in taken] or table.names
        if columns:
            self.require_columns({("columns", index): name for index, name in enumerate(columns)})
            return columns
        with_role = {table.names[index] for name in (*taken, *self._roles) for index in table.matches(name)}
        columns = [name for name in numeric_names(table) if name not in with_role]
        if not columns and not optional:
            message = f"`{self.location}` has no numeric column left to read"
            raise refusal(Code.MISSING_COLUMN, message, help=f"name the `columns`, from {listed(table.names)}")
        message, used = f"reading {counted(len(columns), 'numeric column')}: {listed(columns)}", {*with_role, *columns}
        if others := [name for name in table.names if name not in used]:
            message += f"; leaving out {listed(others)}"
        findings.add("note", Code.INFERRED_SETTING, message, help="set `columns` to choose others")
        return columns

    def own_columns(self) -> list[str]:
        """Return the columns of a field that has a table to itself, and none if this may be lines of text."""
        if self.holds_several_fields or self.is_corpus or not self.format.is_always_table:
            return []
        return [name for name in self.table.names if name not in self._roles]

    # What fields read

    def numbers(self, columns: Sequence[str], findings: Findings, keep_missing: bool = False) -> Examples[Array]:
        """Read a (rows, columns) array for each example. What is missing and kept, or in the future, stands as NaN."""
        if not isinstance(self.format, VectorFormat):
            absent = dict.fromkeys(self.options.targets, 0 if self.layout.absent == "zero" else np.nan)
            groups = self._rows(findings)
            return read_numbers(groups, columns, findings, keep_missing, excused=self._future_rows, absent=absent)
        if lacking := next((name for name in columns if not self.table.matches(name)), None):
            message = f"there is no column {quoted(lacking)}: these records hold `c0` to `{self.table.names[-1]}`"
            raise refusal(Code.MISSING_COLUMN, message, self.location, "name a file with the columns of training")
        chosen = np.array([self.table.matches(name)[0] for name in columns], np.int64)
        return self.format.vectors(None, chosen, findings, keep_missing)

    def vectors(self, width: int, findings: Findings, keep_missing: bool = False) -> Examples[Array]:
        """Read as `numbers` does, for so many columns without names."""
        if isinstance(self.format, VectorFormat):
            return self.format.vectors(width, None, findings, keep_missing)
        return self.numbers(counted_columns(width), findings, keep_missing)

    def flags(self, columns: Sequence[str], findings: Findings, keep_missing: bool) -> Examples[Array]:
        """Read as `numbers` does, where each must be 0 or 1."""
        self._require_cells("labels")
        return read_numbers(self._rows(findings), columns, findings, keep_missing, are_flags=True)

    def cells(self, column: str, findings: Findings, may_be_empty: bool) -> Column:
        """Return a column of names or texts, in the order of the file."""
        self._require_cells("labels")
        groups, cells = self._rows(findings), self.table.column(column)
        if not may_be_empty:
            groups.require_filled(cells, findings, self._future_rows)
        return cells

    def labels(self, column: str, findings: Findings, may_be_empty: bool = False) -> Examples[list[str]]:
        """Read a label for each row of each example."""
        cells = self.cells(column, findings, may_be_empty)
        return self.groups.labels(cells)

    def texts(self, column: str | None, findings: Findings, may_be_empty: bool = True) -> Examples[str]:
        """Read one text an example: from `column` of a table, or else a list's transcripts, or else the lines."""
        self._require_cells("texts")
        if column is not None and not self.format.lacks_names(column):
            return self.groups.one_text_each(self.cells(column, findings, may_be_empty), findings)
        is_empty = isinstance(self.format, TextFormat) and not self.format.content.first_text
        if column is None and self.holds_several_fields and not (self.is_listing or self.is_corpus or is_empty):
            message = "this field shares its file with others, so `column` must say where it is"
            raise refusal(Code.MISSING_KEY, message, help="add `column: NAME`, or give each field a file of its own")
        if self._texts is None:
            self._refuse_without_column("texts")
        groups = self._reported_once("entries", self._texts, findings)
        examples = groups.one_text_each(cells := groups.table.column(self.format.text_column), findings)
        if may_be_empty:
            return examples
        examples = examples.without_blank_end()
        fault = Fault(Code.MISSING_VALUE, "this line has no label", "fill it in, or remove the example")
        empty = np.flatnonzero(cells.is_empty()[: len(examples) if groups.are_single_rows else None])
        groups.report_rows(empty, lambda _: fault, self.path, findings)
        return examples

    def recordings(
        self, column: str | None, findings: Findings, first_folder: Path | None = None, segments: bool = True
    ) -> Examples[Recording]:
        """Read the recordings in `column` of a table, or else those of a list or a folder, or else this file itself.

        Their paths are relative to this file, unless they are found in `first_folder`, or only in `clips` beside it.
        """
        self._require_cells("recordings")
        is_manifest = column is not None and not self.format.lacks_names(column)
        if column is not None and is_manifest:
            groups, cells = self._rows(findings), self.table.column(column)
        elif self._listed_recordings is not None:
            groups = self._reported_once("entries", self._listed_recordings, findings)
            cells = groups.table.column(PATH)
        else:
            self._refuse_without_column("recordings")
        names = groups.examples(cells) if groups.are_single_rows else groups.one_text_each(cells, findings)
        embedded = next(
            (
                own
                for name, own in groups.table.embedded.items()
                if groups.table.matches(name) == groups.table.matches(cells.name)
            ),
            None,
        )
        readers = [None] * len(groups) if embedded is None else Chosen(embedded, groups.first_rows)
        if is_manifest:
            fault = Fault(
                Code.MISSING_VALUE, f"column {quoted(column)} names no recording", "fill it in, or remove the row"
            )
            empty = [index for index, name in enumerate(names.items) if not name and readers[index] is None]
            groups.report_rows(groups.first_rows[empty], lambda _: fault, column, findings)
            if empty:
                findings.raise_fatal()

        # What follows must not hold `self`: in a cycle, recordings in memory would wait for the garbage collector.
        whole, folder = self.path, self.format.content.folder
        starts = [each for each in (first_folder, folder, folder / _CLIPS) if each and os.path.isdir(each)]  # noqa: PTH112

        @lru_cache(maxsize=1024)  # the segments of a recording share its path
        def resolved(name: str) -> Path:
            found = filter(os.path.lexists, (on_disk(start, name) for start in starts))
            return next(found, None) or on_disk(folder, name)

        def recording(name: str, offset: float, duration: float | None, channel: str, reader: Any) -> Recording:
            path = resolved(name) if reader is None else whole
            return Recording(path, offset, duration, int(channel) if channel else None, reader)

        # Bytes in a table are the clip itself, whatever its row says of where that came from.
        has_segments = segments and (is_manifest or self.is_corpus) and embedded is None
        spans = segments_of(groups, self.options.columns, findings) if has_segments else None
        offsets, durations = spans or ([0.0] * len(groups), [None] * len(groups))
        channels = groups.table.column(CHANNEL) if self.is_corpus else [""] * len(groups)
        self._recordings.append(Mapped(recording, names.items, offsets, durations, channels, readers))
        return groups.examples(self._recordings[-1])

    def listed_sizes(self) -> Sequence[float]:
        """Return the duration that a list gives for each of its recordings."""
        if not self.is_listing or self._listed_recordings is None:
            return ()
        return [float(cell or 0) for cell in self._listed_recordings.table.column(SIZE)]

    @cached_property
    def _texts(self) -> Groups | None:
        return self._entries(self.format.texts)

    @cached_property
    def _listed_recordings(self) -> Groups | None:
        return self._entries(self.format.recordings)

    def _entries(self, read: Callable[[Findings], Table | None]) -> Groups | None:
        if (table := read(self.remarks)) is None:
            return None
        if isinstance(self.format, PythonData) and self.format.has_sequences:
            return self.format.sequences(table)
        groups = Groups.each_row(table, table.column(ID).texts() if table.matches(ID) else None)
        self._refuse_faults(groups)
        return groups

    def _rows(self, findings: Findings) -> Groups:
        return self._reported_once("rows", self.groups, findings)

    def _reported_once(self, view: str, groups: Groups, findings: Findings) -> Groups:
        """Report the rows that could not be parsed, when the first field reads them."""
        if self.options.keep_going and view not in self._reported:
            self._reported.add(view)
            groups.report_unreadable_rows(findings)
        return groups

    def _refuse_faults(self, groups: Groups | None) -> None:
        """Stop at lines that cannot be read: anything else said about the file could be a mere consequence."""
        if groups is not None and not self.options.keep_going:
            groups.report_unreadable_rows(findings := Findings())
            if not findings.ok:
                raise RefusedError([*self.remarks, *findings])

    def _require_cells(self, wanted: str) -> None:
        if self.holds_vectors:
            message = f"`{self.location}` holds TFRecords of vectors, and no {wanted}"
            help = f"read it with a `series` input or a `values` output, and give the {wanted} a file of their own"
            raise refusal(Code.INVALID_VALUE, message, help=help)

    def _refuse_without_column(self, wanted: str) -> NoReturn:
        message = f"`{self.location}` is a table, so `column` must say where the {wanted} are"
        raise refusal(Code.MISSING_KEY, message, help=f"add `column`, one of {listed(self.table.names)}")

    # Sequences

    def has_sequences(self) -> bool:
        """Tell whether anything says which rows belong together, so that there can be several examples."""
        return bool(self.layout.group_by or self.layout.window or self.format.has_sequences)

    def first_lengths(self, rows: int) -> Indices:
        """Count the rows of the first sequences: of all, or of enough to make so many `rows`."""
        if not isinstance(self.format, VectorFormat):
            return self.groups.lengths
        lengths = []
        for length in self.format.lengths():
            lengths.append(length)
            if (rows := rows - length) <= 0:
                break
        return np.array(lengths, np.int64)

    @cached_property
    def groups(self) -> Groups:
        """Return the rows of each example; for a forecast, in the order of their times and with the absent ones."""
        return self.times.groups if self.options.forecasts and self.times else self._groups_as_written

    @cached_property
    def _groups_as_written(self) -> Groups:
        """Group the rows by their columns, or else as the format does. With nothing to go by, each row is one."""
        table, group_by = self.table, self.layout.group_columns
        if isinstance(self.format, VectorFormat):
            return self.format.sequences(table)
        if any(map(table.matches, group_by)) and self.format.takes_group_by:
            self._refuse_faults(groups := Groups.by_column(table, key_column(table, group_by)))
            return groups
        if self.format.has_sequences:
            return self.format.sequences(table)
        return Groups.all_rows(table) if self._is_one_sequence else Groups.each_row(table)

    @cached_property
    def _is_one_sequence(self) -> bool:
        # The second holds for one file of a model whose sequences are files. Its labels are then one example's too.
        return bool(self.layout.window) or any(
            not each.has_sequences() or each._needs_no_groups for each in self.series_files
        )

    @cached_property
    def _needs_no_groups(self) -> bool:
        """Tell whether a trained model takes this table as one sequence, as no column of it could name groups."""
        known, group_by = self.options.model_columns, self.layout.group_columns
        if known is None or not group_by or self.format.has_sequences or any(map(self.table.matches, group_by)):
            return False
        return len({index for name in (*known, *self._roles) for index in self.table.matches(name)}) == len(
            self.table.names
        )

    @cached_property
    def times(self) -> Times | None:
        names = self.layout.time_columns
        if not names or self.holds_vectors or not any(map(self.table.matches, names)):
            return None
        groups = self._groups_as_written
        times = Times.read(groups, time_column(groups, names), sort=self.options.forecasts)
        fills = self.options.forecasts and self.layout.absent
        return times.with_absent_rows(self.options.frequency) if fills else times

    def change_layout(self, layout: Layout) -> None:
        """Take a `layout` in which the defaults that this data decides are filled in."""
        if layout.absent != self.layout.absent or bool(layout.window) != bool(self.layout.window):
            for name in ("times", "groups", "future", "_future_rows", "_is_one_sequence", "_groups_as_written"):
                vars(self).pop(name, None)
        self.layout = layout

    @cached_property
    def future(self) -> Indices:
        """Count the rows at the end of each sequence whose targets are all empty. They are the future to forecast."""
        return self.empty_ends(self.options.targets)

    def empty_ends(self, names: Sequence[str]) -> Indices:
        """Count the rows at the end of each sequence in which all these columns are empty."""
        groups = self.groups
        if not names or self.holds_vectors or not all(map(self.table.is_readable, names)):
            return np.zeros(len(groups), np.int64)
        columns, lasts = list(map(self.table.column, names)), groups.rows_at(groups.ends.astype(np.int64) - 1)
        if not all(missing(column.take(lasts)).any() for column in columns):
            return np.zeros(len(groups), np.int64)
        is_empty = reduce(np.logical_and, (column.where(missing) for column in columns))
        known = np.append(-1, np.flatnonzero(~groups.in_order(is_empty)))
        return np.asarray(np.minimum(groups.ends - 1 - known[np.searchsorted(known, groups.ends) - 1], groups.lengths))

    @cached_property
    def _future_rows(self) -> Mask | None:
        if not self.options.targets or not self.future.any():
            return None
        rows, counts = np.zeros(len(self.table), np.bool_), self.future
        rows[self.groups.rows_at(np.arange(counts.sum()) + (self.groups.ends - counts.cumsum()).repeat(counts))] = True
        return rows

    def pasts(self, examples: Examples[Array]) -> Examples[Array]:
        """Return the examples without the rows of their `future`."""
        if not self.options.targets or self.holds_vectors or not self.future.any():
            return examples
        ends = (self.groups.lengths - self.future).tolist()
        return replace(examples, items=Mapped(lambda rows, end: rows[:end], examples.items, ends))

    def past_span(self, example: int) -> slice:
        """Return where the rows of an example, but for its `future`, lie in the groups' order."""
        span = self.groups.span(example)
        return slice(span.start, span.stop - int(self.future[example]))

    def check_sequences(self, findings: Findings) -> None:
        """Check what a series needs: its groups, and rows in the order of their times. The user hears of it once."""
        if self.holds_vectors or "sequences" in self._reported:
            return
        group_by = self.layout.group_columns
        if not (self.format.has_sequences or self._is_one_sequence):
            for name in group_by:
                self.table.column(name)
        self._reported.add("sequences")
        if self._needs_no_groups and not self.layout.window:
            message = f"there is no column {listed(group_by)}, so all rows are read as one sequence"
            findings.add(
                "note", Code.INFERRED_SETTING, message, self.table.header, "if they are several, add that column"
            )
        groups = self._rows(findings)
        if self.times:
            self.times.check(bool(self.layout.window), self.options.frequency, findings)
            self.frequency = self.times.frequency()
            if self.options.targets:
                starts = groups.ends - groups.lengths
                self.extents = self.times.values[np.c_[starts, np.maximum(groups.ends - 1 - self.future, starts)]]
            if not self.options.keep_going:
                del self.times  # 12 bytes a row, which only predictions need again
        else:
            check_unread_times(groups, self.options.columns, findings)
        groups.check_ids(findings, may_be_scattered=self.options.forecasts and bool(self.layout.time))
