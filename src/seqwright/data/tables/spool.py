"""This module holds bytes that are written once and read often: in memory while they are few, and else on disk."""

import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqwright.files import writing

MOST_IN_MEMORY = 2**25  # bytes


class Spool:
    """A `Spool` is an append-only file without a name. It is read, not mapped, so it leaves no pages in memory."""

    def __init__(self, in_memory: bool = False) -> None:
        self._file = tempfile.SpooledTemporaryFile(0 if in_memory else MOST_IN_MEMORY)  # noqa: SIM115
        self.size, self._in_memory = 0, in_memory
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    @property
    def is_on_disk(self) -> bool:
        return not self._in_memory and self.size > MOST_IN_MEMORY

    def append(self, content: Any) -> int:
        """Write the bytes of a buffer, and return the position at which they start."""
        start = self.size
        try:
            self._file.seek(start)
            self.size += self._file.write(content)
            self._file.flush()
        except OSError:
            with writing(Path(tempfile.gettempdir()), "free some disk space, or set TMPDIR to another folder"):
                raise
        return start

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


class SpooledMatrix:
    """This (rows, columns) matrix of float32 is written a column at a time, and read a run of rows at a time."""

    def __init__(self, columns: Iterable[NDArray[np.float32]], rows: int, in_memory: bool = False) -> None:
        self._spool, self._rows = Spool(in_memory), rows
        self._starts = [self._spool.append(np.ascontiguousarray(column, np.float32).data) for column in columns]
        self._whole: NDArray[np.float32] | None = None
        if in_memory or 4 * rows * len(self._starts) <= MOST_IN_MEMORY:
            self._whole = self.read(0, rows)
            del self._spool

    def read(self, start: int, stop: int) -> NDArray[np.float32]:
        if self._whole is not None:
            return self._whole[start:stop]
        values = np.empty((stop - start, len(self._starts)), np.float32)
        for index, first in enumerate(self._starts):
            values[:, index] = np.frombuffer(self._spool.read(first + 4 * start, 4 * len(values)), np.float32)
        return values
