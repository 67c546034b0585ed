"""The mean of several models of one network, which is often better than any of them."""

import os
from collections.abc import Iterable, Mapping, Sequence

from torch import Tensor

from seqwright.findings import Code, Location, dotted, listed, refusal
from seqwright.inference.model import Model
from seqwright.model.architecture import dump_states
from seqwright.model.file import model_file, read_without_code


def average_models(paths: Sequence[str | os.PathLike[str]], trust_code: bool = False) -> Model:
    """The last of the model files or runs at `paths`, with the mean of all their weights."""
    if not paths:
        raise ValueError("name at least one model")
    model = Model.load(paths[-1], trust_code=trust_code)
    states = dump_states(model.spec.states)

    def weights(path: str | os.PathLike[str]) -> Mapping[str, Tensor]:
        contents = read_without_code(file := model_file(path))
        changed = contents.spec.network_changes(model.spec.architecture)
        if changed or not model.network.accepts(contents.weights):
            other = "network"
        elif dump_states(contents.spec.states) != states:
            other = "vocabulary, scaling or set of classes"
        else:
            return contents.weights
        message = f"this model has another {other} than `{Location.of(model_file(paths[-1]))}`"
        message += f"; changed: {listed(map(dotted, changed), 5)}" if changed else ""
        raise refusal(Code.CHECKPOINT_MISMATCH, message, Location.of(file), "average the snapshots of one run")

    model.network.load_weights(mean_weights(map(weights, paths)))
    return model


def mean_weights(models: Iterable[Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """One model at a time, in float64, so that a weight which all share stays as it is. Counts are the last one's."""
    sums: dict[str, Tensor] = {}
    for count, weights in enumerate(models, 1):  # noqa: B007
        sums = {name: sums.get(name, 0) + tensor.double() for name, tensor in weights.items()}
    return {
        name: (sums[name] / count).to(last.dtype) if last.is_floating_point() else last
        for name, last in weights.items()
    }
