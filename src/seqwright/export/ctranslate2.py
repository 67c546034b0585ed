"""A Transformer from one text to another is exported to CTranslate2, and shown to translate there as it does here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from seqwright.data import OUTPUT, Array, Sequences
from seqwright.export import ctranslate2_pretrained
from seqwright.export.dummy_inputs import dummy_batches
from seqwright.export.metadata import write_description
from seqwright.findings import Code, Key, RefusedError, refusal, require_extra
from seqwright.layers.dropout import Dropout
from seqwright.layers.transformer import Attention, Blocks, FeedForward, Skip, Transformer
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.outputs.capabilities import Autoregressive
from seqwright.tokenizers import TextField, TextState, Tokenizer
from seqwright.tokenizers.base import END, UNKNOWN


def require_supported(architecture: Architecture) -> None:
    """Refuse, at its setting, the first thing that CTranslate2 cannot run."""
    if not architecture.inputs:
        raise _unsupported("a language model of ours", (OUTPUT, "type"))
    output, (name, input), *others = architecture.output, *architecture.inputs.items()
    if not isinstance(output, Autoregressive):
        raise _unsupported(f"a `{output.kind}` output", (OUTPUT, "type"))
    if others:
        raise _unsupported("a second input", ("inputs", others[0][0]))
    if getattr(input, "spelling", None):
        raise _unsupported("the spelling of words", ("inputs", name, "spelling"))
    if not isinstance(input, TextField):
        raise _unsupported(f"an input of type `{input.kind}`", ("inputs", name, "type"))
    if not isinstance(decoder := output.decoder_settings(), Blocks):
        raise _unsupported(f"a decoder of type `{decoder.kind}`", (OUTPUT, "decoder"))
    layers, at = architecture.layers(name), ("inputs", name, "layers")
    encoder = next((index for index, layer in enumerate(layers) if isinstance(layer, Transformer)), None)
    for index, layer in enumerate(layers):
        key = (*at, index, layer.kind)
        if index == encoder and isinstance(layer, Transformer):
            if layer.causal:
                raise _unsupported("a causal encoder", (*key, "causal"))
            _require_one_kind_of_positions(layer, key)
        elif not isinstance(layer, Dropout):
            raise _unsupported(f"this `{layer.kind}` layer", key)
    if encoder is None:
        raise _unsupported("an encoder without a `transformer`", at)
    _require_one_kind_of_positions(decoder, (OUTPUT, "decoder"))
    if decoder.norm_epsilon != getattr(layers[encoder], "norm_epsilon", None):
        raise _unsupported("another `norm_epsilon` in the decoder than in the encoder", (OUTPUT, "decoder"))


def _require_one_kind_of_positions(blocks: Blocks, at: Key) -> None:
    if blocks.learned_positions and blocks.relative_distance:
        raise _unsupported("both learned and relative positions", (*at, "relative_distance"))
    if blocks.sinusoids and blocks.relative_distance:
        message = "CTranslate2 cannot run both sinusoids and relative positions"
        raise refusal(
            Code.NOT_EXPORTABLE, message, (*at, "relative_distance"), "add `sinusoids: false`, or export to `onnx`"
        )


def _unsupported(what: str, at: Key) -> RefusedError:
    help = "export to `onnx`; CTranslate2 takes one text input, one `transformer` layer and a Transformer decoder"
    return refusal(Code.NOT_EXPORTABLE, f"CTranslate2 cannot run {what}", at, help)


@dataclass(frozen=True)
class Side:
    """A `Side` is the encoder or the decoder."""

    settings: Blocks
    stack: Any  # its module
    embedding: Any
    vocabulary: Tokenizer

    @property
    def names(self) -> list[str]:
        """Return a name for each id. CTranslate2 knows the end of a text by one name on both sides."""
        tokens = self.vocabulary.tokens
        if self.vocabulary.end_id < len(tokens):
            return tokens
        return [*(f"{END} as a token" if token == END else token for token in tokens), END]


@dataclass(frozen=True)
class Parts:
    """`Parts` holds those of a model that CTranslate2 needs."""

    spec: ModelSpec
    network: Network
    source: Side
    target: Side
    marks: tuple[bool, bool]  # whether a source gets a start token, and an end token

    @classmethod
    def of(cls, spec: ModelSpec, network: Network) -> Self:
        [(name, input)] = spec.architecture.inputs.items()
        read, written = spec.states[name], spec.states[OUTPUT]
        assert isinstance(input, TextField) and isinstance(read, TextState)
        assert spec.architecture.decoder_blocks and isinstance(written, TextState)
        layers = zip(spec.architecture.layers(name), network.get_submodule("branches.0.layers").children(), strict=True)
        settings, stack = next((layer, module) for layer, module in layers if isinstance(layer, Transformer))
        source = Side(settings, stack, network.module_of(name).function, read.vocabulary)
        target = Side(
            spec.architecture.decoder_blocks, network.head.decoder, network.head.embedding, written.vocabulary
        )
        return cls(spec, network, source, target, input.marks())


_ACTIVATIONS = {"relu": "RELU", "gelu": "GELU", "silu": "SWISH", "tanh": "Tanh"}
_POSITIONS = 1024  # where CTranslate2 cuts a source off, unless told otherwise


def build_spec(parts: Parts) -> Any:
    """Return CTranslate2's specification, with our weights under its names."""
    from ctranslate2 import specs

    encoder, decoder = (
        _stack(specs.TransformerEncoderSpec, parts.source),
        _stack(specs.TransformerDecoderSpec, parts.target),
    )
    encoder.embeddings[0].weight, decoder.embeddings.weight = _embedding(parts.source), _embedding(parts.target)
    if (own_start := getattr(parts.network.head, "own_start", None)) is not None:
        decoder.embeddings.weight[parts.target.vocabulary.end_id] = decoder.embeddings.weight[own_start]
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
    config.bos_token = parts.source.names[source.start_id] if config.add_source_bos else END
    config.eos_token = config.decoder_start_token = END
    config.unk_token = source.tokens[source.unknown] if source.unknown >= 0 else UNKNOWN
    config.layer_norm_epsilon = parts.source.stack.blocks[0].feed_forward_skip.norm.eps
    return spec


