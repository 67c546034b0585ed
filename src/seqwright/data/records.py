"""A TFRecord file as a source of numbers: each record is an example, and its columns are `c0`, `c1`, ..."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa

from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.formats.tf_example import parse_vectors
from seqwright.data.formats.tfrecord import RecordError, read_payloads
from seqwright.data.memmap import Array, Arrays, scratch_path
from seqwright.data.reader import DataFile
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Table, counted_columns
from seqwright.findings import Code, Findings, counted, quoted, refusal


class RecordFile(DataFile):
    """Only `numbers`, `vectors` and `groups` read all of it, and none holds it in memory."""

    is_listing = False
    _lengths: Indices | None = None  # known after a pass

    @cached_property
    def width(self) -> int:
        """That of the first record with any steps."""
        for _, rows in self._records():
            if len(rows):
                return int(rows.shape[1])
        raise refusal(Code.NO_EXAMPLES, "every record in this file is empty", self.location, "check how it was written")

    @cached_property
    def table(self) -> Table:
        """Its columns alone."""
        return Table(counted_columns(self.width), pa.table({}), Places.of_records(self.path, 0), self.location)

    @cached_property
    def groups(self) -> Groups:
        lengths = np.array([len(rows) for _, rows in self._records()]) if self._lengths is None else self._lengths
        places = Places.of_records(self.path, len(lengths)).take(np.arange(len(lengths)).repeat(lengths))
        rows = np.split(np.arange(lengths.sum()), np.cumsum(lengths)[:-1])
        return Groups(replace(self.table, places=places), self.layout, rows)

    def first_lengths(self, rows: int) -> Indices:
        lengths = []
        for _, record in self._records():
            lengths.append(len(record))
            if (rows := rows - len(record)) <= 0:
                break
        return np.array(lengths, np.int64)

    def has_sequences(self) -> bool:
        return True

    def require_sequences(self) -> None:
        pass

    def report_oddities(self, findings: Findings) -> None:
        pass

    def settle_numeric_columns(
        self, columns: list[str] | None, taken: Sequence[str], findings: Findings, optional: bool = False
    ) -> list[str]:
        if not columns:
            left = [name for name in self.table.names if name not in taken]
            columns = left or self.table.names
        return super().settle_numeric_columns(columns, taken, findings, optional)

    def numbers(self, columns: Sequence[str], findings: Findings, keep_missing: bool = False) -> Examples[Array]:
        indices = {name: index for index, name in enumerate(self.table.names)}
        for name in columns:
            if name.casefold() not in indices:
                message = f"there is no column {quoted(name)}: these records hold `c0` to `c{self.width - 1}`"
                raise refusal(Code.MISSING_COLUMN, message, self.location, "name a file with the columns of training")
        chosen = np.array([indices[name.casefold()] for name in columns], np.int64)
        return self._read(self.width, "the first has", chosen, findings, keep_missing)

    def vectors(self, width: int, findings: Findings, keep_missing: bool = False) -> Examples[Array]:
        return self._read(width, "the input takes", None, findings, keep_missing)

    def _read(
        self, width: int, whose: str, columns: Indices | None, findings: Findings, keep_missing: bool
    ) -> Examples[Array]:
        def checked() -> Iterator[Array]:
            for index, rows in self._records(findings):
                if len(rows) and rows.shape[1] != width:
                    fault = f"has {counted(rows.shape[1], 'number')} a step, but {whose} {width:,}"
                    self._report(index, RecordError(fault, "give every step the same width"), findings)
                rows = rows if rows.shape[1] == width else np.zeros((0, width), np.float32)
                rows = rows if columns is None else rows[:, columns]
                if not np.isfinite(rows).all() and (fault_at := _non_finite(rows, columns, keep_missing)):
                    self._report(index, fault_at, findings)
                yield rows

        with scratch_path() as path:
            arrays = Arrays.write(path, checked())
        self._lengths = arrays.lengths
        return Examples(arrays, Places.of_records(self.path, len(arrays)))

    def _records(self, findings: Findings | None = None) -> Iterator[tuple[int, Array]]:
        """Given `findings`, a sound frame with a faulty content is reported there, and stands as an empty sequence."""
        index = 0
        try:
            for payload in read_payloads(self.path):
                try:
                    rows = parse_vectors(payload)
                except RecordError as error:
                    if findings is None:
                        raise
                    self._report(index, error, findings)
                    rows = np.zeros((0, 0), np.float32)
                yield index, rows
                index += 1
        except RecordError as error:
            self._report(index, error, fatal := Findings())
            fatal.raise_errors()

    def _report(self, index: int, error: RecordError, findings: Findings) -> None:
        at = replace(self.location, record=index)
        findings.add("error", Code.BAD_RECORD, f"record {index} {error}", at, error.help, cause=(self.path, error.help))

    def _refuse(self, wanted: str) -> NoReturn:
        message = f"`{self.location}` holds TFRecords of vectors, and no {wanted}"
        help = f"read it with a `series` input or a `values` output, and give the {wanted} a file of their own"
        raise refusal(Code.INVALID_VALUE, message, help=help)

    def flags(self, columns: Sequence[str], findings: Findings, keep_missing: bool) -> Examples[Array]:
        self._refuse("labels")

    def labels(self, column: str, findings: Findings, may_be_empty: bool = False) -> Examples[list[str]]:
        self._refuse("labels")

    def texts(self, column: str | None, findings: Findings, may_be_empty: bool = True) -> Examples[str]:
        self._refuse("texts")

    def recordings(self, column: str | None, findings: Findings, first_folder: Path | None = None) -> Examples[Path]:
        self._refuse("recordings")


def _non_finite(rows: Array, columns: Indices | None, keep_missing: bool) -> RecordError | None:
    for step, column in np.argwhere(np.isinf(rows) if keep_missing else ~np.isfinite(rows))[:1].tolist():
        name, is_nan = f"c{column if columns is None else columns[column]}", np.isnan(rows[step, column])
        help = "write finite numbers" + ", or set `missing` to say what to do" * bool(is_nan)
        return RecordError(f"holds {'NaN' if is_nan else 'an infinite number'} in `{name}` of step {step}", help)
    return None
