"""This module converts upstream's encoders and decoders, and the names of their frozen layers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from seqwright.compat.opennmt import catalog
from seqwright.compat.opennmt.data import convert_text, embedding_of, shares_vocabulary
from seqwright.compat.opennmt.inputters import REDUCERS, Inputter, Inputters
from seqwright.compat.opennmt.located_values import Node, reworded
from seqwright.compat.opennmt.model_classes import RNN_ENCODERS, ClassCall, choice, instance
from seqwright.compat.opennmt.run_config import RunConfig
from seqwright.data import OUTPUT
from seqwright.findings import Code, counted, quoted, refusal

_ENCODERS = ("SelfAttentionEncoder", *RNN_ENCODERS)
_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "silu", "silu": "silu", "tanh": "tanh"}
_POSITIONS = {"SinusoidalPositionEncoder": True, "None": False}
_BRIDGES = {"CopyBridge": "copy", "DenseBridge": "dense", "ZeroBridge": "none", "None": "none"}

_HEAD = f"{OUTPUT}.text"
_STACKS = {"transformer": "blocks", "lstm": "levels"}
_HELP = (
    "name `encoder`, `decoder`, `encoder/layers/N`, `decoder/layers/N`, `decoder/output_layer`, `features_inputter` or "
    "`labels_inputter`; `--set train.freeze=[...]` reaches any part"
)


def convert_inputs(config: RunConfig, model: ClassCall, inputters: Inputters) -> dict[str, Node]:
    """Return the native `inputs` section."""
    encoders, are_shared = _encoders(model, len(inputters.sources))
    # The others are projected to the width of the source that holds shared layers, so that one had best be as wide.
    fitting = (
        own for own in inputters.sources if own[0].call["embedding_size"].value == encoders[0]["num_units"].value
    )
    owner = next(fitting, inputters.sources[0])[0]
    inputs = {}
    for (first, *others), encoder in zip(inputters.sources, encoders, strict=True):
        encoding: dict[str, Any] = {"share_layers_with": owner.name}
        with config.findings.scope():
            if not are_shared or first is owner:
                encoding = {"layers": _layers(config, encoder, first)}
        joins = [{"join": first.name, "join_by": inputter.join_by} for inputter in others]
        for inputter, keys in zip((first, *others), (encoding, *joins), strict=True):
            with config.findings.scope():
                inputs[inputter.name] = inputter.call.arguments.derive(_front_end(config, inputter, inputters) | keys)
            if "layers" not in keys:
                _report_embedding_dropout(config, inputter)
    return inputs


def convert_output(config: RunConfig, model: ClassCall, inputters: Inputters) -> dict[str, Any]:
    """Return the native `output` section, but for its search and metrics."""
    decoder = model
    if model.name != "Transformer":
        decoder = instance(model["decoder"], "a decoder", "SelfAttentionDecoder", "AttentionalRNNDecoder")
    keys = _lstm_decoder(config, decoder, model) if decoder.name == "AttentionalRNNDecoder" else None
    help = "let the target's `embedding_size` equal `num_units`, or share no embedding with the output layer"
    output = {
        "decoder": decoder.arguments.derive(keys or {"type": "transformer", **_blocks(config, decoder, -1)}),
        "tie_projection": reworded(
            inputters.sharing.derive(inputters.sharing.value in ("TARGET", "ALL", "AUTO")), {Code.SIZE_MISMATCH: help}
        ),
        "bias": decoder["output_layer_bias"],
        "label_smoothing": config["params.label_smoothing"],
    }
    if shares_vocabulary(config, inputters):
        helps = {
            Code.SIZE_MISMATCH: "give every embedder the same `embedding_size`",
            Code.INVALID_VALUE: "give both sides the same tokenization",
        }
        shared = reworded(inputters.sharing, helps)
        output["share_embedding_with"] = shared.derive([inputter.name for inputter in inputters.inputs])
    _report_embedding_dropout(config, inputters.target)
    return _front_end(config, inputters.target, inputters) | output


def _front_end(config: RunConfig, inputter: Inputter, inputters: Inputters) -> dict[str, Any]:
    if inputter.is_text:
        return convert_text(config, inputter, inputters.texts if shares_vocabulary(config, inputters) else [inputter])
    depth = reworded(inputter.call["input_depth"], {Code.SIZE_MISMATCH: "set `input_depth` to the records' width"})
    help = f"scale the vectors before writing them, or pass `--set inputs.{inputter.name}.scaling=standard`"
    scaling = reworded(inputter.call.arguments.derive("none"), {Code.UNSCALED_INPUT: help})
    return {"type": "series", "scaling": scaling, **({"width": depth} if depth.value else {})}


def _report_embedding_dropout(config: RunConfig, inputter: Inputter) -> None:
    if (rate := inputter.call["dropout"]).value:
        message = "this `dropout` has no effect: an embedding has its own only right before its own encoder"
        config.findings.add("note", Code.NO_EFFECT, message, rate.at)


def _encoders(model: ClassCall, sources: int) -> tuple[Sequence[ClassCall], bool]:
    """Return the encoder of each source, and whether they are all one."""
    if model.name == "Transformer":
        return [model] * sources, model["share_encoders"].value
    encoder = instance(model["encoder"], "an encoder", *(_ENCODERS if sources == 1 else ["ParallelEncoder"]))
    if sources == 1:
        return [encoder], False
    if (reducer := encoder["outputs_reducer"]).value is None and catalog.is_v1(model):
        reducer = reducer.derive("ConcatReducer")  # v1's default
    choice(reducer, "`outputs_reducer`", {"None": None})
    choice(encoder["states_reducer"], "`states_reducer`", {"None": None})
    encoders = [instance(each, "an encoder", *_ENCODERS) for each in encoder["encoders"].items]
    if encoder["share_parameters"].value or not isinstance(encoder["encoders"].value, list):
        return encoders[:1] * sources, True
    if len(encoders) != sources:
        message = f"this has {counted(len(encoders), 'encoder')} for {sources} sources"
        raise refusal(Code.INVALID_VALUE, message, encoder["encoders"].at, "list one for each")
    return encoders, False


def _layers(config: RunConfig, encoder: ClassCall, source: Inputter) -> Node:
    layers: list[dict[str, Any]] = []
    if source.call["dropout"].value:
        layers.append({"dropout": {"rate": _dropout(config, source.call["dropout"])}})
    if encoder.name not in RNN_ENCODERS:
        return encoder.arguments.derive([*layers, {"transformer": _blocks(config, encoder, 0)}])
    lstm = _cells(config, encoder) | {"biases": 1} | _directions(encoder)
    if encoder["num_layers"].value == 1:
        del lstm["dropout"]  # which lies between levels
    after = [{"dropout": {"rate": rate}}] if (rate := _dropout(config, encoder["dropout"])).value else []
    return encoder.arguments.derive([*layers, {"lstm": lstm}, *after])


def _directions(encoder: ClassCall) -> dict[str, Any]:
    is_v1 = encoder.name == "BidirectionalRNNEncoder"
    if not is_v1 and not encoder["bidirectional"].value:
        return {}
    merge = choice(encoder["reducer"], "a reducer", REDUCERS | {"None": "sum" if is_v1 else "concat"})
    keys = {"bidirectional": True, "merge": merge, "joins": "each" if encoder.name == "LSTMEncoder" else "top"}
    units = encoder["num_units"]
    return keys | ({"size": units.derive(units.value // 2)} if is_v1 and merge.value == "concat" else {})


def _cells(config: RunConfig, stack: ClassCall) -> dict[str, Any]:
    choice(stack["cell_class"], "a cell", dict.fromkeys(("LSTMCell", "BasicLSTMCell", "None")))
    for name in ("residual_connections", "first_layer_attention"):
        if stack[name].value:
            raise refusal(Code.NOT_SUPPORTED, f"`{name}` is not supported", stack[name].at, "remove it")
    return {"size": stack["num_units"], "depth": stack["num_layers"], "dropout": _dropout(config, stack["dropout"])}


def _lstm_decoder(config: RunConfig, decoder: ClassCall, model: ClassCall) -> dict[str, Any]:
    choice(decoder["attention_mechanism_class"], "attention", dict.fromkeys(("LuongAttention", "None")))
    activation = choice(decoder["attention_layer_activation"], "an activation", {"tanh": "tanh", "None": "none"})
    help = "give the encoder and the decoder the same sizes, or use `DenseBridge` (`ZeroBridge` if it has no state)"
    return {
        "type": "lstm",
        **_cells(config, decoder),
        "attention_activation": "none" if catalog.is_v1(model) else activation,
        "bridge": reworded(choice(decoder["bridge_class"], "a bridge", _BRIDGES), {Code.SIZE_MISMATCH: help}),
    }


def _blocks(config: RunConfig, stack: ClassCall, which: int) -> dict[str, Node]:
    """Return a Transformer's keys. Of two depths, `which` picks the encoder's (0) or the decoder's (-1)."""
    choice(stack["attention_reduction"], "`attention_reduction`", dict.fromkeys(("FIRST_HEAD_LAST_LAYER", "None")))
    distance = stack["maximum_relative_position"]
    sinusoids = choice(stack["position_encoder_class"], "a position encoder", _POSITIONS)
    help = "remove `position_encoder_class`, or set `maximum_relative_position`"
    return {
        "size": stack["num_units"],
        "depth": stack["num_layers"].items[which],
        "heads": stack["num_heads"],
        "feed_forward": stack["ffn_inner_dim"],
        "activation": choice(stack["ffn_activation"], "an activation", _ACTIVATIONS),
        "norm": stack["pre_norm"].derive("pre" if stack["pre_norm"].value else "post"),
        "dropout": _dropout(config, stack["dropout"]),
        "attention_dropout": _dropout(config, stack["attention_dropout"]),
        "feed_forward_dropout": _dropout(config, stack["ffn_dropout"]),
        "attention_bias": stack["mha_bias"],
        "sinusoids": reworded(sinusoids, {Code.NO_ORDER: help}),
        **({"relative_distance": distance} if distance.value else {}),
    }


