"""This module converts what a model predicts to the native `output`: a text with its decoder, tags, or a class."""

from typing import Any

from seqwright.compat.opennmt import catalog
from seqwright.compat.opennmt.data import is_guided, listed_labels, shares_vocabulary, vocabulary_size
from seqwright.compat.opennmt.inputters import REDUCERS, Inputters
from seqwright.compat.opennmt.located_values import Node, reworded
from seqwright.compat.opennmt.model_classes import RNN_ENCODERS, ClassCall, choice, instance
from seqwright.compat.opennmt.network import blocks, cells, encoders_of, front_end, report_embedding_dropout
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.findings import Code, refusal

_DECODERS = ("SelfAttentionDecoder", "AttentionalRNNDecoder", "RNNDecoder")
_BRIDGES = {"CopyBridge": "copy", "DenseBridge": "dense", "ZeroBridge": "none", "None": "none"}
_ATTENTIONS = {
    "LuongAttention": "multiplicative",
    "BahdanauAttention": "additive",
    "LuongMonotonicAttention": "monotonic",
    "None": "multiplicative",
}
_ALIGNMENT_HEADS = {
    "FIRST_HEAD_LAST_LAYER": "first_head",
    "AVERAGE_LAST_LAYER": "last_block",
    "AVERAGE_ALL_LAYERS": "all_blocks",
    "None": "first_head",
}
_SAMPLING_KEYS = ("type", "read_probability", "k")


def convert_output(config: RunConfig, model: ClassCall, inputters: Inputters) -> dict[str, Any]:
    """Return the native `output` section, but for its search and metrics."""
    if not is_guided(config):
        for key in ("guided_alignment_type", "guided_alignment_weight"):
            config.no_effect(f"params.{key}", "without both a type and `train_alignments`, on a model with attention")
    return _text(config, model, inputters) if config.writes_text else _labels(config, model, inputters)


def _text(config: RunConfig, model: ClassCall, inputters: Inputters) -> dict[str, Any]:
    decoder = model if model.name == "Transformer" else instance(model["decoder"], "a decoder", *_DECODERS)
    if decoder.name.endswith("RNNDecoder"):
        keys = _recurrent_decoder(config, decoder, model)
    else:
        heads = choice(decoder["attention_reduction"], "`attention_reduction`", _ALIGNMENT_HEADS)
        keys = {"type": "transformer", **blocks(config, decoder, -1), "alignment_heads": heads}
    help = "let the target's `embedding_size` equal `num_units`, or share no embedding with the output layer"
    output: dict[str, Any] = {
        "decoder": decoder.arguments.derive(keys),
        "tie_projection": reworded(
            inputters.sharing.derive(inputters.sharing.value in ("TARGET", "ALL", "AUTO")), {Code.SIZE_MISMATCH: help}
        ),
        "bias": decoder["output_layer_bias"],
        "label_smoothing": _smoothing(config, vocabulary_size(config, inputters.target)),
    }
    output |= {"start_token": True} if config.for_checkpoint else {}
    if inputters.sources and shares_vocabulary(config, inputters):
        helps = {
            Code.SIZE_MISMATCH: "give every embedder the same `embedding_size`",
            Code.INVALID_VALUE: "give both sides the same tokenization",
        }
        shared = reworded(inputters.sharing, helps)
        output["share_embedding_with"] = shared.derive([inputter.name for inputter in inputters.inputs])
    more = {"merge": _merge(model), "scheduled_sampling": _sampling(config), "guided_alignment": _guidance(config)}
    report_embedding_dropout(config, inputters.target)
    return front_end(config, inputters.target, inputters) | output | {key: own for key, own in more.items() if own}


def _smoothing(config: RunConfig, classes: int | None) -> Node:
    """Upstream spreads its share over the wrong classes alone, and ours is spread over the right one too."""
    given = config["params.label_smoothing"]
    return given.derive(round(given.value * classes / (classes - 1), 9)) if classes and classes > 1 else given


