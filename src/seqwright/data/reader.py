"""A data file, from which each field takes what it needs: recordings, texts, labels or numbers."""

import os
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from seqwright.data.audio import is_audio
from seqwright.data.content import Content
from seqwright.data.delimited import LineMap
from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.jsonl import is_jsonl
from seqwright.data.layout import Layout
from seqwright.data.lines import clean_lines, without_blank_end
from seqwright.data.listing import AUDIO_SUFFIX, Listing, has_tabbed_header, is_audio_or_named_so, is_listing
from seqwright.data.memmap import Texts, scratch_path
from seqwright.data.parquet import read_parquet
from seqwright.data.storage import Array
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Table, counted_columns
from seqwright.files import on_disk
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

Parsed = TypeVar("Parsed")


class DataFile:
    """Reads and parses at most once, and only when asked. The format is told by content.

    Tables and lists are held in memory; lines of text are not.
    """

    def __init__(self, path: Path, layout: Layout, holds_several_fields: bool, columns: Collection[str] = ()) -> None:
        """`columns` are those that the config names in this file."""
        self.path, self.layout, self.holds_several_fields = path, layout, holds_several_fields
        self.location, self.content = Location.of(path), Content(path)
        self.opened_at = time.time_ns()  # before anything is read
        self.named_files: list[Path] = []  # the recordings that were handed out
        self.remarks: list[Finding] = []  # on what parsing has left out or found odd
        self._roles = [name for name in (layout.group_by, layout.time) if name]
        self.wanted = [*columns, *self._roles]
        self._has_reported = False
        # What the fields that read this file decide, once it is opened.
        self.is_one_sequence = bool(layout.window)  # unless it has the column `group_by`
        self.keeps_empty_rows = False  # as missing values; else they are mere blank lines

    @cached_property
    def identity(self) -> str:
        """What the cache knows this data by, for as long as the `watched` files stay the same."""
        return str(self.path)

    def watched(self) -> list[Path]:
        return [self.path, *self.named_files]

    @cached_property
    def table(self) -> Table:
        """Of a list of recordings, this is what stands in place of the transcripts, without a header."""
        if self._is_parquet:
            return read_parquet(self.content.whole, self.path)
        if self.is_listing:
            return Table.of_words(self._listing.transcripts, self._listing.places)
        return self._parse(
            lambda text, path, findings: Table.parse(
                text, LineMap.of(path), findings, self.wanted, keep_empty=self.keeps_empty_rows
            )
        )

    @cached_property
    def is_listing(self) -> bool:
        return not self._is_parquet and is_listing(self.content.first_text, self.path.parent)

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
        """The setting `columns` or, in its absence, the numeric columns that no other field has `taken`."""
        if columns:
            self.require_columns({("columns", index): name for index, name in enumerate(columns)})
            return columns
        table, roles = self.table, [*taken, *self._roles]
        with_role = {table.names[index] for name in roles for index in table.matches(name)}
        columns = [name for name in table.numeric_names() if name not in with_role]
        if not columns and not optional:
            message = f"`{self.location}` has no numeric column left to read"
            raise refusal(Code.MISSING_COLUMN, message, help=f"name the `columns`, from {listed(table.names)}")
        message = f"reading {counted(len(columns), 'numeric column')}: {listed(columns)}"
        if others := [name for name in table.names if name not in with_role and name not in columns]:
            message += f"; leaving out {listed(others)}"
        findings.add("note", Code.INFERRED_SETTING, message, help="set `columns` to choose others")
        return columns

    def own_columns(self) -> list[str]:
        """The columns of one field that has a table to itself. None if this file may just as well be lines of text."""
        if self.holds_several_fields or not self._can_only_be_table:
            return []
        return [name for name in self.table.names if name not in self._roles]

    def numbers(self, columns: Sequence[str], findings: Findings, keep_missing: bool = False) -> Examples[Array]:
        """(rows, columns) for each example."""
        return self.groups.arrays(self.table.numbers(columns, findings, keep_missing))

    def vectors(self, width: int, findings: Findings, keep_missing: bool = False) -> Examples[Array]:
        """As `numbers`, for so many columns without names."""
        return self.numbers(counted_columns(width), findings, keep_missing)

    def flags(self, columns: Sequence[str], findings: Findings, keep_missing: bool) -> Examples[Array]:
        return self.groups.arrays(self.table.flags(columns, findings, keep_missing))

    def labels(self, column: str, findings: Findings, may_be_empty: bool = False) -> Examples[list[str]]:
        """A label for each row of each example."""
        cells = self.table.texts(column) if may_be_empty else self.table.filled_texts(column, findings)
        return self.groups.lists(cells)

    def texts(self, column: str | None, findings: Findings, may_be_empty: bool = True) -> Examples[str]:
        """One text an example: from `column` of a table, or else a list's transcripts, or else the lines."""
        if column is not None:
            cells = self.table.texts(column) if may_be_empty else self.table.filled_texts(column, findings)
            return self.groups.one_text_each(cells, column, findings)
        listing = self._listing if self.is_listing else None
        if self.holds_several_fields and not listing and (self._can_only_be_table or self.content.first_text):
            message = "this field shares its file with others, so `column` must say where it is"
            raise refusal(Code.MISSING_KEY, message, help="add `column: NAME`, or give each field a file of its own")
        examples = Examples(listing.transcripts, listing.places, listing.ids) if listing else self._lines()
        if not may_be_empty:
            examples = without_blank_end(examples)
        for index, text in enumerate(() if may_be_empty else examples.items):
            if not text:
                at, help = examples.places[index], "fill it in, or remove the example"
                findings.add("error", Code.MISSING_VALUE, "this line has no label", at, help, cause=self.path)
        return examples

    def _lines(self) -> Examples[str]:
        with scratch_path() as path:
            lines = Texts.write(path, clean_lines(self.content.blocks()))
        return Examples(lines, Places.of_lines(self.path, len(lines)))

    def recordings(self, column: str | None, findings: Findings, first_folder: Path | None = None) -> Examples[Path]:
        """The paths in `column` of a table, or else those of a list, or else this file itself.

        They are relative to this file, unless they are found in `first_folder`.
        """
        if self.is_recording():
            examples = Examples([self.path], Places.within(self.path, np.zeros(1, np.int64)), [self.path.name])
        else:
            names = self._recording_names(column, findings)
            paths = [self._resolved(name, first_folder) for name in names.items]
            examples = Examples(paths, names.places, names.ids)
        self.named_files += examples.items
        return examples

    def listed_sizes(self) -> Sequence[float]:
        """Of a list of recordings, the duration that it gives for each."""
        return () if self.is_recording() or not self.is_listing else self._listing.sizes

    def _resolved(self, name: str, first_folder: Path | None) -> Path:
        first = first_folder and on_disk(first_folder, name)
        return first if first and os.path.lexists(first) else on_disk(self.path.parent, name)

    def _recording_names(self, column: str | None, findings: Findings) -> Examples[str]:
        if column is not None:
            names = self.groups.one_text_each(self.table.column(column).to_pylist(), column, findings)
            empty = Findings()
            for index in (index for index, name in enumerate(names.items) if not name):
                message, help = f"column {quoted(column)} names no recording", "fill it in, or remove the row"
                empty.add("error", Code.MISSING_VALUE, message, names.places[index], help, cause=column)
            empty.raise_errors()
            return names
        self.require_list()
        return Examples(self._listing.recordings, self._listing.places, self._listing.ids)

    def require_list(self) -> None:
        if not self.is_listing and (self._is_parquet or _has_columns(self.content.first_text)):
            message = f"`{self.location}` is a table, so `column` must say where the recordings are"
            raise refusal(Code.MISSING_KEY, message, help=f"add `column`, one of {listed(self.table.names)}")

    def holds_audio(self) -> bool:
        """Whether it is sound itself, and no table or list that names recordings."""
        return is_audio_or_named_so(self.path)

    def is_recording(self) -> bool:
        """Also a damaged one, so that it is reported as such and not as a faulty list."""
        is_named_so = bool(re.fullmatch(AUDIO_SUFFIX, self.path.suffix))
        if is_audio(self.path) or (is_named_so and not os.path.lexists(self.path)):
            return True
        head = self.content.head
        is_binary = b"\0" in head and not self._is_parquet
        return (is_named_so or is_binary) and not is_listing(head.decode("utf-8-sig", "replace"), self.path.parent)

    # Sequences

    def has_sequences(self) -> bool:
        """Whether anything says which rows belong together, so that there can be several examples."""
        return bool(self.layout.group_by or self.layout.window)

    def first_lengths(self, rows: int) -> Indices:
        """Those of the first sequences: of all, or of enough to make so many `rows`."""
        return self.groups.lengths

    def require_sequences(self) -> None:
        """Other fields may do with a row an example, but a series needs its groups."""
        if self.layout.group_by and not self.has_own_groups:
            self.table.column(self.layout.group_by)

    def report_oddities(self, findings: Findings) -> None:
        """Several fields may ask, but the user hears of them once."""
        if not self._has_reported:
            self._has_reported = True
            self.groups.check_order(findings)

    @cached_property
    def groups(self) -> Groups:
        """With nothing to go by, each row is one."""
        if self.layout.group_by and self.table.matches(self.layout.group_by):
            return Groups.by_column(self.table, self.layout, self.layout.group_by)
        return self._own_groups() or Groups(self.table, self.layout, list(np.arange(len(self.table))[:, None]))

    @property
    def has_own_groups(self) -> bool:
        return self._own_groups() is not None

    def _own_groups(self) -> Groups | None:
        """Those that need no `group_by`."""
        return Groups(self.table, self.layout, [np.arange(len(self.table))]) if self.is_one_sequence else None

    # Formats

    @cached_property
    def _listing(self) -> Listing:
        return self._parse(Listing.parse)

    def _parse(self, parse: Callable[[str, Path, Findings], Parsed]) -> Parsed:
        """With lines missing, anything else said about a file could be a mere consequence, so we stop here."""
        findings = Findings()
        parsed = parse(self.content.text, self.path, findings)
        findings.raise_errors()
        self.remarks += findings
        return parsed

    @property
    def _is_parquet(self) -> bool:
        return self.content.head[:4] == b"PAR1" == self.content.whole[-4:]

    @property
    def _can_only_be_table(self) -> bool:
        return self._is_parquet

    @property
    def is_text_table(self) -> bool:
        """Whether `table` would be parsed from the lines of this very file."""
        return not (self._can_only_be_table or self.is_listing)


def _has_columns(text: str) -> bool:
    return bool(re.match(r"\S*[,;]", text)) or is_jsonl(text) or has_tabbed_header(text)
