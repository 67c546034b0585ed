"""The state of a compilation between two lines: the layout, the native shape, and the layers so far."""

from dataclasses import dataclass, field, replace
from typing import Self

from seqwright.arch.faults import Faults
from seqwright.arch.layout import BATCH, TIME, Axis, Layout, Pattern, shown
from seqwright.arch.reader import Line, spanning
from seqwright.findings import Code, Edit, Location, refusal
from seqwright.layers import Layer, Shape
from seqwright.layers.bands import Transpose

_MOST_FEATURES = 2**24
_LONGEST_INPUT = 2**31


class LostError(Exception):
    """An earlier fault has left the layout unknown, so this line cannot be judged."""


@dataclass
class Flow:
    known: Layout | None  # none after a fault whose repair is not certain, until a line states its whole input
    shape: Shape
    faults: Faults
    features: int  # `NFEAT`
    has_bands: bool  # whether the file seems to use both feature axes at once
    labels: int | None = None  # once a line has said `NLABEL`
    in_block: bool = False  # where an added line would upset the count of `RES`
    reshaped_by: Line | None = None  # the `V` or `RO` that no layer has relied on yet
    layers: list[Layer] = field(default_factory=list)
    places: list[Location] = field(default_factory=list)

    @property
    def layout(self) -> Layout:
        if self.known is None:
            raise LostError
        return self.known

    def fork(self) -> Self:
        """A branch inside a block, which starts here with no layers."""
        return replace(self, in_block=True, reshaped_by=None, layers=[], places=[])

    def emit(self, line: Line, layer: Layer, after: Layout | None = None) -> None:
        """Add `layer`, which leaves the layout as it is or as `after`."""
        # Compiled layers state their channels, and after a fault only the layout knows the width.
        shape = layer.shape(self.shape.with_width(self.layout.width))
        if shape.width > _MOST_FEATURES or (shape.windows != self.shape.windows and _too_long(shape)):
            what = f"has {shape.width:,} features" if shape.width > _MOST_FEATURES else "spans billions of inputs"
            self.shape = Shape(shape.features)
            raise refusal(Code.INVALID_VALUE, f"each step {what} here", help="check the sizes and strides up to here")
        self.known, self.shape = after or self.layout, shape
        self.layers.append(layer)
        self.places.append(line.at())

    def arrange(self, line: Line, inner: int) -> None:
        """Store the features so that axis `inner` varies faster."""
        layout = self.layout
        if inner != layout.inner and min(map(layout.size, layout.features)) > 1:
            self.emit(line, Transpose(in_channels=layout.size(layout.inner)))
        self.known = replace(layout, inner=inner)

    def features_on(self, line: Line, axis: int) -> int:
        """The size of `axis`, along which `line` works."""
        layout = self.layout
        if axis not in layout.features:
            message = f"`{line.token}` works along axis {axis}, which is {layout.axes[axis]} in {self.described()}"
            help = f"name the features' axis, {max(layout.features, key=layout.size)}"
            raise refusal(Code.AXIS_LAYOUT, message, line.at("axis"), help)
        return layout.size(axis)

    def described(self) -> str:
        return self.named(self.layout.axes)

    def named(self, axes: Pattern) -> str:
        return shown(["labels" if axis and axis == self.labels != 1 else axis for axis in axes])

    def expect(self, line: Line, pattern: Pattern, usual: Pattern | None = None) -> None:
        """Go on with a layout that fits `pattern`, and report it if the file has another.

        `usual` is the best guess of the whole layout, where `pattern` leaves some of it open.
        """
        if self.known is None:
            self._assume(pattern)
            return
        layout = self.known
        if layout.fits(pattern):
            return
        order = next(layout.orders_for(usual or pattern), None) or next(layout.orders_for(pattern), None)
        # Sizes that would fit if they were swapped blame the layout only if no layer has made it.
        if order and (self.reshaped_by or not self.layers or not layout.fits(pattern, sizes=False)):
            message = f"`{line.token}` reads {self.named(pattern)}, but gets {self.described()}"
            self.reorder(order, message, line)
        elif layout.fits(pattern, sizes=False):
            axis = next(axis for axis in layout.features if pattern[axis] not in (None, layout.axes[axis]))
            message = f"`{line.token}` expects {pattern[axis]} on axis {axis}, but gets {shown(layout.axes)}"
            help = f"write {layout.axes[axis]} here, or change the layer before"
            at = line.at("bands" if (line.token, axis) == ("TDS", 1) else "in")
            if "out" not in line.values:  # its size is its output's too, and either number may be the wrong one
                raise refusal(Code.SIZE_MISMATCH, message, at, help)
            self.faults.add("error", Code.SIZE_MISMATCH, message, at, help)
            self.known = Layout.of(*(wanted or axis for wanted, axis in zip(pattern, layout.axes, strict=True)))
        else:
            message = f"`{line.token}` reads {shown(pattern)}, but gets {shown(layout.axes)}"
            raise refusal(Code.AXIS_LAYOUT, message, help="bring the axes into that order with `RO` and `V`")

    def reorder(self, order: tuple[int, ...], message: str, line: Line, *, after: bool = False) -> None:
        """Report that `RO order` is missing before `line`, or `after` it, and go on as if it were there."""
        mended, earlier = self.layout.reordered(order), self.reshaped_by
        if earlier and (numbers := self._mended_numbers(earlier, order)):
            at, help = earlier.at(), f"write `{earlier.token} {numbers}`"
            fix: Edit | None = Edit(spanning(list(earlier.words.values())), numbers)
        else:
            at, added = line.at(), f"RO {' '.join(map(str, order))}"
            help = f"add `{added}` {'as the last line' if after else 'before this line'}"
            fix = Edit(line.row.end, f"\n{added}") if after else Edit(replace(at, span=(0, 0)), f"{added}\n")
            if self.in_block:
                help, fix = f"{help}, and count it in `RES` and its shortcuts", None
        self.faults.add("error", Code.AXIS_LAYOUT, message, at, help, fix=fix)
        self.known = mended

    def _mended_numbers(self, earlier: Line, order: tuple[int, ...]) -> str | None:
        """The numbers with which the `V` or `RO` would also have done what `RO order` does."""
        if earlier.token == "RO":
            written = [*earlier.axes, *range(len(earlier.axes), 4)]
            return " ".join(str(written[axis]) for axis in order)
        words = [word.text for word in earlier.words.values()]
        if order == (0, 2, 1, 3) and self.layout.fits((TIME, None, None, BATCH)) and 1 in self.layout.axes:
            swappable = len(words) == 4 and earlier["size1"] and earlier["size2"]  # a 0 is tied to its place
            return " ".join(words[axis] for axis in order) if swappable else None
        return None

    def _assume(self, pattern: Pattern) -> None:
        if TIME not in pattern or BATCH not in pattern or (None in pattern and self.has_bands):
            raise LostError
        axes: list[Axis] = [axis or 1 for axis in pattern]
        self.known = Layout.of(*axes)


def _too_long(shape: Shape) -> bool:
    return max(shape.stride, shape.shortest()) > _LONGEST_INPUT
