"""This module tells what one of the user's files or folders holds, by its content."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal

from seqwright.data import DataFile, Layout
from seqwright.data.audio import is_audio
from seqwright.data.formats.audio import AudioFile
from seqwright.data.formats.base import ReadOptions
from seqwright.data.formats.folder import Folder, numbered_files
from seqwright.data.formats.jsonl import is_jsonl
from seqwright.data.tables.numbers import is_numeric
from seqwright.findings import Code, Findings, Location, refusal
from seqwright.init.columns import Column

Form = Literal["list", "lines", "table", "records", "recordings"]

_SAMPLED_LINES = 500
_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'(?<![^,;\t|\n])(?:"[^"]*(?:"|\Z))+(?![^,;\t|\n])')  # a whole cell; the last may be cut off


@dataclass(frozen=True)
class Source:
    path: Path
    columns_named: Sequence[str] = ()  # by the user; they help to find the header

    @cached_property
    def file(self) -> DataFile:
        return DataFile(self.path, Layout(), ReadOptions(self.columns_named))

    @cached_property
    def form(self) -> Form:
        if self.file.holds_vectors:
            return "records"
        if self.has_an_example_a_file:
            first = list(numbered_files(self.path).values())[:1] or self.file.format.content.tree.recordings[:1]
            return "recordings" if any(map(is_audio, first)) else "table"
        if isinstance(self.file.format, AudioFile):
            help = "list the recordings in a file, as `id path milliseconds transcript` or as a table of paths"
            raise refusal(Code.NO_EXAMPLES, "one recording is too little to train on", Location.of(self.path), help)
        if self.file.is_listing or self.file.is_corpus:
            return "list"
        return "table" if self.file.format.is_always_table or _has_cells(self._first_lines) else "lines"

    @property
    def has_an_example_a_file(self) -> bool:
        return isinstance(self.file.format, Folder)

    @cached_property
    def columns(self) -> list[Column]:
        """Return the columns with a name, which pandas does not give its index.

        One that cannot be read, as it holds lists or shares its name, refuses the table once it is looked into. Beside
        texts or recordings it is left out instead, unless it is named as the target.
        """
        table = self.file.table
        named = [Column(table, name) for name in table.names if name]
        readable = [each for each in named if table.is_readable(each.name)]
        if len(readable) < len(named) and any(each.holds_recordings or each.holds_sentences for each in readable):
            return [each for each in named if table.is_readable(each.name) or each.is_named_as_target]
        return named

    @property
    def unreadable_columns(self) -> list[str]:
        table = self.file.table
        return [name for name in dict.fromkeys(table.names) if name and not table.is_readable(name)]

    @cached_property
    def texts(self) -> list[str]:
        """Return the first lines, or a list's transcripts."""
        if self.form == "lines":
            return self._first_lines
        return list(self.file.texts(None, Findings()).items)

    @property
    def _first_lines(self) -> list[str]:
        if not (lines := self.file.format.content.first_text.strip("\n").splitlines()[:_SAMPLED_LINES]):
            raise refusal(Code.NO_EXAMPLES, "this file is empty", Location.of(self.path), "check its path")
        return lines


def _has_cells(lines: list[str]) -> bool:
    """Nearly all rows of a table have as many cells; sentences have any number of commas."""
    filled = [line for line in lines if line.strip()]
    # A quoted cell may hold delimiters and line ends, but in tab-separated text a quote may stand alone.
    unquoted = _QUOTED.sub("_", "\n".join(filled)).split("\n")
    for rows, delimiter in product((filled, unquoted), _DELIMITERS):
        [(usual, count)] = Counter(row.count(delimiter) for row in rows).most_common(1)
        if usual and count >= 0.8 * len(rows):
            return True
    is_one_column = not is_numeric(filled[0]) and len(filled) > 1 and all(map(is_numeric, filled[1:]))
    return is_one_column or is_jsonl(filled[0])
