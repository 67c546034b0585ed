"""The compiler turns a whole `.arch` file into native layers, with its `RES` blocks and their shortcuts."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from seqwright.arch.axes import BATCH, TIME, CompilerState, Layout, Pattern, shown
from seqwright.arch.grammar import CONVOLUTIONS
from seqwright.arch.parser import MOST_LAYERS, STAND_INS, Faults, Line, LineParser, Row, agreed, read_rows
from seqwright.arch.rules import compile_line, reporting_at
from seqwright.findings import Code, Findings, Location, RefusedError, counted, refusal
from seqwright.layers import Layer, Shape
from seqwright.layers.activations import Identity
from seqwright.layers.containers import Residual, Skip, Skips, summed_shape

SHORTCUTS = ("SKIP", "SKIPL")


@dataclass
class Shortcut:
    """A `Shortcut` is a `SKIP` or `SKIPL` line, with the layers that project it."""

    line: Line
    projection: list[Line]


@dataclass
class Block:
    """A `Block` is a `RES` line with the lines that it announces."""

    head: Line
    layers: list[Line] = field(default_factory=list)
    shortcuts: list[Shortcut] = field(default_factory=list)

    @property
    def lines(self) -> list[Line]:
        return self.layers + [line for shortcut in self.shortcuts for line in shortcut.projection]


def take_block(head: Line, rest: deque[Line], faults: Faults) -> Block | None:
    """Take the lines of the block that `head` opens from `rest`. Return None if it is unclear which these are."""
    if not head.readable:
        return None
    block, layers, shortcuts = Block(head), head["layers"], head["shortcuts"]
    while len(block.layers) + len(block.shortcuts) < layers + shortcuts and rest and rest[0].token != "RES":
        line = rest.popleft()
        if not line.token or (line.token == "SKIPL" and not line.readable):
            return None
        if line.token not in SHORTCUTS:
            block.layers.append(line)
            continue
        block.shortcuts.append(shortcut := Shortcut(line, []))
        while line.token == "SKIPL" and len(shortcut.projection) < line["lines"]:
            if not rest or rest[0].token in ("RES", *SHORTCUTS):
                message = f"`SKIPL` announces {counted(line['lines'], 'layer')}, but {len(shortcut.projection)} follow"
                faults.add("error", Code.MALFORMED_LINE, message, line.at("lines"), "correct the count")
                return None
            shortcut.projection.append(rest.popleft())
    if (len(block.layers), len(block.shortcuts)) != (layers, shortcuts):
        message = (
            f"`RES` announces {counted(layers, 'layer')} and {counted(shortcuts, 'shortcut')}, "
            f"but the lines after it hold {len(block.layers)} and {len(block.shortcuts)}"
        )
        help = "correct the counts; `V` and `RO` are layers too, and a block cannot hold another"
        faults.add("error", Code.MALFORMED_LINE, message, head.at(), help)
        return None
    written, block.shortcuts = block.shortcuts, []
    for shortcut in written:
        if _is_usable(shortcut.line, block, faults):
            block.shortcuts.append(shortcut)
    return block


def _is_usable(line: Line, block: Block, faults: Faults) -> bool:
    if not line.readable:
        return False
    start, end, last = line["from"], line["to"], len(block.layers) + 1
    rivals = [earlier.line for earlier in block.shortcuts if earlier.line["to"] == end]
    help = f"`from` is a layer or 0 for the input; `to` lies at least 2 further, and {last} is the block's output"
    if end == last + 1 and start < last - 1:
        message = f"this shortcut has no effect: it leads past the block's output, which is {last}"
        faults.add("warning", Code.NO_EFFECT, message, line.at("to"), f"write {last}")
        return False
    if not start + 2 <= end <= last:
        message = f"no shortcut can lead from {start} to {end} in a block of {counted(last - 1, 'layer')}"
    elif any(other["from"] == start for other in rivals):
        message, help = f"there is already a shortcut from {start} to {end}", "remove one, and lower the count in `RES`"
    elif "scale" in line.words and any("scale" in other.words for other in rivals):
        message, help = f"the sum that enters {end} already has a scale", "keep one: it multiplies the whole sum"
    else:
        return True
    faults.add("error", Code.INVALID_VALUE, message, line.at(), help)
    return False


def compile_block(state: CompilerState, block: Block) -> None:
    """Compile one repeat of `block`."""
    errors = state.faults.errors
    exact = all(line.exact and line.readable for line in block.lines)
    outputs, main = [state.fork()], state.fork()  # as each line leaves it, before anything is added
    ends, skips = [0], []  # how many native layers each line ends after
    # One shortcut around the whole block is a plain `residual`.
    simple = [(each.line["from"], each.line["to"]) for each in block.shortcuts] == [(0, len(block.layers) + 1)]
    for number, line in enumerate(block.layers, 1):
        compile_line(main, line)
        if len(main.layers) == ends[-1] and block.shortcuts and not simple:
            main.layers.append(Identity())  # so that the sums before and after this line stay apart
        ends.append(len(main.layers))
        outputs.append(main.fork())
        for shortcut in (each for each in block.shortcuts if each.line["to"] == number + 1):
            start, scale = shortcut.line["from"], shortcut.line.values["scale"]
            layers = _join(main, outputs[start], shortcut, lengths=exact and state.faults.errors == errors)
            skips.append(Skip(start=ends[start], end=max(ends[-1], 1), layers=layers, scale=scale))

    state.known, state.shape, state.reshaped_by = main.known, main.shape, None
    layers = main.layers
    if simple:
        layers = [Residual(layers=layers, shortcut=skips[0].layers, scale=skips[0].scale)]
    elif skips:
        layers = [Skips(layers=layers, skips=skips)]
    state.layers += layers
    state.places += [block.head.at()] if skips else main.places


def _join(main: CompilerState, source: CompilerState, shortcut: Shortcut, *, lengths: bool) -> list[Layer]:
    """Add `shortcut` to `main`, and give its layers. `lengths` says whether those of `main` can be trusted."""
    branch, line, errors = source.fork(), shortcut.line, main.faults.errors
    for projection in shortcut.projection:
        compile_line(branch, projection)
    main.reshaped_by = None
    if branch.known is None or main.faults.errors > errors:
        return []
    with reporting_at(main, line):
        if branch.layout.axes != main.layout.axes:
            message = f"this shortcut adds {shown(branch.layout.axes)} to {shown(main.layout.axes)}"
            code = Code.SIZE_MISMATCH if branch.layout.fits(main.layout.axes, sizes=False) else Code.AXIS_LAYOUT
            raise refusal(code, message, help="make the two alike, if need be with a projection after `SKIPL`")
        branch.arrange(line, inner=main.layout.inner)
        if lengths:
            ways = (way.shape.with_width(main.layout.width) for way in (main, branch))
            main.shape = summed_shape(source.shape, *ways)
    return branch.layers


@dataclass(frozen=True)
class Compiled:
    """`Compiled` holds the native layers of a file."""

    layers: list[Layer]
    places: list[Location]  # the line of each layer
    uses_labels: bool  # whether `NLABEL` decides the last width


def compile_arch(path: Path, before: Shape, labels: int | None, reader: str, findings: Findings) -> Compiled:
    """Compile the file at `path` for `before.width` features. `reader` names what reads the result.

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
    found = agreed(*(trial.state.faults for trial in trials)) if labels is None else list(chosen.state.faults)
    findings.extend(found)
    if any(finding.severity == "error" for finding in found):
        raise RefusedError(found)
    # A file that fails with a stand-in works for some numbers of labels only, so it leans on them too.
    uses_labels = any(trial.state.faults.errors for trial in trials) or trials[0].width != trials[1].width
    return Compiled(chosen.state.layers[: chosen.sound], chosen.state.places[: chosen.sound], uses_labels)


