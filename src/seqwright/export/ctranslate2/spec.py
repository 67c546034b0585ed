"""Our weights under CTranslate2's names."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from seqwright.data import Array
from seqwright.export.ctranslate2.parts import Parts, Side
from seqwright.layers.attention import Attention, FeedForward, Skip, sinusoids
from seqwright.tokenizers.vocabulary import END, UNKNOWN

_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "silu": "SWISH", "tanh": "Tanh"}
_POSITIONS = 1024  # where CTranslate2 cuts a source off, unless told otherwise


def build_spec(parts: Parts) -> Any:
    from ctranslate2 import specs

    encoder, decoder = (
        _stack(specs.TransformerEncoderSpec, parts.source),
        _stack(specs.TransformerDecoderSpec, parts.target),
    )
    encoder.embeddings[0].weight, decoder.embeddings.weight = _embedding(parts.source), _embedding(parts.target)
    for layer, block in zip(encoder.layer, parts.source.stack.blocks, strict=True):
        _self_attention(layer.self_attention, block.attention, block.attention_skip)
    for layer, block in zip(decoder.layer, parts.target.stack.blocks, strict=True):
        _self_attention(layer.self_attention, block.own, block.own_skip)
        _source_attention(layer.attention, block.sources[0], block.source_skips[0])
    _linear(decoder.projection, parts.network.head.projection)

    spec, source = specs.TransformerSpec(encoder, decoder), parts.source.vocabulary
    spec.register_source_vocabulary(parts.source.names)
    spec.register_target_vocabulary(parts.target.names)
    config = spec.config
    config.add_source_bos, config.add_source_eos = parts.marks
    config.bos_token = parts.source.names[source.start] if config.add_source_bos else END
    config.eos_token = config.decoder_start_token = END
    config.unk_token = source.tokens[source.unknown] if source.unknown >= 0 else UNKNOWN
    config.layer_norm_epsilon = parts.source.stack.blocks[0].feed_forward_skip.norm.eps
    return spec


def _stack(kind: Any, side: Side) -> Any:
    """With all that an encoder and a decoder have in common."""
    from ctranslate2.specs import Activation

    blocks = side.settings
    spec = kind(
        blocks.depth,
        blocks.heads,
        pre_norm=blocks.norm == "pre",
        activation=Activation[_ACTIVATIONS[blocks.activation]],
        relative_position=bool(blocks.relative_distance),
    )
    if not blocks.relative_distance:  # without a table, CTranslate2 would add sinusoids of its own
        spec.position_encodings.encodings = _array(sinusoids(torch.arange(_POSITIONS), blocks.size) * blocks.sinusoids)
    if blocks.norm == "pre":
        _norm(spec.layer_norm, side.stack.norm)
    for layer, block in zip(spec.layer, side.stack.blocks, strict=True):
        _feed_forward(layer.ffn, block.feed_forward, block.feed_forward_skip)
    return spec


def _embedding(side: Side) -> Array:
    """With any projection folded in. CTranslate2 multiplies it by the root of its width, as we do."""
    projection = side.stack.entrance.projection
    if isinstance(projection, nn.Identity):
        return _array(side.embedding.weight)
    return _array(projection(side.embedding(torch.arange(side.vocabulary.size))) / math.sqrt(side.settings.size))


def _self_attention(spec: Any, attention: Attention, skip: Skip) -> None:
    _linear(spec.linear[0], attention.query, attention.key_value)
    _linear(spec.linear[1], attention.output)
    _norm(spec.layer_norm, skip.norm)
    if attention.offsets is not None:
        spec.relative_position_keys = _array(attention.offsets.keys)
        spec.relative_position_values = _array(attention.offsets.values)


def _source_attention(spec: Any, attention: Attention, skip: Skip) -> None:
    for own, linear in zip(spec.linear, (attention.query, attention.key_value, attention.output), strict=True):
        _linear(own, linear)
    _norm(spec.layer_norm, skip.norm)


def _feed_forward(spec: Any, feed_forward: FeedForward, skip: Skip) -> None:
    _linear(spec.linear_0, feed_forward.inner)
    _linear(spec.linear_1, feed_forward.outer)
    _norm(spec.layer_norm, skip.norm)


def _linear(spec: Any, *linears: Any) -> None:
    """Several become one, with their results side by side."""
    spec.weight = _array(torch.cat([each.weight for each in linears]))
    if linears[0].bias is not None:
        spec.bias = _array(torch.cat([each.bias for each in linears]))


def _norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().numpy().copy()  # CTranslate2 quantizes in place
