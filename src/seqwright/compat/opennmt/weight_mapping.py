"""This module says which of upstream's variables make up each of our weights.

A variable is found by its path through the attributes of upstream's objects. Weights are only moved and never computed
with, so that Adam's moments can take the same way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from seqwright.compat.opennmt.inputters import Inputter, Inputters
from seqwright.compat.opennmt.model_classes import ClassCall
from seqwright.compat.opennmt.network import encoders_of
from seqwright.data import OUTPUT
from seqwright.model import Network


@dataclass(frozen=True)
class Derivation:
    """A `Derivation` says that one of our weights is `arranged` from the variables at these `paths`."""

    weight: Tensor
    paths: Sequence[str]
    arranged: Callable[..., Tensor] = lambda tensor: tensor
    tokens_of: str | None = None  # the field whose tokens its rows belong to


def derivations(
    model: ClassCall, inputters: Inputters, network: Network, has: Callable[[str], bool]
) -> Iterator[Derivation]:
    """Yield those of all weights; of a shared one, several. `has` tells whether the checkpoint has a path."""
    mapping, head = _Mapping(has), network.get_submodule("head")
    for inputter in inputters.inputs:
        yield from mapping.embedder(inputter, network.module_of(inputter.name).function)
    encoders, are_shared = encoders_of(model, len(inputters.sources)) if inputters.sources else ((), False)
    for index, (encoder, branch) in enumerate(zip(encoders, network.branches, strict=True)):
        path = "encoder" + ("/encoders" + f"/{index}" * (not are_shared)) * (len(encoders) > 1)
        yield from mapping.encoder(encoder, branch.layers, path)
    if not inputters.target.is_text:
        yield from _dense(head.get_submodule("readout.projection"), "output_layer")
        yield from (Derivation(each, ["transition_params"]) for each in head.parameters(recurse=False))
        return
    path = "examples_inputter" + "/labels_inputter" * bool(inputters.sources)
    yield from mapping.text_head(head, path)


def _dense(linear: Any, *paths: str) -> Iterator[Derivation]:
    """Keras keeps (inputs, outputs). Several `paths` make one map, with their results side by side."""
    yield Derivation(linear.weight, [f"{path}/kernel" for path in paths], lambda *kernels: torch.cat(kernels, 1).T)
    if linear.bias is not None:
        yield Derivation(linear.bias, [f"{path}/bias" for path in paths], lambda *biases: torch.cat(biases))


def _norm(norm: Any, path: str) -> Iterator[Derivation]:
    yield from (
        Derivation(own, [f"{path}/{name}"]) for own, name in zip(norm.parameters(), ("gamma", "beta"), strict=False)
    )


def _gates(tensor: Tensor, is_gru: bool) -> Tensor:
    """Put the gates, which are Keras's last axis, first. Its GRU has the update gate before the reset gate."""
    tensor = tensor.movedim(-1, 0)
    return torch.cat([tensor.chunk(3)[gate] for gate in (1, 0, 2)]) if is_gru else tensor


