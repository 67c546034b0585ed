"""One field's examples as they were read, each with the place it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from seqwright.findings import Location

Item = TypeVar("Item")
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Places:
    file: str | None  # none for examples passed from Python
    lines: Indices  # each example's first line; 0 if it is the whole file; from Python, its index

    def __getitem__(self, index: int) -> Location:
        line = int(self.lines[index])
        return Location(f"examples[{line}]") if self.file is None else Location.of(self.file, line or None)

    @property
    def whole(self) -> Location:
        return Location("examples") if self.file is None else Location.of(self.file)

    def take(self, indices: Indices) -> Self:
        return replace(self, lines=self.lines[indices])


@dataclass(frozen=True)
class Examples(Generic[Item]):
    items: Sequence[Item]
    places: Places
    ids: Sequence[str] | None = None  # where the format names its examples

    @classmethod
    def from_python(cls, items: Sequence[Item]) -> Self:
        return cls(items, Places(None, np.arange(len(items))))

    def __len__(self) -> int:
        return len(self.items)

    def take(self, indices: Indices) -> Self:
        ids = None if self.ids is None else [self.ids[index] for index in indices]
        return type(self)([self.items[index] for index in indices], self.places.take(indices), ids)
