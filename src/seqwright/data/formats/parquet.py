"""This module reads Parquet files as tables. A finding counts their rows from 1, as it would lines."""

import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from seqwright.data.content import Content
from seqwright.data.examples import Places
from seqwright.data.formats.base import Format, ReadOptions
from seqwright.data.tables.arrow import as_text
from seqwright.data.tables.table import Block, Table
from seqwright.findings import Code, Findings, refusal

_CELLS_PER_BLOCK = 2**19
_MOST_ROWS = 2**15  # of a block


class Parquet(Format):
    name = "parquet"

    @classmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        return os.path.lexists(content.path) and content.head.startswith(b"PAR1") and b"\0" in content.head

    def table(self, findings: Findings) -> Table:
        return Table(self._blocks())

    def _blocks(self) -> Iterator[Block]:
        import pyarrow.parquet  # slow to import, and seldom needed

        before = 0  # rows
        with self.content.open() as file:
            try:
                reader = pyarrow.parquet.ParquetFile(file if file.seekable() else pa.BufferReader(file.read()))
                names = reader.schema_arrow.names
                # pandas stores the row numbers of a filtered frame under such a name.
                wanted = [index for index, name in enumerate(names) if not name.startswith("__index_level_")]
                rows = min(_MOST_ROWS, 1 + _CELLS_PER_BLOCK // max(len(names), 1))
                for batch in reader.iter_batches(rows, use_threads=False):
                    cells = as_text(pa.Table.from_batches([batch]).select(wanted))
                    yield Block(cells, Places.within(self.path, before + np.arange(1, len(batch) + 1)))
                    before += len(batch)
            except (pa.ArrowException, OSError, ValueError, KeyError) as error:
                message = f"this Parquet file cannot be read: {error}"
                raise refusal(
                    Code.UNREADABLE_FILE, message, self.content.location, "if it is cut off, copy or write it again"
                ) from None
        if not before:
            raise refusal(Code.NO_EXAMPLES, "this table has no rows", self.content.location, "add some")
