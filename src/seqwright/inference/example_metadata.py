"""This module finds what a file says of its examples besides their fields: a speaker, any other column, the times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from seqwright.data import OUTPUT, Array, DataFile, Examples, Split
from seqwright.data.examples import Indices
from seqwright.data.lazy import Mapped
from seqwright.data.settings import OpenPart
from seqwright.data.subject_groups import speakers_of
from seqwright.findings import Code, Findings, counted, quoted, refusal, suggestion
from seqwright.model.spec import ModelSpec

LENGTH = "length"  # groups by the first input's length, unless a column has this name
# These pass through the splitting beside the fields, so they have names that no input or column can have.
SPEAKER, TIME = "\0speaker", "\0time"
_COLUMN = "\0column "

Cells = Examples[list[str]]  # one for each row of each sequence


@dataclass(frozen=True)
class LabelledSplit:
    """A `LabelledSplit` holds examples to score, with what else their files say of them."""

    split: Split
    rows_left: Indices  # of each example's sequence, from its first target on
    cells: Mapping[str, Cells] = field(default_factory=dict)

    def groups(self, column: str, spec: ModelSpec) -> Array:
        """Return each example's value in a column that was read. A window's is that in the row of its first target."""
        key = column if column == SPEAKER else _COLUMN + column
        if key not in self.cells:
            return _length_groups(spec, self.split)
        cells, targets = self.cells[key], self.split[OUTPUT]
        are_windows, found = bool(spec.architecture.windows(spec.data)), np.empty(len(targets), object)
        sequences = targets.sequences
        for own in np.split(np.arange(len(targets)), np.flatnonzero(np.diff(sequences)) + 1):
            rows = cells.items[sequence := int(sequences[own[0]])]
            if not are_windows and len(set(rows)) > 1:
                message = f"{quoted(column)} changes within this example, so it cannot say which group that is in"
                help = "break the scores down by a column that has one value for each example"
                raise refusal(Code.VARYING_TARGET, message, cells.places[sequence], help)
            found[own] = [rows[max(len(rows) - left, 0)] for left in self.rows_left[own].tolist()]
        return found


def read_cells(spec: ModelSpec, opened: Sequence[OpenPart], columns: Sequence[str], count: int) -> dict[str, Cells]:
    """Read these `columns` of `count` examples, and any speakers and times."""
    tables = [
        files
        for files in ([part[name] for part in opened] for name in reversed(list(spec.architecture.fields)))
        if all((file.is_corpus or file.has_read_table) and not file.holds_vectors for file in files)
    ]
    found = {}
    for column in columns:
        if files := next((own for own in tables if all(file.table.matches(column) for file in own)), None):
            parts = [_pasts(file, file.labels(column, Findings(), may_be_empty=True)) for file in files]
            found[_COLUMN + column] = Examples.joined(parts)
        elif column != LENGTH:
            names = dict.fromkeys([*(name for files in tables for name in files[0].table.names), LENGTH])
            message, at = f"there is no column {quoted(column)} to group by", opened[0][OUTPUT].location
            raise refusal(Code.MISSING_COLUMN, message, at, suggestion(column, names, "choices"))
    name, input = next(iter(spec.architecture.given_fields.items()))
    if input.reads_recordings and (heard := [part[name] for part in opened]) in tables:
        speakers = [[each] for file in heard for each in speakers_of(file) or ()]
        if len(speakers) >= count and any(own for [own] in speakers):
            found[SPEAKER] = Examples.from_python(speakers)
    if spec.data.time and (files := next((own for own in tables if all(file.times for file in own)), None)):
        found[TIME] = Examples.joined(list(map(_times, files)))
    return {key: cells.take(np.arange(count)) for key, cells in found.items()}  # less any blank rows at the end


def _pasts(file: DataFile, cells: Cells) -> Cells:
    """Leave out the rows that only stand for a forecast's future."""
    return replace(
        cells, items=Mapped(lambda rows, future: rows[: len(rows) - future], cells.items, file.future.tolist())
    )


def _times(file: DataFile) -> Cells:
    times = file.times
    assert times
    return file.groups.examples(Mapped(times.typed, Mapped(file.past_span, range(len(file.groups)))))


def _length_groups(spec: ModelSpec, split: Split) -> Array:
    """Name the quarter of the first input's lengths in which each example lies."""
    name = next(iter(spec.architecture.given_fields))
    lengths, input = split[name].lengths, spec.architecture.inputs.get(name)
    describe = input.describe_length if input else lambda steps: counted(steps, "token")
    quarters = np.searchsorted(np.quantile(lengths, [0.25, 0.5, 0.75], method="lower"), lengths)
    found = np.empty(len(split), object)
    for quarter in np.unique(quarters):
        own = quarters == quarter
        shortest, longest = (describe(int(each)) for each in (lengths[own].min(), lengths[own].max()))
        found[own] = shortest if shortest == longest else f"{shortest} to {longest}"
    return found
