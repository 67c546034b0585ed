"""This module finds sequences that overlap, because another tool has cut them as windows from a longer series.

One sequence continues another if it holds that one's last rows, and more after them. Rows are compared by a fingerprint
of a few in a row, so windows that were scaled one by one, or that share fewer rows, are not found.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from seqwright.data.lazy import Indices
from seqwright.data.memmap import Array

_FEWEST_ROWS, _LONG = 4, 1000
# By the sequences' length, the rows in a fingerprint. Quiet audio needs many of them to tell places apart.
_RUNS = ((_LONG, 32), (16, 8), (5, 4), (_FEWEST_ROWS, 2))
# A probe looks for the ends of many sequences within a few others. These bound its work.
_MOST_PROBED, _READ_NUMBERS, _PROBED_NUMBERS, _LARGEST_WINDOW = 4000, 2**26, 2**17, 2**19
_NUMBERS_PER_BLOCK = 2**20
_FEWEST_FOUND, _OVER_CHANCE = 3, 3
_NOWHERE = np.iinfo(np.int64).max
_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Arrays(Protocol):
    """These are one field's examples, each an array (rows, *features)."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Array: ...

    def __iter__(self) -> Iterator[Array]: ...


@dataclass(frozen=True)
class Continuations:
    """A `Continuations` says, for each sequence, which other one carries it on by the fewest rows."""

    ends: Array  # the fingerprint of each one's last rows
    successors: Indices  # -1 where there is none
    extra_rows: Indices  # that the successor has after them


@dataclass(frozen=True)
class Overlaps:
    """An `Overlaps` says where each window lies in the series that it was cut from."""

    series: Indices  # of each window, numbered from 0
    rows_after: Indices  # from the window's end to that of its series
    lengths: Indices

    def split_ends(self, count: int) -> tuple[Indices, Indices]:
        """Return the windows to train on, and about `count` from the ends of the series that share no row with them.

        The windows that reach into both parts are in neither.
        """
        series, sizes = self.series, np.bincount(self.series)
        order = np.lexsort((self.rows_after, series))
        ranks = np.argsort(order) - (sizes.cumsum() - sizes)[series]  # 0 for the last window of a series
        shares = np.round(sizes * count / len(series))
        is_held = ranks < np.maximum(shares, sizes == sizes.max())[series]
        held_rows = np.zeros(len(sizes), np.int64)
        np.maximum.at(held_rows, series[is_held], (self.rows_after + self.lengths)[is_held])
        return np.flatnonzero(self.rows_after >= held_rows[series]), np.flatnonzero(is_held)


def find_overlaps(sequences: Arrays) -> Overlaps | None:
    """Join windows back into their series. Return None if the sequences are no overlapping windows."""
    if (found := find_continuations(sequences, sequences)) is None:
        return None
    # Windows that end alike have one successor; the last ones of a series follow the first of their kind.
    _, firsts, kinds = np.unique(found.ends, return_index=True, return_inverse=True)
    last = np.where(found.ends == 0, np.arange(len(kinds)), firsts[kinds])
    series, rows_after = np.where(found.successors < 0, last, found.successors), found.extra_rows
    for _ in range(len(series).bit_length()):  # each round doubles the way that has been followed
        series, rows_after = series[series], rows_after + rows_after[series]
    if (found.successors[series] >= 0).any():
        return None  # they go round in a circle: a periodic signal, whose every part repeats any other
    lengths = np.array([len(_as_rows(each)) for each in sequences])
    return Overlaps(np.unique(series, return_inverse=True)[1], rows_after, lengths)


def find_continuations(sequences: Arrays, among: Arrays) -> Continuations | None:
    """Find what continues each sequence `among` others. Return None if a sample shows no more of that than chance."""
    if min(len(sequences), len(among)) < _FEWEST_FOUND:
        return None
    size = max(1.0, float(np.mean([_size(among[index]) for index in _spread(len(among), 8)])))
    if size > _LARGEST_WINDOW:
        return None
    probed = [_as_rows(among[index]) for index in _spread(len(among), max(8, int(_PROBED_NUMBERS / size)))]
    if (fingerprints := _Fingerprints.suiting(probed)) is None:
        return None
    chosen = _spread(len(sequences), int(_READ_NUMBERS / size))
    some = [_as_rows(sequences[index])[-fingerprints.run :].copy() for index in chosen]
    runs = np.sort(np.concatenate([runs[extra > 0] for runs, _, extra in fingerprints.of_runs(probed)]))
    # Where few values are possible, rows recur by chance, and then just as often backwards.
    found, by_chance = (
        np.count_nonzero(np.searchsorted(runs, ends, "right") - np.searchsorted(runs, ends))
        for ends in (np.setdiff1d(fingerprints.of_ends(some, backwards), np.uint64(0)) for backwards in (False, True))
    )
    if found < _FEWEST_FOUND + _OVER_CHANCE * by_chance:
        return None

    ends = fingerprints.of_ends(sequences)
    wanted, kinds = np.unique(ends, return_inverse=True)
    best = np.full(len(wanted), _NOWHERE)  # extra rows and successor, in one number
    for runs, owners, extra in fingerprints.of_runs(among):
        places = np.minimum(np.searchsorted(wanted, runs), len(wanted) - 1)
        hits = (wanted[places] == runs) & (runs != 0) & (extra > 0)
        np.minimum.at(best, places[hits], extra[hits] * len(among) + owners[hits])
    is_continued, (extra_rows, successors) = best[kinds] != _NOWHERE, np.divmod(best[kinds], len(among))
    return Continuations(ends, np.where(is_continued, successors, -1), extra_rows * is_continued)


