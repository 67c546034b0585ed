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
    name: str  # of the whole: a file, a folder, or an expression in Python
    files: Sequence[str]  # none for examples passed from Python
    parts: Indices  # each example's file
    lines: Indices  # each example's first line; 0 if it is the whole file; from Python, its index

    @classmethod
    def within(cls, path: Path, lines: Indices) -> Self:
        return cls(str(path), [str(path)], np.zeros_like(lines), lines)

    @classmethod
    def in_python(cls, name: str, indices: Indices) -> Self:
        return cls(name, [], np.zeros_like(indices), indices)

    @classmethod
    def joined(cls, places: Sequence[Self]) -> Self:
        firsts = np.cumsum([0, *(len(each.files) for each in places)])
        parts = np.concatenate([each.parts + first for each, first in zip(places, firsts, strict=False)])
        files = [file for each in places for file in each.files]
        return cls(places[0].name, files, parts, np.concatenate([each.lines for each in places]))

    def __getitem__(self, index: int) -> Location:
        line = int(self.lines[index])
        return (
            Location.of(self.files[self.parts[index]], line or None) if self.files else Location(f"{self.name}[{line}]")
        )

    @property
    def whole(self) -> Location:
        return Location.of(self.name)

    def take(self, indices: Indices) -> Self:
        return replace(self, parts=self.parts[indices], lines=self.lines[indices])


@dataclass(frozen=True)
class Examples(Generic[Item]):
    items: Sequence[Item]
    places: Places
    ids: Sequence[str] | None = None  # where the format names its examples

    @classmethod
    def from_python(cls, items: Sequence[Item]) -> Self:
        return cls(items, Places.in_python("examples", np.arange(len(items))))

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
