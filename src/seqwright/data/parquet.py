"""Parquet files as tables. A finding counts their rows from 1, as it would lines."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from seqwright.data.examples import Places
from seqwright.data.tables.arrow import as_text
from seqwright.data.tables.table import Table
from seqwright.findings import Code, Location, refusal


def read_parquet(content: bytes, path: Path) -> Table:
    import pyarrow.parquet  # slow to import, and seldom needed

    try:
        typed = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
        # pandas stores the row numbers of a filtered frame under such a name.
        cells = as_text(
            typed.select([n for n, name in enumerate(typed.column_names) if not name.startswith("__index_level_")])
        )
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise refusal(
            Code.UNREADABLE_FILE, f"this Parquet file cannot be read: {error}", Location.of(path), "write it again"
        ) from None
    return Table.of_columns(cells, Places.within(path, np.arange(1, len(cells) + 1)))
