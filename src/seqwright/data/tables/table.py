"""This module holds a table of text cells, which is written a block at a time and may be larger than memory.

Cells stay text until a field says what it needs, so that a bad one can be shown as it was typed.
"""

import copy
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from seqwright.data.examples import Indices, Places
from seqwright.data.faults import Fault
from seqwright.data.lazy import Lazy, Mapped, narrowed
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.spool import Spool
from seqwright.findings import Code, Location, quoted, refusal, suggestion

Mask = NDArray[np.bool_]

TOKEN_LISTS = {b"tokens": b""}  # the metadata of a block's column whose texts were lists, and so are no numbers

_SAMPLED_ROWS = 1000
_FEW_ROWS = 32
_BYTES_PER_PICK = 2**18

nfc = partial(unicodedata.normalize, "NFC")


class Declared(NamedTuple):
    """`Declared` is what a format itself says of the roles of its columns, so that `init` need not guess them."""

    group_by: str | None = None
    target: str | None = None
    type: Literal["values", "classes", "text"] | None = None  # of the target
    horizon: int | None = None
    source: str | None = None  # the column of texts to read


@dataclass(frozen=True)
class Block:
    """A `Block` is a run of rows, as a format reads them. A row with a fault keeps its place, with any cells."""

    cells: pa.Table  # of strings, without the spaces around each; a column of another type is refused if it is read
    places: Places  # of the rows
    faults: Mapping[int, Fault] = field(default_factory=dict)  # by the row's index in this block

    @classmethod
    def of_rows(
        cls, names: Sequence[str], rows: Sequence[Sequence[str]], places: Places, faults: Mapping[int, Fault] = {}
    ) -> Self:
        """Make a block of `rows`. One with too few cells is filled up with empty ones, and one with too many is cut."""
        columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(len(names))]
        return cls(pa.table([pa.array(cells, pa.string()) for cells in columns], list(names)), places, faults)

    def __len__(self) -> int:
        return len(self.places.lines)

    def take(self, rows: Indices) -> Self:
        if len(rows) == len(self) and (rows == np.arange(len(self))).all():
            return self
        faulty = np.flatnonzero(np.isin(rows, list(self.faults))).tolist()
        faults = {index: self.faults[int(rows[index])] for index in faulty}
        return type(self)(self.cells.take(rows), self.places.take(rows), faults)


