"""An `Ensemble` is several trained networks that answer as one. The first one's spec reads the data and searches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT, Batch, Examples, Split, Stored
from seqwright.findings import Code, Findings, Location, listed, refusal
from seqwright.model.network import Network
from seqwright.model.spec import ModelSpec
from seqwright.outputs import Encoded, Head
from seqwright.settings import Role
from seqwright.tokenizers import TextField

_TRIED_LENGTHS = np.unique(np.geomspace(1, 2**22, 2000).astype(np.int64))


class Ensemble(Network):
    """An `Ensemble` gives what its first member encodes, with the `others` beside it for the output's decoder."""

    def __init__(self, members: Sequence[tuple[ModelSpec, Network]]) -> None:
        nn.Module.__init__(self)
        self._specs = [spec for spec, _ in members]
        self._networks = [network for _, network in members]
        self.members = nn.ModuleList(self._networks)
        self.head = members[0][1].head

    def encode(self, batch: Batch, examples: Split) -> Encoded:
        """Do as `forward` for each member. The `batch` holds these `examples` as the first member stores them."""
        encoded: list[tuple[Head, Encoded]] = [
            (network.head, network(self._batch_for(spec, batch, examples) if index else batch))
            for index, (spec, network) in enumerate(zip(self._specs, self._networks, strict=True))
        ]
        if any(not source.lengths.all() for _, each in encoded for source in each.sources):
            message = "an example is too short for the layers of one of these models"
            raise refusal(Code.INPUT_TOO_SHORT, message, Location("ensemble"), "name that model first")
        steps = (each.sources[0].lengths for _, each in encoded)
        if self._specs[0].architecture.output.purpose == "steps" and not all(starmap(torch.equal, pairwise(steps))):
            message, help = "these models cut a text into different steps", "give them the same kind of tokenizer"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, Location("ensemble"), help)
        return replace(encoded[0][1], others=encoded[1:])

    def _batch_for(self, spec: ModelSpec, batch: Batch, examples: Split) -> Batch:
        """Give a member the inputs under its own names, and texts as it reads them itself."""
        own = {}
        for name, (its_name, input) in zip(
            self._specs[0].architecture.inputs, spec.architecture.inputs.items(), strict=True
        ):
            own[its_name] = batch[name]
            if isinstance(input, TextField):
                texts = Examples.from_python(examples[name].text_list())
                arrays = list(input.encode(texts, spec.states[its_name], Findings()))
                own[its_name] = Stored.in_memory(arrays, texts.places).padded().to(self.device)
        return own

    def weights(self) -> dict[str, Tensor]:
        raise ValueError("an ensemble is no single model: save or export each of its members")


def require_agreement(first: ModelSpec, other: ModelSpec, path: Path) -> None:
    """Refuse the model at `path` unless it reads what the `first` reads, and its scores mean the same."""
    if disagreement := _disagreement(first, other):
        message = f"this model cannot join the ensemble: {disagreement}"
        help = "train the members on the same data, with the same settings for reading it"
        raise refusal(Code.CHECKPOINT_MISMATCH, message, Location.of(path), help)


def _disagreement(first: ModelSpec, other: ModelSpec) -> str | None:
    ours, theirs = first.architecture, other.architecture
    if not first.decoder.takes_ensembles:
        return f"a `{ours.output.kind}` output cannot average several models"
    kinds = [[field.kind for field in each.fields.values()] for each in (ours, theirs)]
    if kinds[0] != kinds[1]:
        return f"its inputs and output are {listed(kinds[1])}, and not {listed(kinds[0])}"
    if ours.output.symbols(first.states[OUTPUT]) != theirs.output.symbols(other.states[OUTPUT]):
        return "it has other labels, tokens or columns to predict than the first"
    if ours.output.answer_form() != theirs.output.answer_form() or first.data.window != other.data.window:
        return "its answers have another form than the first one's, such as another horizon or `window`"
    for (name, input), (its_name, its_input) in zip(ours.inputs.items(), theirs.inputs.items(), strict=True):
        own, its = (each.values_with({Role.DATA, Role.ENCODING}) for each in (input, its_input))
        keys = [key for key in own if own[key] != its[key]]
        if not isinstance(input, TextField) and (
            keys or input.symbols(first.states[name]) != its_input.symbols(other.states[its_name])
        ):
            return f"it reads `{its_name}` otherwise than the first" + f", by {listed(keys)}" * bool(keys)
        if ours.output.purpose == "steps" and name in ours.encoded and its_name in theirs.encoded:
            steps = ours.shapes(name)[-1].lengths(_TRIED_LENGTHS), theirs.shapes(its_name)[-1].lengths(_TRIED_LENGTHS)
            if not np.array_equal(*steps):
                return f"its layers leave other steps of `{its_name}` than the first one's"
    return None
