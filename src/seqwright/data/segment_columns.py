"""This module finds the columns of a manifest that cut segments out of longer recordings."""

from collections.abc import Collection, Sequence

import numpy as np

from seqwright.data.lazy import Mapped
from seqwright.data.memmap import Array
from seqwright.data.name_normalization import column_key
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.numbers import NumberParser, missing
from seqwright.findings import Code, Findings

_STARTS = ("offset", "start", "start time", "begin", "begin time")
_ENDS = ("end", "end time", "stop")
_NEMO_PATH = "audio_filepath"


def segments_of(
    groups: Groups, read: Collection[str], findings: Findings
) -> tuple[Sequence[float], Sequence[float | None]] | None:
    """Return the offset and the duration of each example in seconds, if the table has columns for them.

    A column that some field has `read` is that field's. An empty offset is 0, and an empty duration reaches to the end.
    """
    table, taken = groups.table, set(map(column_key, read))

    def seconds(names: Sequence[str]) -> Array | None:
        name = next((name for name in names if name not in taken and table.matches(name)), None)
        if name is None:
            return None
        column = table.column(name)
        values = NumberParser(table).parse(column).values
        faulty = ~(np.isfinite(values) & (values >= 0)) & ~column.where(missing)
        help = "write seconds, such as `12.5`; if this column means something else, set `segments: false`"
        groups.report_cells(faulty, column, Code.NOT_A_NUMBER, "is no number of seconds", help, findings)
        return np.where(faulty, np.nan, values)[groups.first_rows]

    starts = seconds(_STARTS)
    # In other tables than NeMo's, a duration alone only describes the recording, and in any unit.
    if starts is None and not table.matches(_NEMO_PATH):
        return None
    offsets = np.zeros(len(groups)) if starts is None else np.nan_to_num(starts)
    ends = None if starts is None else seconds(_ENDS)
    durations = seconds(["duration"]) if ends is None else ends - offsets
    if durations is None:
        durations = np.full(len(groups), np.nan)
    elif ends is None:
        durations[durations == 0] = np.nan  # as NeMo takes it
    return offsets.tolist(), Mapped(lambda duration: None if np.isnan(duration) else duration, durations.tolist())
