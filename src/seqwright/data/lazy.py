"""This module holds sequences that fetch their items when asked, so that a corpus is never in memory as a whole."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

Item = TypeVar("Item")
Indices = NDArray[np.int64]

_CHUNK = 2**13  # indices made at a time


def narrowed(integers: NDArray[Any]) -> NDArray[Any]:
    """Cast to the smallest signed type that fits. Such an array is for looking up: sums in it may overflow."""
    largest = max(int(integers.max(initial=0)), -int(integers.min(initial=0)))
    return integers.astype(np.min_scalar_type(-largest - 1), copy=False)


def evenly_spaced(count: int, most: int) -> Indices:
    """Return up to `most` of the indices below `count`, from the first to the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).astype(np.int64))


class Lazy(Sequence[Item]):
    """A `Lazy` sequence reads the items that are picked, and keeps none. A slice of it is a list."""

    @abstractmethod
    def pick(self, indices: Indices) -> Iterator[Item]: ...

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        chosen = range(len(self))[index]
        return list(self._along(chosen)) if isinstance(chosen, range) else next(self.pick(np.array([chosen])))

    def __iter__(self) -> Iterator[Item]:
        return self._along(range(len(self)))

    def _along(self, indices: range) -> Iterator[Item]:
        chunks = (indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK))
        return chain.from_iterable(self.pick(np.arange(each.start, each.stop, each.step)) for each in chunks)


def picked(items: Sequence[Item], indices: Indices) -> Iterator[Item]:
    return items.pick(indices) if isinstance(items, Lazy) else map(items.__getitem__, indices.tolist())


class Chosen(Lazy[Item]):
    """This is a view of the `items` at the given `indices`."""

    def __init__(self, items: Sequence[Item], indices: Indices) -> None:
        self._items, self._indices = items, indices

    def __len__(self) -> int:
        return len(self._indices)

    def pick(self, indices: Indices) -> Iterator[Item]:
        return picked(self._items, self._indices[indices].astype(np.int64))


class Chained(Lazy[Item]):
    """This is a view of several sequences, one after another."""

    def __init__(self, parts: Sequence[Sequence[Item]]) -> None:
        self._parts, self._firsts = parts, np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def pick(self, indices: Indices) -> Iterator[Item]:
        owners = np.searchsorted(self._firsts, indices, side="right") - 1
        changes = np.flatnonzero(np.diff(owners)) + 1
        runs = zip(np.split(owners, changes), np.split(indices - self._firsts[owners], changes), strict=True)
        return chain.from_iterable(picked(self._parts[owner[0]], own) for owner, own in runs if len(own))


class Mapped(Lazy[Item]):
    """This is `map` as a sequence: each item is made from those of the `sources` when it is asked for."""

    def __init__(self, change: Callable[..., Item], *sources: Sequence[Any]) -> None:
        self._change, self._sources = change, sources

    def __len__(self) -> int:
        return len(self._sources[0])

    def pick(self, indices: Indices) -> Iterator[Item]:
        return map(self._change, *(picked(source, indices) for source in self._sources))


class Spans(Lazy[Item]):
    """Each item is a run of rows, which `read(start, stop)` gives. The runs follow one another up to their `ends`.

    Where one run lies soon after another, more of them are likely, so `ahead` more rows are read with it.
    """

    def __init__(self, read: Callable[[int, int], Any], ends: NDArray[Any], ahead: int) -> None:
        self._read, self._ends, self._ahead = read, ends, ahead

    def __len__(self) -> int:
        return len(self._ends)

    def pick(self, indices: Indices) -> Iterator[Item]:
        starts, ends = np.where(indices > 0, self._ends[indices - 1], 0), self._ends[indices]
        low, high, last = 0, -1, int(ends.max(initial=0))
        block: Any = None
        for start, stop in zip(starts.tolist(), ends.tolist(), strict=True):
            if start < low or stop > high:
                is_near = high >= 0 and low <= start <= high + self._ahead // 8
                low, high = start, min(stop + self._ahead * is_near, last)
                block = self._read(low, high)
            yield block[start - low : stop - low]
