"""Users' text files are read here, and ours are written, with the system's errors turned into findings."""

import glob
import gzip
import os
import re
import secrets
import shutil
import socket
import stat
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from io import BufferedIOBase, BufferedReader, RawIOBase
from pathlib import Path
from typing import Any

import psutil

from seqwright.findings import Code, Location, refusal

_GZIP_MAGIC = b"\x1f\x8b"
PARTIAL = ".partial"  # ends the name of what is still being written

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
    protect(path)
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


def is_utf8(text: str) -> bool:
    """Tell text from a file's name in another encoding, whose bytes Python keeps as lone surrogates."""
    return text.isascii() or text.encode(errors="ignore").decode() == text


def require_utf8_name(path: Path) -> Path:
    """Refuse a path that no table, cache or model file could hold. Old zip archives unpack to such names."""
    if not is_utf8(str(path)):
        help = "rename the file or its folder; `convmv` converts many names at once"
        raise refusal(Code.NOT_UTF8, "this path is not UTF-8", Location.of(path), help)
    return path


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


# Files that no output of ours is ever meant to replace, by their names and first bytes.
_HEAD_BYTES = 2**16
_WEIGHTS_NAME = re.compile(r".*\.(safetensors|onnx|pt|pth|ckpt|h5|keras|gguf)|model\.bin|.*ckpt-\d+\.(index|data-.*)")
_SAFETENSORS = re.compile(rb'....\0\0\0\0\{\s*"', re.DOTALL)
_RECORDING = re.compile(
    rb"(RIF[FX]|RF64)....WAVE|FORM....AIF|....ftyp|fLaC|OggS|ID3[\2-\4]|NIST_1A"
    rb"|\.snd\0|caff\0|riff\.\x91|\xff[\xf1-\xf3\xf9-\xfb]|\x1aE\xdf\xa3|#!AMR",
    re.DOTALL,
)
_CONFIGS = {
    (".yaml", ".yml"): re.compile(rb"^\W*(data|model_dir|params)\W?:", re.MULTILINE),
    (".cfg", ".flags"): re.compile(rb"^--\w", re.MULTILINE),
    (".arch",): re.compile(rb"\S"),
}

_Named = Callable[[], Iterable[Path]]
# The files that the running command reads, each with a way to list those that it names in turn.
_protected: ContextVar[dict[Path, _Named] | None] = ContextVar("protected", default=None)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Keep the block from replacing a file that it reads through `reading`, or that it passes to `protect`."""
    token = _protected.set(dict(_protected.get() or {}))
    try:
        yield
    finally:
        _protected.reset(token)


def protect(path: Path, named: _Named = tuple) -> None:
    """Protect a file, and those `named` in it, until the end of `protecting_inputs`. They are listed only if needed."""
    if (protected := _protected.get()) is not None and protected.get(path, tuple) is tuple:
        protected[path] = named


def file_head(path: Path) -> bytes:
    """Return the first bytes of a regular file, and none for anything else."""
    with writing(path):
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)


def require_replaceable(path: Path, *, is_earlier_model: bool = False) -> None:
    """Refuse to write at `path` if that would lose an input, a model, a config or a recording.

    The caller can vouch that the model there is an earlier one of those that it writes.
    """
    if not (head := file_head(path)):
        return
    protected = dict(_protected.get() or {})  # listing the named files may read others
    inputs = (file for read, named in protected.items() for file in (read, *named()))
    if any(_is_same_file(path, file) for file in inputs):
        reason = "this command reads it, or the model's config names it"
    elif not is_earlier_model and (_SAFETENSORS.match(head) or _WEIGHTS_NAME.fullmatch(path.name)):
        reason = "it is a model or a checkpoint"
    elif _RECORDING.match(head):
        reason = "it is a recording"
    elif any(path.suffix in suffixes and start.search(head) for suffixes, start in _CONFIGS.items()):
        reason = "it is a config"
    elif not os.access(path, os.W_OK):  # a rename would succeed all the same
        reason = "it is read-only"
    else:
        return
    help = "name another file, or move this one away"
    raise refusal(Code.UNWRITABLE_PATH, f"this file is not replaced: {reason}", Location.of(path), help)


def require_writable(path: Path) -> None:
    """Refuse now, and change nothing there, if `write_atomically` would refuse `path` after long work."""
    require_replaceable(path)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()


def write_atomically(
    path: Path,
    content: bytes | Iterable[bytes | memoryview],
    *,
    is_own: bool = False,
    like: Path | None = None,
    durable: bool = True,
) -> None:
    """Write a file in one step: whatever interrupts us or writes beside us, it holds one whole content.

    Args:
        content: the bytes, or their parts, which are taken one at a time.
        is_own: the caller has made sure that it may replace what is there. Otherwise `require_replaceable` decides.
        like: the file whose permissions and owner it gets. By default, the one that it replaces.
        durable: wait for the disk, so that a power cut is survived too.
    """
    chunks = [content] if isinstance(content, bytes) else content
    if not is_own:
        require_replaceable(path)
    with writing(path):
        if path.exists() and not path.is_file():  # a pipe or a device, which is to be written to and not replaced
            with path.open("wb") as file:
                file.writelines(chunks)
            return
        target = path.resolve()
        like = like or target
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = partial_path(target.parent, target.name)
        try:
            mode = 0o600 if like.exists() else 0o666  # private until it has the other's permissions
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines(chunks)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            if not is_own:  # making the content may have read more files
                require_replaceable(path)
            copy_permissions(like, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def partial_path(folder: Path, name: str) -> Path:
    """Return a path in `folder` that no other writer of `name` has, and remove those that killed writers have left."""
    prefix = f".{name[:40]}.{zlib.crc32(socket.gethostname().encode()):x}-"
    for leftover in folder.glob(f"{glob.escape(prefix)}*{PARTIAL}"):
        process = leftover.name.removeprefix(prefix).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            with suppress(OSError):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    return folder / f"{prefix}{os.getpid()}-{secrets.token_hex(4)}{PARTIAL}"


def copy_permissions(source: Path, path: Path) -> None:
    """Give `path` the mode of `source`, if that exists, and its owner and group where we may."""
    with suppress(FileNotFoundError):
        status = source.stat()
        mode = stat.S_IMODE(status.st_mode)
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(path, -1, status.st_gid)
                os.chown(path, status.st_uid, -1)
            if path.stat().st_gid != status.st_gid:  # what that group may do is not for ours
                mode &= ~stat.S_IRWXG
        with suppress(PermissionError):  # some file systems have no modes
            path.chmod(mode)


def _is_same_file(path: Path, other: Path) -> bool:
    with suppress(OSError, ValueError):
        return path.samefile(other)
    return False