class _Pass:
    """A `_Pass` is one compilation, with a number for `NLABEL`."""

    def __init__(self, rows: list[Row], before: Shape, labels: int, reader: str) -> None:
        faults = Faults()
        lines = list(map(LineParser(before.width, labels, faults).read, rows))
        has_bands = any(line.token == "TDS" or _starts_bands(line) for line in lines)
        self.state = CompilerState(Layout.of(TIME, before.width, 1, BATCH), before, faults, before.width, has_bands)
        self.sound = 0  # how many layers came before the first error
        self._labels = labels
        self._budget = MOST_LAYERS
        self._compile(deque(lines))
        self._check_end(lines[-1], reader)

    @property
    def width(self) -> int | None:
        return self.state.known.width if self.state.known else None

    def _compile(self, rest: deque[Line]) -> None:
        state = self.state
        miscounted = False  # then a stray shortcut belongs to the faulty block
        while rest:
            line = rest.popleft()
            if line.token == "RES":
                miscounted = not self._compile_block(line, rest)
            elif line.token in SHORTCUTS:
                if not miscounted and line.readable:
                    message, help = f"`{line.token}` lies outside any block", "count it in the `RES` line before it"
                    state.faults.add("error", Code.MALFORMED_LINE, message, line.at(), help)
                for _ in range(min(len(rest), line["lines"]) if "lines" in line.values else 0):
                    rest.popleft()
                state.known = None
            elif self._admit(line, [line]):
                compile_line(state, line, rest)
            if not state.faults.errors:
                self.sound = len(state.layers)

    def _compile_block(self, head: Line, rest: deque[Line]) -> bool:
        block = take_block(head, rest, self.state.faults)
        if block is None:
            self.state.known = None
            return False
        if self._admit(head, [head, *block.lines, *(each.line for each in block.shortcuts)], head["repeats"]):
            errors = self.state.faults.errors
            for _ in range(head["repeats"]):
                compile_block(self.state, block)
                if self.state.faults.errors > errors:
                    break
        return True

    def _admit(self, head: Line, lines: list[Line], repeats: int = 1) -> bool:
        """Take note of `lines`, and say whether the network has room for them."""
        if any(line.row.mentions("NLABEL") for line in lines):
            self.state.labels = self._labels
        had_room = self._budget >= 0
        self._budget -= repeats * sum(line["levels"] if "levels" in line.values else 1 for line in lines)
        if self._budget < 0:
            self.state.known = None
            if had_room:
                message = f"the network grows past {MOST_LAYERS:,} layers here"
                self.state.faults.add("error", Code.NOT_SUPPORTED, message, head.at(), "use fewer layers or repeats")
        return self._budget >= 0

    def _check_end(self, last: Line, reader: str) -> None:
        state, layout = self.state, self.state.known
        if layout is None:
            return
        wanted: Pattern = layout.width, TIME, BATCH, 1
        if layout.fits(wanted):
            return
        what = "labels" if layout.width == state.labels else "features"
        message = f"the network ends as {state.described()}, but {reader} reads ({what}, time, batch)"
        if order := next(layout.orders_for(wanted), None):
            state.reorder(order, message, last, after=True)
        else:
            help = "join the two axes of features with a `V`, and bring them to axis 0 with an `RO`"
            state.faults.add("error", Code.AXIS_LAYOUT, message, last.at(), help)


def _starts_bands(line: Line) -> bool:
    return line.token in CONVOLUTIONS and "in" in line.words and line.words["in"].text == "1"
