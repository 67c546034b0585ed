"""Training batches, with the examples varied anew each time by the fields that ask for it."""

import numpy as np

from seqwright.data import OUTPUT, Split
from seqwright.model.spec import ModelSpec


class Augmenter:
    def __init__(self, spec: ModelSpec) -> None:
        architecture = spec.architecture
        self._output, self._states = architecture.output, spec.states
        self._fields = {name: field for name, field in architecture.fields.items() if field.varies()}
        self._shapes = {name: architecture.shapes(name)[-1] for name in architecture.encoded}

    def __call__(self, batch: Split, random: np.random.Generator) -> Split:
        """An example stays as it is where its variant would be too short for the network or for its target."""
        if not self._fields:
            return batch
        variants = {name: field.vary(batch[name], self._states[name], random) for name, field in self._fields.items()}
        varied = batch.with_arrays(variants)
        needed = np.maximum(self._output.steps_needed(varied[OUTPUT]), 1)
        usable = np.all([shape.lengths(varied[name].lengths) >= needed for name, shape in self._shapes.items()], 0)
        if usable.all():
            return varied
        for index in np.flatnonzero(~usable).tolist():
            for name, arrays in variants.items():
                arrays[index] = batch[name][index]
        return batch.with_arrays(variants)
