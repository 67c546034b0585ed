"""This catalog holds upstream's named models, and the settings that `auto_config` gives each family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import LABELLERS, ClassCall, Symbol, bound, make
from seqwright.findings import Code, quoted, refusal, suggestion
from seqwright.settings.document import Origin

_BIG = {"num_units": 1024, "num_heads": 16, "ffn_inner_dim": 4096}
_RELATIVE = {"position_encoder_class": None, "maximum_relative_position": 20}
_SHARED = {"share_embeddings": Symbol("ALL")}
_SCALING = {**_BIG, "pre_norm": False, "ffn_dropout": 0, "share_embeddings": Symbol("AUTO"), "output_layer_bias": False}
_TRANSFORMERS: dict[str, dict[str, Any]] = {
    "Transformer": {},
    "TransformerBase": {},
    "TransformerBaseSharedEmbeddings": _SHARED,
    "TransformerBaseRelative": _RELATIVE,
    "TransformerRelative": _RELATIVE,
    "TransformerBig": _BIG,
    "TransformerBigSharedEmbeddings": _BIG | _SHARED,
    "TransformerBigRelative": _BIG | _RELATIVE,
    "TransformerTiny": {"num_layers": 2, "num_units": 64, "num_heads": 2, "ffn_inner_dim": 64},
    "ScalingNmtEnDe": _SCALING | {"dropout": 0.3},
    "ScalingNmtEnFr": _SCALING | {"attention_dropout": 0},
    "TransformerFP16": {},
    "TransformerBigFP16": _BIG,
}
# Levels, the units of the encoder (in each direction) and of the decoder, and dropout.
_RECURRENT = {
    "LuongAttention": (4, 1000, 1000, 0.2),
    **dict.fromkeys(("NMTSmallV1", "NMTSmall"), (2, 512, 512, 0.3)),
    **dict.fromkeys(("NMTMediumV1", "NMTMedium"), (4, 256, 512, 0.3)),
    **dict.fromkeys(("NMTBigV1", "NMTBig"), (4, 512, 1024, 0.3)),
}
_MISSING = {"TransformerAAN": "use `Transformer`, which OpenNMT-tf 2 has kept in its place"}
BASE_CLASSES = ("Transformer", "SequenceToSequence", *LABELLERS, "LanguageModel")

SEQUENCE_TO_SEQUENCE = {"params": {"beam_width": 4}, "train": {"max_step": 500_000}}
_RNN = {
    "params": {"optimizer": "Adam", "learning_rate": 0.0002},
    "train": {"batch_size": 64, "maximum_features_length": 80, "maximum_labels_length": 80},
}


def _recurrent(name: str, origin: Origin) -> dict[str, ClassCall]:
    levels, encoder, decoder, dropout = _RECURRENT[name]
    both = {"num_layers": levels, "dropout": dropout}
    return {
        "source_inputter": make("WordEmbedder", origin, embedding_size=512),
        "target_inputter": make("WordEmbedder", origin, embedding_size=512),
        "encoder": make("RNNEncoder", origin, num_units=encoder, bidirectional=encoder != decoder, **both),
        "decoder": make(
            "AttentionalRNNDecoder",
            origin,
            num_units=decoder,
            bridge_class=Symbol("CopyBridge"),
            attention_layer_activation=Symbol("tanh") if name == "LuongAttention" else None,
            **both,
        ),
    }


def _listen_attend_spell(origin: Origin) -> dict[str, Any]:
    attention = {"attention_mechanism_class": Symbol("LuongMonotonicAttention"), "first_layer_attention": True}
    return {
        "source_inputter": make("SequenceRecordInputter", origin, input_depth=40),
        "target_inputter": make("WordEmbedder", origin, embedding_size=50),
        "encoder": make("PyramidalRNNEncoder", origin, num_layers=3, num_units=512),
        "decoder": make("AttentionalRNNDecoder", origin, num_layers=3, num_units=512, **attention),
    }


def _tagger(origin: Origin, is_v1: bool) -> dict[str, Any]:
    words: dict[str, Any] = {"embedding_size": 100}
    characters: dict[str, Any] = {
        "embedding_size": 30,
        "num_outputs": 30,
        "kernel_size": 3,
        "stride": 1,
        "dropout": 0.5,
    }
    encoder, more = {"num_layers": 1, "num_units": 400, "dropout": 0.5}, {}
    if is_v1:
        words = {"vocabulary_file_key": "words_vocabulary", "embedding_file_key": "words_embedding"}
        characters["vocabulary_file_key"], more = "chars_vocabulary", {"labels_vocabulary_file_key": "tags_vocabulary"}
    parts = [make("WordEmbedder", origin, **words), make("CharConvEmbedder", origin, **characters)]
    return more | {
        "inputter": make("MixedInputter", origin, inputters=parts, dropout=0.5),
        "encoder": make("BidirectionalRNNEncoder", origin, reducer=Symbol("ConcatReducer"), **encoder)
        if is_v1
        else make("RNNEncoder", origin, bidirectional=True, **encoder),
        "crf_decoding": True,
    }


def _gpt2_small(origin: Origin) -> dict[str, Any]:
    sizes = {"num_layers": 12, "num_units": 768, "num_heads": 12, "ffn_inner_dim": 3072}
    positions, activation = make("PositionEmbedder", origin, maximum_position=1024), Symbol("opennmt.layers.gelu")
    decoder = make("SelfAttentionDecoder", origin, position_encoder_class=positions, ffn_activation=activation, **sizes)
    return {"decoder": decoder, "embedding_size": 768}


_SPELLING = {
    "params": {
        "optimizer": "SGD",
        "learning_rate": 0.2,
        "scheduled_sampling_type": "constant",
        "scheduled_sampling_read_probability": 0.9,
    },
    "train": {"batch_size": 32, "maximum_features_length": 2450, "maximum_labels_length": 330},
}
_TAGGING = {"params": {"optimizer": "Adam", "learning_rate": 0.001}, "train": {"batch_size": 32}}
_GPT2 = {
    "params": {
        "average_loss_in_time": True,
        "optimizer": "Adam",
        "learning_rate": 0.00025,
        "decay_type": "CosineAnnealing",
        "decay_params": {"max_step": 1_000_000, "warmup_steps": 2000},
    },
    "train": {"batch_size": 64, "maximum_features_length": 512},
}
# For the rest of the catalog: the base class, its arguments, and what `auto_config` adds to that of the class.
_OTHERS: dict[str, tuple[str, Callable[[Origin], dict[str, Any]], dict[str, Any]]] = {
    **{name: ("SequenceToSequence", partial(_recurrent, name), _RNN) for name in _RECURRENT},
    "ListenAttendSpell": ("SequenceToSequence", _listen_attend_spell, _SPELLING),
    "LstmCnnCrfTagger": ("SequenceTagger", partial(_tagger, is_v1=False), _TAGGING),
    "SeqTagger": ("SequenceTagger", partial(_tagger, is_v1=True), _TAGGING),
    "GPT2Small": ("LanguageModel", _gpt2_small, _GPT2),
}
NAMES = (*_TRANSFORMERS, *_OTHERS, *_MISSING)
MODEL_CLASSES = (*NAMES, *BASE_CLASSES)


def from_catalog(name: str, origin: Origin) -> ClassCall:
    """Return the model that `--model_type` names."""
    if name not in NAMES:
        help = suggestion(name, NAMES, "models")
        raise refusal(Code.INVALID_VALUE, f"the catalog has no model {quoted(name)}", origin.location, help)
    return model_call(name, (), {}, origin)


def model_call(name: str, positional: Sequence[Node], keywords: Mapping[str, Node], origin: Origin) -> ClassCall:
    """Return one of `MODEL_CLASSES` as one of `BASE_CLASSES`, with its `auto_config`."""
    if name in _MISSING:
        raise refusal(Code.NOT_SUPPORTED, f"the model `{name}` is not supported", origin.location, _MISSING[name])
    if positional and name not in ("TransformerBase", *BASE_CLASSES):
        raise refusal(Code.NOT_SUPPORTED, f"`{name}` takes arguments only by name", positional[0].at, "name this one")
    base, preset = "Transformer" if name in _TRANSFORMERS else name, _TRANSFORMERS.get(name, {})
    own: dict[str, Any] = {}
    if name in _OTHERS:
        base, arguments_for, own = _OTHERS[name]
        preset = arguments_for(origin)
    arguments = {key: Node.of(value, origin) for key, value in preset.items()} | dict(keywords)
    call = bound(base, positional, arguments, origin)
    config = Node.of(SEQUENCE_TO_SEQUENCE if base in ("Transformer", "SequenceToSequence") else {}, origin)
    for layer in _transformer_config(name, call) if name in _TRANSFORMERS else [own]:
        config = config.merged(Node.of(layer, origin))
    return replace(call, auto_config=config)


def is_v1(model: ClassCall) -> bool:
    """Tell whether a model is v1's: only there does it name the key of its target's vocabulary."""
    target = model["target_inputter"].value
    key = target["vocabulary_file_key"] if isinstance(target, ClassCall) else model["labels_vocabulary_file_key"]
    return key.value is not None


def _transformer_config(name: str, model: ClassCall) -> list[dict[str, Any]]:
    source = model["source_inputter"].value
    are_separate = str(source) == "ParallelInputter" and source["reducer"].value is None and not is_v1(model)
    sources = len(source["inputters"].items) if are_separate else 1
    params = {
        "average_loss_in_time": True,
        "label_smoothing": 0.1,
        "optimizer": "LazyAdam",
        "optimizer_params": {"beta_1": 0.9, "beta_2": 0.998},
        "learning_rate": 2.0,
        "decay_type": "NoamDecay",
        "decay_params": {"model_dim": model["num_units"].value, "warmup_steps": 8000},
    }
    train = {
        "effective_batch_size": 25_000,
        "batch_size": 3072,
        "batch_type": "tokens",
        "maximum_features_length": [100] * max(sources, 1),
        "maximum_labels_length": 100,
        "keep_checkpoint_max": 8,
        "average_last_checkpoints": 8,
    }
    return [{"params": params, "train": train}, *([_scaling_config(name)] if name.startswith("Scaling") else [])]


def _scaling_config(name: str) -> dict[str, Any]:
    rate, tokens = (0.001, 458_752) if name == "ScalingNmtEnDe" else (0.0007, 655_360)
    params = {
        "optimizer": "Adam",
        "optimizer_params": {"beta_1": 0.9, "beta_2": 0.98, "epsilon": 1e-8},
        "learning_rate": rate,
        "decay_type": "InvSqrtDecay",
        "decay_params": {"warmup_steps": 4000, "initial_learning_rate": 1e-7},
    }
    train = {
        "batch_size": 0,
        "effective_batch_size": tokens,
        "maximum_features_length": 175,
        "maximum_labels_length": 175,
        "keep_checkpoint_max": 10,
        "average_last_checkpoints": 10,
    }
    return {"data": {"source_sequence_controls": {"end": True}}, "params": params, "train": train}