class Column(Lazy[str]):
    """A `Column` is the cells under one name, as they were typed."""

    def __init__(self, name: str, spool: Spool, bounds: Indices, positions: Mapping[int, tuple[int, int]]) -> None:
        self.name = name
        self._spool = spool
        self._bounds = bounds  # (blocks + 1,), the row at which each block starts
        self._positions = positions  # in the spool, of the offsets and the text, for each block that has this column

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def chunks(self) -> Iterator[pa.Array]:
        """Go through all cells, a block at a time."""
        return (self._read(block, 0, rows) for block, rows in enumerate(np.diff(self._bounds).tolist()) if rows)

    def where(self, test: Callable[[pa.Array], pa.Array | Mask]) -> Mask:
        """Mark the cells that pass a `test`, which is given a block of them at a time."""
        return np.concatenate([np.zeros(0, np.bool_), *(np.asarray(test(cells), np.bool_) for cells in self.chunks())])

    def is_empty(self) -> Mask:
        return self.where(lambda cells: pc.equal(cells, ""))

    def take(self, rows: Indices) -> pa.Array:
        if len(self._bounds) == 2 and 0 < len(self) <= 2 * len(rows):  # most of one block, as of a single example
            return self._read(0, 0, len(self)).take(rows)
        wanted, inverse = np.unique(rows, return_inverse=True)
        blocks, firsts = np.unique(np.searchsorted(self._bounds, wanted, side="right") - 1, return_index=True)
        parts = [pa.array([], pa.string())]
        for block, own in zip(blocks.tolist(), np.split(wanted, firsts[1:]), strict=False):
            start, stop = own[[0, -1]] - self._bounds[block] + (0, 1)
            parts.append(self._read(block, int(start), int(stop)).take(own - own[0]))
        return pa.concat_arrays(parts).take(inverse)

    def pick(self, indices: Indices) -> Iterator[str]:
        if 0 < len(indices) <= _FEW_ROWS and (np.diff(indices) == 1).all():  # as for each finding, and each forecast
            block = int(np.searchsorted(self._bounds, indices[0], side="right")) - 1
            if indices[-1] < self._bounds[block + 1]:
                start = int(indices[0] - self._bounds[block])
                return map(str, self._read(block, start, start + len(indices)).to_pylist())
        count = 1 + _BYTES_PER_PICK * len(self) // max(self._spool.size, 1)  # few at a time, if the rows are long
        parts = (indices[start : start + count] for start in range(0, len(indices), count))
        return (cell for rows in parts for cell in self.take(rows).to_pylist())

    def sample(self, count: int = _SAMPLED_ROWS) -> pa.Array:
        """Return at least `count` cells, or all, from all over the column."""
        if len(self._bounds) == 2 and len(self) < 2 * count:
            return self._read(0, 0, len(self))
        return self.take(np.arange(0, len(self), max(1, len(self) // count)))

    def texts(self) -> Sequence[str]:
        """Return the cells in one Unicode form."""
        return Mapped(nfc, self)

    def factorize(self) -> tuple[Array, pa.Array]:
        """Return a number for each cell and the text of each number. They count from 0, in the order of first use."""
        own_codes, own_texts = [], [pa.array([], pa.large_string())]
        for cells in self.chunks():
            encoded = pc.dictionary_encode(cells)
            texts = encoded.dictionary
            if not pc.all(pc.string_is_ascii(texts)).as_py():
                texts = pa.array(map(nfc, texts.to_pylist()))
            own_codes.append(narrowed(encoded.indices.to_numpy()))
            own_texts.append(texts.cast(pa.large_string()))
        merged = pc.dictionary_encode(pa.concat_arrays(own_texts))
        renumbered = np.split(narrowed(merged.indices.to_numpy()), np.cumsum(list(map(len, own_texts))))
        codes = [numbers[own] for numbers, own in zip(renumbered[1:], own_codes, strict=False)]
        return np.concatenate([renumbered[0], *codes]), merged.dictionary

    def _read(self, block: int, start: int, stop: int) -> pa.Array:
        if block not in self._positions:
            return pa.repeat("", stop - start)
        offsets_at, text_at = self._positions[block]
        offsets = np.frombuffer(self._spool.read(offsets_at + 4 * start, 4 * (stop - start + 1)), np.int32)
        text = self._spool.read(text_at + int(offsets[0]), int(offsets[-1] - offsets[0]))
        return pa.StringArray.from_buffers(stop - start, pa.py_buffer(offsets - offsets[0]), pa.py_buffer(text))


class Table:
    """A `Table` gathers the `blocks` of one file, of which there must be at least one.

    A column that some block lacks is empty there. Only the place of each row stays in memory, unless the table is
    small or is to be kept `in_memory`.
    """

    def __init__(
        self, blocks: Iterable[Block], header: Location | None = None, delimiter: str = ",", in_memory: bool = False
    ) -> None:
        self.delimiter, self.in_memory = delimiter, in_memory
        self.declared: Declared | None = None
        self.embedded: dict[str, Sequence[Callable[[], bytes] | None]] = {}  # by column, what reads each row's file
        self._spool, self._token_lists = Spool(in_memory), set[str]()
        positions: dict[tuple[str, int], dict[int, tuple[int, int]]] = defaultdict(dict)
        faulty_rows: dict[Fault, array[int]] = defaultdict(lambda: array("q"))
        places, bounds, unreadable = [], [0], {}
        for number, block in enumerate(blocks):
            seen = Counter[str]()  # two columns may share a name
            for name, cells in zip(block.cells.column_names, block.cells.columns, strict=True):
                key, seen[name] = (name, seen[name]), seen[name] + 1
                own = positions[key]
                if cells.type == pa.string():
                    own[number] = self._write(cells.combine_chunks())
                else:
                    unreadable[key] = "list" if pa.types.is_list(cells.type) else str(cells.type)
            self._token_lists |= {nfc(each.name.strip()) for each in block.cells.schema if each.metadata == TOKEN_LISTS}
            for row, fault in block.faults.items():
                faulty_rows[fault].append(bounds[-1] + row)
            places.append(block.places.narrowed())
            bounds.append(bounds[-1] + len(block))
        if self._spool.is_on_disk:
            pa.default_memory_pool().release_unused()  # else Arrow keeps what the parsing took
        self.names = [nfc(name.strip()) for name, _ in positions]
        self.places = Places.concatenated(places)  # of the rows
        self.header = header or self.places.whole
        self.faults = {fault: np.sort(rows) for fault, rows in faulty_rows.items()}
        self._positions, self._bounds = list(positions.values()), np.array(bounds)
        self._unreadable = {index: unreadable[key] for index, key in enumerate(positions) if key in unreadable}

    def _write(self, cells: pa.Array) -> tuple[int, int]:
        if not len(cells):
            return self._spool.append(bytes(4)), 0
        _, offsets_buffer, text = cells.buffers()
        offsets = np.frombuffer(offsets_buffer, np.int32)[cells.offset :][: len(cells) + 1]
        return self._spool.append((offsets - offsets[0]).data), self._spool.append(text[offsets[0] : offsets[-1]])

    def __len__(self) -> int:
        return int(self._bounds[-1])

    def head(self, rows: int) -> Self:
        """Return the table with only its first `rows`."""
        shorter = copy.copy(self)
        shorter._bounds, shorter.places = np.minimum(self._bounds, rows), self.places.take(slice(rows))
        shorter.faults = {fault: own[own < rows] for fault, own in self.faults.items() if own[0] < rows}
        return shorter

    @property
    def faulty_rows(self) -> Indices:
        return np.concatenate([np.zeros(0, np.int64), *self.faults.values()])

    def faults_by_row(self) -> dict[int, Fault]:
        return {row: fault for fault, rows in self.faults.items() for row in rows.tolist()}

    @property
    def columns(self) -> list[Column]:
        return list(map(self._column_at, range(len(self.names))))

    def matches(self, name: str) -> list[int]:
        """Find the columns called `name`. Case, spaces and underscores count only where they tell two apart."""
        exact, loose = self._indices
        return exact.get(nfc(name)) or loose.get(column_key(name), [])

    @cached_property
    def _indices(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        exact, loose = defaultdict(list), defaultdict(list)
        for index, name in enumerate(self.names):
            exact[name].append(index)
            loose[column_key(name)].append(index)
        return exact, loose

    def is_readable(self, name: str) -> bool:
        """Tell whether there is one column called `name`, and it holds numbers or texts."""
        return len(matches := self.matches(name)) == 1 and matches[0] not in self._unreadable

    def column(self, name: str, of_numbers: bool = False) -> Column:
        """Return the one column called `name`, or refuse the table."""
        matches = self.matches(name)
        if not matches:
            help = suggestion(name, self.names, "columns")
            raise refusal(Code.MISSING_COLUMN, f"there is no column {quoted(name)}", self.header, help)
        if len(matches) > 1:
            message = f"{len(matches)} columns are called {quoted(name)}"
            raise refusal(Code.MALFORMED_LINE, message, self.header, "give each column its own name")
        is_list = of_numbers and self.names[matches[0]] in self._token_lists  # `[112, 118]` would pass for 112 118
        if kind := "list" if is_list else self._unreadable.get(matches[0]):
            message = f"column {quoted(name)} is of the type {quoted(kind)}"
            help = "give each cell one number or text: a row for each step, and the path of each recording"
            raise refusal(Code.NOT_SUPPORTED, message, self.header, help)
        return self._column_at(matches[0], name)

    def derived(self, name: str, cells: Callable[[slice], pa.Array]) -> Column:
        """Return a column that is not among the table's own, with the `cells` of each run of rows."""
        blocks = (slice(start, stop) for start, stop in pairwise(self._bounds.tolist()))
        positions = {number: self._write(cells(rows).cast(pa.string())) for number, rows in enumerate(blocks)}
        return Column(name, self._spool, self._bounds, positions)

    def _column_at(self, index: int, name: str | None = None) -> Column:
        return Column(name or self.names[index], self._spool, self._bounds, self._positions[index])


def counted_columns(count: int) -> list[str]:
    """Name so many columns that have no header."""
    return [f"c{index}" for index in range(count)]
