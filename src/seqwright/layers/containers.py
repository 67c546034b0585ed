"""Layers are made of layers: in a chain, and with skips around them. The functions here walk through such trees.

Keys are relative to the chain.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from torch import nn

from seqwright.data import Sequences
from seqwright.findings import Code, Key, refusal, under
from seqwright.layers.base import Layer, Layers
from seqwright.layers.linear import Linear
from seqwright.layers.shape import Shape
from seqwright.layers.streaming import Carry, Streams, backlog, can_stream, in_step, stream
from seqwright.settings import Count, Role, Settings, Whole

Chain = nn.Sequential


def chain_shapes(layers: Sequence[Layer], before: Shape) -> list[Shape]:
    """Return `before`, then the shape after each layer."""
    shapes = [before]
    for index, layer in enumerate(layers):
        with under(index, layer.kind):
            shapes.append(layer.shape(shapes[-1]))
    return shapes


def build_chain(layers: Sequence[Layer], before: Shape) -> Chain:
    """Build the modules of `layers`, one after another."""
    return Chain(*(layer.build(shape) for layer, shape in zip(layers, chain_shapes(layers, before), strict=False)))


def summed_shape(fork: Shape, main: Shape, skip: Shape) -> Shape:
    """Return the shape of `main + skip`, two ways that parted at `fork`."""
    if main.features != skip.features:
        message = f"the layers end with {main.width} channels, but the shortcut with {skip.width}"
        raise refusal(Code.SIZE_MISMATCH, message, help=f"end the shortcut with {main.width} channels")
    long_way, short_way = (replace(way, windows=way.windows[len(fork.windows) :]) for way in (main, skip))
    # Past the shortest input, lengths repeat with the stride, so these few settle all.
    start = min(long_way.shortest(), short_way.shortest())
    steps = np.r_[start + np.arange(min(2 * long_way.stride, 2**16) + 1), start + 2**20]
    differs = long_way.lengths(steps) != short_way.lengths(steps)
    if fork.has_time and (differs.any() or main.has_time != skip.has_time):
        given = int(steps[differs.argmax()])
        message = (
            f"{given} steps become {long_way.lengths(given)} in the layers, "
            f"but {short_way.lengths(given)} in the shortcut, so the two cannot be added"
        )
        help = "use `same` or `causal` padding, and give the shortcut the same stride"
        raise refusal(Code.LENGTH_MISMATCH, message, help=help)
    return replace(main, left=max(main.left, skip.left), right=max(main.right, skip.right))


class Residual(Layer):
    """This layer holds layers with a skip around them: `scale * (layers(x) + shortcut(x))`."""

    kind = "residual"

    layers: Layers
    """The layers that are skipped."""
    shortcut: Layers = []  # noqa: RUF012 (pydantic copies defaults)
    """The layers on the skip. With none, the input itself is added, projected if the width changes."""
    scale: float = 1.0
    """Multiplies the sum."""

    def shape(self, before: Shape) -> Shape:
        with under("layers"):
            main = chain_shapes(self.layers, before)[-1]
        with under("shortcut"):
            skip = chain_shapes(self._shortcut(before, main), before)[-1]
        with under(*(["shortcut"] if main.features != skip.features else [])):
            return summed_shape(before, main, skip)

    def build(self, before: Shape) -> nn.Module:
        shortcut = self._shortcut(before, chain_shapes(self.layers, before)[-1])
        room = backlog(chain_shapes(way, before.restarted())[-1] for way in (self.layers, shortcut))
        return _Residual(build_chain(self.layers, before), build_chain(shortcut, before), self.scale, room)

    def chains(self) -> Mapping[Key, Sequence[Layer]]:
        return {("layers",): self.layers, ("shortcut",): self.shortcut}

    def chain_inputs(self, before: Shape) -> Mapping[Key, Sequence[Shape]]:
        return {key: chain_shapes(chain, before) for key, chain in self.chains().items()}

    def with_chains(self, chains: Mapping[Key, Sequence[Layer]]) -> Self:
        return self.model_copy(update={name: chains[name,] for name in ("layers", "shortcut")})

    def _shortcut(self, before: Shape, main: Shape) -> Sequence[Layer]:
        return self.shortcut or ([] if main.width == before.width else [Linear(size=main.width, bias=False)])


class _Residual(Streams):
    def __init__(self, layers: Chain, shortcut: Chain, scale: float, room: int) -> None:
        super().__init__()
        self.layers = layers
        self.shortcut = shortcut
        self.scale, self.room = scale, room

    def forward(self, sequences: Sequences) -> Sequences:
        return self._sum(self.layers(sequences), self.shortcut(sequences))

    def can_stream(self) -> bool:
        return can_stream(self.layers) and can_stream(self.shortcut)

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        ways = [stream(way, piece, carry) for way in (self.layers, self.shortcut)]
        return self._sum(*in_step(ways, self.room, carry))

    def _sum(self, main: Sequences, skip: Sequences) -> Sequences:
        total = main.values + skip.values
        return main.with_values(total if self.scale == 1 else total * self.scale)


class Skip(Settings):
    """This is one skip of `skips`. Layers count from 1, and 0 is the block's input."""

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
    """This layer is a chain of layers with any number of skips, which may overlap."""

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
        shortcuts = [build_chain(skip.layers, outputs[skip.start]) for skip in self.skips]
        room = backlog(shape for shapes in self.chain_inputs(before.restarted()).values() for shape in shapes)
        return _Skips(layers, self.skips, shortcuts, room)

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
        """Return `before` and each layer's output: as it is, and with its skips added."""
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


