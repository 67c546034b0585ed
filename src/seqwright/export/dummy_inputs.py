"""A network is traced, and its export verified, with made-up batches of plausible examples."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from seqwright.data import OUTPUT, Batch, Sequences
from seqwright.findings import RefusedError
from seqwright.layers import Shape
from seqwright.layers.containers import all_layers, entering_shapes
from seqwright.layers.user_module import Module
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.model.custom_modules import has_modules

# For each example of each batch, the steps that leave its encoder beyond the fewest. Overflows take long to show.
_EXTRA_STEPS = ((22, 36, 11), (0,), (6, 0, 19, 2, 13), (600,))


def dummy_batches(spec: ModelSpec, network: Network) -> list[Batch]:
    """Return batches, of which the first is to be traced. Only inputs that must match step for step do."""
    architecture, random = spec.architecture, np.random.default_rng(0)
    if not architecture.inputs:  # all that a language model starts from is the size of the batch
        return [
            {OUTPUT: Sequences(torch.zeros(len(each), 0), torch.zeros(len(each), dtype=torch.long))}
            for each in _EXTRA_STEPS
        ]
    batches: list[Batch] = []
    for extras in _EXTRA_STEPS:
        examples = [_lengths(architecture, extra, random) for extra in extras]
        batch = {}
        for name, input in architecture.inputs.items():
            lengths = [example[name] for example in examples]
            arrays = [torch.from_numpy(input.dummy_input(spec.states[name], each, random)) for each in lengths]
            batch[name] = Sequences(pad_sequence(arrays, batch_first=True), torch.tensor(list(map(len, arrays))))
        batches.append(batch)
    if has_modules(architecture):
        return [batches[0], *(batch for batch in batches[1:] if _takes(spec, network, batch))]
    return batches


def _takes(spec: ModelSpec, network: Network, batch: Batch) -> bool:
    """Return whether `network` runs on `batch`. A user's module may have limits, such as a table of positions."""
    entries = {name: input.export_entry(spec.states[name]) for name, input in spec.architecture.inputs.items()}
    with suppress(RefusedError):
        return bool(network({name: own.with_masked(entries[name](own.values)) for name, own in batch.items()}))
    return False


def _lengths(architecture: Architecture, extra: int, random: np.random.Generator) -> dict[str, int]:
    """Return the lengths of one example's inputs."""
    ends = {name: replace(architecture.shapes(name)[-1], has_time=True) for name in architecture.encoded}
    fewest = {name: shape.lengths(shape.shortest()) for name, shape in ends.items()}
    in_step, lengths = architecture.reads_each_step, {}
    for index, (name, shape) in enumerate(ends.items()):
        steps = max(fewest.values()) + extra if in_step else fewest[name] + extra + index * (extra % 7)
        lengths[name] = _one_giving(*(_only_steps(architecture, name) or (shape, steps)), random)
        front_steps = architecture.inputs[name].shape().lengths(lengths[name])
        for part in architecture.parts(name)[1:]:
            lengths[part] = _one_giving(architecture.inputs[part].shape(), front_steps, random)
    return lengths


def _one_giving(shape: Shape, steps: int, random: np.random.Generator) -> int:
    """Pick any of the input lengths that come to so many `steps` at `shape`."""
    lengths: Sequence[int] = range(2**31)
    first, after = (bisect_left(lengths, each, key=shape.lengths) for each in (steps, steps + 1))
    return int(random.integers(first, max(after, first + 1)))


def _only_steps(architecture: Architecture, name: str) -> tuple[Shape, int] | None:
    """Return the shape that enters a user's module, and the length that it takes, if it takes only one."""
    layers = architecture.layers(name)
    entering = entering_shapes(layers, architecture.shapes(name)[0])
    for key, layer in all_layers(layers):
        if isinstance(layer, Module) and layer.rule and layer.rule.only_these_steps and entering[key].has_time:
            return entering[key], layer.rule.steps
    return None
