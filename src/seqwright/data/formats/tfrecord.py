"""The TFRecord container: payloads, each framed by its length and two checksums, in a file that may be compressed."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import google_crc32c

_HEADER = struct.Struct("<QI")  # the payload's length, and the checksum of that length
_CHECKSUM = struct.Struct("<I")
_LARGEST = 2**27  # bytes in one record
_MESSAGE_STARTS = (b"\x0a", b"\x12")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_BLOCK = 2**13  # bytes
_MOST_INFLATED = 2**20  # bytes at a time

COPY_AGAIN = "the file is damaged: copy or write it again"


class RecordError(Exception):
    """Why a record cannot be used."""

    def __init__(self, fault: str, help: str = COPY_AGAIN) -> None:
        super().__init__(fault)
        self.help = help


def framed(payload: bytes) -> bytes:
    length = len(payload).to_bytes(8, "little")
    return b"".join([length, _checksum(length), payload, _checksum(payload)])


def holds_records(path: Path) -> bool:
    """A pipe is not looked into, as it can be read only once."""
    with suppress(OSError, EOFError, zlib.error):
        if path.is_file():
            with _opened(path) as file:
                return starts_with_record(file.read(_HEADER.size + 1))
    return False


def starts_with_record(head: bytes) -> bool:
    """Also a damaged one, so that it is reported as such and not as faulty text."""
    return _has_header(head) or (head[2:8].count(0) >= 4 and head[_HEADER.size :].startswith(_MESSAGE_STARTS))


def read_payloads(path: Path) -> Iterator[bytes]:
    """Raises `RecordError` at the first frame that is not sound: nothing says where the next one starts."""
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
    """GZIP or ZLIB streams, one after another. It inflates no more than is asked for, so a fault shows where it is."""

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
