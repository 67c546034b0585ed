"""This module finds who or what each example comes from, such as a speaker or a patient.

Examples of one subject resemble each other. A dev set that shares its subjects with training flatters the model.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqwright.data.examples import Indices
from seqwright.data.name_normalization import column_key
from seqwright.data.reader import DataFile
from seqwright.data.tables.numbers import is_numeric_column

_SUBJECT = re.compile(
    r"(.*\.)?(speaker|spk|spkr|talker|patient|subject|subj|participant|person|user|client|customer|student|child|author"
    r"|writer|signer|animal|mouse|rat|pid|mrn) ?(id|name|no|nr|nbr|num|number|code|idx|index|key|#)?"
)
_FEWEST_NAMED = 3  # subjects, in a column whose name says that it holds them
_FEWEST_UNNAMED = 10  # in any other column, which could well hold a kind, such as a sex or a season
_LARGEST_UNNAMED = 0.3  # the share of the examples that one of those may have
_LONGEST_NAME = 130  # bytes on average, which leaves room for a SHA-512
_FIRST_ROWS = 5000  # on which a column is tried before all of it is read


@dataclass(frozen=True)
class Subjects:
    """`Subjects` number the values of one column, example by example."""

    column: str
    codes: Indices  # of each example, from 0; one whose cell is empty is a subject of its own

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1


def read_subjects(files: Sequence[DataFile], column: str) -> Subjects:
    """Take each example's subject from its first row, in the tables that follow one another in a split."""
    cells = (file.table.column(column).take(file.groups.first_rows).cast(pa.large_string()) for file in files)
    names = pa.concat_arrays(list(cells))
    codes = pc.dictionary_encode(names).indices.to_numpy().astype(np.int64)
    is_unknown = np.asarray(pc.equal(names, ""))
    codes[is_unknown] = -1 - np.arange(is_unknown.sum())
    return Subjects(column, np.unique(codes, return_inverse=True)[1])


def speakers_of(file: DataFile) -> list[str] | None:
    """Return the speaker of each example, if a column is named as holding them."""
    named = (name for name in file.table.names if _SUBJECT.fullmatch(column_key(name)) and file.table.is_readable(name))
    column = next(named, None)
    return None if column is None else list(file.table.column(column).pick(file.groups.first_rows))


def find_subjects(files: Sequence[DataFile], targets: Sequence[str], recordings: Sequence[str]) -> Subjects | None:
    """Find the column that names subjects, if there is one.

    It is named like one; or it lists `recordings` that were cut into segments; or nothing reads it, and it holds many
    names, each of which several examples share. It is never one of the `targets`.
    """
    table, options = files[0].table, files[0].options
    read, predicted = (set(map(column_key, names)) for names in (options.columns, targets))
    shared = [name for name in table.names if all(len(file.table.matches(name)) == 1 for file in files)]
    named = [name for name in shared if _SUBJECT.fullmatch(column_key(name)) and column_key(name) not in predicted]
    unread = [name for name in shared if column_key(name) not in read | predicted and name not in named and name]
    unread = [name for name in unread if name not in recordings]
    for name in (*named, *recordings, *unread):
        if not table.is_readable(name) or not _is_constant_in_first_examples(files[0], name):
            continue
        is_id = column_key(name).rpartition(" ")[2] == "id"
        if name in unread and not is_id and is_numeric_column(table.column(name).sample()):
            continue
        if name in unread and pc.mean(pc.binary_length(table.column(name).sample())).as_py() > _LONGEST_NAME:
            continue
        subjects = read_subjects(files, name)
        sizes, total = np.bincount(subjects.codes), len(subjects.codes)
        if name not in unread and _FEWEST_NAMED <= len(sizes) < total:
            return subjects
        if _FEWEST_UNNAMED <= len(sizes) <= total / 2 and sizes.max() <= _LARGEST_UNNAMED * total:
            return subjects
    return None


def _is_constant_in_first_examples(file: DataFile, column: str) -> bool:
    groups = file.groups.head(_FIRST_ROWS)
    codes = groups.in_order(groups.table.column(column).factorize()[0])
    return bool((codes == codes[groups.ends - groups.lengths].repeat(groups.lengths)).all())
