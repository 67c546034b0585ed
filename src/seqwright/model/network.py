"""This module holds the `torch.nn.Module` of a whole model: a branch for each encoder, and the output's head."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT, Batch, Sequences
from seqwright.data.prepared_examples import WEIGHTS, features_key
from seqwright.findings import under
from seqwright.layers import Linear, build_chain
from seqwright.model.architecture import Architecture, States
from seqwright.outputs import Encoded, Head
from seqwright.outputs.capabilities import SharesEmbedding
from seqwright.pretrained import Backbone


class Branch(nn.Module):
    """A `Branch` leads from the stored values of one input, and of those that join it, through its encoder."""

    def __init__(
        self, architecture: Architecture, name: str, front_ends: Mapping[str, nn.Module], layers: nn.Module
    ) -> None:
        super().__init__()
        self.names = architecture.parts(name)
        self.summed = list(map(architecture.is_summed, self.names))
        self.front_ends = nn.ModuleList(front_ends[part] for part in self.names)
        joined, width = architecture.joined_shape(name), architecture.shapes(name)[0].width
        self.projection = nn.Identity() if joined.width == width else Linear(size=width).build(joined)
        self.layers = layers

    def forward(self, inputs: Batch) -> Sequences:
        first, *others = (
            inputs.get(features_key(name)) or front_end(inputs[name])
            for name, front_end in zip(self.names, self.front_ends, strict=True)
        )
        beside = []
        for part, is_summed in zip(others, self.summed[1:], strict=True):
            if is_summed:
                first = first.with_values(first.values + part.values)
            else:
                beside.append(part.values)
        if beside:
            first = first.with_values(torch.cat([first.values, *beside], 2))
        encoded: Sequences = self.layers(self.projection(first))
        return encoded


class Network(nn.Module):
    def __init__(self, architecture: Architecture, states: States) -> None:
        super().__init__()
        output, encoded = architecture.output, architecture.encoded
        # A base model comes first, as the head may hold its decoder.
        front_ends = {name: architecture.inputs[name].front_end(states[name]) for name in architecture.bases}
        sources = {name: replace(each, backbone=front_ends.get(name)) for name, each in architecture.sources().items()}
        with under(OUTPUT):
            head = output.head(sources, states[OUTPUT])
        front_ends |= {
            name: own.front_end(states[name]) for name, own in architecture.inputs.items() if not own.base_model
        }
        if isinstance(output, SharesEmbedding):
            front_ends |= {name: output.tied_front_end(head) for name in output.tied_inputs()}
        owners = dict.fromkeys(map(architecture.owner, encoded))
        encoders = {name: build_chain(architecture.layers(name), architecture.shapes(name)[0]) for name in owners}
        self.branches = nn.ModuleList(
            Branch(architecture, name, front_ends, encoders[architecture.owner(name)]) for name in encoded
        )
        self.head: Head = head
        self._backbones = {f"{path}.": each for path, each in self.named_modules() if isinstance(each, Backbone)}

    def forward(self, batch: Batch) -> Encoded:
        if not self.branches:  # a language model; a search learns the size of the batch from its one, empty source
            nothing = torch.zeros_like(batch[OUTPUT].lengths)
            return Encoded([Sequences(nothing[:, None, None].float(), nothing)], batch)
        return Encoded([branch(batch) for branch in self.branches], batch)

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.head_loss(self(batch), batch[OUTPUT], batch.get(WEIGHTS))

    def head_loss(self, encoded: Encoded, targets: Sequences, weights: Sequences | None) -> tuple[Tensor, Tensor]:
        if weights is None:
            return self.head.loss(encoded, targets)
        return self.head.weighted_loss(encoded, targets, weights.values[:, 0])

    def module_of(self, field: str) -> nn.Module:
        """Return an input's front end, or the head."""
        for branch in self.branches:
            if isinstance(branch, Branch) and field in branch.names:
                return branch.front_ends[branch.names.index(field)]
        return self.head

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def weights(self) -> dict[str, Tensor]:
        """Return what a model file holds: each parameter and running statistic once, however many layers share it."""
        saved = self.state_dict().keys()
        named = chain(self.named_parameters(), self.named_buffers())
        return {self._lasting_name(name): tensor for name, tensor in named if name in saved}

    def _lasting_name(self, name: str) -> str:
        for path, backbone in self._backbones.items():
            if name.startswith(path):
                return path + backbone.published_name(name.removeprefix(path))
        return name

    def base_weights(self) -> dict[str, Tensor]:
        """Return those of the `weights` that belong to base models."""
        return {name: each for name, each in self.weights().items() if name.startswith(tuple(self._backbones))}

    def fixed_weights(self) -> dict[str, Tensor]:
        """Return the weights of base models that never learn, which a checkpoint need not repeat."""
        return {name: each for name, each in self.base_weights().items() if self._is_fixed(each)}

    def _is_fixed(self, weight: Tensor) -> bool:
        return any(weight in backbone.fixed for backbone in self._backbones.values())

    def name_of(self, parameter: Tensor) -> str:
        """Return the name of a parameter among the `weights`."""
        return next(name for name, own in self.named_parameters() if own is parameter)

    def accepts(self, weights: Mapping[str, Tensor]) -> bool:
        return _shapes(weights) == _shapes(self.weights())

    @torch.no_grad()
    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Copy all the weights in, or some of them."""
        own = self.weights()
        for name, tensor in weights.items():
            own[name].copy_(tensor)


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}
