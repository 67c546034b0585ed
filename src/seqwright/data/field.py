"""What inputs and outputs have in common: each reads, fits and encodes its own part of an example."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np

from seqwright.data.examples import Examples, Item
from seqwright.data.labels import are_counted
from seqwright.data.reader import DataFile
from seqwright.data.storage import Array, Stored
from seqwright.findings import Findings
from seqwright.settings import PREPARES_DATA, Choice, Name, Record, Role

State = TypeVar("State", bound=Record)

OUTPUT = "output"  # the output's name among the fields


class Field(Choice, Generic[Item, State]):
    """The data side of an input or output. `Item` is an example as read; `State` is what `fit` learns."""

    state_type: ClassVar[type[Record]]
    unit: ClassVar[Literal["frames", "tokens"] | None]  # what this field's steps count as in a batch size
    reads_recordings: ClassVar[bool] = False  # whether an example is the path of one
    by_rows: ClassVar[bool] = False  # whether an example is rows of a table, which can be cut into windows

    @abstractmethod
    def read(self, file: DataFile, findings: Findings) -> Examples[Item]: ...

    @abstractmethod
    def fit(self, train: Examples[Item], peers: Mapping[str, "Peer"], findings: Findings) -> State:
        """Learn from the training examples. `peers` holds every field of the same examples."""

    @abstractmethod
    def encode(self, examples: Examples[Item], state: State, findings: Findings) -> Iterator[Array | Iterator[Array]]:
        """One array (steps, *features) for each example, faulty ones included, so that the fields stay aligned.

        An example that may be too long for memory comes as an iterator of its blocks.
        """

    @abstractmethod
    def agrees_with(self, state: State, inputs: Mapping[str, "Field[Any, Any]"]) -> bool:
        """For a model file: whether these settings are complete, and could have fitted `state` beside `inputs`."""

    def stored_bytes(self, examples: Examples[Item]) -> int:
        """About what `encode` will write, if that can be far more than the files hold."""
        return 0

    def difference(self, train: Stored, other: Stored, state: State) -> str | None:
        """In a few words, how the `other` examples differ widely from the training ones, if they do."""
        return None

    def varies(self) -> bool:
        """Whether training sees this field through `vary`."""
        return False

    def vary(self, examples: Stored, state: State, random: np.random.Generator) -> list[Array]:
        """A random variant of each example, for one training step."""
        raise NotImplementedError

    def texts(self, examples: Examples[Item]) -> Sequence[str] | None:
        """The examples as typed, if metrics need them."""
        return None

    def symbols(self, state: State) -> Sequence[str]:
        """What the network's weights take each id or channel of this field to mean."""
        return self.channels()

    def step_duration(self) -> float:
        """One stored step in the unit that users count in: seconds for audio, and otherwise steps."""
        return 1

    def columns_read(self) -> Sequence[str]:
        """The columns of a table that these settings name."""
        return ()

    def reads_table(self) -> bool:
        return bool(self.columns_read())

    def reads_table_in(self, file: DataFile) -> bool:
        return self.reads_table()

    def allows_missing(self) -> bool:
        return False

    def has_one_row(self) -> bool:
        """Whether each example is known to be a single row."""
        return False

    def channels(self) -> Sequence[str]:
        """The names of the stored features, if these are plain numbers that an output can build on."""
        return ()

    def files_read(self) -> Sequence[Path]:
        """The files besides the data on which the fitted state depends."""
        return ()

    def export_metadata(self, state: State) -> dict[str, Any]:
        """What a program needs to turn an example into a graph's input, or a graph's result into a prediction."""
        return {}

    def data_settings(self) -> dict[str, Any]:
        """Return the settings on which the fitted state and the stored examples depend."""
        return self.values_with(PREPARES_DATA)


class ColumnField(Field[Item, State]):
    """A field that reads a list or lines or, given a `column`, that column of a table."""

    column: Annotated[Name | None, Role.DATA] = None
    """The column of a table that holds this field. Without it, the file is a `.lst` list or has an example on each
    line.
    """

    def columns_read(self) -> Sequence[str]:
        return [] if self.column is None else [self.column]

    def column_in(self, file: DataFile) -> str | None:
        """A model that learnt from a table also takes a list, which has a place for each field and no names."""
        return None if self.column and not are_counted([self.column]) and file.is_listing else self.column

    def reads_table_in(self, file: DataFile) -> bool:
        return self.reads_table() and self.column_in(file) == self.column

    def require_column(self, file: DataFile) -> None:
        if self.column is not None:
            file.require_columns({("column",): self.column})


Peer = tuple[Field[Any, Any], Examples[Any]]
