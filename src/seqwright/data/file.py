"""A data file, from which each field takes what it needs: recordings, texts, labels or numbers."""

import os
import re
import time
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from seqwright.data.audio import is_audio
from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.listing import AUDIO_SUFFIX, Listing, is_listing
from seqwright.data.table import Table
from seqwright.files import decode, read_bytes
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


@dataclass(frozen=True)
class _Groups:
    rows: list[Indices]  # per example, in the file's order
    ids: list[str] | None


class DataFile:
    """Reads and parses at most once, and only when asked. The format is told by content."""

    def __init__(
        self, path: Path, group_by: str | None, holds_several_fields: bool, columns: Collection[str] = ()
    ) -> None:
        """`columns` are those that the config names in this file."""
        self._wanted = [*columns, *filter(None, [group_by])]
        self.path = path
        self.opened_at = time.time_ns()  # before anything is read
        self.group_by = group_by
        self.holds_several_fields = holds_several_fields
        self.named_files: list[Path] = []  # the recordings that were handed out, for the cache to watch

    @cached_property
    def table(self) -> Table:
        """Of a list of recordings, this is what stands in place of the transcripts, without a header."""
        if self.is_listing:
            return Table.of_words(self._listing.transcripts, self._listing.places.lines, self.path)
        return self._parse(partial(Table.parse, wanted=self._wanted))

    @cached_property
    def is_listing(self) -> bool:
        return is_listing(self._text, self.path.parent)

    def require_columns(self, names: Mapping[Key, str]) -> None:
        """Refuse unknown columns at the settings that name them: for the training file, the config is the suspect."""
        table, findings = self.table, []
        for key, name in names.items():
            if not table.matches(name):
                message = f"`{Location.of(self.path)}` has no column {quoted(name)}"
                match = certain_match(name, table.names)
                fix = SetKey(key, match) if match and match not in names.values() else None
                help = suggestion(name, table.names, "columns")
                findings.append(Finding("error", Code.MISSING_COLUMN, message, key, help, fix))
        if findings:
            raise RefusedError(findings)

    def settle_numeric_columns(self, columns: list[str] | None, taken: Sequence[str], findings: Findings) -> list[str]:
        """The setting `columns` or, in its absence, the numeric columns that no other field has `taken`."""
        if columns:
            self.require_columns({("columns", index): name for index, name in enumerate(columns)})
            return columns
        table, roles = self.table, [*taken, *filter(None, [self.group_by])]
        with_role = {table.names[index] for name in roles for index in table.matches(name)}
        columns = [name for name in table.numeric_names() if name not in with_role]
        if not columns:
            message = f"`{Location.of(self.path)}` has no numeric column left to read"
            raise refusal(Code.MISSING_COLUMN, message, help=f"name the `columns`, from {listed(table.names)}")
        message = f"reading {counted(len(columns), 'numeric column')}: {listed(columns)}"
        if others := [name for name in table.names if name not in with_role and name not in columns]:
            message += f"; leaving out {listed(others)}"
        findings.add("note", Code.INFERRED_SETTING, message, help="set `columns` to choose others")
        return columns

    def numbers(self, columns: Sequence[str], findings: Findings) -> Examples[NDArray[np.float32]]:
        """(rows, columns) for each example."""
        values = self.table.numbers(columns, findings)
        return self._grouped([values[rows] for rows in self._groups.rows])

    def labels(self, column: str, findings: Findings) -> Examples[list[str]]:
        """A label for each row of each example."""
        cells = self.table.filled_texts(column, findings)
        return self._grouped([[cells[row] for row in rows] for rows in self._groups.rows])

    def texts(self, column: str | None, findings: Findings, may_be_empty: bool = True) -> Examples[str]:
        """One text an example: from `column` of a table, or else a list's transcripts, or else the lines."""
        if column is not None:
            cells = self.table.texts(column) if may_be_empty else self.table.filled_texts(column, findings)
            return self._one_per_group(cells, column, findings)
        listing = self._listing if self.is_listing else None
        examples = Examples(listing.transcripts, listing.places, listing.ids) if listing else self._lines()
        for index, text in enumerate(() if may_be_empty else examples.items):
            if not text:
                at, help = examples.places[index], "fill it in, or remove the example"
                findings.add("error", Code.MISSING_VALUE, "this line has no label", at, help, cause=self.path)
        return examples

    def _lines(self) -> Examples[str]:
        if self.holds_several_fields and self._text.strip():
            message = "this field shares its file with others, so `column` must say where it is"
            raise refusal(Code.MISSING_KEY, message, help="add `column: NAME`, or give each field a file of its own")
        text = unicodedata.normalize("NFC", self._text.replace("\r", " "))
        lines = [line.strip() for line in text.removesuffix("\n").split("\n")] if text else []
        return Examples(lines, Places.within(self.path, np.arange(1, len(lines) + 1)))

    def recordings(self, column: str | None, findings: Findings, first_folder: Path | None = None) -> Examples[Path]:
        """The paths in `column` of a table, or else those of a list, or else this file itself.

        They are relative to this file, unless they are found in `first_folder`.
        """
        if self._is_recording():
            examples = Examples([self.path], Places.within(self.path, np.zeros(1, np.int64)), [self.path.name])
        else:
            names = self._recording_names(column, findings)
            paths = [
                first_folder / name
                if first_folder and os.path.lexists(first_folder / name)
                else self.path.parent / name
                for name in names.items
            ]
            examples = Examples(paths, names.places, names.ids)
        self.named_files += examples.items
        return examples

    def _recording_names(self, column: str | None, findings: Findings) -> Examples[str]:
        if column is not None:
            return self._one_per_group(self.table.column(column).to_pylist(), column, findings)
        if not self.is_listing and re.match(r"\S*[,;]", self._text):
            message = f"`{Location.of(self.path)}` is a table, so `column` must say where the recordings are"
            raise refusal(Code.MISSING_KEY, message, help=f"add `column`, one of {listed(self.table.names)}")
        return Examples(self._listing.recordings, self._listing.places, self._listing.ids)

    def _is_recording(self) -> bool:
        """Also a damaged one, so that it is reported as such and not as a faulty list."""
        if is_audio(self.path) or b"\0" in self._content[:1024]:
            return True
        return bool(re.fullmatch(AUDIO_SUFFIX, self.path.suffix)) and not self.is_listing

    def report_scattered(self, findings: Findings) -> None:
        """Rows sorted by time interleave all groups. A few that come back are more likely an id used twice."""
        gaps = [np.flatnonzero(np.diff(rows) > 1) for rows in self._groups.rows]
        if self._groups.ids and 2 * sum(map(len, gaps)) < len(self.table.lines) - len(gaps):
            for name, rows, after in zip(self._groups.ids, self._groups.rows, gaps, strict=True):
                if len(after):
                    at = Location.of(self.path, int(self.table.lines[rows[after[0] + 1]]))
                    message = f"{quoted(name)} comes back after other rows, and goes on as one sequence"
                    help = "if these are two sequences, give each its own id"
                    findings.add("note", Code.SCATTERED_ROWS, message, at, help, cause=self.path)

    def report_varying(self, example: int, varies: NDArray[np.bool_], column: str, findings: Findings) -> None:
        """For a column that must hold one value a sequence; `varies` marks the rows that differ from the first."""
        if varies.any():
            lines = self.table.lines[self._groups.rows[example]]
            message = f"column {quoted(column)} changes within the sequence that starts on line {lines[0]}"
            help = "give all rows of a sequence the same value; for a target at each row, set `per: step`"
            at = Location.of(self.path, int(lines[varies.argmax()]))
            findings.add("error", Code.VARYING_TARGET, message, at, help, cause=(self.path, column))

    def _one_per_group(self, cells: list[str], column: str, findings: Findings) -> Examples[str]:
        for example, rows in enumerate(self._groups.rows if self.group_by else ()):
            if filled := [cells[row] for row in rows if cells[row]]:  # a text may stand on one row only
                varies = np.array([cells[row] not in ("", filled[0]) for row in rows])
                self.report_varying(example, varies, column, findings)
        return self._grouped([next((cells[row] for row in rows if cells[row]), "") for rows in self._groups.rows])

    def _grouped(self, items: list[Parsed]) -> Examples[Parsed]:
        first_rows = np.array([rows[0] for rows in self._groups.rows], np.int64)
        return Examples(items, Places.within(self.path, self.table.lines[first_rows]), self._groups.ids)

    @cached_property
    def _groups(self) -> _Groups:
        """Groups in the order of their first rows, which need not be adjacent. Without their column, each row."""
        if self.group_by is None or not self.table.matches(self.group_by):
            return _Groups(list(np.arange(len(self.table.lines))[:, None]), None)
        findings = Findings()
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.table.filled_texts(self.group_by, findings)):
            rows.setdefault(name, []).append(row)
        findings.raise_errors()
        return _Groups([np.array(group) for group in rows.values()], list(rows))

    @cached_property
    def _listing(self) -> Listing:
        return self._parse(Listing.parse)

    def _parse(self, parse: Callable[[str, Path, Findings], Parsed]) -> Parsed:
        """With lines missing, anything else said about a file could be a mere consequence, so we stop here."""
        findings = Findings()
        parsed = parse(self._text, self.path, findings)
        findings.raise_errors()
        return parsed

    @cached_property
    def _content(self) -> bytes:
        return read_bytes(self.path)

    @cached_property
    def _text(self) -> str:
        try:
            return decode(self._content, self.path)
        except RefusedError:
            if name := _binary_format(self._content):
                message = f"{name} files are not supported yet"
                raise refusal(Code.NOT_SUPPORTED, message, Location.of(self.path), "save the data as CSV") from None
            raise


def _binary_format(content: bytes) -> str | None:
    if content.startswith(b"PAR1"):
        return "Parquet"
    if content.startswith(b"PK\3\4"):
        return "spreadsheet and zip"
    # A TFRecord starts with its first record's length, in eight bytes.
    return "TFRecord" if len(content) >= 16 and int.from_bytes(content[:8], "little") <= len(content) - 16 else None
