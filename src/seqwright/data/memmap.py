"""This module keeps arrays and texts in flat files. An array that is mostly zeros is kept without them."""

import atexit
import hashlib
import math
import shutil
import tempfile
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from seqwright.data.lazy import Indices, Lazy, Spans, narrowed
from seqwright.files import writing
from seqwright.settings import Record

Array = NDArray[Any]

_BLOCK = 2**20  # numbers written at a time
_NARROWEST_SPARSE = 16  # columns
_DENSEST_SPARSE = 0.2  # the share of numbers that are not zero
_ENTRIES_ON_TRIAL = 2**22  # so many may come before that share counts: the first rows need not be typical
_ENTRY = np.dtype([("column", "<i4"), ("value", "<f4")])


class ArrayHeader(Record):
    """An `ArrayHeader` is what it takes to open the files again."""

    dtype: str
    shape: tuple[int, ...]
    is_sparse: bool
    digest: str


@dataclass(frozen=True)
class Dense:
    array: Array
    file: pa.OSFile | None = None  # of which `array` is a map

    @classmethod
    def open(cls, path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> Self:
        """Map a file, or raise `ValueError` if it has another size."""
        with pa.memory_map(str(path)) as mapped:
            return cls(np.frombuffer(mapped.read_buffer(), dtype).reshape(shape), pa.OSFile(str(path)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.array.dtype

    def __len__(self) -> int:
        return len(self.array)

    def view(self, start: int, stop: int) -> Array:
        """Return mapped rows. They cost nothing until they are used, and then their pages stay in memory."""
        return self.array[start:stop]

    def read(self, start: int, stop: int) -> Array:
        """Return a copy of rows, so that a pass over a large file does not end with all of it in memory."""
        view = self.array[start:stop]
        if self.file is None or not view.size:
            return view
        return np.ndarray(view.shape, view.dtype, self.file.read_at(view.nbytes, start * self.array.strides[0]))


@dataclass(frozen=True)
class Sparse:
    shape: tuple[int, ...]  # (rows, columns)
    bounds: Dense  # (rows + 1,), where the entries of each row start
    entries: Dense
    dtype = np.dtype(np.float32)

    @classmethod
    def open(cls, path: Path, shape: tuple[int, ...]) -> Self:
        bounds = Dense.open(path.with_suffix(".bounds"), np.int64, (shape[0] + 1,))
        return cls(shape, bounds, Dense.open(path.with_suffix(".entries"), _ENTRY, (bounds.array[-1],)))

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, start: int, stop: int) -> Array:
        bounds = self.bounds.read(start, stop + 1)
        entries = self.entries.read(int(bounds[0]), int(bounds[-1]))
        rows = np.zeros((len(bounds) - 1, self.shape[1]), np.float32)
        rows[np.arange(len(rows)).repeat(bounds[1:] - bounds[:-1]), entries["column"]] = entries["value"]
        return rows

    view = read


Rows = Dense | Sparse


def open_rows(path: Path, form: ArrayHeader) -> Rows:
    if form.is_sparse:
        return Sparse.open(path, form.shape)
    return Dense.open(path.with_suffix(".values"), form.dtype, form.shape)


def write_rows(path: Path, arrays: Iterable[Array]) -> ArrayHeader:
    """Write the rows of `arrays` one after another, in files that differ from `path` by their suffix."""
    blocks = _blocks(arrays)
    first = next(blocks)
    blocks = chain([first], blocks)
    if first.dtype != np.float32 or first.ndim != 2 or first.shape[1] < _NARROWEST_SPARSE:
        return _write_dense(path, blocks)
    form = _write_sparse(path, blocks, first.shape[1])
    trial = Sparse.open(path, form.shape)
    if len(trial.entries) < _DENSEST_SPARSE * math.prod(form.shape):
        return form
    step = max(1, _BLOCK // first.shape[1])
    written = (trial.read(start, start + step) for start in range(0, len(trial) or 1, step))
    form = _write_dense(path, chain(written, blocks))
    del trial
    for suffix in (".bounds", ".entries"):
        path.with_suffix(suffix).unlink()
    return form


def _blocks(arrays: Iterable[Array]) -> Iterator[Array]:
    """Join the `arrays` into blocks. There is at least one, which may be empty."""
    held: list[Array] = []
    size, last = 0, np.zeros(0, np.float32)
    for last in arrays:
        if len(last):
            held.append(last)
            size += last.size + 32  # an array's own weight, which tells when they are tiny
        if size >= _BLOCK:
            yield np.concatenate(held)
            held, size = [], 0
    yield np.concatenate(held or [last[:0]])


def _write_dense(path: Path, blocks: Iterable[Array]) -> ArrayHeader:
    digest, rows = hashlib.sha256(), 0
    with path.with_suffix(".values").open("wb") as file:
        for block in blocks:
            file.write(content := block.tobytes())
            digest.update(content)
            rows += len(block)
    return ArrayHeader(
        dtype=block.dtype.str, shape=(rows, *block.shape[1:]), is_sparse=False, digest=digest.hexdigest()
    )


def _write_sparse(path: Path, blocks: Iterator[Array], width: int) -> ArrayHeader:
    """Write the `blocks` without their zeros, but stop and leave the rest once they have proved dense."""
    digest, rows, total = hashlib.sha256(), 0, 0
    with ExitStack() as stack:
        files = [stack.enter_context(path.with_suffix(suffix).open("wb")) for suffix in (".bounds", ".entries")]
        files[0].write(bytes(8))
        for block in blocks:
            places = np.flatnonzero(block.view(np.uint32) != 0)  # by its bits, -0.0 is no zero
            entries = np.empty(len(places), _ENTRY)
            entries["column"], entries["value"] = places % width, block.ravel()[places]
            ends = total + np.searchsorted(places, width * np.arange(1, len(block) + 1)).astype(np.int64)
            for file, content in zip(files, (ends.tobytes(), entries.tobytes()), strict=True):
                file.write(content)
                digest.update(content)
            rows, total = rows + len(block), total + len(entries)
            if total >= max(_DENSEST_SPARSE * rows * width, _ENTRIES_ON_TRIAL):
                break
    return ArrayHeader(dtype="<f4", shape=(rows, width), is_sparse=True, digest=digest.hexdigest())


_READ_AHEAD = 2**18  # bytes of text, or numbers
_CHUNK = 2**13  # texts written at a time


@contextmanager
def scratch_path() -> Iterator[Path]:
    """Yield a stem for temporary files. Those that were opened can still be read after it has gone."""
    with writing(Path(tempfile.gettempdir()), "free some disk space, or set TMPDIR to another folder"):
        folder = Path(tempfile.mkdtemp(prefix="seqwright-"))
        try:
            yield folder / "spool"
        finally:
            _left_over.append(folder)
            _remove_left_over()


_left_over: deque[Path] = deque()


@atexit.register
def _remove_left_over() -> None:
    """Remove the folders of `scratch_path`. Windows refuses while their files are open, so those are tried again."""
    for _ in range(len(_left_over)):
        with suppress(IndexError):  # another thread has taken it
            folder = _left_over.popleft()
            shutil.rmtree(folder, ignore_errors=True)
            if folder.exists():
                _left_over.append(folder)


class Texts(Lazy[str]):
    def __init__(self, path: Path, ends: Array) -> None:
        self.ends = ends  # in bytes
        self._content = Dense.open(path.with_suffix(".texts"), np.uint8, (ends[-1] if len(ends) else 0,))

    @classmethod
    def write(cls, path: Path, texts: Iterable[str]) -> Self:
        sizes, encoded = array("q"), map(str.encode, texts)
        with path.with_suffix(".texts").open("wb") as file:
            while chunk := list(islice(encoded, _CHUNK)):
                file.write(b"".join(chunk))
                sizes.extend(map(len, chunk))
        return cls(path, _ends(sizes))

    def __len__(self) -> int:
        return len(self.ends)

    def pick(self, indices: Indices) -> Iterator[str]:
        return map(bytes.decode, Spans[bytes](self._read, self.ends, _READ_AHEAD).pick(indices))

    def _read(self, start: int, stop: int) -> bytes:
        return self._content.read(start, stop).tobytes()


class Arrays(Lazy[Array]):
    def __init__(self, rows: Rows, ends: Array) -> None:
        self._rows, self._ends = rows, ends

    @classmethod
    def write(cls, path: Path, arrays: Iterable[Array]) -> Self:
        lengths = array("q")
        return cls(open_rows(path, write_rows(path, measured(arrays, lengths))), _ends(lengths))

    @property
    def lengths(self) -> Indices:
        return np.diff(self._ends, prepend=0).astype(np.int64)

    def __len__(self) -> int:
        return len(self._ends)

    def pick(self, indices: Indices) -> Iterator[Array]:
        ahead = _READ_AHEAD // max(1, math.prod(self._rows.shape[1:]))
        return Spans[Array](self._rows.read, self._ends, ahead).pick(indices)


def measured(examples: Iterable[Array | Iterator[Array]], lengths: "array[int]") -> Iterator[Array]:
    """Yield the `examples` in blocks, and add the rows of each to `lengths`."""
    for example in examples:
        lengths.append(0)
        for block in (example,) if isinstance(example, np.ndarray) else example:
            lengths[-1] += len(block)
            if block.size <= _BLOCK:
                yield block
            else:  # in parts, as each is copied on its way to the disk
                yield from np.array_split(block, min(len(block), math.ceil(block.size / _BLOCK)))


def _ends(sizes: "array[int]") -> Array:
    ends = np.frombuffer(sizes, np.int64)
    return narrowed(np.cumsum(ends, out=ends))
