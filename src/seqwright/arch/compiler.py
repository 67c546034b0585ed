"""A whole `.arch` file to native layers."""

import math
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from seqwright.arch.blocks import SHORTCUTS, compile_block, take_block
from seqwright.arch.faults import Faults
from seqwright.arch.flow import Flow
from seqwright.arch.layout import BATCH, TIME, Layout
from seqwright.arch.reader import MOST_LAYERS, Line, Reader, Row, read_rows
from seqwright.arch.rules import compile_line
from seqwright.arch.tokens import CONVOLUTIONS
from seqwright.findings import Code, Finding, Findings, Location, RefusedError
from seqwright.layers import Layer, Shape

# While the vocabulary is unknown, a file is compiled with each of these, which have many divisors. What the two passes
# agree on does not depend on `NLABEL`.
_STAND_INS = 5040, 7920


@dataclass(frozen=True)
class Compiled:
    layers: list[Layer]
    places: list[Location]  # the line of each layer
    uses_labels: bool  # whether `NLABEL` decides the last width


def compile_arch(path: Path, before: Shape, labels: int | None, reader: str, findings: Findings) -> Compiled:
    """The layers of the file at `path`, for `before.width` features. `reader` names what reads their result.

    With `labels` unknown, only the faults that hold for any number are reported, and the layers are provisional. All
    findings go to `findings`; if there are errors among them, they are also raised.
    """
    try:
        rows = read_rows(path)
    except RefusedError as refused:
        findings.extend(refused.findings)
        raise
    trials = [_Pass(rows, before, count, reader) for count in _STAND_INS]
    chosen = trials[0] if labels is None else _Pass(rows, before, labels, reader)
    found = _agreed(*(trial.flow.faults for trial in trials)) if labels is None else list(chosen.flow.faults)
    findings.extend(found)
    if any(finding.severity == "error" for finding in found):
        raise RefusedError(found)
    # A file that fails with a stand-in works for some numbers of labels only, so it leans on them too.
    uses_labels = any(trial.flow.faults.errors for trial in trials) or trials[0].width != trials[1].width
    return Compiled(chosen.flow.layers[: chosen.sound], chosen.flow.places[: chosen.sound], uses_labels)


def inspect_arch(path: Path, findings: Findings) -> "Needs":
    """What can be said before the number of features is known: the faults within single lines, and what is needed."""
    rows, passes = read_rows(path), [Faults() for _ in _STAND_INS]
    lines, _ = ([Reader(n, n, faults).read(row) for row in rows] for n, faults in zip(_STAND_INS, passes, strict=True))
    findings.extend(_agreed(*passes))
    features, labels = (next((line.at() for line in lines if line.row.mentions(name)), None) for name in _PLACEHOLDERS)
    first = next((line for line in lines if line.token != "SAUG"), lines[0])
    stated = None
    if not features and first.token == "V" and first.readable and first["size1"] > 0 and first["size2"] > 0:
        stated = math.prod((first["size1"], first["size2"]))
    return Needs(features, labels, stated)


_PLACEHOLDERS = "NFEAT", "NLABEL"


@dataclass(frozen=True)
class Needs:
    features: Location | None  # the first line with `NFEAT`
    labels: Location | None  # the first line with `NLABEL`
    stated_features: int | None  # by the first `V` of a file without `NFEAT`


def _agreed(first: Faults, second: Faults) -> list[Finding]:
    others = set(second)
    return [finding for finding in first if finding in others]


class _Pass:
    """One compilation, with a number for `NLABEL`."""

    def __init__(self, rows: list[Row], before: Shape, labels: int, reader: str) -> None:
        faults = Faults()
        lines = list(map(Reader(before.width, labels, faults).read, rows))
        has_bands = any(line.token == "TDS" or _starts_bands(line) for line in lines)
        self.flow = Flow(Layout.of(TIME, before.width, 1, BATCH), before, faults, has_bands)
        self.sound = 0  # how many layers came before the first error
        self._labels = labels
        self._budget = MOST_LAYERS
        self._compile(deque(lines))
        self._check_end(lines[-1], reader)

    @property
    def width(self) -> int | None:
        return self.flow.known and self.flow.known.width

    def _compile(self, rest: deque[Line]) -> None:
        flow = self.flow
        miscounted = False  # then a stray shortcut belongs to the faulty block
        while rest:
            line = rest.popleft()
            if line.token == "RES":
                miscounted = not self._compile_block(line, rest)
            elif line.token in SHORTCUTS:
                if not miscounted and line.readable:
                    message, help = f"`{line.token}` lies outside any block", "count it in the `RES` line before it"
                    flow.faults.add("error", Code.MALFORMED_LINE, message, line.at(), help)
                for _ in range(min(len(rest), line["lines"]) if "lines" in line.values else 0):
                    rest.popleft()
                flow.known = None
            elif self._admit(line, [line]):
                compile_line(flow, line, rest)
            if not flow.faults.errors:
                self.sound = len(flow.layers)

    def _compile_block(self, head: Line, rest: deque[Line]) -> bool:
        block = take_block(head, rest, self.flow.faults)
        if block is None:
            self.flow.known = None
            return False
        if self._admit(head, [head, *block.lines, *(each.line for each in block.shortcuts)], head["repeats"]):
            errors = self.flow.faults.errors
            for _ in range(head["repeats"]):
                compile_block(self.flow, block)
                if self.flow.faults.errors > errors:
                    break
        return True

    def _admit(self, head: Line, lines: list[Line], repeats: int = 1) -> bool:
        """Take note of `lines`, and say whether the network has room for them."""
        if any(line.row.mentions("NLABEL") for line in lines):
            self.flow.labels = self._labels
        had_room = self._budget >= 0
        self._budget -= repeats * sum(1 if line is head and line.token == "RES" else _depth(line) for line in lines)
        if self._budget < 0:
            self.flow.known = None
            if had_room:
                message = f"the network grows past {MOST_LAYERS:,} layers here"
                self.flow.faults.add("error", Code.NOT_SUPPORTED, message, head.at(), "use fewer layers or repeats")
        return self._budget >= 0

    def _check_end(self, last: Line, reader: str) -> None:
        flow, layout = self.flow, self.flow.known
        if layout is None or layout.fits(wanted := (layout.width, TIME, BATCH, 1)):
            return
        what = "labels" if layout.width == flow.labels else "features"
        message = f"the network ends as {flow.described()}, but {reader} reads ({what}, time, batch)"
        if order := next(layout.orders_for(wanted), None):
            flow.reorder(order, message, last, after=True)
        else:
            help = "join the two axes of features with a `V`, and bring them to axis 0 with an `RO`"
            flow.faults.add("error", Code.AXIS_LAYOUT, message, last.at(), help)


def _starts_bands(line: Line) -> bool:
    return line.token in CONVOLUTIONS and "in" in line.words and line.words["in"].text == "1"


def _depth(line: Line) -> int:
    return int(line.values.get("layers", 1))
