"""This module makes the table of layers, shapes and parameter counts that `check` shows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from seqwright.data import OUTPUT, Split
from seqwright.findings import Key
from seqwright.layers import Shape
from seqwright.model.architecture import Architecture, States
from seqwright.model.network import Branch, Network

LAYER_COLUMNS = ("layer", "shape", "steps", "parameters", "stride", "receptive field", "shortest input")


@dataclass(frozen=True)
class LayerSummary:
    """Stride and receptive field count the input's own steps: samples, rows or tokens."""

    name: str
    shape: list[str | int]  # such as ["batch", "time", 64]
    parameters: int  # shared ones count where they first occur
    stride: int
    receptive_field: int | None  # none if unbounded
    shortest_input: int  # that leaves a step after this layer
    lengths: tuple[int, int] | None  # after this layer, of the shortest and the longest training example

    @classmethod
    def of(cls, name: str, shape: Shape, parameters: int, given: NDArray[np.int64] | None = None) -> Self:
        """`given` are the lengths of the input, if there is data."""
        lengths = None
        if given is not None and len(given):
            lengths = shape.lengths(int(given.min())), shape.lengths(int(given.max()))
        return cls(name, shape.axes, parameters, shape.stride, shape.receptive_field, shape.shortest(), lengths)

    def cells(self) -> tuple[str, ...]:
        """Under the `LAYER_COLUMNS`."""
        return (
            self.name,
            f"({', '.join(map(str, self.shape))})",
            " to ".join(f"{steps:,}" for steps in dict.fromkeys(self.lengths or ())) or "-",
            f"{self.parameters:,}",
            f"{self.stride:,}",
            "unbounded" if self.receptive_field is None else f"{self.receptive_field:,}",
            f"{self.shortest_input:,}",
        )


def summarize(architecture: Architecture, states: States, train: Split | None = None) -> list[LayerSummary]:
    with torch.device("meta"):
        network = Network(architecture, states)
    rows: list[LayerSummary] = []
    counted: set[nn.Parameter] = set()
    for layer in named_layers(architecture, states, network):
        parameters = sum(parameter.numel() for parameter in layer.module.parameters() if parameter not in counted)
        counted.update(layer.module.parameters())
        lengths = train[layer.input].lengths if train is not None and layer.input else None
        rows.append(LayerSummary.of(layer.name, layer.shape, parameters, lengths))
    return rows


class NamedLayer(NamedTuple):
    name: str  # as the table, `freeze` and the run's log have it
    shape: Shape
    module: nn.Module
    input: str | None  # the one that it reads; none for the output
    key: Key  # of its settings


def named_layers(architecture: Architecture, states: States, network: Network) -> Iterator[NamedLayer]:
    for name, branch in zip(architecture.encoded, network.branches, strict=True):
        assert isinstance(branch, Branch)
        for part, front_end in zip(branch.names, branch.front_ends, strict=True):
            input = architecture.inputs[part]
            yield NamedLayer(f"{part}.{input.kind}", input.shape(), front_end, part, ("inputs", part))
        entering, *shapes = architecture.shapes(name)
        if not isinstance(branch.projection, nn.Identity):
            yield NamedLayer(f"{name}.projection", entering, branch.projection, name, ("inputs", name))
        layers = zip(architecture.layers(name), shapes, branch.layers.children(), strict=True)
        for index, (layer, shape, module) in enumerate(layers):
            yield NamedLayer(f"{name}.{index}.{layer.kind}", shape, module, name, architecture.layer_key(name, index))
    output = architecture.output
    shape = output.shape(architecture.sources(), states[OUTPUT])
    yield NamedLayer(f"{OUTPUT}.{output.kind}", shape, network.head, None, (OUTPUT,))