@dataclass(frozen=True)
class _Fingerprints:
    """A `_Fingerprints` gives a number for each run of rows, or 0 for one that hardly changes."""

    run: int  # rows, a power of two
    factors: Array  # for each column; 0 for one that is left out

    @classmethod
    def suiting(cls, sample: list[Array]) -> "_Fingerprints | None":
        """Leave out the columns that start alike in every sequence, such as a count of its steps."""
        if len(sample) < 2 or (length := int(np.median([len(rows) for rows in sample]))) < _FEWEST_ROWS:
            return None
        run = next(run for shortest, run in _RUNS if length >= shortest)
        usable = [rows for rows in sample if len(rows) >= length and rows.shape[1] == sample[0].shape[1]]
        if len(usable) < 2:
            return None
        starts = np.stack([_bits(rows[:length]) for rows in usable])
        differs = (starts != starts[0]).any((0, 1))
        factors = np.random.default_rng(0).integers(2**62, size=len(differs), dtype=np.uint64) * 2 + 1
        return cls(run, factors * differs)

    def of_ends(self, sequences: Arrays, backwards: bool = False) -> Array:
        """Return the fingerprint of each sequence's last run."""
        ends = np.zeros((len(sequences), self.run), np.uint64)
        for index, rows in enumerate(map(_as_rows, sequences)):
            if len(rows) >= self.run and rows.shape[1] == len(self.factors):
                ends[index] = _bits(rows[-self.run :]) @ self.factors
        return self._rolled((ends[:, ::-1] if backwards else ends).ravel())[:: self.run]

    def of_runs(self, sequences: Arrays) -> Iterator[tuple[Array, Indices, Indices]]:
        """Yield, a block at a time, every run's fingerprint, its sequence, and the rows that this has after it."""
        block: list[Array] = []
        numbers = 0
        for index, rows in enumerate(map(_as_rows, sequences)):
            block.append(rows if rows.shape[1] == len(self.factors) else np.zeros((0, len(self.factors))))
            numbers += rows.size
            if numbers >= _NUMBERS_PER_BLOCK or index == len(sequences) - 1:
                lengths = np.array([len(rows) for rows in block])
                runs = self._rolled(_bits(np.concatenate(block)) @ self.factors)
                owners = np.repeat(np.arange(len(block)), lengths)[: len(runs)]
                extra = lengths.cumsum()[owners] - np.arange(len(runs)) - self.run  # below 0 across two sequences
                yield runs, owners + index + 1 - len(block), extra
                block, numbers = [], 0

    def _rolled(self, rows: Array) -> Array:
        """Combine the rows' own fingerprints into one for the run that starts at each."""
        if len(rows) < self.run:
            return rows[:0]
        changes = np.r_[0, np.cumsum(rows[1:] != rows[:-1])]
        varies = changes[self.run - 1 :] - changes[: len(rows) - self.run + 1] >= self.run / 2
        width = 1
        while width < self.run:
            rows = (rows[:-width] ^ rows[:-width] >> np.uint64(29)) * _FACTOR + rows[width:]
            width *= 2
        return np.asarray(rows * varies)


def _as_rows(example: Array) -> Array:
    """Return (rows, columns). A single row may be a window too, with a column for each lag."""
    rows = np.asarray(example)
    rows = rows.reshape(len(rows), int(np.prod(rows.shape[1:])))
    return rows.T if len(rows) == 1 else rows


def _bits(rows: Array) -> Array:
    return np.ascontiguousarray(rows, np.float32).view(np.uint32).astype(np.uint64)


def _spread(total: int, most: int) -> list[int]:
    """Return up to `most` indices in rising order. They are random, as windows at even steps may never meet."""
    return sorted(np.random.default_rng(0).choice(total, min(total, most, _MOST_PROBED), replace=False).tolist())


def _size(example: Array) -> int:
    """Count an example's numbers without reading them all."""
    return len(example) * np.size(example[:1])
