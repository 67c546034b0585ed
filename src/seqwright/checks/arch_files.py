"""Putting the layers of `.arch` files in their place in a config, so that findings on them point into those files."""

from collections.abc import Sequence

from seqwright.arch import Arch, compile_arch
from seqwright.findings import Findings, Key, under
from seqwright.layers import Layer, Shape, chain_shapes
from seqwright.model.architecture import Expanded
from seqwright.settings import Origins
from seqwright.settings.document import Origin


class ArchFiles:
    """`labels` is what the files call NLABEL. It is unknown until the vocabulary is fitted."""

    def __init__(self, origins: Origins, reader: str, labels: int | None, findings: Findings) -> None:
        self.origins, self.reader, self.labels, self.findings = origins, reader, labels, findings
        self.found = False

    def __call__(self, key: Key, layers: Sequence[Layer], before: Shape) -> Expanded:
        """`layers` stand at `key`, and follow `before`."""
        expanded: list[Layer] = []
        ends_in_scores = False
        for layer in layers:
            ends_in_scores = False
            if not isinstance(layer, Arch):
                expanded.append(layer)
                continue
            self.found = True
            with under(*key):
                entering = chain_shapes(expanded, before)[-1]
            compiled = compile_arch(layer.path, entering, self.labels, self.reader, self.findings)
            self.origins = self.origins.spliced(key, len(expanded), list(map(Origin, compiled.places)))
            expanded += compiled.layers
            with under(*key):
                ends_in_scores = compiled.uses_labels or chain_shapes(expanded, before)[-1].width == self.labels
        return Expanded(expanded, ends_in_scores)
