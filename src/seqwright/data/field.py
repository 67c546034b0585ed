"""Inputs and outputs are fields: each reads, fits and encodes its own part of an example."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar, cast

import numpy as np

from seqwright.data.examples import Examples, Item
from seqwright.data.prepared_examples import Array, Stored
from seqwright.data.reader import DataFile
from seqwright.findings import Findings
from seqwright.settings import PREPARES_DATA, Choice, Name, Record, Role

State = TypeVar("State", bound=Record)

OUTPUT = "output"  # the output's name among the fields


class Field(Choice, Generic[Item, State]):
    """A `Field` is the data side of an input or output. `Item` is an example as read; `State` is what `fit` learns."""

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
        """Yield a (steps, *features) array for each example, faulty ones included, so that fields stay aligned.

        An example that may be too long for memory comes as an iterator of its blocks.
        """

    def agrees_with(self, state: State, inputs: Mapping[str, "Field[Any, Any]"]) -> bool:
        """Return whether these settings, from a model file, are complete and could have fitted `state`."""
        return True

    def symbols(self, state: State) -> Sequence[str]:
        """Return what the network's weights take each id or channel of this field to mean."""
        return ()

    def characters(self, state: State) -> Sequence[str]:
        """Return what the ids mean by which this field also spells its symbols, if it does."""
        return ()

    def columns_read(self) -> Sequence[str]:
        """Return the columns of a table that these settings name."""
        return ()

    def reads_table(self) -> bool:
        return bool(self.columns_read())

    def allows_missing(self) -> bool:
        return False

    def has_one_row(self) -> bool:
        """Tell whether each example is known to be a single row."""
        return False

    def continued(self, earlier: Item, later: Item) -> Item:
        """Join the rows of two examples that follow one another in time."""
        return cast(Item, np.concatenate([earlier, later]))

    def files_read(self) -> Sequence[Path]:
        """Return the files besides the data on which the fitted state depends."""
        return ()

    def export_metadata(self, state: State) -> dict[str, Any]:
        """Return what a program needs to turn an example into a graph's input, or a result into a prediction."""
        return {}

    def data_settings(self) -> dict[str, Any]:
        """Return the settings on which the fitted state and the stored examples depend."""
        return self.values_with(PREPARES_DATA)


class ColumnField(Field[Item, State]):
    """A `ColumnField` reads a list or lines or, given a `column`, that column of a table."""

    column: Annotated[Name | None, Role.DATA] = None
    """The column of a table that holds this field. Without it, the file is a `.lst` list or has an example on each
    line.
    """

    def columns_read(self) -> Sequence[str]:
        return [] if self.column is None else [self.column]

    def require_column(self, file: DataFile) -> None:
        if self.column is not None:
            file.require_columns({("column",): self.column})


class HasChannels(ABC):
    """A field with this capability stores plain numbers, which an output can build on."""

    @abstractmethod
    def channels(self) -> Sequence[str]:
        """Return the names of the stored features."""

    @abstractmethod
    def plain_columns(self) -> Sequence[str]:
        """Return the numeric columns that these settings name, and give no other role."""

    @abstractmethod
    def covariates(self) -> "Covariates":
        """Return the channels that have a special meaning to a forecast."""


@dataclass(frozen=True)
class Covariates:
    """`Covariates` say which channels of an input a forecast reads besides its targets."""

    present: Sequence[int] = ()  # what is known ahead, at each row's own time
    ahead: Sequence[int] = ()  # the same, a horizon later
    static: Sequence[int] = ()
    marks: Mapping[int, int] = field(default_factory=dict)  # by channel, the one that is 1 where that is missing


class Augments(ABC):
    """A field with this capability can give training a new random variant of each example at every step."""

    @abstractmethod
    def varies(self) -> bool:
        """Return whether these settings ask for variants."""

    @abstractmethod
    def vary(self, examples: Stored, state: Any, random: np.random.Generator) -> list[Array]:
        """Return a random variant of each example."""

    def at_step(self, step: int) -> Self:
        """Return the settings that `vary` the examples after so many steps."""
        return self


class DetectsDrift(ABC):
    """A field with this capability can tell when a split is unlike the training data."""

    @abstractmethod
    def difference(self, train: Stored, other: Stored, state: Any) -> str | None:
        """Say in a few words how the `other` examples differ widely from the training ones, if they do."""


def channel_names(field: Field[Any, Any]) -> Sequence[str]:
    """Return the names of the field's numeric channels, if it has any."""
    return field.channels() if isinstance(field, HasChannels) else ()


Peer = tuple[Field[Any, Any], Examples[Any]]
