"""This catalog holds upstream's named models, and the settings that `auto_config` gives each family."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from seqwright.compat.opennmt.located_values import Node
from seqwright.compat.opennmt.model_classes import ClassCall, Symbol, bound, make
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
_TAGGER = "a native config with a `text` input and a `classes` output `per: step` tags words"
_MISSING = {
    "ListenAttendSpell": "a native config with an `audio` or `series` input and a `text` output does its job",
    "LstmCnnCrfTagger": _TAGGER,
    "SeqTagger": _TAGGER,
    "GPT2Small": "every model here has a source; there is no language model",
    "TransformerAAN": "use `Transformer`; there is no average attention",
}
NAMES = (*_TRANSFORMERS, *_RECURRENT, *_MISSING)
MODEL_CLASSES = (*NAMES, "SequenceToSequence")

SEQUENCE_TO_SEQUENCE = {"params": {"beam_width": 4}, "train": {"max_step": 500_000}}
_RNN = {
    "params": {"optimizer": "Adam", "learning_rate": 0.0002},
    "train": {"batch_size": 64, "maximum_features_length": 80, "maximum_labels_length": 80},
}


def from_catalog(name: str, origin: Origin) -> ClassCall:
    """Return the model that `--model_type` names."""
    if name not in NAMES:
        help = suggestion(name, NAMES, "models")
        raise refusal(Code.INVALID_VALUE, f"the catalog has no model {quoted(name)}", origin.location, help)
    return model_call(name, (), {}, origin)


def model_call(name: str, positional: Sequence[Node], keywords: Mapping[str, Node], origin: Origin) -> ClassCall:
    """Return one of `MODEL_CLASSES` as a `Transformer` or a `SequenceToSequence`, with its `auto_config`."""
    if name in _MISSING:
        raise refusal(Code.NOT_SUPPORTED, f"the model `{name}` is not supported", origin.location, _MISSING[name])
    if positional and name not in ("Transformer", "TransformerBase", "SequenceToSequence"):
        raise refusal(Code.NOT_SUPPORTED, f"`{name}` takes arguments only by name", positional[0].at, "name this one")
    preset = _recurrent(name, origin) if name in _RECURRENT else _TRANSFORMERS.get(name, {})
    arguments = {key: Node.of(value, origin) for key, value in preset.items()} | dict(keywords)
    call = bound("Transformer" if name in _TRANSFORMERS else "SequenceToSequence", positional, arguments, origin)
    config = Node.of(SEQUENCE_TO_SEQUENCE, origin)
    for layer in _transformer_config(name, call) if name in _TRANSFORMERS else [_RNN] * (name in _RECURRENT):
        config = config.merged(Node.of(layer, origin))
    return replace(call, auto_config=config)


def is_v1(model: ClassCall) -> bool:
    """Tell whether a model is v1's: its embedders, and only they, name the key of their vocabulary."""
    target = model["target_inputter"].value
    return isinstance(target, ClassCall) and target["vocabulary_file_key"].value is not None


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


def _transformer_config(name: str, model: ClassCall) -> list[dict[str, Any]]:
    source = model["source_inputter"].value
    are_separate = isinstance(source, ClassCall) and source["reducer"].value is None and not is_v1(model)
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
