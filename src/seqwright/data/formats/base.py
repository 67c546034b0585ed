"""This module says what a file format provides. To add one, subclass `Format` and list it in `formats/__init__.py`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from seqwright.data.content import Content
from seqwright.data.examples import Examples, Indices, Places
from seqwright.data.faults import Fault
from seqwright.data.memmap import Array
from seqwright.data.tables.groups import Groups
from seqwright.data.tables.table import Block, Table
from seqwright.data.tables.times import Frequency
from seqwright.findings import Findings

# The columns of the tables that `Format.texts` and `Format.recordings` give.
TEXT, PATH, ID, SIZE = "text", "path", "id", "size"

_ROWS_PER_BLOCK = 2**12


@dataclass(frozen=True)
class ReadOptions:
    """`ReadOptions` say what the fields that read a file want of it."""

    columns: Sequence[str] = ()  # those that the config names in this file; they help to find its header
    format: str | None = None  # the name of one that the config has chosen
    holds_several_fields: bool = False
    reads_recordings: bool | None = None  # none if the fields are not known yet
    reads_rows: bool = False  # whether an input takes numbers, row by row
    channels: Sequence[str] = ()  # the columns that it names
    reads_targets: bool = True  # false where only inputs are read, as for predictions
    may_be_lines: bool = False  # only one text of a trained model is read
    # What becomes of a row of empty cells. With `inner`, only those at the end of the file are skipped.
    empty_rows: Literal["skip", "keep", "inner"] = "skip"
    model_columns: Sequence[str] | None = None  # all that a trained model names; none during training
    frequency: Frequency | None = None  # of the training data's rows, once that is known
    forecasts: bool = False  # whether rows are put in the order of their times, as all fields of a forecast share them
    targets: Sequence[str] = ()  # the columns that are forecast, if the last rows may leave them empty
    keep_going: bool = False  # whether a line that cannot be parsed spoils only its example, and not the file

    @property
    def wants_corpus(self) -> bool:
        """Tell whether a folder may have to give both recordings and their targets."""
        return self.reads_targets and self.reads_recordings is not False


class Row(NamedTuple):
    """A `Row` is the cells of one row by their columns, with the place that it came from."""

    cells: Mapping[str, str]
    file: Path
    line: int  # 0 if it is the whole file
    fault: Fault | None = None


def blocks_of(rows: Iterable[Row], whole: Path) -> Iterator[Block]:
    """Gather the rows of a format that yields them one by one, from any number of files. There is always a block."""
    numbers, files = {whole: 0}, [str(whole)]  # all blocks share the list of files
    rows, is_first = iter(rows), True
    while (run := list(islice(rows, _ROWS_PER_BLOCK))) or is_first:
        for row in run:
            if numbers.setdefault(row.file, len(files)) == len(files):
                files.append(str(row.file))
        parts, lines = np.array([(numbers[row.file], row.line) for row in run], np.int64).reshape(-1, 2).T
        names = list(dict.fromkeys(name for row in run for name in row.cells))
        cells = [[row.cells.get(name, "") for name in names] for row in run]
        faults = {index: row.fault for index, row in enumerate(run) if row.fault}
        yield Block.of_rows(names, cells, Places(str(whole), files, parts, lines), faults)
        is_first = False


class Format(ABC):
    """A `Format` turns one file into a table of text cells. All that follows is the same for every format.

    Only `name`, `description`, `recognizes` and `table` are needed. A row that cannot be parsed stays in its `Block`
    with a `Fault`, and a fault of the whole file is raised as a `refusal`.
    """

    name: ClassVar[str]
    """This is what `data.format` calls it."""
    description: ClassVar[str]
    """This tells the user what a file was taken for, as in "a workbook"."""
    is_guessed: ClassVar[bool] = False
    """This is true if other text can look like it, so that `data.format` may overrule `recognizes`."""
    is_always_table: ClassVar[bool] = True
    """This is false if the file may just as well be plain lines of text."""
    is_structured: bool = False
    """This is true if its lines, although they are text, are unlikely to be meant as they stand."""
    text_column: ClassVar[str] = TEXT
    """This is the column of `texts`."""
    has_sequences: bool = False
    """This is true if the format itself says which rows belong together, in `sequences`."""
    takes_group_by: ClassVar[bool] = True
    """This is false if those sequences stand even where the table has the column `group_by`."""

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.content, self.options = content, options
        self.path = content.path

    @classmethod
    @abstractmethod
    def recognizes(cls, content: Content, options: ReadOptions) -> bool:
        """Tell this format by `content.head` (bytes) or `content.first_text`, not by the file's name."""

    @abstractmethod
    def table(self, findings: Findings) -> Table:
        """Read the file once, and hand its rows to a `Table` a `Block` at a time. Remarks go to `findings`."""

    def texts(self, findings: Findings) -> Table | None:
        """Return what a text field without a `column` reads: the `text_column`, and perhaps `ID`."""
        return None

    def recordings(self, findings: Findings) -> Table | None:
        """Return what an audio input without a `column` reads: the column `PATH`, and perhaps `ID` and `SIZE`."""
        return None

    def lacks_names(self, column: str) -> bool:
        """Tell whether a field reads `texts` or `recordings` here, although it was trained on this `column`."""
        return False

    def sequences(self, table: Table) -> Groups:
        """Group the rows of the `table`, in a format that `has_sequences`."""
        raise NotImplementedError

    def watched(self) -> Iterator[Path]:
        """List the files and folders whose change makes this data another."""
        yield self.path


class VectorFormat(Format):
    """A `VectorFormat` holds a matrix of numbers for each example, which never becomes text.

    Its `table` has the names of the columns, and no rows.
    """

    has_sequences = True

    @abstractmethod
    def vectors(
        self, width: int | None, columns: Indices | None, findings: Findings, keep_missing: bool
    ) -> Examples[Array]:
        """Read the chosen `columns`, or all, of matrices that must be `width` wide, by default like the first."""

    @abstractmethod
    def lengths(self) -> Iterator[int]:
        """Count the rows of each example, without reading further than is asked."""

    @abstractmethod
    def places(self, count: int) -> Places:
        """Return the places of the examples, of which there are so many."""

    def sequences(self, table: Table) -> Groups:
        lengths = np.fromiter(self.lengths(), np.int64)
        rows = self.places(len(lengths)).take(np.arange(len(lengths)).repeat(lengths))
        return Groups(Table([Block(pa.table({}), rows)]), np.cumsum(lengths))
