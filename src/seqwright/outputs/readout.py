"""A readout sets the sources side by side, at each step or after pooling, and projects them to scores.

An output may do without the projection. The functions at the end say whether its loss can then work on what the last
layer gives.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
import torch
from torch import nn

from seqwright.data import Scaler, Sequences
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.findings import quoted
from seqwright.layers import Bounds, Pooling, Shape, pooling_module
from seqwright.layers.base import BySymbol
from seqwright.outputs.base import Output, Source, encoded_shapes
from seqwright.outputs.capabilities import Objection, OptionalProjection
from seqwright.settings import Role


class Readout(BySymbol):
    """A `Readout` joins the sources and projects them to `size`, if given. The padding of the result is not masked."""

    def __init__(
        self, sources: Mapping[str, Source], size: int | None, pooling: Pooling | None, by_symbol: bool = False
    ) -> None:
        """With `by_symbol`, each channel of the result scores a token or a class."""
        super().__init__({"projection.weight": (0,), "projection.bias": (0,)} if by_symbol else {})
        self.pooling = pooling
        self.pools = nn.ModuleList(pooling_module(pooling, shape.width) for shape in encoded_shapes(sources) if pooling)
        width = sum(shape.width for shape in encoded_shapes(sources))
        self.projection = nn.Identity() if size is None else nn.Linear(width, size)

    def forward(self, sources: Sequence[Sequences]) -> Sequences:
        if self.pooling:
            sources = [pool(source) for pool, source in zip(self.pools, sources, strict=True)]
        values = torch.cat([source.values for source in sources], 2) if len(sources) > 1 else sources[0].values
        return Sequences(self.projection(values), sources[0].lengths)


def readout_shape(sources: Mapping[str, Source], size: int, pooled: bool = False) -> Shape:
    """Return the shape of what a `Readout` of that `size` gives."""
    shapes = encoded_shapes(sources)
    left, right = max(shape.left for shape in shapes), max(shape.right for shape in shapes)
    shape = replace(shapes[0], features=(size,), left=left, right=right)
    return replace(shape.seeing_all(ahead=True), has_time=False) if pooled else shape


class ReadoutOutput(Output[Item, State], OptionalProjection):
    """`ReadoutOutput` is the base of the outputs whose head has a `Readout`."""

    by_symbol: ClassVar[bool] = True  # as for `Readout`

    projection: Annotated[bool | None, Role.NETWORK] = None
    """If false, the layers themselves must end with one channel for each class or column. By default true, unless an
    `.arch` file has its own.
    """

    def projects(self) -> bool:
        return self.projection is not False

    def readout(self, sources: Mapping[str, Source], state: State, pooling: Pooling | None = None) -> Readout:
        size = self.shape(sources, state).width if self.projects() else None
        return Readout(sources, size, pooling, self.by_symbol)


_SURE = 0.9  # a probability that a model should be able to reach
_TOLERANCE = 0.05  # of a target's range


def for_softmax(bounds: Bounds, classes: int) -> Objection | None:
    """Object to `bounds` that hamper a loss which normalises the scores of so many `classes` itself."""
    low, high = bounds
    if high == 0:
        return Objection("note", "the loss normalises its scores itself, so this changes nothing")
    if math.isinf(high):
        return Objection("warning", f"the loss needs raw scores: one that falls below {low:g} stops learning")
    if (best := 1 / (1 + (classes - 1) * math.exp(low - high))) >= _SURE:
        return None
    consequence = f"after the loss's own softmax, none of the {classes:,} classes can get more than {best:.0%}"
    return Objection("error" if best < 0.5 else "warning", consequence)


def for_sigmoid(bounds: Bounds) -> Objection | None:
    """Object to `bounds` that hamper a loss which judges each score by itself."""
    low, high = (0.5 + math.tanh(bound / 2) / 2 for bound in bounds)
    if low <= 1 - _SURE and high >= _SURE:
        return None
    consequence = f"after the loss's own sigmoid, every class gets from {low:.0%} to {high:.0%}"
    return Objection("warning" if low < 0.5 < high else "error", consequence)


def for_numbers(bounds: Bounds, columns: Sequence[str], learnt: Scaler) -> Objection | None:
    """Object to `bounds` that cannot reach targets which are learnt on the standard scale."""
    offsets, divisors = learnt.terms("standard")
    lowest, highest = (offsets + bound * divisors for bound in bounds)
    beyond = np.maximum(lowest - learnt.low, learnt.high - highest)
    for index in np.flatnonzero(beyond > _TOLERANCE * np.subtract(learnt.high, learnt.low)).tolist():
        consequence = (
            f"on the standard scale that stands for {lowest[index]:.4g} to {highest[index]:.4g}, "
            f"and {quoted(columns[index])} needs {learnt.low[index]:.4g} to {learnt.high[index]:.4g}"
        )
        return Objection("error", consequence)
    return None
