"""The compiler follows what each of the four axes of wav2letter's tensors holds, and where our features keep it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Final, Literal, Self

from seqwright.arch.parser import Faults, Line, spanning
from seqwright.findings import Code, Edit, Location, refusal
from seqwright.layers import Layer, Shape
from seqwright.layers.conv2d import Transpose

TIME: Final = "time"
BATCH: Final = "batch"

Axis = int | Literal["time", "batch"]  # features by their number
Pattern = tuple[Axis | None, ...]  # `None` fits any axis

_NAMED: tuple[Axis, ...] = TIME, BATCH


@dataclass(frozen=True)
class Layout:
    """A `Layout` names the four axes, of which axis 0 varies fastest. Time and the batch take two, so two are left for
    features.

    Native values are always (batch, time, features). Of the two feature axes, `inner` varies faster there: it holds the
    channels, and the other one the bands.
    """

    axes: tuple[Axis, ...]
    inner: int

    @classmethod
    def of(cls, *axes: Axis) -> Self:
        return cls(axes, next(index for index, axis in enumerate(axes) if isinstance(axis, int)))

    @property
    def features(self) -> list[int]:
        """Return the two axes that hold features."""
        return [index for index, axis in enumerate(self.axes) if isinstance(axis, int)]

    @property
    def width(self) -> int:
        return math.prod(map(self.size, self.features))

    def size(self, axis: int) -> int:
        size = self.axes[axis]
        assert isinstance(size, int)
        return size

    def other(self, axis: int) -> int:
        """Return the feature axis that is not `axis`."""
        return sum(self.features) - axis

    def resized(self, axis: int, size: int) -> Self:
        return replace(self, axes=(*self.axes[:axis], size, *self.axes[axis + 1 :]))

    def reordered(self, order: Sequence[int]) -> Self:
        return type(self)(tuple(self.axes[axis] for axis in order), order.index(self.inner))

    def fits(self, pattern: Pattern, *, sizes: bool = True) -> bool:
        return all(
            wanted in (None, axis) or (not sizes and isinstance(wanted, int) and isinstance(axis, int))
            for wanted, axis in zip(pattern, self.axes, strict=True)
        )

    def orders_for(self, pattern: Pattern) -> Iterator[tuple[int, ...]]:
        """Yield the arguments of each `RO` after which this layout would fit."""
        return (order for order in permutations(range(4)) if self.reordered(order).fits(pattern))

    def view(self, sizes: Sequence[int]) -> tuple[Axis, ...] | None:
        """Return the axes after `V sizes`, unless time or the batch would be mixed with anything else."""
        axes = [old if size == 0 else size for old, size in zip(self.axes, sizes, strict=True)]
        if -1 in axes:
            missing: list[Axis] = [name for name in _NAMED if name not in axes]
            stated = -math.prod(axis for axis in axes if isinstance(axis, int))
            axes[axes.index(-1)] = missing[0] if missing else self.width // stated
        return tuple(axes) if _runs(axes) == _runs(self.axes) else None


def _runs(axes: Sequence[Axis]) -> list[Axis]:
    """Return the order in memory, with neighbouring features as one number. A reshape must leave it as it is."""
    runs: list[Axis] = []
    features = 1
    for axis in axes:
        if isinstance(axis, int):
            features *= axis
        else:
            runs += [features, axis]
            features = 1
    return [*runs, features]


def shown(axes: Sequence[Axis | str | None]) -> str:
    return f"({', '.join('any' if axis is None else str(axis) for axis in axes)})"


_MOST_FEATURES = 2**24
_LONGEST_INPUT = 2**31


class UnknownLayoutError(Exception):
    """An earlier fault has left the layout unknown, so this line cannot be judged."""


@dataclass
class CompilerState:
    """A `CompilerState` holds the layout, the native shape and the layers so far, between two lines."""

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
            raise UnknownLayoutError
        return self.known

    def fork(self) -> Self:
        """Return the state of a branch inside a block, which starts here with no layers."""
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
        """Return the size of `axis`, along which `line` works."""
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
        """Return the numbers with which the `V` or `RO` would also have done what `RO order` does."""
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
            raise UnknownLayoutError
        axes: list[Axis] = [axis or 1 for axis in pattern]
        self.known = Layout.of(*axes)


def _too_long(shape: Shape) -> bool:
    return max(shape.stride, shape.shortest()) > _LONGEST_INPUT
