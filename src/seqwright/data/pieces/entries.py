"""A file's examples, told apart but not yet read. So any choice of them can be read, and a faulty one left out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqwright.data.examples import Places
from seqwright.data.reader import DataFile
from seqwright.findings import Code, Finding, counted

# What fills a piece: enough examples to sort by length, unless they are large.
EXAMPLES_PER_PIECE = 2000
NUMBERS_PER_PIECE = 2**18  # or characters


@dataclass(frozen=True, slots=True)
class Entry:
    content: Any  # whatever its `Entries` make a piece of
    line: int  # as in `Places`
    part: int = 0
    id: str | None = None
    size: int = 0  # numbers or characters
    fault: Finding | None = None  # why it cannot even be handed to a field
    rows: range = range(0)  # those of the content that it covers, if that has rows
    time: str | None = None  # of a window's last row


class Entries(ABC):
    """They can be gone through more than once. Faults of the whole file are raised when they are made."""

    has_times = False
    origin: Places  # the files that the entries' parts count

    @abstractmethod
    def __iter__(self) -> Iterator[Entry]: ...

    @abstractmethod
    def piece(self, entries: Sequence[Entry]) -> DataFile: ...

    def places(self, entries: Sequence[Entry]) -> Places:
        parts, lines = np.array([(entry.part, entry.line) for entry in entries], np.int64).reshape(-1, 2).T
        return replace(self.origin, parts=parts, lines=lines)

    def windows(self, sequence: Entry, length: int, times: Sequence[str] | None = None) -> Iterator[Entry]:
        """Each window as an example of its own. A sequence without any stays one, with a fault."""
        rows = len(sequence.rows)
        if rows < length:
            message = f"this sequence has {counted(rows, 'row')}, but one example takes {length:,}"
            short = Finding("error", Code.INPUT_TOO_SHORT, message, self.places([sequence])[0], "give it more rows")
            yield replace(sequence, fault=sequence.fault or short)
        size = sequence.size // max(rows, 1)  # it adds one row to those of the window before
        for stop in range(length, rows + 1):
            own = range(stop - length, stop)
            yield replace(sequence, rows=own, size=size, time=times[stop - 1] if times else str(stop - 1))


def joined_windows(entries: Sequence[Entry]) -> list[Entry]:
    """Windows that follow one another as one sequence again, which gives just those windows when it is cut."""
    joined: list[Entry] = []
    for entry in entries:
        if joined and (last := joined[-1]).content is entry.content and last.rows.stop + 1 == entry.rows.stop:
            joined[-1] = replace(last, rows=range(last.rows.start, entry.rows.stop))
        else:
            joined.append(entry)
    return joined
