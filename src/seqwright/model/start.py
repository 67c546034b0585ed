"""Starting a run from a trained model: what it keeps of that model's fitted state and weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from seqwright.findings import Code, listed, refusal
from seqwright.model.architecture import Architecture, States
from seqwright.model.file import Contents, model_file, read_without_code
from seqwright.model.network import Network


@dataclass(frozen=True)
class Start:
    """Its refusals point at the setting that names the model."""

    model: Contents

    @classmethod
    def read(cls, path: Path, architecture: Architecture) -> Self:
        model = read_without_code(model_file(path))  # only the modules that the config names are built
        old, new = ([*each.fields.items()] for each in (model.blueprint.architecture, architecture))
        if [(name, field.kind) for name, field in old] != [(name, field.kind) for name, field in new]:
            fields = listed(f"{name}: {field.kind}" for name, field in old)
            message, help = f"this model has other inputs or another output: {fields}", "give the config the same ones"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, help=help)
        return cls(model)

    def states(self, architecture: Architecture) -> States:
        """Those that need no new fit: the weights are used to the old scaling and vocabulary, not to the new data's."""
        old = self.model.blueprint
        return {
            name: old.states[name]
            for name, field in architecture.fields.items()
            if field.data_settings() == old.architecture.fields[name].data_settings() and not field.files_read()
        }

    def weights(self, architecture: Architecture, states: States) -> Mapping[str, Tensor]:
        old = self.model.blueprint
        for name, field in architecture.fields.items():
            if list(field.symbols(states[name])) != list(old.architecture.fields[name].symbols(old.states[name])):
                message = (
                    f"`{name}` has other tokens, classes or columns than in this model, which is not supported yet"
                )
                raise refusal(Code.NOT_SUPPORTED, message, help=f"give `{name}` the settings that the model has")
        with torch.device("meta"):
            network = Network(architecture, states)
        if not network.accepts(self.model.weights):
            message = "the weights of this model do not fit the network of the config"
            raise refusal(Code.CHECKPOINT_MISMATCH, message, help="use the layers that the model was trained with")
        return self.model.weights
