"""This module reads NumPy's `.npy` and `.npz` files as tables. Arrays of objects are pickles, and are never opened."""

import io
import math
import re
import tokenize
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa

from seqwright.data.content import Content
from seqwright.data.examples import Places
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.formats.zipped import unzipping
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.cast_to_text import as_text
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Block, Declared, Table, counted_columns
from seqwright.data.tables.wide_to_long import SERIES, VALUE, rows_are_series
from seqwright.files import read_bytes
from seqwright.findings import Code, Findings, RefusedError, listed, quoted, refusal

_MOST_BYTES = 2**30
_MOST_COLUMNS = 2**16
_CELLS_PER_BLOCK = 2**19
_TARGETS = ("y", "label", "labels", "target", "targets")


class NumpyArrays(Format):
    """The largest array has the columns `c0`, `c1`, …, and any other is named by its key.

    Three axes are examples, steps and channels. Two are steps and channels or, if `value` is read, examples and steps.
    """

    name = "numpy"
    description = "NumPy's arrays"

    def __init__(self, content: Content, options: ReadOptions) -> None:
        super().__init__(content, options)
        self._main = max(self._arrays, key=lambda name: self._arrays[name].size)
        main = self._arrays[self._main]
        self._has_series_as_rows = main.ndim == 2 and main.dtype.kind in "fiu" and VALUE in options.columns
        if main.ndim == 2 and main.dtype.kind == "f" and options.reads_recordings is None:  # only `init` guesses
            is_named = any(re.fullmatch(r"c\d+", name) for name in options.columns)
            self._has_series_as_rows = not is_named and rows_are_series(main[:1000].astype(np.float64))
        self.has_sequences = main.ndim == 3 or self._has_series_as_rows

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if content.is_missing:
            return False
        names = content.zipped_names
        return content.head.startswith(b"\x93NUMPY") or (bool(names) and all(name.endswith(".npy") for name in names))

    def table(self, findings: Findings) -> Table:
        table, shape = Table(self._blocks()), self._arrays[self._main].shape
        if self.has_sequences:
            target = next((name for name in table.names if column_key(name) in _TARGETS), None)
            table.declared = Declared(group_by=SERIES, target=target)
            channels = f"{shape[2]:,} channels" if len(shape) == 3 else f"one channel, `{VALUE}`"
            message = f"reading {shape[0]:,} examples of {shape[1]:,} steps in {channels}"
            help = "if the axes mean something else, save the array as (examples, steps, channels)"
            findings.add("note", Code.INFERRED_SETTING, message, self.content.location, help)
        return table

    def sequences(self, table: Table) -> Groups:
        return Groups.by_column(table, table.column(SERIES))

    def _blocks(self) -> Iterator[Block]:
        main = self._arrays[self._main]
        steps, count = main.shape[1] if self.has_sequences else 1, len(main)
        size = 1 + _CELLS_PER_BLOCK * count // main.size
        for start in range(0, count, size):
            examples = np.arange(start, min(start + size, count)).repeat(steps)
            columns = {SERIES: examples + 1} if self.has_sequences else {}
            for name, whole in self._arrays.items():
                part = whole[start : start + size]
                has_steps = self.has_sequences and part.shape[1:2] == (steps,)
                rows = part.reshape(len(examples), -1) if has_steps else part.reshape(len(part), -1).repeat(steps, 0)
                if rows.shape[1] > _MOST_COLUMNS:
                    raise self._refusal(
                        f"this array has over {_MOST_COLUMNS:,} columns", "save it with the steps first"
                    )
                columns |= dict(zip(self._names(name, rows.shape[1]), rows.T, strict=True))
            try:
                cells = pa.table({name: pa.array(own, from_pandas=True) for name, own in columns.items()})
            except (pa.ArrowException, ValueError):
                raise self._refusal(
                    "this file holds arrays of a type that is not read", "save numbers or texts"
                ) from None
            yield Block(as_text(cells), Places.within(self.path, ~examples))

    def _names(self, array: str, width: int) -> list[str]:
        if array == self._main and self._has_series_as_rows:
            return [VALUE]
        if array == self._main and (not array or self._arrays[array].ndim > 1):
            return counted_columns(width)
        name = f"array {array}" if array == SERIES and self.has_sequences else array
        return [name] if width == 1 else [f"{name}_{index}" for index in range(width)]

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        if self.content.zipped_names:
            with unzipping(self.content, _MOST_BYTES) as archive:
                found = {name.removesuffix(".npy"): self._parse(archive.read(name)) for name in archive.namelist()}
        else:
            found = {"": self._parse(read_bytes(self.content.regular_file, _MOST_BYTES))}
        # The fields of a structured array are columns, and a single number is none.
        arrays = {field: own[field] for own in found.values() for field in own.dtype.names or ()}
        arrays |= {name: own for name, own in found.items() if not own.dtype.names}
        arrays = {name: own.astype(own.dtype.newbyteorder("="), copy=False) for name, own in arrays.items() if own.ndim}
        if not arrays or not all(own.size and own.itemsize for own in arrays.values()):
            raise refusal(Code.NO_EXAMPLES, "an array in this file is empty", self.content.location, "save it again")
        if deep := [own.shape for own in arrays.values() if own.ndim > 3]:
            raise self._refusal(f"an array has the shape {deep[0]}", "reshape it to (examples, steps, channels)")
        if len({len(own) for own in arrays.values()}) > 1 or any("test" in name.lower().split("_") for name in arrays):
            shapes = listed([f"{name} {own.shape}" for name, own in arrays.items()], 6)
            help = "save each split in a file of its own, with arrays of the same length"
            raise self._refusal(f"these arrays do not describe the same examples: {shapes}", help)
        return arrays

    def _parse(self, content: bytes) -> Array:
        """Read the header ourselves, as NumPy would allocate whatever shape it claims."""
        file = io.BytesIO(content)
        try:
            version = np.lib.format.read_magic(file)
            read_header = (
                np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
            )
            shape, is_fortran, dtype = read_header(file)
            if dtype.hasobject:
                help = "save numbers or texts; series of different lengths go in a table with a column of ids"
                raise self._refusal("this array holds Python objects, whose pickle is never opened", help)
            values = np.frombuffer(content, dtype, math.prod(shape), file.tell())
            return values.reshape(shape, order="F" if is_fortran else "C")
        except (ValueError, TypeError, SyntaxError, OverflowError, tokenize.TokenError) as error:
            message, help = f"this array is damaged or cut short: {quoted(error, 100)}", "copy or save it again"
            raise refusal(Code.UNREADABLE_FILE, message, self.content.location, help) from None

    def _refusal(self, message: str, help: str) -> RefusedError:
        return refusal(Code.NOT_SUPPORTED, message, self.content.location, help)
