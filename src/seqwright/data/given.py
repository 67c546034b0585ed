"""Data that a caller passes from Python in place of a file: arrays, lists and data frames."""

import hashlib
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from seqwright.data.examples import Examples, Places
from seqwright.data.layout import Layout
from seqwright.data.reader import DataFile
from seqwright.data.tables.arrow import as_text, frame_as_text
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Table
from seqwright.findings import Code, Findings, Location, counted, listed, refusal

IN_MEMORY = "<passed from Python>"  # what stands in a model's config in place of a path


class Given:
    """Keeps the caller's object whole while the settings around it are read."""

    def __init__(self, value: Any, name: str) -> None:
        self.value, self.name = value, name

    def __str__(self) -> str:
        return IN_MEMORY

    @classmethod
    def wrapping(cls, data: Any, name: str) -> Any:
        """One split's data, with what is in memory wrapped. Beside such a field, a list of strings is data too."""
        if not isinstance(data, dict):
            return cls(data, name) if _in_memory(data) else data
        if not any(map(_in_memory, data.values())):
            return data
        # One object for two fields is one source, as one path is.
        shared = {id(value): cls(value, f"{name}[{field!r}]") for field, value in reversed(data.items())}
        return {
            field: value if isinstance(value, str | os.PathLike | Given) else shared[id(value)]
            for field, value in data.items()
        }


def _in_memory(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(hasattr(item, "shape") or isinstance(item, list | tuple) for item in data)
    return hasattr(data, "shape")


class GivenData(DataFile):
    """A data frame is a table. Anything else holds an example in each item, or with a window, one long series."""

    is_listing = False
    _can_only_be_table = True

    def __init__(self, given: Given, layout: Layout, holds_several_fields: bool, one_row_each: bool) -> None:
        """With `one_row_each`, the numbers of a flat example are its columns, and not its steps."""
        super().__init__(Path(given.name), layout, holds_several_fields)
        self._given, self._one_row_each = given, one_row_each

    @cached_property
    def table(self) -> Table:
        value, name = self._given.value, self._given.name
        try:
            items = [value] if self._is_one_table else list(value)
            parts = [self._rows(item, index) for index, item in enumerate(items)]
        except (TypeError, ValueError, pa.ArrowException) as error:
            help = "pass a data frame, or a (steps, channels) array for each example"
            raise refusal(Code.INVALID_EXAMPLE, f"this data cannot be read: {error}", self.location, help) from None
        if not parts:
            raise refusal(Code.NO_EXAMPLES, "this holds no examples", self.location, "pass some")
        for index, part in enumerate(parts):
            if not len(part) or sorted(part.column_names) != sorted(parts[0].column_names):
                found = f"{counted(len(part), 'row')} of {listed(part.column_names)}"
                message = f"this example has {found}, and the first has {listed(parts[0].column_names)}"
                help = "give each example some rows, and the same columns"
                raise refusal(Code.INVALID_EXAMPLE, message, Location(f"{name}[{index}]"), help)
        heights = list(map(len, parts))
        indices = np.arange(heights[0]) if self._is_one_table else np.repeat(np.arange(len(parts)), heights)
        cells = pa.concat_tables(part.select(parts[0].column_names) for part in parts)
        return Table.of_columns(cells.combine_chunks(), Places.in_python(name, indices))

    @cached_property
    def identity(self) -> str:
        digest = hashlib.sha256(repr(self.table.names).encode() + self.table.places.lines.tobytes())
        for column in self.table.cells.columns:
            for buffer in filter(None, column.combine_chunks().buffers()):
                digest.update(buffer)
        return digest.hexdigest()

    def has_sequences(self) -> bool:
        return super().has_sequences() or not self._is_one_table

    def watched(self) -> list[Path]:
        return self.named_files

    @property
    def _is_one_table(self) -> bool:
        value = self._given.value
        return hasattr(value, "columns") or bool(self.layout.window and len(getattr(value, "shape", ())) in (1, 2))

    def _rows(self, item: Any, index: int) -> pa.Table:
        if hasattr(item, "columns"):
            return frame_as_text(item)
        array = np.asarray(str(item) if isinstance(item, os.PathLike) else item)
        if array.ndim > 2:
            raise ValueError(f"example {index} has the shape {array.shape}")
        rows = array if array.ndim == 2 else array.reshape((1, -1) if self._one_row_each else (-1, 1))
        return as_text(pa.table({f"c{n}": pa.array(cells, from_pandas=True) for n, cells in enumerate(rows.T)}))

    def _lines(self) -> Examples[str]:
        return self.texts(self.table.names[0], Findings())

    def is_recording(self) -> bool:
        return False

    def _recording_names(self, column: str | None, findings: Findings) -> Examples[str]:
        return self.texts(column, findings)

    def _own_groups(self) -> Groups | None:
        if self._is_one_table:
            return super()._own_groups()
        return Groups.by_runs(self.table, self.layout, self.table.places.lines)