def _recurrent_decoder(config: RunConfig, decoder: ClassCall, model: ClassCall) -> dict[str, Any]:
    kind, keys = cells(config, decoder)
    help = "give the encoder and the decoder the same sizes, or use `DenseBridge` (`ZeroBridge` if it has no state)"
    keys["bridge"] = reworded(choice(decoder["bridge_class"], "a bridge", _BRIDGES), {Code.SIZE_MISMATCH: help})
    if decoder.name == "RNNDecoder":
        return {"type": kind, **keys, "attention": "none"}
    activation = choice(decoder["attention_layer_activation"], "an activation", {"tanh": "tanh", "None": "none"})
    is_first = decoder["first_layer_attention"]
    return {
        "type": kind,
        **keys,
        "attention": choice(decoder["attention_mechanism_class"], "attention", _ATTENTIONS),
        "attention_after": is_first.derive("first" if is_first.value else "top"),
        "attention_activation": "none" if catalog.is_v1(model) else activation,
    }


def _merge(model: ClassCall) -> Node | None:
    """Return how a `ParallelEncoder` makes one source of its results, if it does."""
    encoder = model["encoder"].value
    if not isinstance(encoder, ClassCall) or encoder.name != "ParallelEncoder":
        return None
    given = encoder["outputs_reducer"]
    axis = [each.value for each in given.value.arguments.value.values()] if isinstance(given.value, ClassCall) else []
    if (given.value is None and catalog.is_v1(model)) or (str(given.plain), axis) == ("ConcatReducer", [1]):
        by = given.derive("time")
    else:
        plain = given.derive(str(given.plain)) if axis in ([2], [-1]) else given
        by = choice(plain, "`outputs_reducer`", REDUCERS | {"JoinReducer": None, "None": None})
    states = {**(REDUCERS if by.value else {}), "JoinReducer": "all", "None": "all"}
    merge = {"by": by, "states": choice(encoder["states_reducer"], "`states_reducer` here", states)}
    return given.derive(merge) if by.value else None


def _sampling(config: RunConfig) -> Node | None:
    kind, share, k = (config[f"params.scheduled_sampling_{key}"] for key in _SAMPLING_KEYS)
    if kind.value in (None, "constant"):
        config.no_effect("params.scheduled_sampling_k", "while the read probability is constant")
        return share.derive({"teacher_forcing": share}) if share.value is not None and share.value < 1 else None
    for name, given in {"k": k, **({"read_probability": share} if kind.value == "linear" else {})}.items():
        if given.value is None:
            raise refusal(Code.MISSING_KEY, f"this schedule needs `scheduled_sampling_{name}`", kind.at, "add it")
    first = share.derive(min(share.value, 1)) if kind.value == "linear" else 1
    return kind.derive({"decay": kind, "k": k, "teacher_forcing": first})


def _guidance(config: RunConfig) -> Node | None:
    kind, weight = (config[f"params.guided_alignment_{key}"] for key in ("type", "weight"))
    cost = "cross_entropy" if kind.value == "ce" else "squared_error"
    return kind.derive({"cost": cost, "weight": weight, "reduction": "mean"}) if is_guided(config) else None


def _labels(config: RunConfig, model: ClassCall, inputters: Inputters) -> dict[str, Any]:
    for key in _SAMPLING_KEYS:
        config.no_effect(f"params.scheduled_sampling_{key}", "on a model without a decoder")
    if (merge := _merge(model)) and merge["by"].value != "concat":
        message, help = "the results of these encoders can only stand side by side", "use `ConcatReducer()`"
        raise refusal(Code.NOT_SUPPORTED, message, merge.at, help)
    classes, is_tagger = listed_labels(config, inputters.target), model.name == "SequenceTagger"
    output: dict[str, Any] = {"type": "classes", "per": "step" if is_tagger else "sequence"}
    output |= {"classes": classes} if classes else {}
    if model["crf_decoding"].value:
        config.no_effect("params.label_smoothing", "with a CRF")
        return output | {"crf": model["crf_decoding"]}
    output["label_smoothing"] = _smoothing(config, len(classes.value) if classes else None)
    return output if is_tagger else output | {"pooling": _pooling(model, inputters)}


def _pooling(model: ClassCall, inputters: Inputters) -> str:
    """v2 takes a recurrent encoder's last state and else the mean. v1 is told which."""
    [encoder, *_], _ = encoders_of(model, len(inputters.sources))
    if catalog.is_v1(model):
        return "last" if model["encoding"].value == "last" else "mean"
    if encoder.name not in (*RNN_ENCODERS, "PyramidalRNNEncoder"):
        return "mean"
    if encoder.name != "PyramidalRNNEncoder" and not encoder["bidirectional"].value:
        return "last"
    choice(encoder["reducer"], "the reducer of a classifier's two directions", {"ConcatReducer": None, "None": None})
    return "ends"
