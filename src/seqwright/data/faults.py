"""This module ties each fault in the data to the examples that it spoils, so that the others can still be used.

Readers and fields report such faults in one way. Ordinary `Findings` keep the first of each cause with a count, which
refuses a training run. A `FaultLog` keeps them all, so that `predict` can answer the sound examples.
"""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqwright.data.examples import Indices, Places
from seqwright.findings import Code, Finding, Findings, Location, overruled


class Fault(NamedTuple):
    """A `Fault` says what is wrong with a line, a row or an example, but not where that is."""

    code: Code
    message: str
    help: str | None

    def at(self, location: Location) -> Finding:
        return Finding("error", self.code, self.message, location, self.help)


@dataclass(frozen=True)
class Faults:
    """`Faults` are all the occurrences of one cause. Their findings are made only when asked for."""

    cause: Hashable
    examples: Indices  # the example of each occurrence
    describe: Callable[[int], Finding]  # from the number of an occurrence
    steps: Indices | None = None  # the row within that example, if only one row is at fault

    def report(self, findings: Findings) -> None:
        if not len(self.examples):
            return
        if isinstance(findings, FaultLog):
            findings.keep(self)
        else:
            self.summarize(findings)

    def summarize(self, findings: Findings) -> None:
        first = self.describe(0)
        findings.add(
            "error", first.code, first.message, first.at, first.help, cause=self.cause, times=len(self.examples)
        )


class FaultLog(Findings):
    """These findings keep the faults of single examples apart, in `faults`, where they refuse nothing."""

    def __init__(self, allow: frozenset[Code] = frozenset()) -> None:
        super().__init__(allow)
        self._allowed = allow
        self.faults: list[Faults] = []

    def sharing_remarks(self) -> "FaultLog":
        """Return a log for other examples, whose other findings go to this one."""
        other = copy.copy(self)
        other.faults = []
        return other

    def keep(self, faults: Faults) -> None:
        if overruled(faults.describe(0), self._allowed).severity == "error":
            self.faults.append(faults)
        else:
            faults.summarize(self)


def report_fault(fault: Fault, example: int, places: Places, findings: Findings) -> None:
    """Report that one of the examples at `places` cannot be used."""
    Faults((places.name, fault.help), np.array([example]), lambda _: fault.at(places[example])).report(findings)
