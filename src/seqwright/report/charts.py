"""Line charts are laid out here, from their axes to their SVG paths. The templates draw them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from seqwright.data import Array
from seqwright.findings import counted

_LARGEST = 1e150  # so that no difference overflows
_LEAST_RATIO_FOR_LOGS = 30
_MOST_TICKS = 6


def drawable(values: Array) -> Array:
    """Return which of the `values` are finite, and small enough that no difference overflows."""
    return np.asarray(np.abs(values) < _LARGEST)


@dataclass(frozen=True)
class Axis:
    """An `Axis` turns numbers into positions, and finds round numbers to mark on the way."""

    low: float  # on a logarithmic axis, a power of ten
    high: float
    logarithmic: bool = False
    whole: bool = False  # whether it counts something

    @classmethod
    def over(cls, values: Array, may_be_logarithmic: bool = False, margin: float = 0.0) -> Self:
        """Return an axis that holds `values`, which are drawable. A logarithmic one shows zeros at its lower end."""
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        least = float(values[values > 0].min(initial=math.inf))
        if logarithmic := may_be_logarithmic and low >= 0 and high > least * _LEAST_RATIO_FOR_LOGS:
            low, high = math.log10(least), math.log10(high)
        whole = not logarithmic and not margin and bool((values == values.round()).all())
        is_flat = high - low <= max(abs(high) * 1e-9, 1 / _LARGEST)
        room = max(abs(high) / 10, whole) + (abs(high) < 1 / _LARGEST) if is_flat else (high - low) * margin
        return cls(low - room, high + room, logarithmic, whole)

    def shares(self, values: Array) -> Array:
        """Return the positions of `values`, from 0 at the lower end to 1 at the upper."""
        with np.errstate(divide="ignore"):
            scaled = np.log10(values) if self.logarithmic else values
        return np.asarray((scaled - self.low) / (self.high - self.low)).clip(0, 1)

    def ticks(self) -> dict[str, float]:
        """Return the position of each label."""
        span = self.high - self.low
        power = 10.0 ** math.floor(math.log10(span / _MOST_TICKS))
        gap = next(power * factor for factor in (1, 2, 5, 10, 20) if span / (power * factor) < _MOST_TICKS)
        gap = max(gap, self.whole or self.logarithmic)
        marks = [gap * index for index in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)]
        if self.logarithmic and span < 2.5:
            powers = range(math.floor(self.low), math.ceil(self.high))
            marks = [at for each in powers for at in (each, each + math.log10(3)) if self.low <= at <= self.high]
        return {_label(10**mark if self.logarithmic else mark): (mark - self.low) / span for mark in marks}


def _label(value: float) -> str:
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if 1e4 <= abs(value) < 1e10 and abs(value) >= unit:
            return f"{value / unit:.10g}{suffix}"
    return f"{value:.10g}".replace("e-0", "e-")


_CHARACTER_WIDTH = 7  # of a tick's label, at most
_MOST_DOTTED = 12  # points of a line
_GUIDES = {"level", "context"}  # styles whose points are no results


@dataclass(frozen=True)
class Trace:
    """A `Trace` is a named line, or a set of dots, in a chart."""

    name: str
    style: str  # its classes in the style sheet
    x: Array
    y: Array
    joined: bool = True
    low: Array = field(default_factory=lambda: np.zeros(0))  # a band reaches from here up to `y`

    @property
    def known(self) -> Array:
        return np.asarray(drawable(self.x) & drawable(self.y))


@dataclass(frozen=True)
class Stroke:
    """A `Stroke` is a trace as the `d` of two SVG paths. A dot is a line of no length."""

    style: str
    path: str
    dots: str


@dataclass(frozen=True)
class Frame:
    """A `Frame` places two axes in a rectangle of a drawing."""

    x: Axis
    y: Axis
    left: float
    top: float
    right: float
    bottom: float

    def x_ticks(self) -> list[tuple[str, float]]:
        """Return the labels with their positions. Every second one is left out if they would touch."""
        ticks = [(label, float(self._across(np.array(share)))) for label, share in self.x.ticks().items()]
        widest = 1 + _CHARACTER_WIDTH * max((len(label) for label, _ in ticks), default=0)
        return ticks[::2] if widest * len(ticks) > self.right - self.left else ticks

    def y_ticks(self) -> list[tuple[str, float]]:
        return [(label, float(self._up(np.array(share)))) for label, share in self.y.ticks().items()]

    def stroke(self, trace: Trace) -> Stroke:
        """Lay out `trace`. An unknown value breaks its line."""
        if len(trace.low):
            return self._band(trace)
        known = np.flatnonzero(trace.known)
        breaks_before = np.cumsum(~trace.known)
        if trace.joined:
            known = known[_extremes(trace.y[known], int(self.right - self.left))]
        x, y = self._across(self.x.shares(trace.x[known])), self._up(self.y.shares(trace.y[known]))
        points = np.array([f"{across:.1f} {up:.1f}" for across, up in zip(x.tolist(), y.tolist(), strict=True)])
        runs = np.split(points, np.flatnonzero(np.diff(breaks_before[known])) + 1) if trace.joined else []
        is_sparse = len(points) <= _MOST_DOTTED and not _GUIDES.intersection(trace.style.split())
        dots = points if is_sparse or not trace.joined else [run[0] for run in runs if len(run) == 1]
        path = "".join(f"M{'L'.join(run)}" for run in runs if len(run) > 1)
        return Stroke(trace.style, path, "".join(f"M{point}h0" for point in dots))

    def _band(self, trace: Trace) -> Stroke:
        known = trace.known & drawable(trace.low)
        x = self._across(self.x.shares(np.r_[trace.x[known], trace.x[known][::-1]]))
        y = self._up(self.y.shares(np.r_[trace.y[known], trace.low[known][::-1]]))
        outline = "L".join(f"{across:.1f} {up:.1f}" for across, up in zip(x.tolist(), y.tolist(), strict=True))
        return Stroke(trace.style, f"M{outline}Z" if outline else "", "")

    def _across(self, shares: Array) -> Array:
        return self.left + shares * (self.right - self.left)

    def _up(self, shares: Array) -> Array:
        return self.bottom - shares * (self.bottom - self.top)


@dataclass(frozen=True)
class Chart:
    """A `Chart` holds traces on shared axes, with a title and a legend."""

    width: ClassVar[int] = 340
    height: ClassVar[int] = 200

    title: str
    x_name: str
    traces: Sequence[Trace]
    note: str
    frame: Frame

    @classmethod
    def of(
        cls, title: str, x_name: str, traces: Sequence[Trace], note: str = "", may_be_logarithmic: bool = False
    ) -> Self:
        x, y = axes_for(traces, may_be_logarithmic)
        left = 8 + _CHARACTER_WIDTH * max(map(len, y.ticks()), default=1)
        if unknown := sum(int((~each.known).sum()) for each in traces):
            note = f"{note} Left out as missing or not finite: {counted(unknown, 'value')}."
        if y.logarithmic:
            title += " (log scale)"
        return cls(title, x_name, traces, note.strip(), Frame(x, y, left, 8, cls.width - 16, cls.height - 34))


@dataclass(frozen=True)
class Sparkline:
    """A `Sparkline` is one trace in a table's cell, without ticks and with its last value."""

    width: ClassVar[int] = 200
    height: ClassVar[int] = 30

    trace: Trace
    x: Axis
    y: Axis
    last: float | None

    @property
    def frame(self) -> Frame:
        return Frame(self.x, self.y, 3, 2, self.width - 3, self.height - 2)


def axes_for(traces: Sequence[Trace], may_be_logarithmic: bool) -> tuple[Axis, Axis]:
    """Return the x axis and the y axis that hold all of `traces`."""
    x = np.concatenate([each.x[drawable(each.x)] for each in traces])
    y = np.concatenate([np.r_[each.y[each.known], each.low[drawable(each.low)]] for each in traces])
    return Axis.over(x), Axis.over(y, may_be_logarithmic, margin=0.05)


def _extremes(values: Array, stretches: int) -> Array:
    """Return the indices of the ends and of each stretch's extremes, so that no spike is thinned away."""
    if len(values) <= 2 * stretches:
        return np.arange(len(values))
    edges = pairwise(np.linspace(0, len(values), stretches + 1, dtype=int).tolist())
    found = [start + pick(values[start:stop]) for start, stop in edges for pick in (np.argmin, np.argmax)]
    return np.unique(np.array([0, *found, len(values) - 1]))