def _stack(kind: Any, side: Side) -> Any:
    """Build the specification of all that an encoder and a decoder have in common."""
    from ctranslate2.specs import Activation

    blocks = side.settings
    is_approximate = blocks.activation == "gelu" and blocks.approximate_gelu
    spec = kind(
        blocks.depth,
        blocks.heads,
        pre_norm=blocks.norm == "pre",
        activation=Activation["GELUTanh" if is_approximate else _ACTIVATIONS[blocks.activation]],
        relative_position=bool(blocks.relative_distance),
    )
    if not blocks.relative_distance:  # without a table, CTranslate2 would add sinusoids of its own
        spec.position_encodings.encodings = _array(
            side.stack.entrance.with_positions(torch.zeros(1, _POSITIONS, blocks.size))[0]
        )
    if blocks.norm == "pre":
        _norm(spec.layer_norm, side.stack.norm)
    for layer, block in zip(spec.layer, side.stack.blocks, strict=True):
        _feed_forward(layer.ffn, block.feed_forward, block.feed_forward_skip)
    return spec


def _embedding(side: Side) -> Array:
    """Return the embedding with any projection and scale folded in. CTranslate2 scales it by the root of its width."""
    projection, root = side.stack.entrance.projection, math.sqrt(side.settings.size)
    if isinstance(projection, nn.Identity):
        return _array(side.embedding.weight * (side.embedding.scale * side.settings.input_scale / root))
    return _array(projection(side.embedding(torch.arange(side.vocabulary.size))) * (side.settings.input_scale / root))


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
    """Set `spec` to several linear maps as one, with their results side by side."""
    spec.weight = _array(torch.cat([each.weight for each in linears]))
    if linears[0].bias is not None:
        spec.bias = _array(torch.cat([each.bias for each in linears]))


def _norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().numpy().copy()  # CTranslate2 quantizes in place


_TOLERANCE = 5e-3  # of one token's log-probability
_QUANTIZED_TOLERANCE = 0.5  # of the mean over tokens. It stops a ruined model; only a test set can judge the rest
_LONGEST_TARGET = 40

Ids = list[int]


def verify(parts: Parts, folder: Path) -> None:
    """Refuse the export in `folder` unless it scores and translates as the model does."""
    translator = _translator(folder)
    for sources in _sources(parts):
        _require_below(_score_errors(parts, translator, sources).max(), _TOLERANCE, "a token's log-probability")
        # Where two tokens tie, either is right. So the model follows CTranslate2, and has to find each choice best.
        choices = _greedy(parts, translator, sources)
        for scores, chosen in zip(_forced(parts, sources, choices), choices, strict=True):
            _require_below((scores.amax(1) - _of(scores, chosen)).max(), _TOLERANCE, "a greedy choice")


