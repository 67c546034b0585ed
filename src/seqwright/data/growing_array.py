"""This module holds an array that grows at its end, as the samples or the scores of a stream do."""

import numpy as np

from seqwright.data.memmap import Array


class Growing:
    """A `Growing` array copies each row a few times at most, however many are appended."""

    def __init__(self) -> None:
        self._room: Array = np.zeros(0, np.float32)
        self._length = 0

    def __len__(self) -> int:
        return self._length

    @property
    def array(self) -> Array:
        """Return a view of all rows, which later changes leave as it is."""
        return self._room[: self._length]

    def append(self, rows: Array) -> None:
        if (length := self._length + len(rows)) > len(self._room):
            room = np.empty((2 * length, *rows.shape[1:]), rows.dtype)
            if self._length:
                room[: self._length] = self.array
            self._room = room
        if len(rows):
            self._room[self._length : length], self._length = rows, length

    def drop(self, count: int) -> None:
        """Forget the first rows."""
        self._room, self._length = self._room[count:], self._length - count
