"""What each of the four axes of wav2letter's tensors holds, and where our flat features keep it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Final, Literal, Self

TIME: Final = "time"
BATCH: Final = "batch"

Axis = int | Literal["time", "batch"]  # features by their number
Pattern = tuple[Axis | None, ...]  # `None` fits any axis

_NAMED: tuple[Axis, ...] = TIME, BATCH


@dataclass(frozen=True)
class Layout:
    """Axis 0 varies fastest. Time and the batch take two axes, so two are left for features.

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
        """The two axes that hold features."""
        return [index for index, axis in enumerate(self.axes) if isinstance(axis, int)]

    @property
    def width(self) -> int:
        return math.prod(map(self.size, self.features))

    def size(self, axis: int) -> int:
        size = self.axes[axis]
        assert isinstance(size, int)
        return size

    def other(self, axis: int) -> int:
        """The feature axis that is not `axis`."""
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
        """The arguments of each `RO` after which this would fit."""
        return (order for order in permutations(range(4)) if self.reordered(order).fits(pattern))

    def view(self, sizes: Sequence[int]) -> tuple[Axis, ...] | None:
        """The axes after `V sizes`, unless time or the batch would be mixed with anything else."""
        axes = [old if size == 0 else size for old, size in zip(self.axes, sizes, strict=True)]
        if -1 in axes:
            missing: list[Axis] = [name for name in _NAMED if name not in axes]
            stated = -math.prod(axis for axis in axes if isinstance(axis, int))
            axes[axes.index(-1)] = missing[0] if missing else self.width // stated
        return tuple(axes) if _runs(axes) == _runs(self.axes) else None


def _runs(axes: Sequence[Axis]) -> list[Axis]:
    """The order in memory, with neighbouring features as one number: what a reshape must leave as it is."""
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
