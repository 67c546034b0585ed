"""This module reads TFRecord files: payloads, each framed by its length and two checksums, and perhaps compressed.

Each record is the matrix of one example, whose columns are `c0`, `c1`, and so on.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import google_crc32c
import numpy as np
from numpy.typing import ArrayLike

from seqwright.data.content import Content
from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.faults import Faults
from seqwright.data.formats.base import ReadOptions, VectorFormat
from seqwright.data.formats.tf_example import RecordError, parse_vectors, serialize_vectors
from seqwright.data.memmap import Array, Arrays, scratch_path
from seqwright.data.tables.table import Block, Table, counted_columns
from seqwright.files import write_atomically
from seqwright.findings import Code, Finding, Findings, RefusedError, counted, refusal

_HEADER = struct.Struct("<QI")  # the payload's length, and the checksum of that length
_CHECKSUM = struct.Struct("<I")
_LARGEST = 2**27  # bytes in one record
_MESSAGE_STARTS = (b"\x0a", b"\x12")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BLOCK = 2**13  # bytes
_MOST_INFLATED = 2**20  # bytes at a time


class TfRecord(VectorFormat):
    """The records are never in memory together."""

    name = "tfrecord"
    description = "TFRecords"
    is_always_table = False

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if content.is_pipe and starts_with_record(content.head):
            message = "TFRecords cannot be read from a pipe"
            raise refusal(Code.NOT_SUPPORTED, message, content.location, "name the file itself")
        return not content.is_pipe and holds_records(content.path)

    def table(self, findings: Findings) -> Table:
        return Table([Block.of_rows(counted_columns(self._width), [], Places.of_records(self.path, 0))])

    @cached_property
    def _width(self) -> int:
        """Return that of the first record with any steps."""
        for index, rows in enumerate(self._records()):
            if isinstance(rows, RecordError) and not self.options.keep_going:
                raise RefusedError([self._finding(index, rows)])
            if not isinstance(rows, RecordError) and len(rows):
                return int(rows.shape[1])
        message, help = "every record in this file is empty", "check how it was written"
        raise refusal(Code.NO_EXAMPLES, message, self.content.location, help)

    def places(self, count: int) -> Places:
        return Places.of_records(self.path, count)

    def lengths(self) -> Iterator[int]:
        return (0 if isinstance(rows, RecordError) else len(rows) for rows in self._records())

    def vectors(
        self, width: int | None, columns: Indices | None, findings: Findings, keep_missing: bool
    ) -> Examples[Array]:
        expected = f"the input takes {width:,}" if width else f"the first has {self._width:,}"
        width = width or self._width

        def checked(index: int, rows: Array | RecordError) -> Array:
            """Return the chosen columns. A record with a faulty content stands as an empty sequence."""
            error = rows if isinstance(rows, RecordError) else None
            if not isinstance(rows, RecordError) and len(rows) and rows.shape[1] != width:
                fault = f"has {counted(rows.shape[1], 'number')} a step, but {expected}"
                error = RecordError(fault, "give every step the same width")
            if error or isinstance(rows, RecordError) or not len(rows):
                rows = np.zeros((0, width), np.float32)
            rows = rows if columns is None else rows[:, columns]
            if error := error or _non_finite(rows, columns, keep_missing):
                finding = self._finding(index, error)
                Faults((self.path, error.help), np.array([index]), lambda _: finding).report(findings)
            return rows

        with scratch_path() as path:
            arrays = Arrays.write(path, (checked(index, rows) for index, rows in enumerate(self._records())))
        return Examples(arrays, self.places(len(arrays)))

    def _records(self) -> Iterator[Array | RecordError]:
        """Go through the records. A damaged frame refuses the file, as nothing says where the next one starts."""
        index = 0
        try:
            for payload in read_payloads(self.path):
                try:
                    yield parse_vectors(payload)
                except RecordError as error:
                    yield error
                index += 1
        except RecordError as error:
            raise RefusedError([self._finding(index, error)]) from None

    def _finding(self, index: int, error: RecordError) -> Finding:
        at = replace(self.content.location, record=index)
        return Finding("error", Code.BAD_RECORD, f"record {index} {error}", at, error.help)


def _non_finite(rows: Array, columns: Indices | None, keep_missing: bool) -> RecordError | None:
    if np.isfinite(rows).all():
        return None
    for step, column in np.argwhere(np.isinf(rows) if keep_missing else ~np.isfinite(rows))[:1].tolist():
        name, is_nan = f"c{column if columns is None else columns[column]}", np.isnan(rows[step, column])
        help = "write finite numbers" + ", or set `missing` to say what to do" * bool(is_nan)
        return RecordError(f"holds {'NaN' if is_nan else 'an infinite number'} in `{name}` of step {step}", help)
    return None


def framed(payload: bytes) -> bytes:
    length = len(payload).to_bytes(8, "little")
    return b"".join([length, _checksum(length), payload, _checksum(payload)])


def holds_records(path: Path) -> bool:
    """Tell a TFRecord file by its first frame. A pipe is not looked into, as it can be read only once."""
    with suppress(OSError, EOFError, zlib.error):
        if path.is_file():
            with _opened(path) as file:
                return starts_with_record(file.read(_HEADER.size + 1))
    return False


def starts_with_record(head: bytes) -> bool:
    """Tell a frame, even a damaged one, so that it is reported as such and not as faulty text."""
    return _has_header(head) or (head[2:8].count(0) >= 4 and head[_HEADER.size :].startswith(_MESSAGE_STARTS))


def read_payloads(path: Path) -> Iterator[bytes]:
    """Go through the payloads, and raise `RecordError` at the first frame that is not sound."""
    try:
        with _opened(path) as file:
            while header := file.read(_HEADER.size):
                yield _payload(header, file)
    except EOFError:
        raise RecordError("is cut off", "copy the file again; if you write it, close the writer at the end") from None
    except zlib.error:
        raise RecordError("or one soon after it cannot be decompressed") from None
    except OSError as error:
        raise RecordError(f"cannot be read: {error.strerror}", "name a file that is whole and readable") from None


def _payload(header: bytes, file: io.BufferedIOBase) -> bytes:
    if len(header) < _HEADER.size:
        raise EOFError
    if not _has_header(header):
        raise RecordError("has a length that fails its checksum")
    length, _ = _HEADER.unpack(header)
    if length > _LARGEST:
        raise RecordError(f"claims {length:,} bytes, but {_LARGEST:,} is the most", "cut it into shorter sequences")
    payload, checksum = file.read(length), file.read(_CHECKSUM.size)
    if len(checksum) < _CHECKSUM.size:
        raise EOFError
    if checksum != _checksum(payload):
        raise RecordError("fails its checksum")
    return payload


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return _CHECKSUM.pack(((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _has_header(head: bytes) -> bool:
    return head[8 : _HEADER.size] == _checksum(head[:8])


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    with path.open("rb") as file:
        # A plain file starts with a length, which may well look like the mark of a compressed one.
        head = file.peek(_HEADER.size)
        is_zlib = len(head) > 1 and head[0] % 16 == zlib.DEFLATED and int.from_bytes(head[:2]) % 31 == 0
        is_compressed = (is_zlib or head.startswith(b"\x1f\x8b")) and not _has_header(head)
        yield io.BufferedReader(_Inflating(file), _HEADER.size + 1) if is_compressed else file


class _Inflating(io.RawIOBase):
    """This inflates GZIP or ZLIB streams no further than is asked for, so that a fault shows where it is."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._stream = file, zlib.decompressobj(_GZIP_OR_ZLIB)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            rest = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            compressed = rest or self._file.read(_BLOCK)
            if self._stream.eof:
                if not compressed:
                    return 0
                self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            if content := self._stream.decompress(compressed, min(len(buffer), _MOST_INFLATED)):
                buffer[: len(content)] = content
                return len(content)
            if not compressed and not self._stream.eof:
                raise EOFError


