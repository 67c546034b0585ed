"""Telling faulty examples from sound ones, with no help from the readers: what is refused is read again in parts."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from seqwright.data.examples import Indices
from seqwright.findings import Code, Finding, RefusedError, counted

Read = TypeVar("Read")
Faults = dict[int, list[Finding]]  # by example

_PARTS = 8  # few readings for one faulty example among thousands, and hardly more than one each if all are faulty

# Any other error is the whole input's, such as a missing column.
_OF_ONE_EXAMPLE = frozenset(
    {
        *(Code.MISSING_FILE, Code.UNREADABLE_FILE, Code.UNREADABLE_AUDIO, Code.NOT_UTF8, Code.NO_EXAMPLES),
        *(Code.MALFORMED_LINE, Code.BAD_RECORD, Code.INVALID_EXAMPLE, Code.MISSING_VALUE, Code.NOT_A_NUMBER),
        *(Code.INVALID_TIME, Code.TIME_ORDER, Code.REPEATED_TIME, Code.VARYING_TARGET, Code.LENGTH_MISMATCH),
    }
)


def sifted(read: Callable[[Indices], Read], examples: Indices, faults: Faults) -> tuple[Indices, Read | None]:
    """The sound ones of `examples`, and what `read` makes of them together. The others are added to `faults`."""
    while len(examples):
        try:
            return examples, read(examples)
        except RefusedError as refused:
            if any(finding.code not in _OF_ONE_EXAMPLE for finding in _errors(refused)):
                raise
            if not (found := dict(_faulty(read, examples, refused))):
                raise  # each is sound alone, so it is they together that are at fault
            faults |= found
            examples = np.setdiff1d(examples, list(found))
    return examples, None


def _faulty(
    read: Callable[[Indices], object], examples: Indices, refused: RefusedError
) -> Iterator[tuple[int, list[Finding]]]:
    if len(examples) == 1:
        yield int(examples[0]), _errors(refused)
        return
    for part in np.array_split(examples, min(_PARTS, len(examples))):
        try:
            read(part)
        except RefusedError as again:
            yield from _faulty(read, part, again)


def _errors(refused: RefusedError) -> list[Finding]:
    return [finding for finding in refused.findings if finding.severity == "error"]


class Tally:
    """The faults of any number of examples, as the first of each cause and a count."""

    def __init__(self) -> None:
        self.examples = self.faulty = 0
        self._first: dict[Hashable, Finding] = {}
        self._counts: Counter[Hashable] = Counter()

    def add(self, examples: int, faults: Faults) -> None:
        self.examples, self.faulty = self.examples + examples, self.faulty + len(faults)
        for index in sorted(faults):
            for finding in faults[index]:
                self._first.setdefault(_cause(finding), finding)
            self._counts.update(set(map(_cause, faults[index])))

    def __iter__(self) -> Iterator[Finding]:
        for cause, finding in self._first.items():
            share = f"; {self._counts[cause]:,} of {counted(self.examples, 'example')} left without an answer"
            yield replace(finding, message=finding.message + share * (self.examples > 1))


def _cause(finding: Finding) -> Hashable:
    """Messages differ by the cell or the file that they quote; the cure does not."""
    column = re.match("column `.*?`", finding.message)
    return finding.code, finding.help, column and column[0]