def verify_quantized(parts: Parts, folder: Path) -> None:
    """Refuse the export in `folder` if quantizing has ruined it."""
    translator = _translator(folder)
    errors = torch.cat([_score_errors(parts, translator, sources) for sources in _sources(parts)])
    help = "export with `quantization: float32`"
    _require_below(errors.mean(), _QUANTIZED_TOLERANCE, "the mean log-probability of quantized weights", help)


def _require_below(error: Tensor, tolerance: float, what: str, help: str = "export to `onnx` instead") -> None:
    if not error <= tolerance:  # NaN fails too
        raise refusal(Code.EXPORT_DIFFERS, f"in CTranslate2, {what} is off by {float(error):.3g}", help=help)


def _translator(folder: Path) -> Any:
    import ctranslate2

    return ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads())


def _sources(parts: Parts) -> list[list[Ids]]:
    """Return batches of made-up sources, without the marks that CTranslate2 is to add."""
    batches = (own for batch in dummy_batches(parts.spec, parts.network) for own in batch.values())
    return [[row[:length].tolist() for row, length in zip(each.values, each.lengths, strict=True)] for each in batches]


def _named(texts: Sequence[Ids], names: Sequence[str]) -> list[list[str]]:
    return [[names[token] for token in text] for text in texts]


def _score_errors(parts: Parts, translator: Any, sources: Sequence[Ids]) -> Tensor:
    """Return how far CTranslate2's score is off, for each token and end of random targets."""
    random, vocabulary = np.random.default_rng(0), parts.target.vocabulary
    targets = [random.integers(vocabulary.size, size=min(len(each), _LONGEST_TARGET)).tolist() for each in sources]
    found = translator.score_batch(_named(sources, parts.source.names), _named(targets, parts.target.names))
    ended = [[*each, vocabulary.end_id] for each in targets]
    expected = torch.cat(list(map(_of, _forced(parts, sources, ended), ended)))
    return (torch.tensor([score for each in found for score in each.log_probs]) - expected).abs()


def _greedy(parts: Parts, translator: Any, sources: Sequence[Ids]) -> list[Ids]:
    options = {"min_decoding_length": 0, "max_decoding_length": _LONGEST_TARGET, "return_end_token": True}
    found = translator.translate_batch(_named(sources, parts.source.names), beam_size=1, **options)
    ids = {name: token for token, name in enumerate(parts.target.names)}
    return [[ids[name] for name in each.hypotheses[0]] for each in found]


def _forced(parts: Parts, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[Tensor]:
    """Return the model's log-probabilities (tokens, vocabulary) before each token of each of `targets`."""
    read, boundary, decoder = parts.source.vocabulary, parts.target.vocabulary.end_id, parts.network.head.stepper()
    assert decoder
    starts, ends = parts.marks
    marked = [[*([read.start_id] if starts else []), *each, *([read.end_id] if ends else [])] for each in sources]
    state = decoder.start(parts.network(dict.fromkeys(parts.spec.architecture.inputs, _padded(marked))).sources)
    steps = []
    for tokens in _padded([[boundary, *each[:-1]] for each in targets]).values.T:
        scores, _, state = decoder.step(tokens, state)
        steps.append(scores)
    return [own[: len(target)] for own, target in zip(torch.stack(steps, 1), targets, strict=True)]


def _of(scores: Tensor, tokens: Ids) -> Tensor:
    return scores[range(len(tokens)), tokens]


def _padded(texts: Sequence[Ids]) -> Sequences:
    values = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
    return Sequences(values, torch.tensor(list(map(len, texts))))


Quantization = Literal["float32", "int8"]

PACKAGES = ("ctranslate2",)


def require_possible(architecture: Architecture) -> None:
    """Refuse a model that CTranslate2 cannot run, or a missing package."""
    (ctranslate2_pretrained.require_supported if architecture.bases else require_supported)(architecture)
    require_extra("ctranslate2", "an export to CTranslate2", *PACKAGES)


def write(spec: ModelSpec, network: Network, folder: Path, quantization: Quantization) -> None:
    """Fill `folder` with the export, and verify it."""
    if spec.architecture.bases:
        ctranslate2_pretrained.write(spec, network, folder, quantization)
    else:
        parts = Parts.of(spec, network)
        _save(parts, folder, "float32")  # in any case, as rounding would hide a small mistake
        verify(parts, folder)
        if quantization != "float32":
            _save(parts, folder, quantization)
            verify_quantized(parts, folder)
    write_description(spec, network, folder)


def _save(parts: Parts, folder: Path, quantization: Quantization) -> None:
    spec = build_spec(parts)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