def write_records(path: str | os.PathLike[str], arrays: Iterable[ArrayLike], *, version: Literal[1, 2] = 2) -> None:
    """Write sequences of vectors as a TFRecord file, which a `series` input, TensorFlow and OpenNMT-tf read.

    Args:
        path: compressed with GZIP if it ends in `.gz`. The file appears whole or not at all.
        arrays: a (steps, width) array for each example, all of one width. They are taken one at a time, as float32.
        version: of OpenNMT-tf, whose layout to use.
    """
    if version not in (1, 2):
        raise ValueError(f"`version` is 1 or 2, not {version!r}")
    records = (framed(serialize_vectors(matrix, version)) for matrix in _matrices(arrays))
    write_atomically(Path(path), _gzipped(records) if Path(path).suffix.lower() == ".gz" else records)


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)  # with gzip's header
    yield from map(compressor.compress, chunks)
    yield compressor.flush()


def _matrices(arrays: Iterable[ArrayLike]) -> Iterator[Array]:
    width = 0
    for index, given in enumerate(arrays):
        matrix = np.asarray(given, "<f4")
        matrix = matrix.reshape(0, width) if matrix.shape == (0,) else matrix
        if matrix.ndim == 2 and len(matrix):
            width = width or matrix.shape[1]
        if matrix.ndim != 2 or (len(matrix) and (not width or matrix.shape[1] != width)):
            raise ValueError(f"example {index} has the shape {matrix.shape}, and not (steps, {width or 'width'})")
        yield matrix
