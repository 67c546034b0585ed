"""This module describes upstream's model classes and binds their arguments, for v1 and v2 alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.schema import AS_LIST
from seqwright.findings import Code, listed, quoted, refusal
from seqwright.settings import Count, Depth, Settings, Share, Whole
from seqwright.settings.document import Origin


@dataclass(frozen=True)
class Symbol:
    """A `Symbol` is something imported, which is known by its name alone."""

    dotted: str

    def __str__(self) -> str:
        return self.dotted.rpartition(".")[2]


@dataclass(frozen=True)
class ClassCall:
    """A `ClassCall` stands for an instance of one of upstream's classes: its name and its arguments."""

    name: str
    arguments: Node  # for a class in `SIGNATURES`, checked and with every default
    auto_config: Node | None = field(default=None, compare=False)  # of a model

    def __getitem__(self, name: str) -> Node:
        return self.arguments[name]

    def __str__(self) -> str:
        return self.name


class _Arguments(Settings):
    """A subclass lists the arguments of one class, in upstream's order."""

    positional: ClassVar[int]  # so many come in the same order in v1 and v2


class _WordEmbedder(_Arguments):
    positional = 2

    embedding_size: Count | None = None
    dropout: Share = 0.0
    num_oov_buckets: Literal[1] = 1
    # v1
    vocabulary_file_key: str | None = None
    embedding_file_key: str | None = None
    embedding_file_with_header: bool = True
    case_insensitive_embeddings: bool = True
    trainable: bool = True
    tokenizer: Any = None


class _CharEmbedder(_Arguments):
    positional = 2

    embedding_size: Count
    # v1
    vocabulary_file_key: str | None = None
    tokenizer: Any = None


class _CharConvEmbedder(_CharEmbedder):
    positional = 5

    num_outputs: Count
    kernel_size: Count = 5
    stride: Count = 3
    dropout: Share = 0.0


class _CharRnnEmbedder(_CharEmbedder):
    positional = 3

    num_units: Count
    dropout: Share = 0.2
    cell_class: Any = None
    encoding: Literal["average", "last"] | None = None  # v1


class _Labels(_Arguments):
    positional = 0

    vocabulary_file_key: str | None = None


class _MixedInputter(_Arguments):
    positional = 3

    inputters: Annotated[list[Any], Field(min_length=1)]
    reducer: Any = Symbol("ConcatReducer")
    dropout: Share = 0.0


class _PositionEmbedder(_Arguments):
    positional = 1

    maximum_position: Count = 128


class _SequenceRecordInputter(_Arguments):
    positional = 1

    input_depth: Count | None = None


class _ParallelInputter(_Arguments):
    positional = 4

    inputters: Annotated[list[Any], Field(min_length=1)]
    reducer: Any = None
    share_parameters: bool = False
    combine_features: bool = True


class _Attending(_Arguments):
    num_units: Count = 512
    num_heads: Count = 8
    ffn_inner_dim: Count = 2048
    dropout: Share = 0.1
    attention_dropout: Share = 0.1
    ffn_dropout: Share = 0.1
    ffn_activation: Any = Symbol("relu")
    mha_bias: bool = True
    position_encoder_class: Any = Symbol("SinusoidalPositionEncoder")
    maximum_relative_position: Count | None = None
    pre_norm: bool = True


class _SelfAttentionEncoder(_Attending):
    positional = 7

    num_layers: Depth


class _SelfAttentionDecoder(_SelfAttentionEncoder):
    num_sources: Whole = 1  # it follows from the inputters
    self_attention_type: Literal["scaled_dot"] = "scaled_dot"
    attention_reduction: Any = None
    output_layer_bias: bool = True


class _Transformer(_Attending):
    positional = 9

    source_inputter: Any = None
    target_inputter: Any = None
    num_layers: Annotated[list[Depth], AS_LIST, Field(min_length=1, max_length=2)] = Field(default_factory=lambda: [6])
    share_embeddings: Any = 0
    share_encoders: bool = False
    self_attention_type: Literal["scaled_dot"] = "scaled_dot"
    attention_reduction: Any = None
    output_layer_bias: bool = True


class _Recurrent(_Arguments):
    positional = 2

    num_layers: Depth
    num_units: Count
    cell_class: Any = None
    dropout: Share = 0.3
    residual_connections: bool = False


class _RnnEncoder(_Recurrent):
    bidirectional: bool = False
    reducer: Any = None


class _PyramidalRnnEncoder(_Arguments):
    positional = 5

    num_layers: Depth
    num_units: Count
    reduction_factor: Count = 2
    cell_class: Any = None
    dropout: Share = 0.3


class _MeanEncoder(_Arguments):
    positional = 0


class _RnnDecoder(_Recurrent):
    bridge_class: Any = None
    output_layer_bias: bool = True


class _AttentionalRnnDecoder(_RnnDecoder):
    attention_mechanism_class: Any = None
    first_layer_attention: bool = False
    attention_layer_activation: Any = Symbol("tanh")
    output_is_attention: Literal[True] = True


class _ParallelEncoder(_Arguments):
    positional = 3

    encoders: Any
    outputs_reducer: Any = None
    states_reducer: Any = None
    share_parameters: bool = False


class _SequenceToSequence(_Arguments):
    positional = 5

    source_inputter: Any
    target_inputter: Any
    encoder: Any
    decoder: Any
    share_embeddings: Any = 0


class _Labelling(_Arguments):
    positional = 2

    inputter: Any
    encoder: Any
    labels_vocabulary_file_key: str | None = None  # v1


class _SequenceTagger(_Labelling):
    crf_decoding: bool = False
    tagging_scheme: str | None = None  # v1; entities are scored whatever their scheme


