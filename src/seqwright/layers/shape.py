"""A `Shape` is what is known about a sequence between two layers, before any weight exists."""

import math
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from seqwright.findings import Code, refusal

Lengths = TypeVar("Lengths", int, NDArray[np.int64], Tensor)


@dataclass(frozen=True)
class Window:
    """A `Window` is a span that slides over time. Its rule gives lengths to `check` and to the network alike."""

    span: int
    stride: int = 1
    before: int = 0  # steps of padding
    after: int = 0

    @property
    def keeps_lengths(self) -> bool:
        return self.stride == 1 and self.before + self.after == self.span - 1

    def lengths(self, steps: Lengths) -> Lengths:
        if self.keeps_lengths:
            return steps  # the usual case, which then costs a network no operator
        room = steps + (self.before + self.after - self.span)
        fits = (room >= 0) * (steps > 0)
        return (room * fits // self.stride + 1) * fits

    def shortest(self, outputs: int) -> int:
        """Return the fewest steps that give `outputs` steps."""
        return max(1, (outputs - 1) * self.stride + self.span - self.before - self.after)


@dataclass(frozen=True)
class Shape:
    """Step `t` here depends on the input's steps from `t * stride - left` to `t * stride + right`.

    Once time is pooled away, values keep a time axis of one, so that layers on features need no second form.
    """

    features: tuple[int, ...]
    has_time: bool = True
    windows: tuple[Window, ...] = ()  # all that the lengths have passed through
    left: float = 0  # infinite if unbounded
    right: float = 0
    channels: int | None = None  # of each band, if a layer has left the features as bands

    @property
    def width(self) -> int:
        return self.features[-1]

    @property
    def stride(self) -> int:
        return math.prod(window.stride for window in self.windows)

    @property
    def receptive_field(self) -> int | None:
        steps = self.left + 1 + self.right
        return None if math.isinf(steps) else int(steps)

    @property
    def axes(self) -> list[str | int]:
        return ["batch", *(["time"] if self.has_time else []), *self.features]

    def lengths(self, steps: Lengths) -> Lengths:
        """Return the lengths here, for inputs of `steps`; zero for those that are too short."""
        for window in self.windows:
            steps = window.lengths(steps)
        return steps if self.has_time else (steps > 0) * 1

    def shortest(self) -> int:
        """Return the shortest input that gives a step here."""
        steps = 1
        for window in reversed(self.windows):
            steps = window.shortest(steps)
        return steps

    def with_width(self, width: int) -> Self:
        return replace(self, features=(*self.features[:-1], width), channels=None)

    def with_bands(self, bands: int, channels: int) -> Self:
        return replace(self.with_width(bands * channels), channels=channels)

    def band_channels(self, stated: int | None, otherwise: int = 1) -> int:
        """Return the channels of each band, for a layer whose `in_channels` is `stated`."""
        return self.dividing(stated or self.channels or otherwise, "in_channels")

    def dividing(self, size: int, key: str) -> int:
        """Return `size`, the value of the setting `key`, if the features fall into groups of so many."""
        if self.width % size:
            message = f"{self.width} features do not fall into groups of {size}"
            raise refusal(Code.SIZE_MISMATCH, message, (key,), f"choose a number that divides {self.width}")
        return size

    def through(self, window: Window) -> Self:
        left = self.left + window.before * self.stride
        right = self.right + (window.span - 1 - window.before) * self.stride
        return replace(self, windows=(*self.windows, window), left=left, right=right)

    def seeing_all(self, *, ahead: bool, behind: bool = True) -> Self:
        """Return the shape after a layer that sees every later step, every earlier one, or both."""
        return replace(self, left=math.inf if behind else self.left, right=math.inf if ahead else self.right)

    def restarted(self) -> Self:
        """Return the same features, with lengths and context counted from here."""
        return replace(self, windows=(), left=0, right=0)

    def require_time(self, reader: str) -> Self:
        if not self.has_time:
            message = f"{reader} needs steps in time, but an earlier `pool` has left one vector a sequence"
            raise refusal(Code.NO_TIME_AXIS, message, help="remove that `pool`, or move it to the end")
        return self
