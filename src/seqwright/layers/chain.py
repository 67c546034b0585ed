"""Layers made of layers: one after another, and with a skip around them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from seqwright.data import Sequences
from seqwright.findings import Code, refusal, under
from seqwright.layers.base import Layer, Layers
from seqwright.layers.linear import Linear
from seqwright.layers.shape import Shape

Chain = nn.Sequential


def chain_shapes(layers: Sequence[Layer], before: Shape) -> list[Shape]:
    """`before`, then the shape after each layer."""
    shapes = [before]
    for index, layer in enumerate(layers):
        with under(index, layer.kind):
            shapes.append(layer.shape(shapes[-1]))
    return shapes


def build_chain(layers: Sequence[Layer], before: Shape) -> Chain:
    return Chain(*(layer.build(shape) for layer, shape in zip(layers, chain_shapes(layers, before), strict=False)))


class Residual(Layer):
    """`layers(x) + shortcut(x)`. An empty shortcut passes `x` on, projected if the layers change the width."""

    kind = "residual"

    layers: Layers
    shortcut: Layers = []  # noqa: RUF012 (pydantic copies defaults)

    def shape(self, before: Shape) -> Shape:
        with under("layers"):
            main = chain_shapes(self.layers, before)[-1]
        with under("shortcut"):
            skip = chain_shapes(self._shortcut(before), before)[-1]
        if main.features != skip.features:
            message = f"the layers end with {main.width} channels, but the shortcut with {skip.width}"
            raise refusal(Code.SIZE_MISMATCH, message, ("shortcut",), f"end the shortcut with {main.width} channels")
        # Past the shortest input, lengths repeat with the stride, so these few settle all.
        start = min(main.shortest(), skip.shortest())
        steps = np.unique(np.r_[start + np.arange(min(2 * main.stride, 2**16) + 1), start + 2**20])
        differs = main.lengths(steps) != skip.lengths(steps)
        if differs.any() or main.has_time != skip.has_time:
            given = int(steps[differs.argmax()])
            message = (
                f"{before.lengths(given)} steps become {main.lengths(given)} in the layers, "
                f"but {skip.lengths(given)} in the shortcut, so the two cannot be added"
            )
            help = "use `same` or `causal` padding, and give the `shortcut` the same stride"
            raise refusal(Code.LENGTH_MISMATCH, message, help=help)
        return replace(main, left=max(main.left, skip.left), right=max(main.right, skip.right))

    def build(self, before: Shape) -> nn.Module:
        return _Residual(build_chain(self.layers, before), build_chain(self._shortcut(before), before))

    def _shortcut(self, before: Shape) -> Sequence[Layer]:
        width = chain_shapes(self.layers, before)[-1].width
        return self.shortcut or ([] if width == before.width else [Linear(size=width, bias=False)])


class _Residual(nn.Module):
    def __init__(self, layers: Chain, shortcut: Chain) -> None:
        super().__init__()
        self.layers = layers
        self.shortcut = shortcut

    def forward(self, sequences: Sequences) -> Sequences:
        main: Sequences = self.layers(sequences)
        return main.with_values(main.values + self.shortcut(sequences).values)
