"""`RES` and its shortcuts."""

from collections import deque
from dataclasses import dataclass, field

from seqwright.arch.faults import Faults
from seqwright.arch.flow import Flow
from seqwright.arch.layout import shown
from seqwright.arch.reader import Line
from seqwright.arch.rules import compile_line, judging
from seqwright.findings import Code, counted, refusal
from seqwright.layers import Layer
from seqwright.layers.activations import Identity
from seqwright.layers.chain import Residual, summed_shape
from seqwright.layers.skips import Skip, Skips

SHORTCUTS = ("SKIP", "SKIPL")


@dataclass
class Shortcut:
    line: Line
    projection: list[Line]


@dataclass
class Block:
    head: Line
    layers: list[Line] = field(default_factory=list)
    shortcuts: list[Shortcut] = field(default_factory=list)

    @property
    def lines(self) -> list[Line]:
        return self.layers + [line for shortcut in self.shortcuts for line in shortcut.projection]


def take_block(head: Line, rest: deque[Line], faults: Faults) -> Block | None:
    """Take the lines of the block that `head` opens from `rest`. None if it is unclear which these are."""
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


def compile_block(flow: Flow, block: Block) -> None:
    """One repeat of `block`."""
    errors = flow.faults.errors
    exact = all(line.exact and line.readable for line in block.lines)
    outputs, main = [flow.fork()], flow.fork()  # as each line leaves it, before anything is added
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
            layers = _join(main, outputs[start], shortcut, lengths=exact and flow.faults.errors == errors)
            skips.append(Skip(start=ends[start], end=max(ends[-1], 1), layers=layers, scale=scale))

    flow.known, flow.shape, flow.reshaped_by = main.known, main.shape, None
    layers = main.layers
    if simple:
        layers = [Residual(layers=layers, shortcut=skips[0].layers, scale=skips[0].scale)]
    elif skips:
        layers = [Skips(layers=layers, skips=skips)]
    flow.layers += layers
    flow.places += [block.head.at()] if skips else main.places


def _join(main: Flow, source: Flow, shortcut: Shortcut, *, lengths: bool) -> list[Layer]:
    """Add `shortcut` to `main`, and give its layers. `lengths` says whether those of `main` can be trusted."""
    branch, line, errors = source.fork(), shortcut.line, main.faults.errors
    for projection in shortcut.projection:
        compile_line(branch, projection)
    main.reshaped_by = None
    if branch.known is None or main.faults.errors > errors:
        return []
    with judging(main, line):
        if branch.layout.axes != main.layout.axes:
            message = f"this shortcut adds {shown(branch.layout.axes)} to {shown(main.layout.axes)}"
            code = Code.SIZE_MISMATCH if branch.layout.fits(main.layout.axes, sizes=False) else Code.AXIS_LAYOUT
            raise refusal(code, message, help="make the two alike, if need be with a projection after `SKIPL`")
        branch.arrange(line, inner=main.layout.inner)
        if lengths:
            ways = (way.shape.with_width(main.layout.width) for way in (main, branch))
            main.shape = summed_shape(source.shape, *ways)
    return branch.layers
