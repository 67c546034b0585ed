"""A whole `.arch` file to native layers."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path

from seqwright.arch.blocks import SHORTCUTS, compile_block, take_block
from seqwright.arch.faults import STAND_INS, Faults, agreed
from seqwright.arch.flow import Flow
from seqwright.arch.layout import BATCH, TIME, Layout, Pattern
from seqwright.arch.reader import MOST_LAYERS, Line, Reader, Row, read_rows
from seqwright.arch.rules import compile_line
from seqwright.arch.tokens import CONVOLUTIONS
from seqwright.findings import Code, Findings, Location, RefusedError
from seqwright.layers import Layer, Shape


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
    trials = [_Pass(rows, before, count, reader) for count in STAND_INS]
    chosen = trials[0] if labels is None else _Pass(rows, before, labels, reader)
    found = agreed(*(trial.flow.faults for trial in trials)) if labels is None else list(chosen.flow.faults)
    findings.extend(found)
    if any(finding.severity == "error" for finding in found):
        raise RefusedError(found)
    # A file that fails with a stand-in works for some numbers of labels only, so it leans on them too.
    uses_labels = any(trial.flow.faults.errors for trial in trials) or trials[0].width != trials[1].width
    return Compiled(chosen.flow.layers[: chosen.sound], chosen.flow.places[: chosen.sound], uses_labels)


class _Pass:
    """One compilation, with a number for `NLABEL`."""

    def __init__(self, rows: list[Row], before: Shape, labels: int, reader: str) -> None:
        faults = Faults()
        lines = list(map(Reader(before.width, labels, faults).read, rows))
        has_bands = any(line.token == "TDS" or _starts_bands(line) for line in lines)
        self.flow = Flow(Layout.of(TIME, before.width, 1, BATCH), before, faults, before.width, has_bands)
        self.sound = 0  # how many layers came before the first error
        self._labels = labels
        self._budget = MOST_LAYERS
        self._compile(deque(lines))
        self._check_end(lines[-1], reader)

    @property
    def width(self) -> int | None:
        return self.flow.known.width if self.flow.known else None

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
        self._budget -= repeats * sum(line["levels"] if "levels" in line.values else 1 for line in lines)
        if self._budget < 0:
            self.flow.known = None
            if had_room:
                message = f"the network grows past {MOST_LAYERS:,} layers here"
                self.flow.faults.add("error", Code.NOT_SUPPORTED, message, head.at(), "use fewer layers or repeats")
        return self._budget >= 0

    def _check_end(self, last: Line, reader: str) -> None:
        flow, layout = self.flow, self.flow.known
        if layout is None:
            return
        wanted: Pattern = layout.width, TIME, BATCH, 1
        if layout.fits(wanted):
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
