"""Users' text files are read here, and ours are written, with the system's errors turned into findings."""

import gzip
import os
import shutil
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import Any

from seqwright.findings import Code, Location, refusal

_GZIP_MAGIC = b"\x1f\x8b"

LARGEST_SETTINGS = 2**20  # bytes in a config, or in a file that describes a network
_LARGEST_TEXT = 2**28  # bytes in any other text that is read whole, such as a lexicon
_LONGEST_LINE = 2**24  # bytes
_FREELY_UNPACKED = 2**24  # bytes
_MOST_EXPANSION = 500  # text shrinks to a fifth, and a table of zeros and ones to a hundredth


class _Unpacked(RawIOBase):
    """This stream gives the content of a gzip file, unless it grows out of all proportion."""

    def __init__(self, file: BufferedIOBase) -> None:
        self._file, self._content = file, gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count, size = self._content.readinto(memoryview(buffer)[:_FREELY_UNPACKED]), self._content.tell()
        if size > _FREELY_UNPACKED and self._file.seekable() and size > _MOST_EXPANSION * self._file.tell():
            raise OSError(f"it unpacks to over {_MOST_EXPANSION} times its size; if that is right, unpack it first")
        return count


@contextmanager
def reading(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, and decompress it if it is gzip. A failure to read it is reported as a finding."""
    try:
        with path.open("rb") as file:
            yield BufferedReader(_Unpacked(file), 2**16) if file.peek(2).startswith(_GZIP_MAGIC) else file
    except FileNotFoundError:
        raise refusal(Code.MISSING_FILE, "this file does not exist", Location.of(path), "check its path") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        help = "name a file that is whole and readable"
        raise refusal(Code.UNREADABLE_FILE, f"this file cannot be read: {reason}", Location.of(path), help) from None


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """Read a whole file, and refuse one of over `most` bytes."""
    with reading(path) as file:
        if most is None:
            return file.read()
        if len(content := file.read(most + 1)) > most:
            message = f"this file holds over {most // 2**20} MiB, which is the most for one of its kind"
            raise refusal(Code.NOT_SUPPORTED, message, Location.of(path), "check that this is the right file")
        return content


def decode(content: bytes, path: Path, lines_before: int = 0) -> str:
    """Decode UTF-8, without a byte-order mark and with LF line ends. A later part of a file has `lines_before` it."""
    lead = b"\n" * (lines_before > 0)  # the line end before it, so that the part is read as it is in the whole
    content, first_line = lead + content, lines_before + 1 - len(lead)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        at = Location.of(path, error.object.count(b"\n" if b"\n" in content else b"\r", 0, error.start) + first_line)
        message = f"byte 0x{error.object[error.start]:02x} is not UTF-8"
        raise refusal(Code.NOT_UTF8, message, at, "save the file as UTF-8 text") from None
    if "\0" in text:
        at = Location.of(path, text.count("\n", 0, text.index("\0")) + first_line)
        help = "save the file as UTF-8 text; UTF-16 and binary files hold such bytes"
        raise refusal(Code.NOT_UTF8, "this line holds a NUL byte", at, help)
    # Among LF line ends, a lone CR is a stray character: to break there would shift parallel files.
    text = text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")
    return text.replace("\n\ufeff", "\n")[len(lead) :]  # files that were joined have each brought their mark


def on_disk(folder: Path, typed: str) -> Path:
    """Follow a path that may come from another system: with backslashes, or with accents stored the other way."""
    if os.path.lexists(folder / typed):
        return folder / typed
    for part in Path(typed.replace("\\", "/")).parts:
        spellings = (folder / unicodedata.normalize(form, part) for form in ("NFC", "NFD"))
        folder = next(filter(os.path.lexists, spellings), folder / part)
    return folder


def read_text(path: Path, most: int = _LARGEST_TEXT) -> str:
    """Read a whole text file, as `decode` gives it."""
    return decode(read_bytes(path, most), path)


def line_blocks(file: BufferedIOBase, path: Path, size: int) -> Iterator[bytes]:
    """Yield the content in parts of about `size` bytes, each ending with a line."""
    lines = 0
    while start := file.read(size):
        block = start + (rest := file.readline(_LONGEST_LINE))
        lines += block.count(b"\n")
        if len(rest) == _LONGEST_LINE and not rest.endswith(b"\n"):
            message, help = f"this line is longer than {_LONGEST_LINE // 2**20} MiB", "end each line with LF or CRLF"
            raise refusal(Code.NOT_SUPPORTED, message, Location.of(path, lines + 1), help)
        yield block


@contextmanager
def writing(path: Path, help: str = "choose another path, or free some disk space") -> Iterator[None]:
    """Report a failure to write at `path` as a finding."""
    try:
        yield
    except OSError as error:
        message = f"cannot write here: {error.strerror or error}"
        raise refusal(Code.UNWRITABLE_PATH, message, Location.of(path), help) from None


def free_disk(path: Path) -> int:
    """Return the free bytes where `path` is or would be made."""
    return shutil.disk_usage(next(folder for folder in (path, *path.absolute().parents) if folder.exists())).free


def write_atomically(path: Path, content: bytes | Iterable[bytes], durable: bool = True) -> None:
    """Replace `path` in one step: whatever interrupts us, it holds the old content or the new.

    Unless it is `durable`, that excludes a power cut, and nothing waits for the disk.
    """
    chunks = [content] if isinstance(content, bytes) else content
    with writing(path):
        if path.exists() and not path.is_file():  # a pipe or a device, which is to be written to and not replaced
            with path.open("wb") as file:
                file.writelines(chunks)
            return
        path = path.resolve()
        partial = path.with_name(f".{path.name}.partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.writelines(chunks)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