def _dropout(config: RunConfig, own: Node) -> Node:
    return own if config["params.dropout"].value is None else config["params.dropout"]


def frozen_parts(config: RunConfig, inputters: Inputters, inputs: Mapping[str, Node], decoder: str) -> list[Node]:
    """Return `freeze_layers`, and the embeddings that are not `trainable`, as the names of native parts."""
    parts = []
    for inputter in inputters.texts:
        trainable = (embedding_of(config, inputter) or inputter.call)["trainable"]
        parts += [] if trainable.value else [trainable.derive(_embedding(inputter))]
    for path in config["params.freeze_layers"].items:
        parts += map(path.derive, _parts(path, inputters, inputs, decoder))
    return parts


def _embedding(inputter: Inputter) -> str:
    return f"{_HEAD}.embedding" if inputter.name == OUTPUT else f"{inputter.name}.text"


def _parts(path: Node, inputters: Inputters, inputs: Mapping[str, Node], decoder: str) -> list[str]:
    encoders = {
        f"{name}.{index}.{kind}": _STACKS[kind]
        for name, keys in inputs.items()
        for index, layer in enumerate(keys["layers"].items)
        for kind in layer.value.keys() & _STACKS.keys()
    }
    match re.sub(r"^/?(examples_inputter/)?|/$", "", path.value).split("/"):
        case ["encoder"]:
            return list(encoders)
        case ["encoder", "layers", number] if number.isdecimal():
            return [f"{name}.{stack}.{number}" for name, stack in encoders.items()]
        case ["decoder"]:
            return [f"{_HEAD}.decoder", f"{_HEAD}.projection"]
        case ["decoder", "layers", number] if number.isdecimal():
            return [f"{_HEAD}.decoder.{_STACKS[decoder]}.{number}"]
        case ["decoder", "output_layer"]:
            return [f"{_HEAD}.projection"]
        case ["features_inputter"]:
            return [_embedding(inputter) for inputter in inputters.inputs if inputter.is_text]
        case ["labels_inputter"]:
            return [_embedding(inputters.target)]
        case ["examples_inputter"]:
            return [_embedding(inputter) for inputter in inputters.texts]
    raise refusal(Code.NOT_SUPPORTED, f"{quoted(path.value)} cannot be frozen", path.at, _HELP)
