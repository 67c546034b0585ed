"""One field's examples as they were read, each with the place it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from seqwright.findings import Location

Item = TypeVar("Item")
Indices = NDArray[np.int64]


@dataclass(frozen=True)
class Places:
    files: Sequence[str]  # none for examples passed from Python
    parts: Indices  # each example's file
    lines: Indices  # each example's first line; 0 if it is the whole file; from Python, its index

    @classmethod
    def within(cls, path: Path | None, lines: Indices) -> Self:
        return cls([] if path is None else [str(path)], np.zeros_like(lines), lines)

    @classmethod
    def joined(cls, places: Sequence[Self]) -> Self:
        """Of those that each lie `within` one file."""
        parts = np.repeat(np.arange(len(places)), [len(each.lines) for each in places])
        return cls([each.files[0] for each in places], parts, np.concatenate([each.lines for each in places]))

    def __getitem__(self, index: int) -> Location:
        line = int(self.lines[index])
        return Location.of(self.files[self.parts[index]], line or None) if self.files else Location(f"examples[{line}]")

    @property
    def whole(self) -> Location:
        return Location.of(self.files[0]) if self.files else Location("examples")

    def take(self, indices: Indices) -> Self:
        return replace(self, parts=self.parts[indices], lines=self.lines[indices])


@dataclass(frozen=True)
class Examples(Generic[Item]):
    items: Sequence[Item]
    places: Places
    ids: Sequence[str] | None = None  # where the format names its examples

    @classmethod
    def from_python(cls, items: Sequence[Item]) -> Self:
        return cls(items, Places.within(None, np.arange(len(items))))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The examples of several files, one after another."""
        if len(parts) == 1:
            return parts[0]
        named = all(part.ids is not None for part in parts)
        ids = [name for part in parts for name in part.ids or ()] if named else None
        return cls([item for part in parts for item in part.items], Places.joined([part.places for part in parts]), ids)

    def __len__(self) -> int:
        return len(self.items)

    def take(self, indices: Indices) -> Self:
        ids = None if self.ids is None else [self.ids[index] for index in indices]
        return type(self)([self.items[index] for index in indices], self.places.take(indices), ids)
