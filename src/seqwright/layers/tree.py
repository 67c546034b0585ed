"""Going through a chain of layers together with the layers inside them. Keys are relative to the chain."""

from collections.abc import Callable, Iterator, Sequence

from seqwright.findings import Key
from seqwright.layers.base import Layer
from seqwright.layers.chain import chain_shapes
from seqwright.layers.shape import Shape


def all_layers(layers: Sequence[Layer], at: Key = ()) -> Iterator[tuple[Key, Layer]]:
    for index, layer in enumerate(layers):
        key = (*at, index, layer.kind)
        yield key, layer
        for below, chain in layer.chains().items():
            yield from all_layers(chain, key + below)


def entering_shapes(layers: Sequence[Layer], before: Shape) -> dict[Key, Shape]:
    """What enters each of `all_layers`."""
    by_index: dict[Key, Shape] = {(index,): shape for index, shape in enumerate(chain_shapes(layers, before))}
    entering: dict[Key, Shape] = {}
    for key, layer in all_layers(layers):
        entering[key] = by_index[key[:-1]]
        for below, chain in layer.chain_inputs(entering[key]).items():
            by_index |= {(*key, *below, index): shape for index, shape in enumerate(chain)}
    return entering


def rewritten(layers: Sequence[Layer], change: Callable[[Key, Layer], Layer], at: Key = ()) -> list[Layer]:
    """With `change` applied to each of `all_layers`."""
    result = []
    for index, layer in enumerate(layers):
        key = (*at, index, layer.kind)
        chains = {below: rewritten(chain, change, key + below) for below, chain in layer.chains().items()}
        result.append(change(key, layer.with_chains(chains)))
    return result


def complete_chain(layers: Sequence[Layer], before: Shape) -> list[Layer]:
    """With the settings filled in that depend on what enters each layer."""
    shapes = entering_shapes(layers, before)
    return rewritten(layers, lambda key, layer: layer.completed(shapes[key]))
