"""A chain with any number of skips, which may overlap."""

from collections.abc import Mapping, Sequence
from typing import Self

from torch import nn

from seqwright.data import Sequences
from seqwright.findings import Code, Key, refusal, under
from seqwright.layers.base import Layer, Layers
from seqwright.layers.chain import build_chain, chain_shapes, summed_shape
from seqwright.layers.shape import Shape
from seqwright.settings import Count, Role, Settings, Whole


class Skip(Settings):
    """One skip of `skips`. Layers count from 1, and 0 is the block's input."""

    default_role = Role.NETWORK

    start: Whole
    """The layer whose output it takes, before anything is added to that."""
    end: Count
    """The layer to whose output it is added."""
    layers: Layers = []  # noqa: RUF012 (pydantic copies defaults)
    """What it passes through on its way."""
    scale: float = 1.0
    """Multiplies the whole sum at `end`."""


class Skips(Layer):
    """A chain of layers with any number of skips, which may overlap."""

    kind = "skips"

    layers: Layers
    """The chain."""
    skips: list[Skip]
    """Each has a `start` and an `end`, and may have `layers` and a `scale`."""

    def shape(self, before: Shape) -> Shape:
        return self._shapes(before)[1][-1]

    def build(self, before: Shape) -> nn.Module:
        outputs, sums = self._shapes(before)
        layers = [layer.build(shape) for layer, shape in zip(self.layers, sums, strict=False)]
        return _Skips(layers, self.skips, [build_chain(skip.layers, outputs[skip.start]) for skip in self.skips])

    def chains(self) -> Mapping[Key, Sequence[Layer]]:
        chains: dict[Key, Sequence[Layer]] = {("layers",): self.layers}
        return chains | {_key(index): skip.layers for index, skip in enumerate(self.skips)}

    def chain_inputs(self, before: Shape) -> Mapping[Key, Sequence[Shape]]:
        outputs, sums = self._shapes(before)
        shapes = {_key(index): chain_shapes(skip.layers, outputs[skip.start]) for index, skip in enumerate(self.skips)}
        return {("layers",): sums, **shapes}

    def with_chains(self, chains: Mapping[Key, Sequence[Layer]]) -> Self:
        skips = [skip.model_copy(update={"layers": chains[_key(index)]}) for index, skip in enumerate(self.skips)]
        return self.model_copy(update={"layers": chains["layers",], "skips": skips})

    def _shapes(self, before: Shape) -> tuple[list[Shape], list[Shape]]:
        """`before` and each layer's output: as it is, and with its skips added."""
        for index, skip in enumerate(self.skips):
            if not skip.start < skip.end <= len(self.layers):
                message = f"no skip can lead from {skip.start} to {skip.end} among {len(self.layers)} layers"
                help = "layers count from 1, and `start: 0` is the input; `end` must come after `start`"
                raise refusal(Code.INVALID_VALUE, message, ("skips", index), help)
        outputs, sums = [before], [before]
        for number, layer in enumerate(self.layers, 1):
            with under("layers", number - 1, layer.kind):
                outputs.append(total := layer.shape(sums[-1]))
            for index, skip in enumerate(self.skips):
                if skip.end == number:
                    with under("skips", index, "layers"):
                        shortcut = chain_shapes(skip.layers, outputs[skip.start])[-1]
                    with under("skips", index):
                        total = summed_shape(outputs[skip.start], total, shortcut)
            sums.append(total)
        return outputs, sums


def _key(skip: int) -> Key:
    return "skips", skip, "layers"


class _Skips(nn.Module):
    def __init__(self, layers: list[nn.Module], skips: list[Skip], shortcuts: list[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.shortcuts = nn.ModuleList(shortcuts)
        self.skips = skips

    def forward(self, sequences: Sequences) -> Sequences:
        outputs = [sequences]
        for number, layer in enumerate(self.layers, 1):
            outputs.append(layer(sequences))
            total, scale = outputs[-1].values, 1.0
            for skip, shortcut in zip(self.skips, self.shortcuts, strict=True):
                if skip.end == number:
                    total, scale = total + shortcut(outputs[skip.start]).values, scale * skip.scale
            sequences = outputs[-1].with_values(total if scale == 1 else total * scale)
        return sequences