class _SequenceClassifier(_Labelling):
    encoding: Literal["average", "last"] = "average"  # v1


class _LanguageModel(_Arguments):
    positional = 3

    decoder: Any
    embedding_size: Count | None = None
    reuse_embedding: bool = True


CHAR_EMBEDDERS = ("CharConvEmbedder", "CharRNNEmbedder")
LABELLERS = ("SequenceTagger", "SequenceClassifier")
RNN_ENCODERS = ("RNNEncoder", "LSTMEncoder", "UnidirectionalRNNEncoder", "BidirectionalRNNEncoder")
SIGNATURES: dict[str, type[_Arguments]] = {
    "WordEmbedder": _WordEmbedder,
    "CharConvEmbedder": _CharConvEmbedder,
    "CharRNNEmbedder": _CharRnnEmbedder,
    "MixedInputter": _MixedInputter,
    "TagsInputter": _Labels,
    "PositionEmbedder": _PositionEmbedder,
    "SequenceRecordInputter": _SequenceRecordInputter,
    "ParallelInputter": _ParallelInputter,
    "SelfAttentionEncoder": _SelfAttentionEncoder,
    "SelfAttentionDecoder": _SelfAttentionDecoder,
    "ParallelEncoder": _ParallelEncoder,
    **dict.fromkeys(RNN_ENCODERS, _RnnEncoder),
    "PyramidalRNNEncoder": _PyramidalRnnEncoder,
    "MeanEncoder": _MeanEncoder,
    "RNNDecoder": _RnnDecoder,
    "AttentionalRNNDecoder": _AttentionalRnnDecoder,
    "SequenceTagger": _SequenceTagger,
    "SequenceClassifier": _SequenceClassifier,
    "LanguageModel": _LanguageModel,
    "Transformer": _Transformer,
    "SequenceToSequence": _SequenceToSequence,
}

_LEADING = ("source_inputter", "target_inputter", "num_layers")  # where a class has them, these come first
_TRAILING = ("vocabulary_file_key", "tokenizer")
_V1_NAMES = {
    "relu_dropout": "ffn_dropout",
    "position_encoder": "position_encoder_class",
    "bridge": "bridge_class",
    "decoder_self_attention_type": "self_attention_type",
}
_WITHOUT_MEANING = ("name", "dtype", "daisy_chain_variables", "alignment_file_key")
# Elsewhere, `None` asks for the default.
_OFF_IF_NONE = ("position_encoder_class", "attention_layer_activation", "outputs_reducer")


def bound(name: str, positional: Sequence[Node], keywords: Mapping[str, Node], origin: Origin) -> ClassCall:
    """Bind a call's arguments. An unknown class is refused only where it is used, which tells what would serve."""
    if name not in SIGNATURES:
        return ClassCall(
            name, Node({**{str(index): each for index, each in enumerate(positional)}, **keywords}, origin)
        )
    schema = SIGNATURES[name]
    order = sorted(schema.model_fields, key=lambda key: (key not in _LEADING, key in _TRAILING))[: schema.positional]
    if name in ("WordEmbedder", *CHAR_EMBEDDERS) and positional and isinstance(positional[0].value, str):
        order = ["vocabulary_file_key", *(order[:1] if name == "WordEmbedder" else order)]
    elif name in LABELLERS and positional[2:]:
        is_v2 = name == "SequenceTagger" and not isinstance(positional[2].value, str)
        order.append("crf_decoding" if is_v2 else "labels_vocabulary_file_key")
    if len(positional) > len(order):
        message = f"v1 and v2 order the arguments of `{name}` differently after the first {len(order)}"
        raise refusal(Code.NOT_SUPPORTED, message, positional[len(order)].at, "pass this one by its name")
    arguments = dict(zip(order, positional, strict=False))
    for key, given in keywords.items():
        if (own := _V1_NAMES.get(key, key)) in arguments:
            raise refusal(Code.REPEATED_KEY, f"`{name}` gets {quoted(own)} twice", given.at, "keep one of the two")
        if own in _OFF_IF_NONE and given.value is None:
            given = given.derive(Symbol("None"))
        if own not in _WITHOUT_MEANING:
            arguments[own] = given
    return ClassCall(name, Node(arguments, origin).checked(schema))


def make(name: str, origin: Origin, **keywords: Any) -> ClassCall:
    """Return a call that no file holds, such as one of the catalog's."""
    return bound(name, (), {key: Node.of(value, origin) for key, value in keywords.items()}, origin)


def instance(given: Node, role: str, *names: str) -> ClassCall:
    """Return the call in `given`, which must be of one of the classes `names`."""
    if not isinstance(given.value, ClassCall) or given.value.name not in names:
        message = f"{quoted(given.plain)} is not supported as {role}"
        raise refusal(Code.NOT_SUPPORTED, message, given.at, f"use an instance of {listed(names)}")
    return given.value


def choice(given: Node, role: str, meanings: Mapping[str, Any]) -> Node:
    """Return what an imported class, function or constant stands for. v1 passes instances where v2 passes classes."""
    name = str(given.plain)
    if name not in meanings:
        known = [name for name in meanings if not name.isdecimal() and name != "None"]
        help = f"use one of {listed(known)}" if known else "leave it out"
        raise refusal(Code.NOT_SUPPORTED, f"{quoted(name)} is not supported as {role}", given.at, help)
    if isinstance(given.value, ClassCall) and given.value.arguments.value:
        raise refusal(Code.NOT_SUPPORTED, f"arguments of `{name}` are not supported", given.at, "remove them")
    return given.derive(meanings[name])
