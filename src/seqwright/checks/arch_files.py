"""These checks compile `.arch` files, in a config or alone, so that findings on their layers point into them."""

from collections.abc import Collection, Sequence
from pathlib import Path

import torch

from seqwright.arch import Arch, Compiled, compile_arch, needs_of
from seqwright.checks.report import Report
from seqwright.findings import Code, Findings, Key, Location, refusal, under
from seqwright.layers import Layer, Shape, chain_shapes
from seqwright.model import LayerSummary
from seqwright.model.architecture import Expanded
from seqwright.settings import Origins
from seqwright.settings.document import Origin

_MOST = 2**20  # features or labels


class ArchFiles:
    """An `ArchFiles` replaces each `.arch` file in a config by its layers, and keeps their origins.

    `labels` is what the files call NLABEL. It is unknown until the vocabulary is fitted.
    """

    def __init__(self, origins: Origins, reader: str, labels: int | None, findings: Findings) -> None:
        self.origins, self.reader, self.labels, self.findings = origins, reader, labels, findings
        self.found = False

    def __call__(self, key: Key, layers: Sequence[Layer], before: Shape) -> Expanded:
        """Expand the `layers` that stand at `key` and follow the shape `before`."""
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


def check_arch(path: Path, features: int | None, labels: int | None, allow: Collection[Code] = ()) -> Report:
    """Check an `.arch` file by itself, with no config and no data.

    `features` is NFEAT and `labels` NLABEL. Strides and receptive fields count the steps of the file's input.
    """
    findings, report = Findings(allow), Report()
    with findings.scope():
        report.layers = _check(path, features, labels, findings)
    report.findings = list(findings)
    return report


def _check(path: Path, features: int | None, labels: int | None, findings: Findings) -> list[LayerSummary]:
    for option, number in (("--features", features), ("--labels", labels)):
        if number is not None and not 1 <= number <= _MOST:
            message = f"`{option}` cannot be {number}"
            raise refusal(Code.INVALID_VALUE, message, Location(option), f"give a number from 1 to {_MOST:,}")
    needs = needs_of(path)
    features = features or needs.stated_features
    if labels is None and needs.labels:
        help = "add `--labels N`: the number of tokens, and one more for the blank of CTC"
        findings.add("error", Code.MISSING_KEY, "`NLABEL` has no value", needs.labels, help)
    if features is None:
        message = "`NFEAT` has no value" if needs.features else "the number of input features is unknown"
        help = "add `--features N`: 1 for raw audio, or else the number of features in a frame"
        findings.add("error", Code.MISSING_KEY, message, needs.features or Location.of(path), help)
        findings.extend(needs.findings)
        return []

    start = Shape((features,))
    compiled = compile_arch(path, start, labels, "CTC" if needs.labels else "the criterion", findings)
    if labels is None and needs.labels:
        return []
    shapes = chain_shapes(compiled.layers, start)
    if labels is not None and (width := shapes[-1].width) != labels:
        at = _last_resizing(compiled, shapes) or Location.of(path, 1)
        message = f"the network ends with {width:,} features, not with the {labels:,} labels"
        if needs.labels:
            findings.add("error", Code.SIZE_MISMATCH, message, at, "let the last layer give `NLABEL` outputs")
        else:
            help = "that suits the encoder of a seq2seq model; for CTC or ASG, let the last layer give `NLABEL` outputs"
            findings.add("note", Code.SIZE_MISMATCH, message, at, help)
    return _summarize(compiled, shapes)


def _last_resizing(compiled: Compiled, shapes: list[Shape]) -> Location | None:
    steps = zip(compiled.places, shapes, shapes[1:], strict=False)
    return next((place for place, before, after in reversed(list(steps)) if before.width != after.width), None)


def _summarize(compiled: Compiled, shapes: list[Shape]) -> list[LayerSummary]:
    rows = []
    for layer, place, before, after in zip(compiled.layers, compiled.places, shapes, shapes[1:], strict=False):
        with torch.device("meta"):
            parameters = sum(parameter.numel() for parameter in layer.build(before).parameters())
        name = f"line {place.line}: {layer.kind}"
        rows.append(LayerSummary.of(name, after, parameters))
    return rows