@dataclass(frozen=True)
class _Mapping:
    has: Callable[[str], bool]

    def embedder(self, inputter: Inputter, module: Any) -> Iterator[Derivation]:
        def path(own: Inputter) -> str:
            nesting = (f"/inputters/{int(number) - 1}" for number in own.prefix.split("_")[1:])
            return "examples_inputter/features_inputter" + "".join(nesting)

        if inputter.has_words:
            words = module.embedding if inputter.speller else module
            yield Derivation(words.weight, [f"{path(inputter)}/embedding"], tokens_of=inputter.name)
        if speller := inputter.speller:
            yield Derivation(module.spelling.table, [f"{path(speller)}/embedding"])
            reader = module.spelling.reader
            if speller.call.name == "CharConvEmbedder":
                yield Derivation(
                    reader.weight, [f"{path(speller)}/conv/kernel"], lambda kernel: kernel.permute(2, 1, 0)
                )
                yield Derivation(reader.bias, [f"{path(speller)}/conv/bias"])
            else:
                yield from self._direction(reader.directions[0], f"{path(speller)}/rnn/cell")

    def encoder(self, call: ClassCall, layers: Any, path: str) -> Iterator[Derivation]:
        for number, stack in enumerate(layer for layer in layers if list(layer.parameters())):
            if call.name in ("Transformer", "SelfAttentionEncoder"):
                yield from self._transformer(stack, path)
            elif call.name == "LSTMEncoder":
                for index, level in enumerate(stack.levels):
                    ways = self._ways(f"{path}/rnn/layers/{index}/layer/rnn", len(level.directions))
                    for direction, way in zip(level.directions, ways, strict=True):
                        yield from self._direction(direction, f"{way}/cell")
            else:
                own = f"{path}/layers/{number}" if call.name == "PyramidalRNNEncoder" else path
                stacks = getattr(stack, "stacks", [stack])
                for one_way, way in zip(stacks, self._ways(f"{own}/rnn/rnn", len(stacks)), strict=True):
                    for index, level in enumerate(one_way.levels):
                        yield from self._direction(level.directions[0], f"{way}/cell/cells/{index}")

    def text_head(self, head: Any, inputter: str) -> Iterator[Derivation]:
        yield Derivation(head.embedding.weight, [f"{inputter}/embedding"], tokens_of=OUTPUT)
        for derivation in _dense(head.projection, "decoder/output_layer"):
            if derivation.weight is not head.embedding.weight:
                yield Derivation(derivation.weight, derivation.paths, derivation.arranged, OUTPUT)
        is_transformer = hasattr(head.decoder, "blocks")
        yield from (
            self._transformer(head.decoder, "decoder") if is_transformer else self._recurrent_decoder(head.decoder)
        )

    @staticmethod
    def _ways(path: str, count: int) -> list[str]:
        return [path] if count == 1 else [f"{path}/forward_layer", f"{path}/backward_layer"]

    def _cell(self, path: str) -> str:
        """Dropout and residual connections put a wrapper around a cell."""
        return path if self.has(f"{path}/kernel") else f"{path}/cell"

    def _direction(self, direction: Any, path: str) -> Iterator[Derivation]:
        cell, is_gru = self._cell(path), direction.hidden_bias is not None
        yield Derivation(direction.input_weight, [f"{cell}/kernel"], lambda kernel: _gates(kernel, is_gru))
        yield Derivation(direction.hidden_weight, [f"{cell}/recurrent_kernel"], lambda kernel: _gates(kernel, is_gru))
        yield from self._biases(direction.input_bias, direction.hidden_bias, cell)

    @staticmethod
    def _biases(first: Tensor, hidden: Tensor | None, cell: str) -> Iterator[Derivation]:
        if hidden is None:
            yield Derivation(first, [f"{cell}/bias"])
        else:
            yield Derivation(first, [f"{cell}/bias"], lambda both: _gates(both[0], is_gru=True))
            yield Derivation(hidden, [f"{cell}/bias"], lambda both: _gates(both[1], is_gru=True))

    def _transformer(self, stack: Any, path: str) -> Iterator[Derivation]:
        if stack.entrance.positions is not None:
            yield Derivation(stack.entrance.positions, [f"{path}/position_encoder/embedding"])
        yield from _norm(stack.norm, f"{path}/layer_norm")
        for index, block in enumerate(stack.blocks):
            layer = f"{path}/layers/{index}"
            parts: Mapping[str, Any]
            if hasattr(block, "sources"):
                pairs = zip(block.sources, block.source_skips, strict=True)
                parts = {"self_attention": (block.own, block.own_skip)}
                parts |= {f"attention/{number}": pair for number, pair in enumerate(pairs)}
            else:
                parts = {"self_attention": (block.attention, block.attention_skip)}
            for name, (attention, skip) in parts.items():
                yield from self._attention(attention, f"{layer}/{name}/layer")
                yield from self._skip(skip, f"{layer}/{name}")
            yield from _dense(block.feed_forward.inner, f"{layer}/ffn/layer/inner")
            yield from _dense(block.feed_forward.outer, f"{layer}/ffn/layer/outer")
            yield from self._skip(block.feed_forward_skip, f"{layer}/ffn")

    @staticmethod
    def _skip(skip: Any, path: str) -> Iterator[Derivation]:
        return _norm(skip.norm, f"{path}/{'input' if skip.norm_first else 'output'}_layer_norm")

    @staticmethod
    def _attention(attention: Any, path: str) -> Iterator[Derivation]:
        yield from _dense(attention.query, f"{path}/linear_queries")
        yield from _dense(attention.key_value, f"{path}/linear_keys", f"{path}/linear_values")
        yield from _dense(attention.output, f"{path}/linear_output")
        if attention.offsets is not None:
            yield Derivation(attention.offsets.keys, [f"{path}/relative_position_keys"])
            yield Derivation(attention.offsets.values, [f"{path}/relative_position_values"])

    def _recurrent_decoder(self, decoder: Any) -> Iterator[Derivation]:
        cells = [f"decoder/cell/cells/{index}" for index in range(len(decoder.levels))]
        if decoder.combination is not None:
            if decoder.settings.attention_after == "first":
                wrapper, cells[0] = cells[0], f"{cells[0]}/_cell"
            else:
                wrapper, cells = "decoder/cell", [cell.replace("/cells/", "/_cell/cells/") for cell in cells]
            yield from _dense(decoder.combination, f"{wrapper}/_attention_layers/0")
            attention, path = decoder.keys[0], "decoder/attention_mechanism"
            yield from _dense(attention, f"{path}/memory_layer")
            yield from () if attention.query is None else _dense(attention.query, f"{path}/query_layer")
            vectors = {"attention_v": attention.scoring, "attention_score_bias": attention.threshold}
            yield from (Derivation(own, [f"{path}/{name}"]) for name, own in vectors.items() if own is not None)
        if decoder.bridge is not None:
            yield from _dense(decoder.bridge, "decoder/bridge/linear")
        for level, cell in zip(decoder.levels, map(self._cell, cells), strict=True):
            yield from self._level(level, cell, decoder.from_token if level is decoder.levels[0] else None)

    def _level(self, level: Any, cell: str, from_token: Tensor | None) -> Iterator[Derivation]:
        """The first level's kernel takes the token and then the last attention vector. Ours keeps those apart."""
        hidden_bias, width = getattr(level, "hidden_bias", None), 0 if from_token is None else from_token.shape[1]
        is_gru = hidden_bias is not None
        if from_token is not None:
            yield Derivation(from_token, [f"{cell}/kernel"], lambda kernel: _gates(kernel[:width], is_gru))
        paths = [f"{cell}/kernel", f"{cell}/recurrent_kernel"]
        yield Derivation(level.weight, paths, lambda kernel, own: _gates(torch.cat([kernel[width:], own]), is_gru))
        yield from self._biases(level.bias, hidden_bias, cell)
