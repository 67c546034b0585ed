"""This module holds one field's examples as they were read, each with the place that it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
from numpy.typing import NDArray

from seqwright.data.lazy import Chained, Chosen, Indices, Item, narrowed
from seqwright.findings import Location

__all__ = ["Examples", "Indices", "Item", "Places", "ending_together"]


@dataclass(frozen=True)
class Places:
    """`Places` are the file and line of each of many examples, rows or lines, in a few bytes each."""

    name: str  # of the whole: a file, a folder, or an expression in Python
    files: Sequence[str]  # none for examples passed from Python
    parts: NDArray[Any]  # each example's file
    # Each example's first line; 0 if it is the whole file; below 0, `~index` of its record; from Python, its index.
    lines: NDArray[Any]
    sources: Sequence[int] = (0,)  # the first file of each corpus that was joined

    @classmethod
    def within(cls, path: Path, lines: NDArray[Any]) -> Self:
        return cls(str(path), [str(path)], np.zeros(len(lines), np.int8), lines)

    @classmethod
    def of_records(cls, path: Path, count: int) -> Self:
        return cls.within(path, ~narrowed(np.arange(count)))

    @classmethod
    def in_python(cls, name: str, indices: Indices) -> Self:
        return cls(name, [], np.zeros_like(indices), indices)

    @classmethod
    def concatenated(cls, places: Sequence[Self]) -> Self:
        """Join places that count the same files."""
        parts, lines = np.concatenate([each.parts for each in places]), np.concatenate([each.lines for each in places])
        return replace(places[0], parts=parts, lines=lines)

    @classmethod
    def joined(cls, places: Sequence[Self]) -> Self:
        """Join the places of several corpora, each of which has its own files."""
        firsts = np.cumsum([0, *(len(each.files) for each in places)])[:-1]
        parts = np.concatenate([narrowed(each.parts + first) for each, first in zip(places, firsts, strict=True)])
        files = [file for each in places for file in each.files]
        return cls(places[0].name, files, parts, np.concatenate([each.lines for each in places]), firsts.tolist())

    def __getitem__(self, index: int) -> Location:
        line = int(self.lines[index])
        if not self.files:
            return Location(f"{self.name}[{line}]")
        file = self.files[self.parts[index]]
        return replace(Location.of(file), record=~line) if line < 0 else Location.of(file, line or None)

    @property
    def whole(self) -> Location:
        return Location.of(self.name)

    def corpus_sizes(self) -> Indices:
        """Count the examples of each corpus. They follow one another."""
        return np.add.reduceat(np.bincount(self.parts, minlength=len(self.files) or 1), self.sources)

    def take(self, indices: Indices | slice) -> Self:
        return replace(self, parts=self.parts[indices], lines=self.lines[indices])

    def narrowed(self) -> Self:
        return replace(self, parts=narrowed(self.parts), lines=narrowed(self.lines))


@dataclass(frozen=True)
class Examples(Generic[Item]):
    """`Examples` are what one field has read, such as a text, a recording or an array of rows for each example."""

    items: Sequence[Item]  # lazy, where files may be larger than memory
    places: Places
    ids: Sequence[str] | None = None  # where the format names its examples
    leads: Indices | None = None  # the rows at the start of each that are only history, and hold no target

    @classmethod
    def from_python(cls, items: Sequence[Item]) -> Self:
        return cls(items, Places.in_python("examples", np.arange(len(items))))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join the examples of several files, one after another."""
        if len(parts) == 1:
            return parts[0]
        named = all(part.ids is not None for part in parts)
        ids = Chained([part.ids or () for part in parts]) if named else None
        return cls(Chained([part.items for part in parts]), Places.joined([part.places for part in parts]), ids)

    def __len__(self) -> int:
        return len(self.items)

    def take(self, indices: Indices) -> Self:
        ids = None if self.ids is None else Chosen(self.ids, indices)
        leads = None if self.leads is None else self.leads[indices]
        return type(self)(Chosen(self.items, indices), self.places.take(indices), ids, leads)

    def without_blank_end(self, fewest: int = 0) -> Self:
        """Drop the blank lines that editors leave at the end of a file. Those among the first `fewest` stay."""
        count = len(self)
        while count > fewest and self.ids is None and _is_blank(self.items[count - 1]):
            count -= 1
        return self if count == len(self) else self.take(np.arange(count))


def ending_together(fields: Mapping[str, Examples[Any]], answers_each_line: bool) -> dict[str, Examples[Any]]:
    """Drop the blank lines at the end, but for those that are one side of an example, or are to be answered."""
    lengths = set(map(len, fields.values()))
    if answers_each_line and len(lengths) == 1:
        return dict(fields)
    filled = max((len(examples.without_blank_end()) for examples in fields.values()), default=0)
    # Where the files differ in length, a blank line that made up for a lost one would hide the loss.
    return {
        name: examples.without_blank_end(filled if len(lengths) == 1 or len(examples) == filled else 0)
        for name, examples in fields.items()
    }


def _is_blank(item: Any) -> bool:
    """Tell whether a line's text, or the list of its labels, is empty."""
    return isinstance(item, str | list) and not any(item)
