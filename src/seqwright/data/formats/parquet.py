"""This module reads Parquet files as tables. A finding counts their rows from 1, as it would lines."""

import os
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from seqwright.data.content import Content, is_visible
from seqwright.data.examples import Places
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.lazy import Mapped
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.cast_to_text import as_text
from seqwright.data.tables.spool import Spool
from seqwright.data.tables.table import Block, Table
from seqwright.findings import Code, Findings, natural_order, refusal

_CELLS_PER_BLOCK = 2**19
_MOST_ROWS = 2**15  # of a block
_FILES_PER_BLOCK = 32


def _shards(folder: Path) -> list[Path]:
    """Return the Parquet files of a folder, if they are its data and not the metadata of recordings."""
    files = [file for file in folder.glob("*.parquet") if is_visible(file.name) and file.stem != "metadata"]
    return sorted(files, key=lambda file: natural_order(file.name))


class _EmbeddedFiles:
    """These are the recordings in one column, which wait on disk until they are decoded."""

    def __init__(self) -> None:
        self._spool, self._starts, self._sizes = Spool(), array("q"), array("q")

    def extend(self, first_row: int, contents: pa.ChunkedArray) -> None:
        self._fill_up(first_row)
        for content in contents.to_pylist():
            self._starts.append(self._spool.append(content or b""))
            self._sizes.append(len(content or b""))

    def readers(self, rows: int) -> Mapped[Callable[[], bytes] | None]:
        """Return what reads each row's file, or None where it only has a path."""
        self._fill_up(rows)
        return Mapped(
            lambda start, size: partial(self._spool.read, start, size) if size else None, self._starts, self._sizes
        )

    def _fill_up(self, rows: int) -> None:
        for numbers in (self._starts, self._sizes):
            numbers.extend([0] * (rows - len(numbers)))


class Parquet(Format):
    """A folder of shards is one table. A structure of `bytes` and `path` is a recording, as Hugging Face stores one."""

    name = "parquet"
    description = "a table in Parquet"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        if os.path.isdir(content.path):  # noqa: PTH112 (never raises)
            return bool(_shards(content.path))
        return not content.is_missing and content.head.startswith(b"PAR1") and b"\0" in content.head

    def watched(self) -> Iterator[Path]:
        yield self.path
        yield from _shards(self.path)

    def table(self, findings: Findings) -> Table:
        embedded = defaultdict[str, _EmbeddedFiles](_EmbeddedFiles)
        table = Table(self._blocks(embedded))
        table.embedded = {name: files.readers(len(table)) for name, files in embedded.items()}
        return table

    def _blocks(self, embedded: dict[str, _EmbeddedFiles]) -> Iterator[Block]:
        contents = list(map(Content, _shards(self.path))) or [self.content]
        files, total = [str(each.path) for each in contents], 0
        for part, content in enumerate(contents):
            before = 0  # rows of this file
            for typed in self._batches(content):
                for name in filter(partial(_holds_recordings, typed.schema), typed.column_names):
                    members = typed.select([name]).flatten()
                    embedded[name].extend(total + before, members[f"{name}.bytes"])
                    paths = members[f"{name}.path"].cast(pa.string())
                    typed = typed.set_column(typed.column_names.index(name), name, paths)
                    typed = typed.append_column(f"{name}.path", paths)
                lines = before + np.arange(1, len(typed) + 1)
                yield Block(as_text(typed), Places(str(self.path), files, np.full(len(typed), part), lines))
                before += len(typed)
            total += before
        if not total:
            raise refusal(Code.NO_EXAMPLES, "this table has no rows", self.content.location, "add some")

    def _batches(self, content: Content) -> Iterator[pa.Table]:
        import pyarrow.parquet  # slow to import, and seldom needed

        with content.open() as file:
            try:
                reader = pyarrow.parquet.ParquetFile(file if file.seekable() else pa.BufferReader(file.read()))
                schema = reader.schema_arrow
                # pandas stores the row numbers of a filtered frame under such a name.
                wanted = [index for index, name in enumerate(schema.names) if not name.startswith("__index_level_")]
                rows = min(_MOST_ROWS, 1 + _CELLS_PER_BLOCK // max(len(schema), 1))
                if any(_holds_recordings(schema, name) for name in schema.names):
                    rows = _FILES_PER_BLOCK
                for batch in reader.iter_batches(rows, use_threads=False):
                    yield pa.Table.from_batches([batch]).select(wanted)
            except (pa.ArrowException, OSError, ValueError, KeyError) as error:
                message, help = f"this Parquet file cannot be read: {error}", "if it is cut off, copy or write it again"
                raise refusal(Code.UNREADABLE_FILE, message, content.location, help) from None


def _holds_recordings(schema: pa.Schema, name: str) -> bool:
    if schema.names.count(name) > 1 or not pa.types.is_struct(kind := schema.field(name).type):
        return False
    members = {member.name: member.type for member in kind}
    is_bytes = members.get("bytes") in (pa.binary(), pa.large_binary())
    return is_bytes and members.keys() == {"bytes", "path"} and column_key(name) not in ("image", "img", "video")
