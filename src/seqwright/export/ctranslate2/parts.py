"""Which models CTranslate2 can run, and the parts of one that it needs."""

from dataclasses import dataclass
from typing import Any, Self

from seqwright.data import OUTPUT
from seqwright.findings import Code, Key, RefusedError, refusal
from seqwright.inputs.text import Text as TextInput
from seqwright.layers.attention import Blocks
from seqwright.layers.dropout import Dropout
from seqwright.layers.transformer import Transformer
from seqwright.model import Architecture, ModelSpec, Network
from seqwright.outputs.text import Text as TextOutput
from seqwright.tokenizers import TextState, Vocabulary
from seqwright.tokenizers.vocabulary import END


def require_supported(architecture: Architecture) -> None:
    output, (name, input), *others = architecture.output, *architecture.inputs.items()
    if not isinstance(output, TextOutput):
        raise _unsupported(f"a `{output.kind}` output", (OUTPUT, "type"))
    if others:
        raise _unsupported("a second input", ("inputs", others[0][0]))
    if not isinstance(input, TextInput):
        raise _unsupported(f"an input of type `{input.kind}`", ("inputs", name, "type"))
    if not isinstance(output.decoder, Blocks):
        raise _unsupported(f"a decoder of type `{output.decoder.kind}`", (OUTPUT, "decoder"))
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
    _require_one_kind_of_positions(output.decoder, (OUTPUT, "decoder"))


def _require_one_kind_of_positions(blocks: Blocks, at: Key) -> None:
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
    """The encoder or the decoder."""

    settings: Blocks
    stack: Any  # its module
    embedding: Any
    vocabulary: Vocabulary

    @property
    def names(self) -> list[str]:
        """One for each id. CTranslate2 knows the end of a text by one name on both sides."""
        tokens = self.vocabulary.tokens
        if self.vocabulary.spare < len(tokens):
            return tokens
        return [*(f"{END} as a token" if token == END else token for token in tokens), END]


@dataclass(frozen=True)
class Parts:
    spec: ModelSpec
    network: Network
    source: Side
    target: Side
    marks: tuple[bool, bool]  # whether a source gets a start token, and an end token

    @classmethod
    def of(cls, spec: ModelSpec, network: Network) -> Self:
        [(name, input)], output = spec.architecture.inputs.items(), spec.architecture.output
        read, written = spec.states[name], spec.states[OUTPUT]
        assert isinstance(input, TextInput) and isinstance(read, TextState)
        assert isinstance(output, TextOutput) and isinstance(output.decoder, Blocks) and isinstance(written, TextState)
        layers = zip(spec.architecture.layers(name), network.get_submodule("branches.0.layers").children(), strict=True)
        settings, stack = next((layer, module) for layer, module in layers if isinstance(layer, Transformer))
        source = Side(settings, stack, network.module_of(name).function, read.vocabulary)
        target = Side(output.decoder, network.head.decoder, network.head.embedding, written.vocabulary)
        return cls(spec, network, source, target, input.marks())
