"""How outputs without a decoder read their sources: side by side, at each step or after pooling."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from torch import nn

from seqwright.data import Sequences
from seqwright.data.examples import Item
from seqwright.data.field import State
from seqwright.layers import Pooling, Shape, pooling_module
from seqwright.layers.base import BySymbol
from seqwright.outputs.base import Output, Source, encoded_shapes
from seqwright.settings import Role


class Readout(BySymbol):
    """Joins the sources and projects them to `size`, if given. The padding of the result is not masked."""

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
    shapes = encoded_shapes(sources)
    left, right = max(shape.left for shape in shapes), max(shape.right for shape in shapes)
    shape = replace(shapes[0], features=(size,), left=left, right=right)
    return replace(shape.seeing_all(ahead=True), has_time=False) if pooled else shape


class ReadoutOutput(Output[Item, State]):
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