class _Skips(Streams):
    def __init__(self, layers: list[nn.Module], skips: list[Skip], shortcuts: list[Chain], room: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.shortcuts = nn.ModuleList(shortcuts)
        self.skips, self.room = skips, room

    def forward(self, sequences: Sequences) -> Sequences:
        return self._run(sequences, None)

    def can_stream(self) -> bool:
        return can_stream(self.layers) and can_stream(self.shortcuts)

    def stream(self, piece: Sequences, carry: Carry) -> Sequences:
        return self._run(piece, carry)

    def _run(self, sequences: Sequences, carry: Carry | None) -> Sequences:
        def through(module: nn.Module, given: Sequences) -> Sequences:
            return stream(module, given, carry) if carry else module(given)

        outputs = [sequences]
        for number, layer in enumerate(self.layers, 1):
            outputs.append(through(layer, sequences))
            ending = [pair for pair in zip(self.skips, self.shortcuts, strict=True) if pair[0].end == number]
            ways = [outputs[-1], *(through(shortcut, outputs[skip.start]) for skip, shortcut in ending)]
            main, *others = in_step(ways, self.room, carry) if carry and ending else ways
            total, scale = sum((way.values for way in others), main.values), math.prod(skip.scale for skip, _ in ending)
            sequences = main.with_values(total if scale == 1 else total * scale)
        return sequences


def all_layers(layers: Sequence[Layer], at: Key = ()) -> Iterator[tuple[Key, Layer]]:
    """Yield each layer with its key, and after it the layers inside it."""
    for index, layer in enumerate(layers):
        key = (*at, index, layer.kind)
        yield key, layer
        for below, chain in layer.chains().items():
            yield from all_layers(chain, key + below)


def entering_shapes(layers: Sequence[Layer], before: Shape) -> dict[Key, Shape]:
    """Return what enters each of `all_layers`."""
    by_index: dict[Key, Shape] = {(index,): shape for index, shape in enumerate(chain_shapes(layers, before))}
    entering: dict[Key, Shape] = {}
    for key, layer in all_layers(layers):
        entering[key] = by_index[key[:-1]]
        for below, chain in layer.chain_inputs(entering[key]).items():
            by_index |= {(*key, *below, index): shape for index, shape in enumerate(chain)}
    return entering


def rewritten(layers: Sequence[Layer], change: Callable[[Key, Layer], Layer], at: Key = ()) -> list[Layer]:
    """Return the layers with `change` applied to each of `all_layers`."""
    result = []
    for index, layer in enumerate(layers):
        key = (*at, index, layer.kind)
        chains = {below: rewritten(chain, change, key + below) for below, chain in layer.chains().items()}
        result.append(change(key, layer.with_chains(chains)))
    return result


def complete_chain(layers: Sequence[Layer], before: Shape) -> list[Layer]:
    """Return the layers with the settings filled in that depend on what enters each layer."""
    shapes = entering_shapes(layers, before)
    return rewritten(layers, lambda key, layer: layer.completed(shapes[key]))
